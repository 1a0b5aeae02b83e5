import math

import cupy as cp
import numpy as np
import pytest
from PIL import Image, ImageEnhance

from cucim.core.operations.color import _jitter
from cucim.core.operations.expose import transform
from support.cases import assert_matches, case, covers, noise, table

IMAGE, BATCH = noise((3, 70, 61), "u1"), noise((6, 3, 8, 8), "u1")
SIDES = [cp.asarray, np.asarray]


def seeded(function, *args, seed=3, **kwargs):
    np.random.seed(seed)
    return cp.asnumpy(function(*args, **kwargs))


def area_zoom(image, factors):
    """Slowly, from the definition."""
    result = image.astype(float)
    for axis, factor in zip((-2, -1), np.broadcast_to(factors, 2), strict=True):
        lines = np.moveaxis(result, axis, 0)
        size, scaled = len(lines), int(len(lines) * factor)
        spans = [(i * size // scaled, math.ceil((i + 1) * size / scaled)) for i in range(scaled)]
        means, margin = [lines[a:b].mean(axis=0) for a, b in spans], abs(size - scaled) // 2
        kept = means[margin:] if scaled > size else means[:1] * margin + means + means[-1:] * size
        result = np.moveaxis(np.stack(kept[:size]), 0, axis)
    return result.round(9).astype(image.dtype)


def scaled(image, b_max, b_min, a_max, a_min, clip=False):
    result = (image.astype(float) - a_min) / (a_max - a_min) * (b_max - b_min) + b_min
    return (result.clip(b_min, b_max) if clip else result).astype("f4")


test_fixed_operations = table(
    case(transform.image_flip, BATCH, (1, 3), oracle=np.flip),
    case(transform.image_rotate_90, IMAGE, 3, (1, 2), oracle=np.rot90),
    [
        case(transform.zoom, image, factors, oracle=area_zoom)
        for image in (BATCH, noise((2, 10, 13)))
        for factors in ([1.3, 1.5], [0.7, 0.6], [2.1, 0.4], 1.25)
    ],
    case(transform.scale_intensity_range, IMAGE, 1, -1, 200, 20, True, oracle=scaled),
    case(transform.scale_intensity_range, noise((3, 4, 5)), 9, 2, 0.8, 0.1, oracle=scaled),
    case(
        transform.normalize_data, IMAGE, 10, 20, 200, oracle=lambda x, *_: scaled(x, 10, 0, 200, 20)
    ),
    case(
        transform.normalize_data,
        IMAGE,
        10,
        20,
        200,
        "atan",
        oracle=lambda x, *_: np.arctan(x - np.float32(20)) / 18,
    ),
)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("zoom", [(1.3, 0.6)]),
        ("scale_intensity_range", [1, 0, 200, 9, True]),
        ("normalize_data", [2, 9, 99, "atan"]),
        ("image_flip", [1]),
    ],
)
def test_numpy_in_gives_numpy_out(name, arguments):
    function = getattr(transform, name)
    assert_matches(function(cp.asarray(IMAGE), *arguments), function(IMAGE, *arguments))
    assert type(function(IMAGE, *arguments)) is np.ndarray
    with pytest.raises(TypeError, match="list"):
        function(IMAGE.tolist(), *arguments)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "cause"),
    [
        ("zoom", [0.001], ValueError, "leaves nothing"),
        ("scale_intensity_range", [1, 0, 5, 5], ValueError, "empty"),
        ("normalize_data", [1, 0, 5, "log"], ValueError, "atan"),
        ("color_jitter", [-0.1], ValueError, "brightness"),
        ("color_jitter", [0, (2, 1)], ValueError, "contrast"),
        ("color_jitter", [0, 0, "much"], TypeError, "saturation"),
        ("color_jitter", [0, 0, 0, 0.6], ValueError, "hue"),
    ],
)
def test_bad_arguments_are_named(name, arguments, error, cause):
    with pytest.raises(error, match=cause):
        getattr(transform, name)(cp.asarray(IMAGE), *arguments)


