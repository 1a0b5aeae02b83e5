"""A notebook shows a slide's or a region's thumbnail."""

import imagecodecs
import numpy as np

from cucim import CuImage
from support.pathology import stained, write_slide


def shown(image):
    return imagecodecs.png_decode(image._repr_png_())


def test_slides_and_regions(tmp_path, device):
    pixels = stained(64, 1024)
    slide = CuImage(write_slide(tmp_path / "a.tif", pixels))
    np.testing.assert_array_equal(shown(slide), np.asarray(slide.thumbnail(512)))
    region = slide.read_region((8, 4), (30, 20), device=device)
    np.testing.assert_array_equal(shown(region), pixels[4:24, 8:38])


def test_deep_samples_are_stretched(tmp_path):
    pixels = np.arange(1000, 1256, dtype=np.uint16).reshape(16, 16)
    slide = CuImage(write_slide(tmp_path / "a.tif", pixels, mpp=None))
    np.testing.assert_array_equal(shown(slide), pixels - 1000)


def test_what_has_no_picture(cohort):
    with CuImage(next(iter(cohort))) as slide:
        (batch,) = slide.read_region([(0, 0), (8, 8)], (8, 8), batch_size=2)
    assert slide._repr_png_() is batch._repr_png_() is None
