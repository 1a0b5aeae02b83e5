import cupy as cp
import numpy as np
import pytest
import skimage.filters
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.morphology import ball, disk

from cucim.skimage.filters import median, rank
from support.cases import assert_matches, blobs, case, host, noise, table

BYTES = blobs((13, 22), "uint8", sigma=1) // 4 * 4
WORDS = noise((9, 14), "uint16") % 900
MASK = noise(BYTES.shape) < 0.7
LOPSIDED = noise((4, 6)) < 0.8


def oracle_of(function):
    def oracle(*args, shifts=None, backend=None, cast_to_uint8=True, **kwargs):
        if shifts:
            kwargs.update(shift_y=shifts[0], shift_x=shifts[1])
        return getattr(skimage.filters.rank, function.__name__)(*args, **kwargs)

    return oracle


def ranked(function, *args, **kwargs):
    return case(function, *args, oracle=oracle_of(function), **kwargs)


def own_arguments(name):
    if name in ("percentile", "threshold_percentile"):
        return [{"p0": 0.3}, {"p0": 1}]
    if name.endswith("percentile"):
        return [{"p0": 0.2, "p1": 0.75}, {"p0": 0.5, "p1": 0.5}]
    return [{"s0": 12, "s1": 40}] if name.endswith("bilateral") else [{"shift_z": 0}]


def cases_of(name):
    """Every filter on both backends; other types come with the few cases below."""
    function = getattr(rank, name)
    yield ranked(function, BYTES, host(disk(2)))
    for own in own_arguments(name):
        shifted = {"shift_x": 1, "shift_y": -1, "backend": "elementwise"}
        yield ranked(function, BYTES, LOPSIDED, mask=MASK, **shifted, **own)
        out = np.zeros(BYTES.shape, float if name == "entropy" else np.uint8)
        options = {"shifts": (1, 0), "backend": "histogram", "cast_to_uint8": False}
        yield ranked(function, BYTES, LOPSIDED, out=out, mask=~MASK, **options, **own)


test_rank = table(
    (one for name in sorted({*rank.__all__} - {"windowed_histogram"}) for one in cases_of(name)),
    (
        ranked(f, WORDS, disk(2))
        for f in (rank.autolevel, rank.subtract_mean, rank.median, rank.entropy, rank.noise_filter)
    ),
    (
        ranked(f, BYTES, disk(2), out=np.zeros(BYTES.shape))
        for f in (rank.sum, rank.mean, rank.autolevel, rank.mean_percentile, rank.mean_bilateral)
    ),
    (
        ranked(rank.median, noise((5, 6, 7), "uint8"), ball(2), shift_x=1, shift_z=-1, backend=b)
        for b in ("histogram", "elementwise")
    ),
    ranked(rank.median, BYTES),
    ranked(rank.mean, noise((9, 14)), disk(1), mask=noise((9, 14), "uint8") % 2),
    ranked(rank.modal, BYTES[:2, :3], disk(5)),
    ranked(rank.mean, MASK, disk(1), raises=ValueError),
    ranked(rank.mean, BYTES, ball(1), raises=ValueError),
    ranked(rank.mean, BYTES, [(disk(1), 2)], raises=ValueError),
    ranked(rank.mean, BYTES, disk(1), shift_x=2, raises=AssertionError),
)


def plain_median(*args, algorithm, algorithm_kwargs):
    return skimage.filters.median(*args)


test_median = table(
    (
        case(median, BYTES, footprint, out=np.zeros_like(BYTES), mode=mode, cval=77)
        for footprint in (disk(3), disk(7))
        for mode in ("nearest", "constant", "reflect", "mirror", "wrap")
    ),
    (case(median, noise((9, 14), dtype)) for dtype in (bool, "int16", "float32", "float64")),
    case(median, BYTES, LOPSIDED),
    case(median, noise((20, 21)) - 0.5, disk(7)),
    case(median, noise((4, 5, 20), "uint8")),
    case(median, noise((20, 9, 3), "uint8"), np.ones((3, 3, 1))),
    case(median, BYTES[0], np.ones(9)),
    case(median, np.zeros((0, 3), np.uint8)),
    case(median, BYTES, disk(2), behavior="rank"),
    (
        case(median, BYTES, disk(r), algorithm=name, algorithm_kwargs={}, oracle=plain_median)
        for r, name in ((3, "histogram"), (7, "sorting"))
    ),
    case(median, BYTES, ball(1), raises=RuntimeError),
    case(median, BYTES, mode="edge", raises=RuntimeError),
)


