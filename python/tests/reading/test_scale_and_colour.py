"""Pixel size, resampling, thumbnails and colour profiles."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from cucim import CuImage
from support.reading import counting, pixels
from synthetic_slides import image_tags, jpeg_page, tissue, write_pyramid, write_tiff

HALF_A_MICRON = {"resolution": (20000, 20000), "resolutionunit": "centimeter"}


def resized(picture, size, box=None):
    """Pillow's antialiased triangle filter, in floating point."""
    planes = np.moveaxis(picture, -1, 0).astype(np.float32)
    return np.dstack([Image.fromarray(it).resize(size, Image.BILINEAR, box) for it in planes])


def assert_near(region, expected):
    # Half a level from rounding, and a little from weights of 12 bits.
    np.testing.assert_allclose(pixels(region), expected, atol=0.6)


@pytest.fixture
def pyramid(tmp_path):
    levels = write_pyramid(tmp_path / "a.tif", tissue(400, 600), (1, 4), **HALF_A_MICRON)
    return CuImage(tmp_path / "a.tif"), levels


def test_pixel_size_and_magnification(svs):
    slide = CuImage(svs.path)
    assert (slide.mpp, slide.magnification, slide.icc_profile) == (0.499, 20, None)
    region = slide.read_region(size=(4, 4), mpp=0.998)
    assert (region.mpp, region.magnification) == (0.998, 10)


@pytest.mark.parametrize(
    ("options", "mpp"),
    [({}, None), ({"resolution": (72, 72)}, None), ({"resolution": (101600, 50800)}, (0.25, 0.5))],
)
def test_mpp_is_never_a_guess(tmp_path, options, mpp):
    tifffile.imwrite(tmp_path / "a.tif", tissue(8, 8), **options)
    slide = CuImage(tmp_path / "a.tif")
    assert (slide.mpp, slide.magnification) == (mpp, None)
    if mpp is None:
        with pytest.raises(ValueError, match="how large its pixels are"):
            slide.read_region(mpp=1)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("mpp", "level"), [(0.2, 0), (0.5, 0), (0.73, 0), (1.9, 0), (1.99, 1), (3.1, 1)]
)
def test_reading_at_a_pixel_size(pyramid, device, mpp, level):
    slide, levels = pyramid
    (x, y), step = np.divide((101, 57), 4**level), mpp / 0.5 / 4**level
    region = slide.read_region((101, 57), (40, 30), mpp=mpp, device=device)
    assert region.spacing("XY") == pytest.approx([mpp, mpp])
    assert_near(region, resized(levels[level], (40, 30), (x, y, x + 40 * step, y + 30 * step)))


def test_the_fill_does_not_bleed_into_the_picture(pyramid, device):
    slide, levels = pyramid
    expected = np.pad(resized(levels[0], (300, 200)), ((2, 3), (1, 4), (0, 0)))
    assert_near(slide.read_region((-2, -4), (305, 205), mpp=1, device=device), expected)
    assert slide.read_region(mpp=(1, 0.5)).shape == [400, 300, 3]


