"""The GPU's JPEG 2000 decoder gives OpenJPEG's pixels, and leaves it what it cannot do."""

import contextlib
import os
import shutil
import subprocess

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cucim import CuImage
from support.reading import counting, pixels, window
from synthetic_jpeg2000 import COD, QCD, encode, segment, splice, split, write_slide
from synthetic_slides import cut_tiles, tissue

PICTURE = np.ascontiguousarray(tissue(72, 100))
SIZE = (100, 72)
LOSSY = {"irreversible": True, "mct": 1, "quality_layers": [6]}


def read(slide, device, *where):
    """The stored channels, so that grey is not widened to RGBA."""
    with tifffile.TiffFile(slide.path) as file:
        channels = range(file.pages.first.samplesperpixel)
    return pixels(slide.read_region(*where, device=device, channels=channels))


@contextlib.contextmanager
def tile_cache(mebibytes):
    CuImage.cache("per_process", memory_capacity=mebibytes)
    try:
        yield CuImage.device_cache()
    finally:
        CuImage.cache("nocache")


def assert_decodes_on_gpu(path, expected=None, is_exact=True, seed=0):
    """The whole, and windows that need few code blocks. `expected` defaults to the CPU's pixels."""
    slide = CuImage(path)
    expected = read(slide, "cpu") if expected is None else np.atleast_3d(expected)
    size, rng = np.array(expected.shape[1::-1]), np.random.default_rng(seed)
    corners = [rng.integers(size) for _ in range(3)]
    for corner, extent in [((0, 0), size), *((it, rng.integers(size - it) + 1) for it in corners)]:
        with counting() as used:
            got = read(slide, "cuda", corner, extent)
        assert set(used) == {"kernels"}
        assert got.dtype == expected.dtype
        error = np.abs(got.astype(int) - window(expected, corner, extent)).max()
        assert error <= (0 if is_exact else 1)


@st.composite
def encoder_settings(draw):
    width, height = draw(st.integers(1, 90)), draw(st.integers(1, 90))
    most_levels = min(width, height).bit_length() - 1
    block_width = draw(st.integers(2, 10))
    levels = draw(st.integers(0, most_levels))
    options = {
        "num_resolutions": levels + 1,
        "codeblock_size": (2**block_width, 2 ** draw(st.integers(2, 12 - block_width))),
        "irreversible": draw(st.booleans()),
        "progression": draw(st.sampled_from(["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"])),
        "quality_layers": draw(st.sampled_from([[0], [5], [20, 8, 3], [30, 10, 0]])),
        "no_jp2": draw(st.booleans()),
        "plt": draw(st.booleans()),
    }
    if draw(st.booleans()):
        options["precinct_size"] = tuple(2 ** draw(st.integers(levels + 1, 8)) for _ in "xy")
    return (width, height), options


@pytest.mark.sanitize
@settings(max_examples=80)
@given(encoder_settings(), st.sampled_from([1, 2, 3, 3, 4]), st.booleans(), st.integers(0, 99))
def test_any_encoder_settings(tmp_path_factory, chosen, samples, transforms, seed):
    (width, height), options = chosen
    picture = np.dstack([tissue(200, 200), tissue(300, 200)[100:]])[seed:, seed:]
    picture = picture[:height, :width, 0 if samples == 1 else slice(samples)]
    stream = encode(np.ascontiguousarray(picture), mct=int(transforms and samples > 2), **options)
    path = write_slide(tmp_path_factory.mktemp("j2k") / "a.tif", [stream], (width, height), samples)
    expected = imagecodecs.jpeg2k_decode(stream)
    assert_decodes_on_gpu(path, expected, not options["irreversible"], seed)


