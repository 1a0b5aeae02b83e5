"""The lossless kernels: the encoder's input for sound streams, and the CPU's result for any."""

import gzip
import io
import os
import zlib

import imagecodecs
import numcodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from cucim import CuImage, _native
from support.chunks import ENCODERS, level_of, read, store_of
from support.reading import assert_reads_as, counting, pixels
from synthetic_slides import tissue

TIFF_CODECS = ["lzw", "zlib", "zstd"]
ALL_ENCODERS = {**ENCODERS, "lzw": imagecodecs.lzw_encode}
del ALL_ENCODERS["none"]


@pytest.fixture(autouse=True, scope="module")
def kernels_however_few_the_tiles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUCIM_LOSSLESS_DECODER", "kernels")
        yield


def part(kind, size, rng):
    if kind == "noise":
        return rng.bytes(size)
    if kind == "run":
        return np.resize(rng.integers(256, size=rng.choice([1, 2, 3, 50]), dtype="u1"), size)
    if kind == "skewed":  # which gives long Huffman codes
        return rng.geometric(rng.uniform(0.02, 0.6), size).astype("u1")
    if kind == "counts":
        return rng.poisson(rng.uniform(1, 900), size // 2 + 1).astype("u2")
    words = rng.integers(256, size=(40, rng.integers(3, 30)), dtype="u1")
    return words[rng.integers(40, size=size // words.shape[1] + 1)]


KINDS = ["noise", "run", "skewed", "counts", "words"]


@st.composite
def contents(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    sizes = st.sampled_from([1, 30, 700, 9000, 40_000, 140_000])
    parts = draw(st.lists(st.tuples(st.sampled_from(KINDS), sizes), min_size=1, max_size=4))
    return b"".join(bytes(part(kind, size, rng)) for kind, size in parts)


def mixed(size):
    rng = np.random.default_rng(size)
    return b"".join(bytes(part(kind, size, rng))[: size // 5] for kind in KINDS)


def level(stream, codec, size):
    store = store_of([stream])
    if codec == "lzw":
        return level_of([_native.Plane(store, "|u1", 1, tifffile.COMPRESSION.LZW)], (size, 1))
    return level_of([_native.chunk_plane(store, "|u1", 1, codec)], (size, 1))


def assert_expands(stream, codec, content, by="kernels"):
    for device, decoder in (("cuda", by), ("cpu", "cpu")):
        with counting() as used:
            assert read(level(stream, codec, len(content)), device).tobytes() == content
        assert used == {decoder: 1}


@given(contents())
def test_lzw(content):
    assert_expands(imagecodecs.lzw_encode(content), "lzw", content)


STRATEGIES = [
    zlib.Z_DEFAULT_STRATEGY,
    zlib.Z_FILTERED,
    zlib.Z_HUFFMAN_ONLY,
    zlib.Z_RLE,
    zlib.Z_FIXED,
]


@given(contents(), st.integers(0, 9), st.sampled_from(STRATEGIES), st.booleans(), st.integers(6, 9))
def test_deflate_by_zlib(content, effort, strategy, is_gzip, memory):
    encoder = zlib.compressobj(effort, wbits=15 + 16 * is_gzip, memLevel=memory, strategy=strategy)
    stream = encoder.compress(content[:999]) + encoder.flush(zlib.Z_SYNC_FLUSH)
    stream += encoder.compress(content[999:]) + encoder.flush()
    assert_expands(stream, "gzip" if is_gzip else "zlib", content)


@given(contents(), st.integers(1, 12))
def test_deflate_by_libdeflate(content, effort):
    assert_expands(imagecodecs.deflate_encode(content, effort), "zlib", content)


def test_gzip_that_names_its_file():
    with gzip.GzipFile("chunk", "wb", fileobj=(stream := io.BytesIO())) as file:
        file.write(mixed(900))
    assert_expands(stream.getvalue(), "gzip", mixed(900))


@given(contents(), st.booleans(), st.integers(1, 12))
def test_lz4(content, is_thorough, effort):
    assert_expands(ENCODERS["lz4"](content, hc=is_thorough, level=effort), "lz4", content)


@given(contents(), st.sampled_from([-5, 1, 3, 6, 12, 19]), st.booleans())
def test_zstd(content, effort, has_checksum):
    assert_expands(numcodecs.Zstd(effort, has_checksum).encode(content), "zstd", content)


@pytest.mark.parametrize("effort", [1, 19])
@pytest.mark.parametrize("kind", KINDS)
def test_zstd_blocks_that_take_over_codes_and_offsets(kind, effort):
    content = bytes(part(kind, 400_000, np.random.default_rng(1)))
    assert_expands(imagecodecs.zstd_encode(content, effort), "zstd", content)


@given(
    contents(),
    st.sampled_from(["lz4", "lz4hc", "zlib", "zstd"]),
    st.integers(0, 9),
    st.sampled_from(["noshuffle", "shuffle", "bitshuffle"]),
    st.sampled_from([1, 2, 3, 4, 8, 24]),
    st.sampled_from([None, 5000]),
)
def test_blosc(content, codec, effort, shuffle, element_bytes, block_bytes):
    stream = imagecodecs.blosc_encode(
        content,
        effort,
        compressor=codec,
        shuffle=shuffle,
        typesize=element_bytes,
        blocksize=block_bytes,
    )
    assert_expands(stream, "blosc", content)


def test_rare_streams_are_left_to_the_cpu():
    content = mixed(5000)
    frames = imagecodecs.zstd_encode(content[:99]) + imagecodecs.zstd_encode(content[99:])
    assert_expands(frames, "zstd", content, by="cpu")
    assert_expands(imagecodecs.blosc_encode(content, compressor="blosclz"), "blosc", content, "cpu")
    encoder = zlib.compressobj()
    flushed = (encoder.compress(bytes([it])) + encoder.flush(zlib.Z_FULL_FLUSH) for it in content)
    assert_expands(b"".join(flushed) + encoder.flush(), "zlib", content, by="cpu")


def outcome(stream, codec, size, device):
    try:
        return read(level(stream, codec, size), device).tobytes()
    except RuntimeError as error:
        return str(error)


@pytest.mark.sanitize
@pytest.mark.parametrize("codec", ALL_ENCODERS)
def test_both_devices_agree_on_damaged_streams(codec):
    content, rng = mixed(10_000), np.random.default_rng(0)
    sound = bytes(ALL_ENCODERS[codec](content))
    assert_expands(sound, codec, content)
    streams = [sound[:cut] for cut in (1, 7, len(sound) // 2, -1)] + [sound + b"\0"]
    for at in [*range(12), *rng.integers(len(sound), size=20)]:
        streams.append(sound[:at] + bytes([sound[at] ^ 1 << rng.integers(8)]) + sound[at + 1 :])
    on_cpu = [outcome(it, codec, len(content), "cpu") for it in streams]
    assert [outcome(it, codec, len(content), "cuda") for it in streams] == on_cpu
    assert any(isinstance(it, str) for it in on_cpu)


@pytest.mark.parametrize(("codec", "at"), [("zlib", -1), ("gzip", -5), ("zstd", -1)])
def test_checksums_are_verified(device, codec, at):
    encode = numcodecs.Zstd(checksum=True).encode if codec == "zstd" else ENCODERS[codec]
    stream = bytearray(encode(mixed(5000)))
    stream[at] ^= 1
    assert "tile 0" in outcome(bytes(stream), codec, 5000, device)


def write(path, picture, **options):
    stored = np.moveaxis(picture, 2, 0) if options.get("planarconfig") == 2 else picture
    tifffile.imwrite(path, stored, metadata=None, photometric="rgb", **options)
    return CuImage(path)


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("predictor", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8", "f2", "f4", "f8"])
def test_sample_types(tmp_path, dtype, predictor, byteorder):
    picture = (np.random.default_rng(0).normal(size=(20, 150, 3)) * 999).astype("i8").astype(dtype)
    options = {"predictor": predictor and dtype != "i8", "byteorder": byteorder, "tile": (16, 80)}
    slide = write(tmp_path / "a", picture, compression="zstd", **options)
    with counting() as used:
        assert_reads_as(slide, picture, "cuda", windows=2)
    assert set(used) == {"kernels"}


@pytest.mark.sanitize
@pytest.mark.parametrize("planarconfig", [1, 2])
@pytest.mark.parametrize("layout", [{"tile": (48, 64)}, {"rowsperstrip": 24}])
@pytest.mark.parametrize("codec", TIFF_CODECS)
def test_tiles_strips_and_planes(tmp_path, codec, layout, planarconfig):
    picture = tissue(61, 100)
    options = {"compression": codec, "predictor": True, "planarconfig": planarconfig, **layout}
    with counting() as used:
        assert_reads_as(write(tmp_path / "a", picture, **options), picture, "cuda", windows=2)
    assert set(used) == {"kernels"}


@pytest.mark.parametrize("codec", TIFF_CODECS)
@pytest.mark.parametrize(("content", "share"), [("labels", (0, 0.25)), ("noise", (1, 1))])
def test_the_cache_keeps_compressed_what_is_much_smaller(tmp_path, codec, content, share):
    picture = np.random.default_rng(0).integers(256, size=(100, 128, 3), dtype="u1")
    if content == "labels":
        picture = picture[:4, :4].repeat(25, 0).repeat(32, 1)
    slide = write(tmp_path / "a", picture, compression=codec, predictor=True, tile=(64, 64))
    slide.preload()
    assert share[0] <= CuImage.device_cache().memory_size / picture.nbytes <= share[1]
    os.truncate(slide.path, 0)
    assert_reads_as(slide, picture, "cuda", windows=3)
    slide.close()


@pytest.mark.parametrize(
    ("side", "layout", "size", "decoder"),
    [
        (1024, {"tile": (256, 256)}, (100, 100), "cpu"),
        (1024, {"tile": (256, 256)}, (1024, 1024), "kernels"),
        (2560, {"rowsperstrip": 2560}, (2560, 2560), "cpu"),
    ],
)
def test_the_cpu_takes_a_few_tiles_and_huge_strips(
    tmp_path, monkeypatch, side, layout, size, decoder
):
    monkeypatch.delenv("CUCIM_LOSSLESS_DECODER")
    slide = write(tmp_path / "a", np.full((side, side, 3), 7, "u1"), compression="zlib", **layout)
    with counting() as used:
        assert (pixels(slide.read_region((0, 0), size, device="cuda")) == 7).all()
    assert set(used) == {decoder}
