"""Both devices must equal libjpeg-turbo bit for bit, and the GPU must do the work itself."""

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cucim import CuImage
from support.reading import assert_reads_as, counting, pixels, window
from synthetic_slides import (
    cut_tiles,
    decode_jpeg,
    encode_jpeg,
    image_tags,
    join_tiles,
    jpeg_page,
    jpeg_segments,
    tissue,
    write_tiff,
)

CODINGS = ["rgb", "grey", "444", "422", "420", "440"]


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def check(path, page_and_pixels, device, decoder="kernels", windows=6):
    page, expected = page_and_pixels
    with counting() as used:
        assert_reads_as(CuImage(write_tiff(path, page)), expected, device, windows=windows)
    assert set(used) == {decoder if device == "cuda" else "cpu"}


@pytest.mark.sanitize
@pytest.mark.parametrize("shared_tables", [False, True])
@pytest.mark.parametrize("coding", CODINGS)
def test_codings(tmp_path, device, coding, shared_tables):
    check(tmp_path / "a.tif", jpeg_page(tissue(150, 210), (96, 80), coding, shared_tables), device)


@pytest.mark.sanitize
@pytest.mark.parametrize("interval", [1, 5, 1000])
@pytest.mark.parametrize("coding", ["rgb", "grey", "420"])
@pytest.mark.parametrize("picture", [tissue(100, 170), np.full((100, 170, 3), 128, np.uint8)])
def test_restart_markers(tmp_path, device, picture, coding, interval):
    page = jpeg_page(picture, (128, 96), coding, restart_marker_blocks=interval, optimize=True)
    check(tmp_path / "a.tif", page, device, windows=2)


@pytest.mark.sanitize
@pytest.mark.parametrize("coding", ["444", "420"])
def test_a_tile_of_more_bytes_than_shared_memory(tmp_path, device, coding):
    page = jpeg_page(noise(400, 400), (400, 400), coding, quality=100)
    assert len(page[0][0][0]) > 200_000
    check(tmp_path / "a.tif", page, device, windows=1)


@pytest.mark.sanitize
@pytest.mark.parametrize("coding", ["444", "422", "420"])
@pytest.mark.parametrize(
    "across", [2, 7], ids=["every slot tried at once", "one thread block each"]
)
def test_few_tiles_and_many(tmp_path, device, coding, across):
    page = jpeg_page(noise(64 * across, 64 * across), (64, 64), coding)
    check(tmp_path / "a.tif", page, device, windows=1)


@pytest.mark.parametrize("value", [0, 255])
def test_blank_tiles_whose_scans_never_resynchronise(tmp_path, device, value):
    picture = np.full((512, 512, 3), value, np.uint8)
    check(tmp_path / "a.tif", jpeg_page(picture, (512, 512)), device, windows=1)


def test_quantisers_of_16_bits(tmp_path, device):
    page = jpeg_page(tissue(64, 64), (64, 64), quality=-1, qtables=[[8] + [300] * 63] * 2)
    assert b"\xff\xc1" in page[0][0][0]
    check(tmp_path / "a.tif", page, device)


def test_long_codes_that_begin_with_zeros(tmp_path, device):
    def table_of_one_code(number, bits, symbol):
        return b"\xff\xc4\x00\x14" + bytes([number, *(n == bits for n in range(1, 17)), symbol])

    segments, scan = jpeg_segments(encode_jpeg(tissue(8, 16), "grey", 50))
    stream = b"\xff\xd8" + b"".join(it for it in segments if it[1] != 0xC4)
    stream += table_of_one_code(0x00, 10, 4) + table_of_one_code(0x10, 10, 0) + scan[:10]
    # For each block: the DC code, its four bits, and the end of the block.
    stream += b"".join((value << 10).to_bytes(3, "big") for value in (15, 9)) + b"\xff\xd9"
    expected = decode_jpeg(stream)
    assert expected[0, ::8, 0].tolist() == [128 + 2 * 15, 128 + 2 * 24]
    tags = image_tags((16, 8), (16, 8), photometric=1, samples=1)
    check(tmp_path / "a.tif", (([stream], tags), expected), device)


@given(
    coding=st.sampled_from(CODINGS),
    tile=st.tuples(st.integers(1, 50), st.integers(1, 50)),
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    quality=st.integers(20, 100),
    is_noisy=st.booleans(),
    options=st.fixed_dictionaries(
        {"optimize": st.booleans(), "restart_marker_blocks": st.integers(0, 4)}
    ),
)
def test_any_tile_size(tmp_path_factory, coding, tile, size, quality, is_noisy, options):
    size = np.minimum(size, np.multiply(tile, 3))
    picture = (noise if is_noisy else tissue)(*map(int, size[::-1]))
    page = jpeg_page(picture, tile, coding, quality=quality, **options)
    for device in ("cpu", "cuda"):
        check(tmp_path_factory.mktemp("any") / "a.tif", page, device, windows=3)


