"""Table-driven comparison of our functions with scikit-image's.

test_edges = table(case(filters.sobel, noise((9, 14)), axis=0), ...)
"""

import collections
import dataclasses
import functools
import inspect
import runpy
import types
import warnings
import zlib
from pathlib import Path

import cupy as cp
import numpy as np
import pytest
from scipy import ndimage

from cucim._gpu.dispatch import scikit_image_twin

# A float may be off by this share of the result's largest magnitude (plus 0.1, for results that
# cancel to nearly nothing). Integers and booleans must be equal. A double-precision result of
# single-precision images counts as single.
TOLERANCE = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-10}

COVERED = collections.defaultdict(set)
"""For each function with a GPU test, the parameters that some test passes."""

TABLED = collections.defaultdict(dict)
"""For each function, the cases in its tables that give a result, by their names."""


def noise(shape, dtype="float32", seed=0):
    """Repeatable random samples: [0, 1) for floats, the whole range for integers."""
    rng, dtype = np.random.default_rng([seed, zlib.crc32(repr(shape).encode())]), np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.random(shape) < 0.5 if dtype.kind == "b" else rng.random(shape).astype(dtype)


def blobs(shape, dtype="float32", seed=0, sigma=2):
    """A smooth random image that spans [0, 1], or 0 to the integer type's greatest value."""
    smooth = ndimage.gaussian_filter(noise(shape, "float64", seed), sigma)
    smooth = (smooth - smooth.min()) / (np.ptp(smooth) or 1)
    if np.dtype(dtype).kind in "iu":
        return (smooth * min(np.iinfo(dtype).max, 2**52)).astype(dtype)
    return smooth > 0.5 if np.dtype(dtype).kind == "b" else smooth.astype(dtype)


@dataclasses.dataclass
class host:
    """An argument that stays a NumPy array when the others go to the GPU."""

    value: object


def _place(value, move):
    """A copy of an argument in which `move` has been applied to the arrays."""
    if isinstance(value, host):
        return _place(value.value, np.array)
    if isinstance(value, np.ndarray):
        return move(value)
    if type(value) in (tuple, list):
        return type(value)(_place(item, move) for item in value)
    if type(value) is dict:
        return {key: _place(item, move) for key, item in value.items()}
    return value


def _upload_strided(array):
    """The same values on the GPU, reversed in memory and with gaps."""
    if array.ndim == 0:
        return cp.asarray(array)
    spaced = np.stack([np.zeros_like(array), array], axis=-1)[::-1]
    return cp.asarray(np.ascontiguousarray(spaced))[::-1, ..., 1]


def _fetch(result):
    if isinstance(result, cp.ndarray):
        return result.get()
    if isinstance(result, dict):
        return {key: _fetch(item) for key, item in result.items()}
    return [_fetch(item) for item in result] if isinstance(result, tuple | list) else result


def assert_matches(actual, expected, on_gpu=True, single=False):
    """`actual` has the structure, shape, dtype and values of `expected`, and is on the GPU."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_matches(ours, theirs, on_gpu, single)
        return
    if isinstance(expected, np.ndarray):
        assert isinstance(actual, cp.ndarray if on_gpu else np.ndarray)
    actual = np.asarray(_fetch(actual))
    if isinstance(expected, np.ndarray | np.generic):
        assert actual.dtype == expected.dtype
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind in "fc":
        peak = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        precision = expected.real.dtype.name
        allowed = TOLERANCE["float32" if single and precision == "float64" else precision]
        allowed *= peak + 0.1
        np.testing.assert_allclose(actual, expected, rtol=0, atol=allowed)
    else:
        np.testing.assert_array_equal(actual, expected)


class case:
    """One call. Its NumPy arguments go to the GPU, unless wrapped in `host`.

    `oracle` replaces scikit-image's function of the same name, and gets the same arguments.
    `raises` is the exception that both must raise. `in_place` lets the call change its inputs.
    """

    def __init__(self, function, /, *args, oracle=None, raises=None, in_place=False, **kwargs):
        self.function, self.args, self.kwargs = function, args, kwargs
        self.oracle, self.raises, self.in_place = oracle, raises, in_place

    def __repr__(self):
        def brief(value):
            if isinstance(value, np.ndarray):
                return f"{value.dtype}[{'x'.join(map(str, value.shape))}]"
            simple = isinstance(value, str | int | float | None)
            return str(value) if simple else getattr(value, "__name__", type(value).__name__)

        named = (f"{name}={brief(value)}" for name, value in self.kwargs.items())
        return "-".join([self.function.__name__, *map(brief, self.args), *named])

    def check(self):
        """The GPU and the host agree with the oracle, on any strides, and the GPU repeats."""
        oracle = self.oracle or scikit_image_twin(self.function)
        if self.raises:
            for function, move in (oracle, np.array), (self.function, cp.asarray):
                with pytest.raises(self.raises):
                    self._call(function, move)
            return
        expected = self._call(oracle, np.array)
        result = self._call(self.function, cp.asarray)
        single = any(isinstance(a, np.ndarray) and a.dtype.char in "ef" for a in self.args)
        assert_matches(result, expected, single=single)
        np.testing.assert_equal(_fetch(self._call(self.function, cp.asarray)), _fetch(result))
        assert_matches(self._call(self.function, _upload_strided), expected, single=single)
        if getattr(self.function, "runs_on_gpu", False):
            assert_matches(self._call(self.function, np.array), expected, False, single)

    def call(self, move):
        """Our function's result, with `move` applied to the arrays."""
        return self._call(self.function, move)

    def _call(self, function, move):
        args, kwargs = _place(self.args, move), _place(self.kwargs, move)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = function(*args, **kwargs)
            if isinstance(result, types.GeneratorType):
                result = list(result)
        out = kwargs.pop("out", None)
        if function is self.function and move is not np.array:
            assert out is None or result is out
            if not self.in_place:
                before = _place([self.args, {k: self.kwargs[k] for k in kwargs}], np.array)
                np.testing.assert_equal(_fetch([args, kwargs]), _fetch(before), "an input changed")
        return result


def table(*cases):
    """A test that checks each case. Cases may come in lists or generators."""
    flat = [one for item in cases for one in ([item] if isinstance(item, case) else item)]
    for one in flat:
        if not one.raises:
            bound = inspect.signature(one.function).bind(*one.args, **one.kwargs)
            COVERED[one.function].update(bound.arguments)
            TABLED[one.function].setdefault(repr(one), one)

    @pytest.mark.parametrize("one", flat, ids=repr)
    def test(one):
        one.check()

    return test


@functools.cache
def load_every_table():
    """Fill `COVERED` and `TABLED`, whichever tests were chosen to run."""
    for path in sorted(Path(__file__).parents[1].glob("imaging/test_*.py")):
        if "load_every_table" not in path.read_text():
            runpy.run_path(str(path))


def covers(function, *parameters):
    """Declare that a test outside the tables runs `function` on the GPU with `parameters`."""
    COVERED[function].update(parameters)
    return lambda test: test