@pytest.mark.parametrize(
    ("function", "statistic"),
    [(rank.mean, np.nanmean), (rank.maximum, np.nanmax), (rank.percentile, np.nanmin)],
)
def test_floats_keep_their_precision_on_request(function, statistic):
    image = noise((9, 14)) * 1000 - 500
    expected = ndimage.generic_filter(image, statistic, 3, mode="constant", cval=np.nan)
    assert_matches(function(cp.asarray(image), np.ones((3, 3)), cast_to_uint8=False), expected)
    with pytest.raises(NotImplementedError, match="only the GPU"):
        function(image, np.ones((3, 3)), cast_to_uint8=False)


@pytest.mark.parametrize(
    "wrong",
    [{"backend": "fast"}, {"p0": 2}, {"shifts": (1,)}, {"mask": np.ones((2, 2), bool)}],
    ids=str,
)
def test_bad_arguments_are_named(wrong):
    with pytest.raises(ValueError, match=r"backend|percentiles|shifts|mask"):
        rank.percentile(cp.asarray(BYTES), disk(1), **wrong)


@pytest.mark.sanitize
@given(shape=st.tuples(st.integers(1, 30), st.integers(1, 70)), seed=st.integers(0, 99))
def test_any_shape(shape, seed):
    image, footprint = noise(shape, "uint8", seed), noise((5, 7), seed=seed) < 0.7
    expected = skimage.filters.rank.median(image, footprint)
    for backend in "histogram", "elementwise":
        assert_matches(rank.median(cp.asarray(image), footprint, backend=backend), expected)
    assert_matches(median(cp.asarray(image), disk(3)), skimage.filters.median(image, disk(3)))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@settings(max_examples=8)
@given(st.integers(12, 30), st.integers(12, 30), st.sampled_from(["constant", "mirror"]))
def test_medians_of_large_footprints(dtype, height, width, mode):
    image, footprint = noise((50, 61), dtype), noise((height, width), seed=1) < 0.95
    expected = ndimage.median_filter(image, footprint=footprint, mode=mode, cval=1)
    assert_matches(median(cp.asarray(image), footprint, mode=mode, cval=1), expected)


@pytest.mark.parametrize("name", ["median", "modal", "mean"])
@pytest.mark.parametrize("shape", [(9, 11), (2, 40), (80, 80)], ids=["tiles", "thin", "too wide"])
def test_sixteen_bits_under_a_mask_however_they_are_gathered(name, shape):
    image = noise((min(shape[0], 20), 33), "uint16") % 50
    footprint, mask = noise(shape) < 300 / np.prod(shape), noise(image.shape, seed=1) < 0.7
    expected = getattr(skimage.filters.rank, name)(image, footprint, mask=mask)
    found = getattr(rank, name)(cp.asarray(image), footprint, mask=cp.asarray(mask))
    assert_matches(found, expected)


@pytest.mark.parametrize("dtype", ["int8", "float32", "int64"])
@given(
    st.tuples(st.integers(1, 3), st.integers(1, 20), st.integers(1, 20)),
    st.sampled_from(["constant", "nearest", "reflect", "mirror", "wrap"]),
)
def test_the_median_of_nine(dtype, shape, mode):
    image, box = (noise(shape, "int8") // 9).astype(dtype), np.ones((1, 3, 3))
    expected = ndimage.median_filter(image, footprint=box, mode=mode, cval=2)
    assert_matches(median(cp.asarray(image), box, mode=mode, cval=2), expected)