@pytest.mark.parametrize("coding", ["422", "420", "440"])
def test_every_alignment_of_a_small_window(tmp_path, device, coding):
    page, expected = jpeg_page(noise(50, 50), (50, 50), coding)
    locations = [(n, 49 - n) for n in range(50)] + [(n, n) for n in range(50)]
    slide = CuImage(write_tiff(tmp_path / "a.tif", page))
    for location in locations:
        got = pixels(slide.read_region(location, (2, 1), device=device))
        np.testing.assert_array_equal(got, window(expected, location, (2, 1)))


@pytest.mark.sanitize
@pytest.mark.parametrize("quality", [10, 90, 100])
@pytest.mark.parametrize("coding", CODINGS)
def test_the_cpu_reads_a_window_alike_the_first_time_and_later(tmp_path, coding, quality):
    """It crops the stream, and walks on to the end only until the tile is known to be sound."""
    picture = np.hstack([tissue(99, 60), noise(99, 39)])
    page, expected = jpeg_page(picture, (99, 99), coding, quality=quality)
    path = write_tiff(tmp_path / "a.tif", page)
    for location in [(0, 0), (16, 32), (31, 47), (70, 5), (3, 80), (82, 82), (98, 98)]:
        slide, wanted = CuImage(path), window(expected, location, (17, 17))
        for _ in range(2):
            np.testing.assert_array_equal(slide.read_region(location, (17, 17)), wanted)


def test_a_window_whose_first_dc_value_has_no_code(tmp_path, device):
    """The table of a gentle slope has only small differences."""
    slope = np.broadcast_to(np.arange(128, 256, dtype=np.uint8)[:, None, None], (128, 128, 3))
    page, expected = jpeg_page(slope, (128, 128), optimize=True)
    slide = CuImage(write_tiff(tmp_path / "a.tif", page))
    got = pixels(slide.read_region((50, 110), (10, 10), device=device))
    np.testing.assert_array_equal(got, window(expected, (50, 110), (10, 10)))


def test_chroma_at_a_quarter_of_the_width(tmp_path, device):
    stream = imagecodecs.jpeg8_encode(noise(96, 160), 90, subsampling="411")
    page = ([stream], image_tags((160, 96), (160, 96))), decode_jpeg(stream)
    check(tmp_path / "a.tif", page, device, decoder="cpu", windows=20)


def test_one_batch_of_tiles_that_all_differ(tmp_path, device):
    settings = [
        {"quality": 30},
        {"coding": "444", "optimize": True},
        {"progressive": True},
        {"coding": "422", "restart_marker_rows": 1},
        {"coding": "rgb"},
        {"quality": 30},
    ]
    tiles = cut_tiles(tissue(128, 192), (64, 64))
    streams = [encode_jpeg(tile, **options) for tile, options in zip(tiles, settings, strict=True)]
    slide = CuImage(write_tiff(tmp_path / "a.tif", (streams, image_tags((192, 128), (64, 64)))))
    with counting() as used:
        got = pixels(slide.read_region(device=device))
    np.testing.assert_array_equal(got, join_tiles([decode_jpeg(it) for it in streams], (192, 128)))
    assert used == ({"kernels": 5, "cpu": 1} if device == "cuda" else {"cpu": 6})


def test_progressive_tiles_are_decoded_on_the_cpu(tmp_path, device):
    page = jpeg_page(tissue(100, 100), (64, 64), progressive=True)
    check(tmp_path / "a.tif", page, device, decoder="cpu")


def test_the_cpu_can_be_forced(tmp_path, monkeypatch):
    monkeypatch.setenv("CUCIM_JPEG_DECODER", "CPU")
    check(tmp_path / "a.tif", jpeg_page(tissue(100, 100), (64, 64)), "cuda", decoder="cpu")


def test_an_unknown_decoder_is_refused(svs, monkeypatch):
    monkeypatch.setenv("CUCIM_JPEG_DECODER", "fastest")
    with pytest.raises(ValueError, match="auto, rocjpeg, kernels, cpu"):
        CuImage(svs.path).read_region(size=(8, 8), device="cuda")


@pytest.mark.parametrize("shared_tables", [False, True])
def test_the_stream_outweighs_a_tag_that_says_rgb(tmp_path, device, shared_tables):
    (tiles, tags), expected = jpeg_page(tissue(70, 70), (64, 64), "420", shared_tables)
    check(tmp_path / "a.tif", ((tiles, {**tags, 262: 2}), expected), device)


def test_padding_and_fill_bytes_are_skipped(tmp_path, device):
    (tiles, tags), expected = jpeg_page(tissue(64, 64), (64, 64), restart_marker_rows=1)
    tiles = [tiles[0].replace(b"\xff\xd1", b"\xff\xff\xff\xd1") + bytes(37)]
    check(tmp_path / "a.tif", ((tiles, tags), expected), device)


def test_strips_with_a_short_last_one(tmp_path, device):
    picture = tissue(70, 101)
    strips = [encode_jpeg(picture[y : y + 16]) for y in range(0, 70, 16)]
    tags = {key: value for key, value in image_tags((101, 70), (0, 0)).items() if key < 322}
    expected = np.vstack([decode_jpeg(strip) for strip in strips])
    check(tmp_path / "a.tif", ((strips, {**tags, 278: 16}), expected), device)
