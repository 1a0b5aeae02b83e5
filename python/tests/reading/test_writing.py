import os
import resource
import signal
import subprocess
import sys
import tracemalloc

import cupy
import numpy as np
import openslide
import pytest
import tifffile
from click.testing import CliRunner
from PIL import ImageCms

from cucim import CuImage
from cucim.clara import decoder_counts, write_pyramid
from cucim.clara._image import description_of
from cucim.clara.cli import main
from cucim.clara.converter.tiff import svs2tif
from synthetic_slides import tissue


def levels_of(path):
    slide = CuImage(path)
    stored = range(len(description_of(slide).stored_channel_names))  # grey would be read as RGBA
    levels = range(slide.resolutions["level_count"])
    return [np.asarray(slide.read_region(level=n, channels=stored)) for n in levels]


def halved(pixels, shape):
    """In Python's own numbers, which cannot overflow."""
    padded = np.pad(pixels, ((0, 1), (0, 1), (0, 0)), "edge")[: 2 * shape[0], : 2 * shape[1]]
    sums = padded.astype(object).reshape(shape[0], 2, shape[1], 2, -1).sum((1, 3))
    return (sums / 4 if pixels.dtype.kind == "f" else (sums + 2) // 4).astype(pixels.dtype)


def noise(shape, dtype):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return rng.integers(-999, 999, shape).astype(dtype) / 8
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("name", ["a.tif", "a.OME.tif"])
@pytest.mark.parametrize(
    ("shape", "dtype", "compression"),
    [
        ((131, 97, 3), "u1", "Deflate"),
        ((33, 2101, 3), "u1", None),
        ((513, 35, 1), "u2", "zstd"),
        ((67, 70, 4), "u1", "auto"),
        ((67, 70, 5), "u2", "auto"),
        ((67, 70, 2), "i2", "raw"),
        ((67, 70, 3), "f4", "zstd"),
        ((67, 70, 1), "f8", "auto"),
        ((67, 70, 1), "i4", "auto"),
        ((1, 70, 1), "u1", "auto"),
        ((1, 1, 3), "u1", "zstd"),
    ],
)
def test_lossless_levels_are_area_averages(tmp_path, name, shape, dtype, compression):
    expected = noise(shape, dtype)
    write_pyramid(tmp_path / name, expected, tile_size=16, compression=compression, mpp=(0.25, 0.5))
    first, *others = levels_of(tmp_path / name)
    np.testing.assert_array_equal(first, expected, strict=True)
    for level in others:
        expected = halved(expected, level.shape)
        np.testing.assert_array_equal(level, expected, strict=True)
    assert max(expected.shape[:2]) < 32
    assert CuImage(tmp_path / name).mpp == pytest.approx((0.25, 0.5))
    with tifffile.TiffFile(tmp_path / name) as file:
        assert file.is_bigtiff and file.is_ome == ("OME" in name)
        by_tifffile = file.asarray()
        if file.series[0].axes == "CYX":
            by_tifffile = np.moveaxis(by_tifffile, 0, -1)
        np.testing.assert_array_equal(by_tifffile.reshape(shape), first)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_the_widest_integers_do_not_overflow(tmp_path, dtype):
    pixels = noise((32, 32, 1), dtype)
    write_pyramid(tmp_path / "a.tif", pixels, tile_size=16)
    got = tifffile.imread(tmp_path / "a.tif", key=1)
    np.testing.assert_array_equal(got, halved(pixels, (16, 16))[..., 0])


@pytest.mark.parametrize("module", [np, cupy])
@pytest.mark.parametrize("dtype", ["i4", "?"])
def test_labels_keep_their_values(tmp_path, module, dtype):
    labels = (noise((128, 192), "u2") % 3 * 1000).astype(dtype)
    write_pyramid(tmp_path / "a.tif", module.asarray(labels), tile_size=32, labels=dtype != "?")
    for level, step in zip(levels_of(tmp_path / "a.tif"), (1, 2, 4), strict=True):
        np.testing.assert_array_equal(level[..., 0], labels[::step, ::step])


def test_a_slide_keeps_its_profile_pixel_size_and_channel_names(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    write_pyramid(tmp_path / "a.tif", tissue(300, 600), mpp=0.2527, icc_profile=profile)
    write_pyramid(tmp_path / "b.ome.tif", tmp_path / "a.tif")
    copy = CuImage(tmp_path / "b.ome.tif")
    assert (copy.icc_profile, copy.mpp) == (profile, pytest.approx(0.2527))
    assert openslide.OpenSlide(tmp_path / "b.ome.tif").dimensions == (600, 300)

    pixels, names = noise((40, 50, 3), "u1"), ["DAPI", 'a<b & "c"', "β-actin"]
    write_pyramid(tmp_path / "c.ome.tif", pixels, channel_names=names)
    write_pyramid(tmp_path / "d.ome.tif", tmp_path / "c.ome.tif")
    copy = CuImage(tmp_path / "d.ome.tif")
    assert (copy.channel_names, copy.mpp) == (names, None)
    np.testing.assert_array_equal(copy.read_region(), pixels)


def test_a_region_and_a_plane_of_a_stack_can_be_written(tmp_path, svs, device):
    region = CuImage(svs.path).read_region((5, 7), (300, 290), device=device)
    write_pyramid(tmp_path / "a.tif", region, compression="zstd")
    np.testing.assert_array_equal(levels_of(tmp_path / "a.tif")[0], svs.pixels[0][7:297, 5:305])
    stack = noise((5, 20, 30), "u2")
    tifffile.imwrite(tmp_path / "stack.tif", stack)
    write_pyramid(tmp_path / "a.tif", tmp_path / "stack.tif", Z=3)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), stack[3])
    with pytest.raises(ValueError, match="5 planes along Z"):
        write_pyramid(tmp_path / "a.tif", tmp_path / "stack.tif")


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((9, 9), "u2"), {"compression": "jpeg"}, "JPEG holds"),
        (np.zeros((9, 9), "u1"), {"compression": "jpeg", "labels": True}, "change the labels"),
        (np.zeros((9, 9, 3), "u1"), {"quality": 0}, "quality"),
        (np.zeros((9, 9)), {"compression": "lzma"}, "compression must be"),
        (np.zeros((9, 9)), {"tile_size": 100}, "multiple of 16"),
        (np.zeros((9, 9)), {"mpp": -1}, "mpp"),
        (np.zeros((9, 9)), {"channel_names": ["a", "b"]}, "channel_names"),
        (np.zeros((9, 9)), {"tile": 16}, "no argument 'tile'"),
        (np.zeros((0, 9)), {}, "shape"),
        (np.zeros((9, 9), complex), {}, "complex"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, image, options, message):
    with pytest.raises(ValueError, match=message):
        write_pyramid(tmp_path / "a.tif", image, **options)
    assert not list(tmp_path.iterdir())


