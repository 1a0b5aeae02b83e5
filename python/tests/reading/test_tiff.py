"""Every way that TIFF stores pixels, against tifffile and OpenSlide."""

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile

from cucim import CuImage
from support.reading import assert_reads_as, counting, pixels
from synthetic_slides import cut_tiles, image_tags, jpeg_page, tissue, write_pyramid, write_tiff

PICTURE = tissue(101, 150)
LAYOUTS = {"tiles": {"tile": (48, 64)}, "strips": {"rowsperstrip": 24}}


def samples(dtype, channels, bits=None):
    rng = np.random.default_rng(3)
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=(37, 45, channels)).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, 2**bits if bits else limits.max, (37, 45, channels), dtype)


def as_rgba(grey):
    return np.dstack([grey, grey, grey, np.full_like(grey, 255)])


def check(tmp_path, device, stored, expected=None, **options):
    tifffile.imwrite(tmp_path / "a.tif", stored, metadata=None, **options)
    expected = stored if expected is None else expected
    assert_reads_as(CuImage(tmp_path / "a.tif"), expected, device, windows=3)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("byteorder", "<>")
def test_containers(tmp_path, device, layout, bigtiff, byteorder):
    check(tmp_path, device, PICTURE, bigtiff=bigtiff, byteorder=byteorder, **LAYOUTS[layout])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "compression",
    [
        "zlib",
        "deflate",
        "zstd",
        "lzw",
        "packbits",
        "lzma",
        "png",
        "webp",
        "jpeg2000",
        "jpegxl",
        "lerc",
    ],
)
def test_lossless_codecs(tmp_path, device, compression, layout):
    with counting() as used:
        check(tmp_path, device, PICTURE, compression=compression, **LAYOUTS[layout])
    assert set(used) == {"kernels" if (compression, device) == ("jpeg2000", "cuda") else "cpu"}


@pytest.mark.sanitize
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("predictor", [False, True])
@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u8", "f2", "f4", "f8"])
def test_sample_types(tmp_path, device, dtype, predictor, byteorder):
    options = {"compression": "zlib", "predictor": predictor and dtype != "u8", "tile": (16, 32)}
    check(tmp_path, device, samples(dtype, 3), byteorder=byteorder, photometric="rgb", **options)


@pytest.mark.parametrize(("dtype", "bits"), [("u1", 1), ("u1", 4), ("u2", 12), ("u4", 20)])
def test_packed_samples(tmp_path, device, dtype, bits):
    grey = samples(dtype, 1, bits)
    each_bit = grey >> np.arange(bits - 1, -1, -1) & 1
    rows = np.packbits(each_bit.reshape(37, -1).astype(np.uint8), axis=1)
    tags = {256: 45, 257: 37, 258: bits, 262: 1}
    slide = CuImage(write_tiff(tmp_path / "a.tif", ([rows.tobytes()], tags)))
    assert_reads_as(slide, as_rgba(grey) if dtype == "u1" else grey, device)


@pytest.mark.sanitize
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_separate_planes(tmp_path, device, layout, dtype):
    picture = PICTURE.astype(dtype)
    options = {"planarconfig": "separate", "photometric": "rgb", **LAYOUTS[layout]}
    check(tmp_path, device, picture.transpose(2, 0, 1), picture, **options)


def test_grey_and_alpha(tmp_path, device):
    grey = PICTURE[..., 0]
    check(tmp_path, device, grey, as_rgba(grey))
    check(tmp_path, device, grey, as_rgba(255 - grey), photometric="miniswhite")
    check(tmp_path, device, samples("u2", 1)[..., 0], samples("u2", 1))
    check(tmp_path, device, samples("u1", 4), photometric="rgb", extrasamples=["unassalpha"])


def test_a_palette(tmp_path, device):
    colours = samples("u1", 3).reshape(-1, 3)[:256]
    indices = PICTURE[..., 0]
    check(tmp_path, device, indices, colours[indices], colormap=colours.T.astype("u2") * 257)


def test_one_large_strip_is_read_in_pieces(tmp_path, device):
    picture = tissue(700, 900)
    check(tmp_path, device, picture, rowsperstrip=700)
    with counting() as used:
        CuImage(tmp_path / "a.tif").read_region(device=device)
    assert used["cpu"] > 1


@pytest.mark.parametrize(("description", "fill"), [("Aperio Image Library", 255), ("", 0)])
def test_tiles_that_are_left_out(tmp_path, device, description, fill):
    (tiles, tags), expected = jpeg_page(PICTURE, (64, 64))
    tiles[1], expected[:64, 64:128] = b"", fill
    slide = CuImage(write_tiff(tmp_path / "a.tif", (tiles, {**tags, 270: description})))
    assert_reads_as(slide, expected, device, fill=fill)


def test_aperio_jpeg_2000_in_ycbcr(tmp_path, device):
    encode = imagecodecs.jpeg2k_encode
    tiles = [encode(it, codecformat="j2k", mct=False) for it in cut_tiles(PICTURE, (64, 64))]
    tags = {**image_tags((150, 101), (64, 64), 33003, 2), 270: "Aperio Image Library"}
    path = write_tiff(tmp_path / "a.svs", (tiles, tags))
    expected = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, (150, 101)))[..., :3]
    got = pixels(CuImage(path).read_region(device=device))
    np.testing.assert_allclose(got.astype(int), expected, atol=1)


@pytest.mark.parametrize("options", [{}, {"subfiletype": 0}, {"tile": None}])
def test_pyramids(tmp_path, device, options):
    levels = write_pyramid(tmp_path / "a.tif", PICTURE, **options)
    slide = CuImage(tmp_path / "a.tif")
    assert slide.resolutions["level_dimensions"] == ((150, 101), (75, 51), (38, 26))
    for number, expected in enumerate(levels):
        assert_reads_as(slide, expected, device, number)


def test_levels_in_sub_directories(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(PICTURE, tile=(32, 32), subifds=2)
        for step in (4, 2):
            writer.write(PICTURE[::step, ::step], tile=(32, 32), subfiletype=1)
    slide = CuImage(tmp_path / "a.tif")
    assert slide.resolutions["level_count"] == 3
    assert_reads_as(slide, PICTURE[::4, ::4], "cpu", level=2)


def test_other_pictures_are_not_levels(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for picture in (PICTURE, PICTURE, PICTURE[:20, :90], PICTURE[::2, ::2, 0]):
            writer.write(picture, tile=(32, 32), metadata=None)
    assert CuImage(tmp_path / "a.tif").resolutions["level_count"] == 1


def test_svs_equals_openslide(svs, device):
    slide, reference = CuImage(svs.path), openslide.OpenSlide(svs.path)
    assert slide.resolutions["level_dimensions"] == reference.level_dimensions
    for level, size in enumerate(reference.level_dimensions):
        expected = np.asarray(reference.read_region((0, 0), level, size))[..., :3]
        assert_reads_as(slide, expected, device, level, fill=255)


def test_a_scanned_slide_equals_openslide(outside_slides, device):
    path = outside_slides / "CMU-1-Small-Region.svs"
    slide, reference = CuImage(path), openslide.OpenSlide(path)
    expected = np.asarray(reference.read_region((0, 0), 0, reference.dimensions))[..., :3]
    with counting() as used:
        assert_reads_as(slide, expected, device, fill=255, windows=2)
    assert set(used) == {"kernels" if device == "cuda" else "cpu"}
    for name, picture in reference.associated_images.items():
        got = pixels(slide.associated_image(name, device))
        np.testing.assert_array_equal(got, np.asarray(picture)[..., :3])
