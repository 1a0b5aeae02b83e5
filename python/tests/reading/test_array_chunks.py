"""Tiles as array stores keep them: named codecs, several planes in a stream, and checksums."""

import numpy as np
import pytest

from cucim import CuImage, _native
from cucim._slides import codecs
from support.chunks import ENCODERS, level_of, read, store_of

TILE = (40, 24)
PLANES = np.random.default_rng(0).poisson(300, (3, 24, 40, 1)).astype("u2")


@pytest.fixture(autouse=True)
def kernels_however_few_the_tiles(monkeypatch):
    monkeypatch.setenv("CUCIM_LOSSLESS_DECODER", "kernels")


def level(stream, codec, typestr="<u2", **options):
    return level_of([_native.chunk_plane(store_of([stream]), typestr, 1, codec, **options)], TILE)


@pytest.mark.parametrize("typestr", ["<u2", ">u2", ">f8"])
@pytest.mark.parametrize("codec", ENCODERS)
def test_named_codecs(device, codec, typestr):
    stream = ENCODERS[codec](PLANES[0].astype(typestr).tobytes())
    np.testing.assert_array_equal(read(level(stream, codec, typestr), device), PLANES[0])


@pytest.mark.parametrize("codec", _native.codec_numbers)
def test_the_fallback_has_them_too(codec):
    content = PLANES.tobytes()
    stream, number = ENCODERS[codec](content), _native.codec_numbers[codec]
    assert codecs.decode(number, stream, len(content))[1].tobytes() == content
    with pytest.raises((RuntimeError, ValueError)):
        codecs.decode(number, stream[:-20], len(content))


@pytest.mark.parametrize("cache", ["nocache", "per_process"])
def test_planes_that_share_a_stream(device, cache):
    store = store_of([ENCODERS["zstd"](PLANES.tobytes())])
    planes = [_native.chunk_plane(store, "<u2", 1, "zstd", slice=n, slice_count=3) for n in (2, 0)]
    CuImage.cache(cache)
    try:
        for _ in range(2):
            got = read(level_of(planes, TILE), device)
            np.testing.assert_array_equal(got, np.dstack([PLANES[2], PLANES[0]]))
    finally:
        CuImage.cache("nocache")


@pytest.mark.parametrize("typestr", ["|u1", ">u2"])
@pytest.mark.parametrize("codec", ["none", "blosc"])
def test_samples_in_slices_of_their_own(device, codec, typestr):
    stored = PLANES.astype(typestr)
    store = store_of([ENCODERS[codec](stored.tobytes())])
    plane = _native.chunk_plane(store, typestr, 2, codec, slice=1, slice_count=3, is_planar=True)
    np.testing.assert_array_equal(read(level_of([plane], TILE), device), np.dstack(stored[1:]))


def test_the_limit_counts_every_plane_of_a_chunk():
    with pytest.raises(ValueError, match="CUCIM_MAX_TILE_BYTES"):
        level(b"x", "zstd", slice_count=2**30)


@pytest.mark.parametrize("surplus", [-2, 2])
@pytest.mark.parametrize("codec", ENCODERS)
def test_a_chunk_of_another_size_is_damaged(device, codec, surplus):
    stream = ENCODERS[codec](PLANES.tobytes()[: PLANES[0].nbytes + surplus])
    with pytest.raises(RuntimeError, match="tile 0"):
        read(level(stream, codec), device)


def test_crc32c(device):
    assert _native.crc32c(b"123456789") == 0xE3069283  # the check value of its definition
    stream = ENCODERS["lz4"](PLANES[0].tobytes())
    checksum = _native.crc32c(stream).to_bytes(4, "little")
    got = read(level(stream + checksum, "lz4", has_crc32c=True), device)
    np.testing.assert_array_equal(got, PLANES[0])
    with pytest.raises(RuntimeError, match="CRC-32C"):
        read(level(stream + checksum[::-1], "lz4", has_crc32c=True), device)