def test_memory_does_not_grow_with_the_height(tmp_path):
    tall = np.broadcast_to(np.uint8(7), (40_000, 1024))
    tracemalloc.start()
    write_pyramid(tmp_path / "a.tif", tall, compression=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tall.size / 5


def test_a_full_disk_leaves_the_old_file(tmp_path):
    write_pyramid(tmp_path / "a.tif", tissue(16, 16))
    old = (tmp_path / "a.tif").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_pyramid(tmp_path / "a.tif", tissue(1000, 1000), compression=None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


def test_a_kill_leaves_nothing_under_the_name(tmp_path):
    script = (
        "import os, sys, numpy; from cucim.clara import write_pyramid\n"
        "write_pyramid(sys.argv[1], numpy.ones((2000, 600)),"
        " progress=lambda done: done > 0.5 and os.kill(os.getpid(), 9))"
    )
    ended = subprocess.run([sys.executable, "-c", script, tmp_path / "a.tif"])
    assert ended.returncode == -signal.SIGKILL
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]


def convert(*arguments):
    return CliRunner().invoke(main, ["convert", *map(str, arguments)])


def test_convert_gives_cucims_layout(tmp_path, svs):
    (tmp_path / "level0.mmap").touch()
    result = convert(svs.path, tmp_path, "--tile-size", 128, "--overlap", 8)
    assert (result.exit_code, result.stdout) == (0, "")
    assert "Converting" in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["image.tif", "level0.mmap"]
    with tifffile.TiffFile(tmp_path / "image.tif") as file:
        assert [page.subfiletype for page in file.pages] == [0, 1, 1]
        assert {(it.compression, it.photometric, it.tile) for it in file.pages} == {
            (7, 6, (128, 128))
        }
        by_tifffile = file.asarray()
    slide = openslide.OpenSlide(tmp_path / "image.tif")
    assert slide.level_dimensions == ((531, 403), (266, 202), (133, 101))
    assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(0.499)
    by_openslide = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
    for pixels in (by_tifffile, by_openslide):
        assert np.abs(pixels.astype(int) - svs.pixels[0]).mean() < 3


def test_raw_conversion_is_exact(tmp_path, svs):
    svs2tif(svs.path, tmp_path, 64, 0, 1, None, "a.tif")
    assert convert(svs.path, tmp_path, "--compression", "RAW").exit_code == 0
    for name in ("a.tif", "image.tif"):
        slide = openslide.OpenSlide(tmp_path / name)
        pixels = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))
        np.testing.assert_array_equal(pixels[..., :3], svs.pixels[0])