@pytest.mark.sanitize
@pytest.mark.parametrize("irreversible", [False, True])
@pytest.mark.parametrize("progression", ["LRCP", "RPCL", "PCRL", "CPRL"])
def test_streams_with_tiles_of_their_own_at_odd_origins(tmp_path, irreversible, progression):
    geometry = {"offset": (13, 7), "tile_offset": (2, 4), "tile_size": (37, 41)}
    coding = {"num_resolutions": 3, "precinct_size": (16, 32), "codeblock_size": (8, 8)}
    stream = encode(
        PICTURE, irreversible=irreversible, progression=progression, mct=1, **geometry, **coding
    )
    path = write_slide(tmp_path / "a.tif", [stream], SIZE)
    assert_decodes_on_gpu(path, None if irreversible else PICTURE, not irreversible)


@pytest.mark.parametrize("reversible", [True, False])
@pytest.mark.parametrize(("dtype", "bits"), [("u2", 16), ("i2", 16), ("u2", 12), ("i1", 8)])
@pytest.mark.parametrize("samples", [1, 3])
def test_deep_and_signed_samples(tmp_path, reversible, dtype, bits, samples):
    signed = dtype[0] == "i"
    noise = np.random.default_rng(bits).integers(2**bits, size=(40, 50, samples))
    picture = (noise - signed * 2 ** (bits - 1)).astype(dtype)
    stream = imagecodecs.jpeg2k_encode(
        picture, 0 if reversible else 80, bitspersample=bits, reversible=reversible
    )
    path = write_slide(tmp_path / "a.tif", [stream], (50, 40), samples, bits, 34712, signed)
    assert_decodes_on_gpu(
        path, picture if reversible else imagecodecs.jpeg2k_decode(stream), reversible
    )


@pytest.mark.sanitize
@pytest.mark.parametrize("irreversible", [False, True])
@pytest.mark.parametrize("subsampling", [(1, 1), (2, 1), (2, 2), (4, 2)])
def test_aperio_ycbcr_with_components_coded_apart(tmp_path, subsampling, irreversible):
    picture = PICTURE[:71, :99]
    planes = np.moveaxis(np.asarray(Image.fromarray(picture).convert("YCbCr")), 2, 0)
    options = [{"num_resolutions": count, "irreversible": irreversible} for count in (4, 2, 3)]
    options[1]["codeblock_size"] = (16, 8)
    stream = splice(planes, subsampling, options)
    path = write_slide(tmp_path / "a.svs", [stream], (99, 71), compression=33003)
    assert_decodes_on_gpu(path, is_exact=not irreversible)
    if not irreversible:
        across, down = subsampling
        cb, cr = planes[1:, ::down, ::across].repeat(down, 1).repeat(across, 2)[:, :71, :99] - 128.0
        chroma = np.dstack([1.402 * cr, -0.344136 * cb - 0.714136 * cr, 1.772 * cb])
        expected = np.clip(planes[0][..., None] + chroma, 0, 255)
        assert np.abs(read(CuImage(path), "cuda") - expected).max() < 0.51


def test_step_sizes_derived_from_the_first(tmp_path):
    stream = encode(PICTURE, **LOSSY)
    listed = split(stream)[0][QCD]
    derived = bytes([listed[0] & 0xE0 | 1]) + listed[1:3]
    stream = stream.replace(segment(QCD, listed), segment(QCD, derived))
    path = write_slide(tmp_path / "a.tif", [stream], SIZE)
    assert_decodes_on_gpu(path, imagecodecs.jpeg2k_decode(stream), is_exact=False)