def test_a_region_of_many_blocks(tmp_path, device):
    tifffile.imwrite(tmp_path / "a.tif", picture := tissue(1700, 3400), **HALF_A_MICRON)
    assert_near(
        CuImage(tmp_path / "a.tif").read_region(mpp=8.5, device=device),
        resized(picture, (200, 100)),
    )


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "f4"])
def test_both_devices_resample_alike(tmp_path, dtype):
    picture = np.random.default_rng(0).integers(0, 127, (40, 50, 5)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", picture, planarconfig="contig", **HALF_A_MICRON)
    on_cpu, on_gpu = (
        CuImage(tmp_path / "a.tif").read_region(mpp=1.25, device=it) for it in ("cpu", "cuda")
    )
    assert_near(on_cpu, resized(picture, (20, 16)))
    np.testing.assert_array_equal(pixels(on_gpu), pixels(on_cpu), strict=True)


@pytest.mark.parametrize("options", [{}, {"mpp": 0.8}])
def test_batches_carry_their_locations(pyramid, device, options):
    slide, _ = pyramid
    locations = np.random.default_rng(0).integers(-9, 400, (11, 2))
    batches = list(
        slide.read_region(locations, (8, 6), batch_size=4, shuffle=True, device=device, **options)
    )
    carried = np.concatenate([batch.locations for batch in batches])
    assert sorted(carried.tolist()) == sorted(locations.tolist()) != carried.tolist()
    singly = [slide.read_region(location, (8, 6), **options) for location in carried]
    np.testing.assert_array_equal(
        np.concatenate([pixels(it) for it in batches]), [pixels(it) for it in singly]
    )
    np.testing.assert_array_equal(singly[0].locations, carried[:1])


def test_a_damaged_tile_fails_only_its_resampled_batch(tmp_path, device):
    tiles, tags = jpeg_page(tissue(64, 192), (64, 64))[0]
    tiles[1] = bytes(9)
    slide = CuImage(write_tiff(tmp_path / "a", (tiles, {**tags, 270: "Aperio|MPP = 1"})))
    regions = slide.read_region([(9, 9), (80, 9), (150, 9)], (4, 4), mpp=2, device=device)
    next(regions)
    with pytest.raises(RuntimeError, match="tile 1"):
        next(regions)
    assert next(regions).locations.tolist() == [[150, 9]]


@pytest.mark.parametrize(
    "arguments",
    [{"mpp": 0}, {"mpp": np.nan}, {"mpp": 1e9}, {"mpp": 1, "level": 1}, {"color_space": "lab"}],
)
def test_bad_arguments(pyramid, arguments):
    with pytest.raises(ValueError, match=r"mpp|resampled|srgb"):
        pyramid[0].read_region(size=(4, 4), **arguments)


def test_thumbnails(pyramid, device):
    slide, levels = pyramid
    with counting() as used:
        small = slide.thumbnail(90, device)
    assert used == {"cpu": 6}
    assert small.mpp == pytest.approx(0.5 * 600 / 90)
    assert_near(small, resized(levels[1], (90, 60)))
    assert slide.thumbnail((900, 200)).shape == [200, 300, 3]
    np.testing.assert_array_equal(slide.thumbnail(5000), levels[0])


def test_a_tiny_thumbnail_of_a_wide_slide(tmp_path):
    tile = np.full((16, 1024, 3), 77, np.uint8).tobytes()
    path = write_tiff(tmp_path / "a", ([tile] * 8, image_tags((8192, 16), (1024, 16), 1, 2)))
    np.testing.assert_array_equal(CuImage(path).thumbnail(2), np.full((1, 2, 3), 77))


@pytest.fixture(scope="module")
def profile():
    """sRGB, with its red primary moved."""
    stored = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    (offset,) = struct.unpack_from(">I", stored, stored.index(b"rXYZ") + 4)
    struct.pack_into(">3i", stored, offset + 8, 40000, 17000, 100)
    return bytes(stored)


@pytest.mark.sanitize
@pytest.mark.parametrize("options", [{}, {"mpp": 0.8}])
def test_conversion_to_srgb_equals_pillows(tmp_path, device, profile, options):
    picture = np.random.default_rng(0).integers(0, 256, (60, 70, 3), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", picture, iccprofile=profile, **HALF_A_MICRON)
    slide = CuImage(tmp_path / "a.tif")
    stored = np.asarray(slide.read_region(**options))
    expected = ImageCms.profileToProfile(
        Image.fromarray(stored), io.BytesIO(profile), ImageCms.createProfile("sRGB")
    )
    assert slide.icc_profile == profile
    assert np.abs(np.asarray(expected, int) - stored).max() > 20
    np.testing.assert_array_equal(
        pixels(slide.read_region(color_space="sRGB", device=device, **options)), expected
    )


def test_no_profile_means_srgb_and_a_damaged_one_raises(tmp_path, pyramid):
    np.testing.assert_array_equal(pyramid[0].read_region(color_space="srgb"), pyramid[1][0])
    tifffile.imwrite(tmp_path / "b.tif", tissue(8, 8), iccprofile=bytes(200))
    with pytest.raises(ValueError, match="colour profile cannot be applied"):
        CuImage(tmp_path / "b.tif").read_region(color_space="srgb")
