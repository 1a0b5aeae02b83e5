"""The shared kernel families against NumPy and SciPy, on seeded shapes, types and strides."""

import cupy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure

from cucim._gpu import pointwise
from cucim._gpu.blocks import reduce_blocks
from cucim._gpu.correlate import correlate
from cucim._gpu.levels import Levels
from cucim._gpu.running_sums import running_sums
from cucim._gpu.selection import two_percentiles
from support.cases import assert_matches, noise

pytestmark = pytest.mark.sanitize

SEEDS = st.integers(0, 2**16)
MODES = st.sampled_from(["constant", "nearest", "reflect", "mirror", "wrap"])
FLOAT64 = np.dtype(float)


def shapes(*longest):
    return st.tuples(*(st.integers(1, size) for size in longest))


@given(shapes(5, 9, 40), st.permutations(range(3)), st.data())
def test_any_view_is_packed(shape, order, data):
    values, cut = noise(shape, "uint8"), tuple(data.draw(st.slices(size)) for size in shape)
    packed = pointwise.contiguous(cp.asarray(values)[cut].transpose(order))
    assert packed.flags.c_contiguous
    assert_matches(packed, values[cut].transpose(order))


@pytest.mark.parametrize("shape", [(), (7,), (5, 1), (1, 5, 7)])
def test_inputs_are_broadcast(shape):
    first, second = noise((3, 5, 7), "int16"), np.array(noise(shape, "int16", seed=1))
    assert_matches(pointwise.difference(cp.asarray(second), cp.asarray(first)), second - first)


def test_sums_of_many_blocks_leave_their_scratch_ready_for_the_next():
    for size in 40_000, 9_000, 3, 40_001:
        values = noise((size,), "float64")
        assert float(pointwise.mean(cp.asarray(values))) == pytest.approx(values.mean(), 1e-13)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64", "float16", "f4"])
@settings(max_examples=4)
@given(shapes(40, 60), st.integers(1, 900), SEEDS)
def test_levels(dtype, shape, kinds, seed):
    choices = noise((kinds,), dtype, seed)
    if choices.dtype.kind == "f":
        choices = np.append(choices, np.array([np.nan, -np.nan, np.inf, -0.0, 0.0, -3], dtype))
    elif seed % 2:
        choices = choices if dtype == "bool" else choices % 100
    image = np.random.default_rng(seed).choice(choices, shape)
    values, ranks, counts = np.unique(image, return_inverse=True, return_counts=True)
    levels = Levels(cp.asarray(image))
    np.testing.assert_array_equal(levels.values.get(), values)
    assert levels.counts.tolist() == counts.tolist()
    assert levels.ranks(np.int32).tolist() == ranks.reshape(shape).tolist()


@given(st.one_of(shapes(600, 20), shapes(3, 2500), shapes(20, 20, 3)))
def test_running_sums(shape):
    image = noise(shape, "int16")
    expected = image.astype(np.int64)
    for axis in range(image.ndim):
        expected = expected.cumsum(axis)
    assert_matches(running_sums(cp.asarray(image), expected.dtype), expected)


def test_nan_spoils_only_the_running_sums_that_hold_it():
    image = np.ones((300, 30))
    image[270, 6] = np.nan
    assert_matches(running_sums(cp.asarray(image), FLOAT64), image.cumsum(0).cumsum(1))


@pytest.mark.parametrize(
    ("statistic", "function"),
    [("Sum", np.sum), ("Mean", np.mean), ("Least", np.min), ("Greatest", np.max)],
)
@pytest.mark.parametrize("dtype", ["uint8", "float64"])
@settings(max_examples=12)
@given(shapes(9, 40, 40), shapes(4, 25, 25), st.integers(0, 255))
def test_blocks(statistic, function, dtype, shape, sides, cval):
    image = noise(shape, dtype)
    expected = measure.block_reduce(image, sides, function, cval)
    assert_matches(reduce_blocks(cp.asarray(image), sides, statistic, cval), expected)


@given(shapes(70, 140), shapes(40, 40), MODES, st.sampled_from([0.05, 0.8, 1]), SEEDS)
def test_correlation_of_planes(shape, sides, mode, density, seed):
    shape = np.maximum(shape, sides).tolist()  # SciPy misplaces weights that reach much further
    image, weights = noise(tuple(shape), "float64", seed), noise(sides, "float64", seed) - 0.5
    weights *= noise(sides, "float64", seed + 1) < density
    image[seed % shape[0], seed % shape[1]] = np.nan
    expected = ndimage.correlate(image, weights, mode=mode, cval=3)
    assert_matches(correlate(cp.asarray(image), weights, mode, 3, FLOAT64), expected)


@settings(max_examples=8)
@given(shapes(5, 5, 5), MODES)
def test_correlation_of_volumes(sides, mode):
    image, weights = noise((6, 9, 11), "float64"), noise(sides, "float64")
    expected = ndimage.correlate(image, weights, mode=mode, cval=3)
    assert_matches(correlate(cp.asarray(image), weights, mode, 3, FLOAT64), expected)


@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64"])
@settings(max_examples=6)
@given(shapes(50, 50), st.floats(0, 100), st.floats(0, 100))
def test_percentiles(dtype, shape, first, second):
    image = noise(shape, dtype)
    expected = np.percentile(image.astype(float), [first, second])
    assert two_percentiles(cp.asarray(image), [first, second]) == pytest.approx(expected)


def test_percentiles_of_nan_are_nan():
    assert np.isnan(two_percentiles(cp.asarray(np.float32([1, np.nan, 2])), [0, 50])).all()