@pytest.mark.skipif(not shutil.which("opj_compress"), reason="needs OpenJPEG's tools")
@pytest.mark.parametrize(
    ("flags", "decoder"),
    [
        ("-SOP", "kernels"),
        ("-EPH -SOP -r 20,5,1", "kernels"),
        ("-TP R -t 64,64 -TLM -PLT", "kernels"),
        ("-TP L -r 9,1", "kernels"),
        *((f"-M {style}", "cpu") for style in (1, 2, 4, 8, 16, 32)),
        ("-ROI c=0,U=3", "cpu"),
        ("-POC T1=0,0,1,2,3,CPRL/T1=2,0,1,4,3,RLCP", "cpu"),
    ],
)
def test_markers_and_rare_features(tmp_path, flags, decoder):
    Image.fromarray(PICTURE).save(tmp_path / "a.ppm")
    command = f"opj_compress -i a.ppm -o a.j2k -n 4 {flags}".split()
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    stream = (tmp_path / "a.j2k").read_bytes()
    slide = CuImage(write_slide(tmp_path / "a.tif", [stream], SIZE))
    with counting() as used:
        np.testing.assert_array_equal(read(slide, "cuda"), imagecodecs.jpeg2k_decode(stream))
    assert used == {decoder: 1}


def test_a_batch_of_more_tiles_than_are_finished_at_once(tmp_path):
    tiles = cut_tiles(tissue(512, 512), (256, 256))
    streams = [encode(it, irreversible=True, mct=1, quality_layers=[150]) for it in tiles] * 5
    slide = CuImage(write_slide(tmp_path / "a.tif", streams, (256, 256)))
    corners = [(x, x % 200) for x in range(100, 19 * 256, 250)]
    batches = {
        device: next(slide.read_region(corners, (200, 30), batch_size=32, device=device))
        for device in ("cpu", "cuda")
    }
    assert np.abs(pixels(batches["cuda"]).astype(int) - pixels(batches["cpu"])).max() <= 1


@pytest.mark.real_gpu
def test_more_bit_planes_than_are_decoded_at_once(tmp_path):
    noise = np.random.default_rng(3).integers(2**16, size=(256, 256, 4), dtype="u2")
    stream = imagecodecs.jpeg2k_encode(noise, codecformat="j2k", reversible=True)
    slide = CuImage(write_slide(tmp_path / "a.tif", [stream] * 80, (256, 256), 4, 16))
    with counting() as used:
        (region,) = slide.read_region([(0, 0)], (80 * 256, 256), num_workers=1, device="cuda")
    np.testing.assert_array_equal(np.squeeze(pixels(region)), np.tile(noise, (1, 80, 1)))
    assert used == {"kernels": 80}


@pytest.mark.sanitize
@pytest.mark.parametrize("options", [{"mct": 1}, {**LOSSY, "quality_layers": [20, 6]}])
def test_preloaded_tiles_stay_compressed(tmp_path, options):
    tiles = [*cut_tiles(PICTURE, (50, 72)), np.full((72, 50, 3), 128, np.uint8)]
    streams = [encode(it, num_resolutions=3, codeblock_size=(16, 16), **options) for it in tiles]
    streams[1] = encode(tiles[1], num_resolutions=2, tile_size=(32, 32), **options)
    slide = CuImage(write_slide(tmp_path / "a.tif", streams, (50, 72)))
    expected = read(slide, "cuda")
    slide.preload()
    assert 0.7 < CuImage.device_cache().memory_size / sum(map(len, streams)) <= 1
    os.truncate(slide.path, 0)
    np.testing.assert_array_equal(pixels(slide.read_region(device="cuda")), expected)
    got = pixels(slide.read_region((30, 45), (90, 20), device="cuda", channels=[2, 0]))
    np.testing.assert_array_equal(got, expected[45:65, 30:120, [2, 0]])
    slide.close()


def test_preloading_needs_room_only_for_the_compressed_tiles(tmp_path):
    stream = encode(tissue(256, 256), **{**LOSSY, "quality_layers": [40]})
    slide = CuImage(write_slide(tmp_path / "a.tif", [stream] * 6, (256, 256)))
    with tile_cache(mebibytes=1) as cache:
        slide.preload()
        assert cache.size == 6
        slide.close()


