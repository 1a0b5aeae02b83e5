"""What counts as a level, and at what scale."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import uid

from cucim import CuImage
from synthetic_slides import tissue
from synthetic_vendors import pixel_spacing, raw_frames, write_dicom_level

PICTURE = tissue(448, 576)


def reduced(factor, padded_to=1):
    small = np.asarray(Image.fromarray(PICTURE).reduce(factor))
    return np.pad(small, [*((0, -n % padded_to) for n in small.shape[:2]), (0, 0)])


def per_cm(mpp):
    return {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"}


def write_pages(path, *pages, ome=False):
    with tifffile.TiffWriter(path, ome=ome) as writer:
        for picture, options in pages:
            writer.write(picture, **{"tile": (64, 64), "metadata": None, **options})
    return path


def padded_dicom(folder):
    for factor in (1, 2, 4):
        level = reduced(factor, 64)
        arguments = level.shape[1::-1], raw_frames(level), uid.ExplicitVRLittleEndian
        write_dicom_level(folder / str(factor), *arguments, **pixel_spacing(0.499 * factor))
    return folder


def padded_tiff(folder, states_scale=True):
    pages = [
        (reduced(it, 64), {"subfiletype": it > 1, **per_cm(0.499 * (it if states_scale else 1))})
        for it in (1, 2, 4)
    ]
    return write_pages(folder / "a", *pages)


@pytest.mark.parametrize("write", [padded_dicom, padded_tiff, lambda it: padded_tiff(it, False)])
def test_padding_does_not_change_a_levels_scale(tmp_path, write):
    slide = CuImage(write(tmp_path))
    assert slide.resolutions["level_dimensions"] == ((576, 448), (320, 256), (192, 128))
    assert slide.resolutions["level_downsamples"] == (1, 2, 4)
    expected = reduced(4)[80:100, 100:130]
    np.testing.assert_array_equal(slide.read_region((400, 320), (30, 20), level=2), expected)
    np.testing.assert_allclose(
        slide.read_region((400, 320), (30, 20), mpp=0.499 * 4), expected, atol=1
    )
    assert slide.read_region(mpp=0.499 * 4).shape == [112, 144, 3]
    np.testing.assert_array_equal(slide.thumbnail(144), reduced(4))


def test_rounded_sizes_keep_the_ratio_that_cucim_gives(tmp_path):
    pages = (tissue(403, 531), per_cm(0.5)), (tissue(100, 132), {"subfiletype": 1, **per_cm(2)})
    downsample = CuImage(write_pages(tmp_path / "a", *pages)).resolutions["level_downsamples"][1]
    assert downsample == pytest.approx((403 / 100 + 531 / 132) / 2)


def test_a_flagged_page_of_another_shape_is_left_out_with_a_warning(tmp_path):
    path = write_pages(tmp_path / "a", (PICTURE, {}), (tissue(200, 70), {"subfiletype": 1}))
    with pytest.warns(UserWarning, match="no reduction of level 0.*70 x 200"):
        assert CuImage(path).resolutions["level_count"] == 1


@pytest.mark.parametrize(
    ("ome", "pages"),
    [
        (True, [(1, {"metadata": {}}), (2, {"metadata": {}})]),
        (False, [(1, per_cm(0.5)), (2, per_cm(0.5))]),
    ],
)
def test_a_second_image_of_the_same_shape_is_no_level(tmp_path, ome, pages):
    path = write_pages(tmp_path / "a", *((reduced(n), options) for n, options in pages), ome=ome)
    with pytest.warns(UserWarning, match="2 series"):
        assert CuImage(path).resolutions["level_count"] == 1
    np.testing.assert_array_equal(CuImage(path, series=1).read_region(), reduced(2))


def test_each_image_keeps_its_own_levels(tmp_path):
    flagged = {"subfiletype": 1}
    pages = (
        (PICTURE, {}),
        (reduced(4), flagged),
        (255 - reduced(2), {}),
        (255 - reduced(8), flagged),
    )
    path = write_pages(tmp_path / "a", *pages)
    sizes = [CuImage(path, series=n).resolutions["level_dimensions"] for n in (0, 1)]
    assert sizes == [((576, 448), (144, 112)), ((288, 224), (72, 56))]


def test_levels_that_an_ome_writer_put_in_the_main_chain(tmp_path):
    xml = '<OME><Image><Pixels DimensionOrder="XYZCT"><Channel SamplesPerPixel="3"/></Pixels>'
    xml += "</Image></OME>"
    path = write_pages(tmp_path / "a", (PICTURE, {"description": xml}), (reduced(2), {}))
    np.testing.assert_array_equal(CuImage(path).read_region(level=1), reduced(2))