def test_convert_keeps_pixels_that_jpeg_cannot_hold(tmp_path):
    tifffile.imwrite(tmp_path / "deep.tif", pixels := noise((40, 50), "u2"))
    assert "using Deflate" in convert(tmp_path / "deep.tif", tmp_path).stderr
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "image.tif"), pixels)


def test_a_grey_slide_stays_grey(tmp_path):
    tifffile.imwrite(tmp_path / "grey.tif", pixels := tissue(300, 300)[..., 1])
    with pytest.warns(UserWarning, match="using Deflate"):
        svs2tif(tmp_path / "grey.tif", tmp_path, 128, 0)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "image.tif"), pixels)
    assert convert(tmp_path / "grey.tif", tmp_path, "--compression=jpeg").exit_code == 0
    with tifffile.TiffFile(tmp_path / "image.tif") as file:
        assert file.pages.first.compression == 7
        assert np.abs(file.asarray().astype(int) - pixels).mean() < 2


def test_convert_tells_bad_usage_from_failure(tmp_path, svs):
    assert convert(tmp_path / "missing.svs", tmp_path).exit_code == 2
    assert convert(svs.path, tmp_path / "missing").exit_code == 2
    assert convert(svs.path, tmp_path, "--compression", "gif").exit_code == 2
    assert convert(svs.path, tmp_path, "--tile-size", 100).exit_code == 2
    itself = convert(svs.path, svs.path.parent, "--output-filename", svs.path.name)
    assert itself.exit_code == 1 and "the slide itself" in itself.stderr

    damaged = bytearray(svs.path.read_bytes())
    with tifffile.TiffFile(svs.path) as file:
        offset = file.pages.first.dataoffsets[-1]
    damaged[offset : offset + 50] = bytes(50)
    (tmp_path / "damaged.svs").write_bytes(damaged)
    assert convert(tmp_path / "damaged.svs", tmp_path).exit_code == 1
    assert os.listdir(tmp_path) == ["damaged.svs"]


@pytest.mark.parametrize(("name", "shape"), [("a.tif", (64, 64, 3)), ("a.ome.tif", (16, 16, 1))])
def test_an_uncompressed_level_of_one_tile(tmp_path, name, shape):
    write_pyramid(tmp_path / name, pixels := noise(shape, "u1"), tile_size=16, compression=None)
    with tifffile.TiffFile(tmp_path / name) as file:
        assert file.pages.first.compression == 1
        np.testing.assert_array_equal(file.asarray().reshape(shape), pixels)


@pytest.mark.parametrize("layout", [{"tile": (64, 64)}, {"rowsperstrip": 2048}])
def test_each_stored_tile_is_decoded_once(tmp_path, layout):
    options = {"photometric": "minisblack", "planarconfig": "contig", "compression": "zlib"}
    tifffile.imwrite(tmp_path / "a.tif", noise((2048, 64, 5), "u1"), **options, **layout)
    before = decoder_counts()["cpu"]
    write_pyramid(tmp_path / "a.zarr", tmp_path / "a.tif")
    assert decoder_counts()["cpu"] - before == (32 if "tile" in layout else 1)
