"""`mpp_tolerance` and `resample`."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from cucim import CuImage
from synthetic_slides import APERIO


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """Noise at 0.499 micrometres, in two levels."""
    path = tmp_path_factory.mktemp("choices") / "a.tif"
    pixels = np.random.default_rng(0).integers(60, 196, (256, 256, 3), np.uint8)
    with tifffile.TiffWriter(path) as file:
        for level in (pixels, pixels[::4, ::4]):
            file.write(level, tile=(64, 64), description=APERIO.format(size=""), metadata=None)
    return CuImage(path), pixels


def read(slide, device, *arguments, **options):
    return np.from_dlpack(slide.read_region(*arguments, device=device, **options), device="cpu")


@pytest.mark.parametrize(("mpp", "level"), [(0.5, 0), (0.48, 0), (2.0, 1), (1.92, 1)])
def test_within_the_tolerance_a_level_is_read_as_it_is(slide, device, mpp, level):
    own = read(slide[0], device, (10, 22), (40, 40), level)
    near = read(slide[0], device, (10, 22), (40, 40), mpp=mpp, mpp_tolerance=0.05)
    np.testing.assert_array_equal(near, own)
    assert not np.array_equal(read(slide[0], device, (10, 22), (40, 40), mpp=mpp), own)


@pytest.mark.parametrize("step", [0.375, 1.625, 3.125])
@pytest.mark.parametrize(("resample", "rounding"), [("nearest", 0), ("lanczos", 1)])
def test_filters_agree_with_pillow(slide, device, step, resample, rounding):
    got = read(slide[0], device, (30, 20), (40, 40), mpp=0.499 * step, resample=resample)
    box = (30, 20, 30 + 40 * step, 20 + 40 * step)
    green = Image.fromarray(slide[1][..., 1].astype(np.float32))
    expected = green.resize((40, 40), Image.Resampling[resample.upper()], box)
    np.testing.assert_allclose(got[..., 1], expected, atol=rounding)


@pytest.mark.parametrize("options", [{"resample": "cubic"}, {"mpp_tolerance": 5}])
def test_bad_choices(slide, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        slide[0].read_region((0, 0), (8, 8), mpp=1, **options)