def test_the_cache_keeps_pixels_so_that_a_tile_is_decoded_once(tmp_path):
    streams = [encode(it, mct=1, num_resolutions=3) for it in cut_tiles(PICTURE, (50, 72))]
    slide = CuImage(write_slide(tmp_path / "a.tif", streams, (50, 72)))
    with tile_cache(mebibytes=1), counting() as used:
        slide.read_region((49, 0), (2, 1), device="cuda")
        got = pixels(slide.read_region((30, 5), (60, 60), device="cuda", channels=[2, 0]))
    np.testing.assert_array_equal(got, PICTURE[5:65, 30:90, [2, 0]])
    assert used == {"kernels": 2}


def test_the_cpu_can_be_chosen(tmp_path, monkeypatch):
    slide = CuImage(write_slide(tmp_path / "a.tif", [encode(PICTURE)], SIZE))
    monkeypatch.setenv("CUCIM_JPEG2000_DECODER", "cpu")
    with counting() as used:
        np.testing.assert_array_equal(read(slide, "cuda"), PICTURE)
    assert used == {"cpu": 1}


def zero_packets(stream, share):
    count = int(len(split(stream)[1]) * share)
    return stream[: -2 - count] + bytes(count) + stream[-2:]


def without_layers(stream):
    coding = split(stream)[0][COD]
    return stream.replace(coding, coding[:2] + bytes(2) + coding[4:])


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda it: it[: len(it) // 2], "JPEG 2000"),
        (lambda it: it[:60], "JPEG 2000"),
        (lambda it: bytes(len(it)), "JPEG 2000"),
        (lambda it: zero_packets(it, 1), "bytes are in no packet"),
        (lambda it: zero_packets(it, 0.8), "bytes are in no packet"),
        (without_layers, "JPEG 2000"),
        (lambda _: encode(PICTURE[:40]), "100 x 40 pixels"),
    ],
)
def test_a_damaged_tile_raises_and_the_others_read(tmp_path, device, damage, message):
    good = encode(PICTURE, mct=1)
    slide = CuImage(write_slide(tmp_path / "a.tif", [good, damage(good)], SIZE))
    with pytest.raises(RuntimeError, match=f"a.tif.*level 0, tile 1: .*{message}"):
        read(slide, device)
    np.testing.assert_array_equal(read(slide, device, (0, 0), SIZE), PICTURE)


@pytest.mark.sanitize
@pytest.mark.parametrize("options", [LOSSY, {"mct": 1, "quality_layers": [20, 5]}])
def test_both_devices_agree_on_changed_bytes(tmp_path, options):
    good = np.frombuffer(encode(PICTURE[:24, :40], num_resolutions=3, **options), np.uint8)
    rng = np.random.default_rng(8)
    streams = np.tile(good, (120, 1))
    streams[np.arange(120), rng.integers(len(good), size=120)] = rng.integers(256, size=120)
    slide = CuImage(write_slide(tmp_path / "a.tif", [it.tobytes() for it in streams], (40, 24)))

    def outcome(device, tile):
        try:
            return pixels(slide.read_region((40 * tile, 0), (40, 24), device=device)).astype(int)
        except RuntimeError as error:
            return str(error)

    with counting() as used:
        on_gpu = [outcome("cuda", tile) for tile in range(120)]
    assert used["kernels"] > 30
    for tile, got in enumerate(on_gpu):
        expected = outcome("cpu", tile)
        if isinstance(expected, str):
            assert got == expected
        else:
            assert np.abs(got - expected).max() <= int(options is LOSSY)


@pytest.mark.parametrize("name", ["tcga-cr-7395.svs", "cmu-jp2k.tiff"])
def test_slides_of_other_encoders(outside_slides, name):
    slide = CuImage(outside_slides / name)
    expected = tifffile.imread(outside_slides / name)[1400:1700, 900:1500]
    with counting() as used:
        got = pixels(slide.read_region((900, 1400), (600, 300), device="cuda"))
    assert set(used) == {"kernels"}
    assert np.abs(got.astype(int) - expected).max() <= 1
