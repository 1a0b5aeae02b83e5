"""A damaged file gives an error that names the cause, and all that is sound still reads."""

import os
import struct
import zlib

import imagecodecs
import numpy as np
import pytest

from cucim import CuImage
from support.reading import pixels, window
from synthetic_slides import cut_tiles, encode_jpeg, image_tags, jpeg_page, tissue, write_tiff

pytestmark = pytest.mark.sanitize

SIZE, TILE = (192, 128), (64, 64)
PICTURE = tissue(128, 192)
THIRD_TILE, OTHER_TILES = (128, 0), [(0, 0), (64, 0), (0, 64), (64, 64), (128, 64)]

JPEG_DAMAGE = {
    "zeroed": lambda tile: bytes(len(tile)),
    "cut short": lambda tile: tile[:-300],
    "cut short and closed": lambda tile: tile[:-300] + b"\xff\xd9",
    "cut in the header": lambda tile: tile[:100],
    "bytes missing": lambda tile: tile[:-400] + tile[-200:],
    "bytes added": lambda tile: tile[:-2] + tile[-300:],
    "a stray marker": lambda tile: tile[:-200] + b"\xff\xd3" + tile[-200:],
    "no tables": lambda tile: tile.replace(b"\xff\xdb", b"\xff\xe5"),
    "too large": lambda tile: encode_jpeg(tissue(128, 128)),
    "too small": lambda tile: encode_jpeg(tissue(32, 32)),
    "grey": lambda tile: encode_jpeg(tissue(64, 64), "grey"),
    "no rows": lambda tile: tile.replace(b"\x11\x08\x00\x40\x00\x40", b"\x11\x08\x00\x00\x00\x40"),
    "no columns": lambda tile: tile.replace(b"\x08\x00\x40\x00\x40", b"\x08\x00\x40\x00\x00"),
}


def assert_only_the_third_tile_fails(path, expected, device):
    slide = CuImage(path)
    # Even a corner that lies in front of the damage.
    for size in (TILE, (4, 4)):
        with pytest.raises(RuntimeError, match=rf"{path.name}, level 0, tile 2: \w"):
            slide.read_region(THIRD_TILE, size, device=device)
    for location, region in zip(
        OTHER_TILES, slide.read_region(OTHER_TILES, TILE, device=device), strict=True
    ):
        np.testing.assert_array_equal(pixels(region), window(expected, location, TILE))


@pytest.mark.parametrize("damage", JPEG_DAMAGE)
def test_jpeg(tmp_path, device, damage):
    (tiles, tags), expected = jpeg_page(PICTURE, TILE)
    tiles[2] = JPEG_DAMAGE[damage](tiles[2])
    path = write_tiff(tmp_path / "a.tif", (tiles, tags))
    assert_only_the_third_tile_fails(path, expected, device)


def test_restart_markers_out_of_order(tmp_path, device):
    (tiles, tags), expected = jpeg_page(PICTURE, TILE, restart_marker_rows=1)
    tiles[2] = tiles[2].replace(b"\xff\xd1", b"\xff\xd5")
    path = write_tiff(tmp_path / "a.tif", (tiles, tags))
    assert_only_the_third_tile_fails(path, expected, device)


