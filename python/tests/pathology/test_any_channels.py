"""Fluorescence goes through datasets and commands with all its channels, and can be looked at."""

import io
import tarfile

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image

from cucim import CuImage
from cucim.clara.cli import main
from support.extraction import extract, read_hdf5
from support.pathology import stained, write_slide
from support.zarr_stores import write_ome_zarr

MARKERS = np.random.default_rng(0).integers(0, 900, (5, 32, 64), np.uint16)


def patches_of(planes):
    return np.stack(np.split(planes.transpose(1, 2, 0), 2, axis=1))


@pytest.fixture(
    params=[MARKERS, MARKERS[:4].astype(np.uint8), MARKERS[:1].astype(np.float32)],
    ids=["5", "4", "1"],
)
def planes(request, tmp_path):
    names = {"omero": {"channels": [{"label": f"CD{n}"} for n in range(len(request.param))]}}
    write_ome_zarr(tmp_path / "a.ome.zarr", request.param, "cyx", attributes=names)
    return request.param


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.real_gpu)])
def test_a_dataset(tmp_path, planes, where):
    pytest.importorskip("torch")
    from cucim.pathology import PatchDataset

    def batch(**options):
        (only,) = PatchDataset(tmp_path / "a.ome.zarr", 32, mask=None, device=where, **options)
        assert only.pixels.device.type == where
        return only.pixels.cpu().numpy()

    np.testing.assert_array_equal(batch(dtype="stored"), patches_of(planes), strict=True)
    scaled = patches_of(planes).transpose(0, 3, 1, 2) / (
        np.iinfo(planes.dtype).max if planes.dtype.kind == "u" else 1
    )
    np.testing.assert_allclose(batch(), scaled, rtol=1e-6)
    means = np.arange(len(planes))
    np.testing.assert_allclose(
        batch(mean=means, std=2), (scaled - means[:, None, None]) / 2, atol=1e-6
    )


def test_what_a_dataset_refuses(tmp_path):
    pytest.importorskip("torch")
    from cucim.pathology import PatchDataset

    store, rgb = (
        write_ome_zarr(tmp_path / "a", MARKERS, "cyx"),
        write_slide(tmp_path / "b", stained(32, 32)),
    )
    for slides, options, message in (
        (store, {"mask": None, "stain": "macenko"}, "needs 8-bit RGB"),
        (store, {"mask": None, "dtype": "uint8"}, "dtype='stored'"),
        ([rgb, store], {"mask": None}, "5 channels of uint16, and the first slide 3"),
    ):
        with pytest.raises(ValueError, match=message):
            PatchDataset(slides, 32, **options)


def test_extraction(tmp_path, planes, device):
    arguments = tmp_path / "a.ome.zarr", "--mask=none", f"--device={device}", "-o"
    extract(*arguments, tmp_path / "h5")
    stored = read_hdf5(tmp_path / "h5", "a.ome")["imgs"]
    np.testing.assert_array_equal(stored[:], patches_of(planes), strict=True)
    assert stored.attrs["channel_names"][0] == "CD0"
    extract(*arguments, tmp_path / "tar", "--format=webdataset")
    with tarfile.open(tmp_path / "tar/patches/a.ome-000000.tar") as shard:
        second = np.load(io.BytesIO(shard.extractfile("a.ome/32_0.npy").read()))
    np.testing.assert_array_equal(second, patches_of(planes)[1])


def test_previews_are_stretched_and_in_the_files_colours(tmp_path):
    planes = np.full((2, 40, 60), 100, np.uint16)
    planes[0, :, :20] = planes[1, :, 40:] = 900
    planes[0, 0, 30] = 65535  # a hot pixel
    channels = {"Name": ["DAPI", "CK"], "Color": [0x0000FFFF, 0xFF8000FF - 2**32]}
    tifffile.imwrite(
        path := tmp_path / "a.ome.tif", planes, metadata={"axes": "CYX", "Channel": channels}
    )
    for name in ("a.png", "a.JPG", "a.npy"):
        assert (
            CliRunner().invoke(main, ["thumbnail", str(path), "-o", tmp_path / name]).exit_code == 0
        )
    for picture in (tmp_path / "a.png", tmp_path / "a.JPG", io.BytesIO(CuImage(path)._repr_png_())):
        shown = np.asarray(Image.open(picture))[20, [8, 28, 52]]
        np.testing.assert_allclose(shown, [(0, 0, 255), (0, 0, 0), (255, 128, 0)], atol=6)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), planes.transpose(1, 2, 0))
