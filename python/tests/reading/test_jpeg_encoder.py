"""The GPU's JPEG encoder must give libjpeg-turbo's bytes."""

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cucim import _native
from cucim._slides.exchange import to_numpy
from cucim._writing.encoders.jpeg import JpegEncoder
from cucim._writing.halving import halve_by_averaging
from synthetic_slides import tissue

KINDS = {"grey": (False, False), "444": (True, False), "420": (True, True)}


def on_gpu(images):
    return _native.Pixels(np.ascontiguousarray(images)).copy_to(0)


def encoder_for(kind, size, quality):
    is_rgb, halves_chroma = KINDS[kind]
    return JpegEncoder(size, is_rgb, quality, halves_chroma)


def pictures(height, width, seed):
    """Tissue, noise, the largest coefficients that there are, and long runs of zeros."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((height, width, 3))[:2]
    noise = rng.integers(256, size=(height, width, 3))
    extremes = [noise // 128 * 255, (x // 8 + y // 8) % 2 * 255, 120 + (x + y) % 2 * 16]
    return np.array([tissue(height + 8, width + 8)[:height, :width], noise, *extremes], "u1")


@given(
    st.sampled_from(list(KINDS)),
    st.integers(1, 150),
    st.integers(1, 150),
    st.one_of(st.integers(1, 100), st.sampled_from([90, 100])),
)
def test_any_size_and_quality(kind, height, width, quality):
    images = pictures(height, width, quality)[..., : 1 if kind == "grey" else 3]
    encoder = encoder_for(kind, (width, height), quality)
    assert encoder.encode_on_gpu(on_gpu(images)) == [encoder.encode(it) for it in images]


@pytest.mark.sanitize
@pytest.mark.parametrize("size", [(48, 32), (24, 40)])
@pytest.mark.parametrize("kind", KINDS)
def test_images_are_cut_into_tiles(kind, size):
    (width, height), images = size, np.pad(pictures(50, 70, 0), [(0, 0)] * 3 + [(0, 1)])
    encoder = encoder_for(kind, size, 100)
    padded = np.pad(images, [(0, 0), (0, height), (0, width), (0, 0)], "edge")
    expected = [
        encoder.encode(it[y : y + height, x : x + width, : 1 if kind == "grey" else 3])
        for it in padded
        for y in range(0, 50, height)
        for x in range(0, 70, width)
    ]
    assert encoder.encode_on_gpu(on_gpu(images)) == expected


def test_more_tiles_than_one_batch():
    images = np.random.default_rng(0).integers(256, size=(1100, 8, 8, 1), dtype="u1")
    encoder = encoder_for("grey", (8, 8), 80)
    assert encoder.encode_on_gpu(on_gpu(images)) == [encoder.encode(it) for it in images]


@pytest.mark.parametrize("options", [{"subsampling": (2, 1)}, {"optimize": True}])
def test_other_models_are_refused(options):
    model = imagecodecs.jpeg8_encode(np.zeros((16, 16, 3), "u1"), **options)
    with pytest.raises(ValueError, match="like this model"):
        _native.encode_jpeg(on_gpu(np.zeros((1, 16, 16, 3), "u1")), model)


@pytest.mark.sanitize
def test_halving_equals_the_hosts():
    picture = pictures(21, 33, 0)[1]
    target = on_gpu(np.zeros((1, 14, 17, 3), "u1"))
    _native.halve(on_gpu(picture[None]), target, 3)
    expected = halve_by_averaging(np.pad(picture, [(0, 1), (0, 1), (0, 0)], "edge"))
    np.testing.assert_array_equal(to_numpy(target)[0], np.pad(expected, [(3, 0), (0, 0), (0, 0)]))