@pytest.mark.parametrize(
    ("name", "enhancer"),
    [
        ("brightness", ImageEnhance.Brightness),
        ("contrast", ImageEnhance.Contrast),
        ("saturation", ImageEnhance.Color),
    ],
)
def test_each_jitter_is_pillows(name, enhancer):
    expected = np.asarray(enhancer(Image.fromarray(IMAGE.transpose(1, 2, 0))).enhance(1.3))
    result = transform.color_jitter(cp.asarray(IMAGE), **{name: (1.3, 1.3)})
    assert_matches(result, expected.transpose(2, 0, 1))


def test_a_third_of_a_turn_makes_red_green():
    red = cp.asarray(np.uint8([200, 0, 0]).reshape(3, 1, 1))
    assert transform.color_jitter(red, hue=(1 / 3, 1 / 3)).ravel().tolist() == [0, 200, 0]


@pytest.mark.sanitize
@covers(transform.color_jitter, "img", "brightness", "contrast", "saturation", "hue")
@pytest.mark.parametrize(
    "image", [IMAGE, BATCH, IMAGE[:, ::2, :1], IMAGE * 1.5 - 50, IMAGE.astype("i2") * 2, BATCH[:0]]
)
def test_a_seed_gives_the_same_jitter_on_both_sides(image):
    on_gpu = cp.asarray(image)
    for seed in range(6):
        ours, pillows = (
            seeded(transform.color_jitter, one, 0.4, 0.6, (0.2, 2), 0.5, seed=seed)
            for one in (on_gpu, image)
        )
        np.testing.assert_array_equal(ours, pillows, strict=True)
        assert (ours.shape, ours.dtype) == (image.shape, image.dtype)
    assert_matches(on_gpu, image)


@pytest.mark.sanitize
@pytest.mark.parametrize("shape", [(70, 3, 5, 3), (2, 3, 70, 61)])
def test_jitter_spans_several_launches_and_several_runs_per_thread(shape, monkeypatch):
    monkeypatch.setattr(_jitter, "_MOST_BLOCKS_PER_IMAGE", 2)
    ours, pillows = (
        seeded(transform.color_jitter, move(noise(shape, "u1")), 0.4, 0.6, 0.5, 0.5)
        for move in SIDES
    )
    np.testing.assert_array_equal(ours, pillows, strict=True)


RANDOM_OPERATIONS = [
    (transform.rand_image_flip, {"spatial_axis": -1}, lambda one: one[..., ::-1]),
    (
        transform.rand_image_rotate_90,
        {"spatial_axis": (-2, -1), "max_k": 1},
        lambda one: np.rot90(one, 1, (1, 2)),
    ),
    (
        transform.rand_zoom,
        {"min_zoom": (1.5, 0.5), "max_zoom": (1.51, 0.51)},
        lambda one: area_zoom(one, (1.5, 0.5)),
    ),
    (
        transform.rand_color_jitter,
        {"brightness": (0.5, 0.5), "contrast": 0, "saturation": 0, "hue": 0},
        lambda one: one // 2,
    ),
]
for _function, _options, _ in RANDOM_OPERATIONS:
    covers(_function, "img", "prob", "whole_batch", *_options)


@pytest.mark.parametrize("move", SIDES)
@pytest.mark.parametrize(("function", "options", "change"), RANDOM_OPERATIONS)
def test_chance_picks_images_or_the_whole_batch(function, options, change, move):
    def changed(**chance):
        result = seeded(function, move(BATCH), **options, **chance)
        is_changed = [(new == change(old)).all() for new, old in zip(result, BATCH, strict=True)]
        assert (result == BATCH).all(axis=(1, 2, 3)).tolist() == [not one for one in is_changed]
        return sum(is_changed)

    assert [changed(prob=0), changed(prob=1)] == [0, 6]
    assert 0 < changed(prob=0.6) < 6
    assert [changed(prob=prob, whole_batch=True) for prob in (0.5, 0.6)] == [0, 6]


def test_turning_some_oblong_images_of_a_batch_is_refused():
    with pytest.raises(ValueError, match="square"):
        seeded(transform.rand_image_rotate_90, cp.asarray(BATCH[..., 1:]), (1, 2), 0.6, 1)
