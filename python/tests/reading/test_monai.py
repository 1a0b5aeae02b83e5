"""MONAI, unpatched, on anyCIM."""

import numpy as np
import pytest
import tifffile

from support.doubles import run_python
from support.reading import window
from synthetic_slides import tissue

monai = pytest.importorskip("monai")


@pytest.mark.parametrize("level", [0, 1])
def test_the_reader_equals_its_openslide_backend(svs, level):
    results = []
    for backend in ("cucim", "openslide"):
        reader = monai.data.WSIReader(backend=backend)
        slide = reader.read(svs.path)
        patch, _ = reader.get_data(slide, location=(0, 0), size=(40, 50), level=level)
        results.append(
            (patch.tolist(), reader.get_size(slide, level), reader.get_level_count(slide))
        )
        assert reader.get_mpp(slide, level) == pytest.approx((0.499 * 4.026**level,) * 2, rel=1e-3)
        assert reader.get_power(slide, 0) == 20
    assert results[0] == results[1]


def test_the_reader_with_overhangs_grey_and_no_pixel_size(svs, tmp_path):
    reader = monai.data.WSIReader(backend="cucim", num_workers=2)
    patch, _ = reader.get_data(
        reader.read(svs.path), location=(np.int64(-5), np.int64(520)), size=(20, 30)
    )
    np.testing.assert_array_equal(
        patch.transpose(1, 2, 0), window(svs.pixels[0], (520, -5), (30, 20), 255)
    )
    tifffile.imwrite(tmp_path / "a.tif", tissue(9, 9)[..., 0])
    grey = reader.read(tmp_path / "a.tif")
    np.testing.assert_array_equal(reader.get_data(grey)[0], [tissue(9, 9)[..., 0]] * 3)
    with pytest.raises(ValueError, match="mpp"):
        reader.get_mpp(grey, 0)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_the_three_datasets_in_workers(svs, start):
    program = """
        import sys
        import torch
        from monai import data
        from torch.utils.data import ConcatDataset, Subset
        slides, size = [{"image": sys.argv[1]}], (64, 64)
        patches = [{**slides[0], "location": [9 * n, 200], "label": [n]} for n in range(4)]
        every = lambda reader: [
            data.PatchWSIDataset(patches, size, reader=reader),
            data.SlidingPatchWSIDataset(slides, size, reader=reader),
            data.MaskedPatchWSIDataset(slides, size, mask_level=1, reader=reader),
        ]
        ours, theirs = (
            ConcatDataset([Subset(it, range(4)) for it in every(name)])
            for name in ("cucim", "openslide")
        )
        for n in range(12):  # so that the workers inherit open slides
            ours[n]
        loader = data.DataLoader(ours, num_workers=1, multiprocessing_context=sys.argv[2])
        for n, item in enumerate(loader):
            y, x = item["image"].meta["location"][0].tolist()
            if min(x, y) >= 0:
                assert torch.equal(item["image"][0], theirs[n]["image"])
            print(n, tuple(item["image"].shape))
    """
    assert run_python(program, svs.path, start).splitlines() == [
        f"{n} (1, 3, 64, 64)" for n in range(12)
    ]


def test_the_cucim_transforms():
    image = tissue(20, 30).transpose(2, 0, 1).astype(np.float32)
    flipped = monai.transforms.CuCIM("image_flip", spatial_axis=-1)(image)
    np.testing.assert_array_equal(flipped, image[..., ::-1])
    scaled = monai.transforms.CuCIMd(
        "a", name="scale_intensity_range", a_min=0, a_max=255, b_min=0, b_max=1
    )
    np.testing.assert_allclose(scaled({"a": image})["a"], image / 255, rtol=1e-6)
    turned = monai.transforms.RandCuCIM(
        "rand_image_rotate_90", prob=1.0, max_k=1, spatial_axis=(-2, -1)
    )(image)
    np.testing.assert_array_equal(turned, np.rot90(image, axes=(1, 2)))