@pytest.mark.parametrize(
    ("compression", "encode"),
    [
        (1, bytes),
        (5, imagecodecs.lzw_encode),
        (8, zlib.compress),
        (32773, lambda tile: imagecodecs.packbits_encode(tile.tobytes())),
        (34712, lambda tile: imagecodecs.jpeg2k_encode(tile, reversible=True)),
        (50000, imagecodecs.zstd_encode),
    ],
)
def test_other_codecs_cut_short(tmp_path, device, compression, encode):
    tiles = [bytes(encode(np.ascontiguousarray(it))) for it in cut_tiles(PICTURE, TILE)]
    tiles[2] = tiles[2][: len(tiles[2]) // 2]
    path = write_tiff(tmp_path / "a.tif", (tiles, image_tags(SIZE, TILE, compression, 2)))
    assert_only_the_third_tile_fails(path, PICTURE, device)


def test_a_tile_beyond_the_end_of_the_file(tmp_path, device):
    (tiles, tags), expected = jpeg_page(PICTURE, TILE)
    counts = [10**9 if number == 2 else len(tile) for number, tile in enumerate(tiles)]
    path = write_tiff(tmp_path / "a.tif", (tiles, {**tags, 325: counts}))
    assert_only_the_third_tile_fails(path, expected, device)


@pytest.mark.parametrize(
    "options", [{"coding": "rgb"}, {"coding": "420"}, {"coding": "422", "restart_marker_blocks": 3}]
)
def test_both_devices_agree_on_any_bytes(tmp_path, options):
    sound = encode_jpeg(tissue(64, 64), **options)
    rng = np.random.default_rng(1)
    tiles = []
    for number in range(150):
        tile = np.frombuffer(sound, np.uint8).copy()
        places = rng.integers(0 if number % 2 else 620, len(tile), rng.integers(1, 4))
        tile[places] ^= (1 << rng.integers(0, 8, len(places))).astype(np.uint8)
        tiles.append(tile.tobytes())
    slide = CuImage(write_tiff(tmp_path / "a.tif", (tiles, image_tags((64 * 150, 64), TILE))))

    def outcomes(device):
        regions = slide.read_region([(64 * n, 0) for n in range(150)], TILE, device=device)
        for _ in tiles:
            try:
                yield pixels(next(regions)).tobytes()
            except RuntimeError as error:
                yield str(error)

    on_cpu = list(outcomes("cpu"))
    assert {type(outcome) for outcome in on_cpu} == {bytes, str}
    assert list(outcomes("cuda")) == on_cpu


def test_an_iterator_raises_for_the_batch_and_goes_on(tmp_path, device):
    (tiles, tags), expected = jpeg_page(PICTURE, TILE)
    tiles[2] = bytes(100)
    slide = CuImage(write_tiff(tmp_path / "a.tif", (tiles, tags)))
    locations = [(0, 0), (1, 1), (2, 2), THIRD_TILE, (4, 4), (5, 5)]
    batches = slide.read_region(locations, (8, 8), batch_size=2, num_workers=2, device=device)
    np.testing.assert_array_equal(pixels(next(batches))[1], expected[1:9, 1:9])
    with pytest.raises(RuntimeError, match="tile 2"):
        next(batches)
    np.testing.assert_array_equal(pixels(next(batches))[1], expected[5:13, 5:13])


def test_a_file_that_shrinks_while_open(tmp_path, device):
    path = write_tiff(tmp_path / "a.tif", jpeg_page(PICTURE, TILE)[0])
    slide = CuImage(path)
    slide.read_region(size=(1, 1))
    os.truncate(path, 100)
    with pytest.raises(RuntimeError, match="the file ends"):
        slide.read_region(device=device)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({322: 0}, "a tile cannot be 0 x 64"),
        ({256: 0}, "an image cannot be 0 x 128"),
        ({256: 4096}, "need 128 tiles, but the file lists 6"),
        ({256: 2**30, 257: 2**30}, "tiles; the limit is"),
        ({322: 2**20, 323: 2**20}, "CUCIM_MAX_TILE_BYTES"),
        ({258: [8, 16, 8]}, "different types"),
        ({258: 0}, "0 bits"),
        ({277: 60000}, "60000 samples"),
        ({262: 5}, "colour space 5"),
        ({262: 3}, "palette"),
    ],
)
def test_impossible_tags(tmp_path, changes, message):
    tiles, tags = jpeg_page(PICTURE, TILE)[0]
    with pytest.raises(ValueError, match=f"a.tif, level 0: .*{message}"):
        CuImage(write_tiff(tmp_path / "a.tif", (tiles, {**tags, **changes})))


def test_an_unknown_compression_is_named(tmp_path, device):
    tiles, tags = jpeg_page(PICTURE, TILE)[0]
    slide = CuImage(write_tiff(tmp_path / "a.tif", (tiles, {**tags, 259: 40123})))
    with pytest.raises(RuntimeError, match="compression 40123"):
        slide.read_region(device=device)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"<html>Please log in</html>", "not a"),
        (b"II*\0\0\0\0\0", "no image"),
        (b"II*\0\xff\0\0\0", "cut short"),
        (b"II*\0" + struct.pack("<IHI", 8, 0, 8), "cycle"),
        (b"II*\0" + struct.pack("<IH", 8, 60000), "60000 tags"),
    ],
)
def test_files_that_are_no_slides(tmp_path, content, message):
    (tmp_path / "a.svs").write_bytes(content)
    with pytest.raises(ValueError, match=f"a.svs: .*{message}"):
        CuImage(tmp_path / "a.svs")


def test_paths_that_are_no_files(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "missing", tmp_path / "pipe", tmp_path, b"caf\xe9.svs", "a\0b"):
        with pytest.raises(ValueError, match=r"cannot|no "):
            CuImage(path)
    with pytest.raises(TypeError):
        CuImage(None)


def test_the_raster_limit(svs, device, monkeypatch):
    slide = CuImage(svs.path)
    with pytest.raises(ValueError, match="CUCIM_MAX_RASTER_BYTES"):
        slide.read_region(size=(2**31 - 1, 2**31 - 1), device=device)
    monkeypatch.setenv("CUCIM_MAX_RASTER_BYTES", "300")
    assert slide.read_region(size=(10, 10), device=device).shape == [10, 10, 3]
    with pytest.raises(ValueError, match="limit of 300 bytes"):
        slide.read_region([(0, 0)] * 2, (10, 10), batch_size=2, device=device)
