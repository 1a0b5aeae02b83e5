"""The resample family along axes: every new sample is a weighted sum of a few old ones."""

import dataclasses
import functools
import math
import operator
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, cp
from .dtypes import FLOAT64, reference_float_type
from .geometry import around_axis, coordinates
from .lattice import Table, share
from .launch import Source, ceil_div, struct
from .pointwise import contiguous

_SOURCE = Source(__file__, "resample.cu")
_ROWS_PER_THREAD = _SOURCE.constant("kRowsPerThread")
_LANES = _SOURCE.constant("kLanes")
_LINES = _SOURCE.constant("kLines")
_CONSTANT = -1
_PADDING = {"nearest": 12, "constant": 12}  # samples that SciPy adds before it fits a spline


@dataclasses.dataclass(frozen=True, eq=False)
class AxisMap:
    """For each new sample, a row of old ones (-1 for the constant) and weights that add up to 1."""

    sources: np.ndarray
    weights: np.ndarray

    @classmethod
    def extending(cls, places: np.ndarray, weights: np.ndarray, size: int, mode: str) -> Self:
        """From places on an axis of `size` samples that is extended in one of SciPy's modes."""
        if mode == "constant":
            sources = np.where((places >= 0) & (places < size), places, _CONSTANT)
        elif mode == "nearest" or size == 1:
            sources = np.clip(places, 0, size - 1)
        else:
            repeats_edge = mode == "reflect"
            period = size if mode == "wrap" else 2 * (size - 1 + repeats_edge)
            turn = places % period
            sources = np.where(turn < size, turn, period - turn - repeats_edge)
        return cls(sources, np.broadcast_to(weights, sources.shape))

    @classmethod
    def filtering(cls, taps: np.ndarray, size: int, mode: str) -> Self:
        places = np.arange(size)[:, None] + np.arange(len(taps)) - len(taps) // 2
        return cls.extending(places, taps, size, mode)

    def after(self, first: "AxisMap") -> "AxisMap":
        """One map with the effect of both."""
        is_constant = (self.sources == _CONSTANT)[..., None]
        sources = np.where(is_constant, _CONSTANT, first.sources[self.sources])
        weights = self.weights[..., None] * first.weights[self.sources]
        return AxisMap(*(a.reshape(len(a), -1) for a in (sources, weights))).compacted()

    def compacted(self) -> "AxisMap":
        """With each source once in a row, and none of no weight, whose NaN would spread."""
        span = self.sources.max() + 2
        keys = np.arange(len(self.sources))[:, None] * span + self.sources + 1
        used = self.weights != 0
        keys, merged = np.unique(keys[used], return_inverse=True)
        rows, found = np.divmod(keys, span)
        firsts = np.searchsorted(rows, np.arange(len(self.sources)))
        columns = np.arange(len(keys)) - firsts[rows]
        sources = np.zeros((len(firsts), columns.max() + 1), np.int64)
        weights = np.zeros(sources.shape)
        sources[rows, columns] = found - 1
        weights[rows, columns] = np.bincount(merged, self.weights[used])
        return AxisMap(sources, weights)

    @functools.cached_property
    def has_constant(self) -> bool:
        return _CONSTANT in self.sources

    @functools.cached_property
    def single_table(self) -> Table:
        return self._table(np.dtype([("weight", "f4"), ("source", "i4")]))

    @functools.cached_property
    def double_table(self) -> Table:
        return self._table(np.dtype([("weight", "f8"), ("source", "i8")]))

    @functools.cached_property
    def is_short(self) -> bool:
        return self.sources.shape[1] <= 2 and not self.has_constant

    def table(self, real: np.dtype) -> Table:
        return self.single_table if real == np.float32 else self.double_table

    def _table(self, tap: np.dtype) -> Table:
        table = np.empty(self.sources.shape, tap)
        table["weight"], table["source"] = self.weights, self.sources
        rows, heaviest = np.arange(len(table)), self.weights.argmax(axis=1)
        table[rows, 0], table[rows, heaviest] = table[rows, heaviest], table[rows, 0]
        # An idle tap repeats the first. That adds nothing, and keeps an infinity from turning NaN.
        idle = table["weight"] == 0
        table[idle] = np.broadcast_to(table[:, :1], table.shape)[idle]
        return Table(table.T, tap)


def resample(
    image: Array,
    maps: Sequence[tuple[int, AxisMap]],
    dtype: DTypeLike,
    *,
    cval: float = 0,
    to_unit: bool = False,
) -> Array:
    """A new array of `dtype`: the image after each map along its axis; there is at least one.

    With `to_unit`, integers are first scaled as by `img_as_float`.
    """
    image, dtype = contiguous(image), np.dtype(dtype)
    real = reference_float_type(dtype) if max(image.shape) < 2**31 else FLOAT64
    if (
        len(maps) == 2
        and abs(maps[0][0] - maps[1][0]) == 1
        and all(one.is_short for _, one in maps)
    ):
        (axis, down), (_, across) = sorted(maps, key=operator.itemgetter(0))
        return _resample_plane(image, axis, down, across, real, dtype, to_unit)
    for axis, axis_map in maps:
        outer, old, inner = around_axis(image.shape, axis)
        new, taps = axis_map.sources.shape
        out = cp.empty((*image.shape[:axis], new, *image.shape[axis + 1 :]), dtype)
        table = axis_map.table(real)
        is_wide = inner >= _LANES * _LINES // 2
        if is_wide:
            threads = outer * ceil_div(inner, _LANES * _LINES) * new * _LANES
        else:
            threads = ceil_div(outer, _LINES) * new * inner
        types = image.dtype, real, out.dtype, is_wide, axis_map.has_constant
        layout = struct(outer, old, new, inner, taps, to_unit)
        share(
            _SOURCE.kernel("resample_axis", *types),
            threads,
            image,
            out,
            table.gpu,
            layout,
            real.type(cval),
        )
        image, to_unit = out, False
    return image


def _resample_plane(
    image: Array,
    axis: int,
    down: AxisMap,
    across: AxisMap,
    real: np.dtype,
    dtype: np.dtype,
    to_unit: bool,
) -> Array:
    (height, down_taps), (width, across_taps) = down.sources.shape, across.sources.shape
    before, old, after = image.shape[:axis], image.shape[axis : axis + 2], image.shape[axis + 2 :]
    outer, inner = math.prod(before), math.prod(after)
    out = cp.ndarray((*before, height, width, *after), dtype)
    kernel = _SOURCE.kernel("resample_plane", image.dtype, real, dtype, down_taps, across_taps)
    tables = down.table(real).gpu, across.table(real).gpu
    sizes = coordinates((outer, height, width, inner)), coordinates(old)
    threads = outer * ceil_div(height, _ROWS_PER_THREAD) * width * inner
    kernel.over(threads, image, out, *tables, *sizes, to_unit)
    return out


def spline_weights(positions: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """The places around each position, and the values there of the B-spline centred on it."""
    places = np.floor(positions + (1 - order % 2) / 2)[:, None] + np.arange(order + 1) - order // 2
    if order == 0:
        return places.astype(np.int64), np.ones(places.shape)
    offsets = places - positions[:, None]
    if order == 1:
        return places.astype(np.int64), 1 - np.abs(offsets)
    from scipy.interpolate import BSpline  # slow to import, and only high orders need it

    spline = BSpline.basis_element(np.arange(order + 2) - (order + 1) / 2)
    return places.astype(np.int64), spline(offsets)


def spline_padding(order: int, mode: str) -> int:
    """How many samples `spline_fit` adds at each end of an axis."""
    return _PADDING.get(mode, 0) if order > 1 else 0


@functools.lru_cache(maxsize=32)
def spline_fit(size: int, order: int, mode: str) -> AxisMap:
    """From samples to the coefficients of the spline through them.

    That is a recursive filter, but its response dies away so fast that a short one equals it.
    """
    period, reach = 256, 10 * order
    places, weights = spline_weights(np.zeros(1), order)
    spectrum = np.fft.rfft(np.bincount(places[0] % period, weights[0], period))
    taps = np.fft.irfft(1 / spectrum)[np.arange(-reach, reach + 1)]
    padding = spline_padding(order, mode)
    if not padding:
        return AxisMap.filtering(taps, size, mode)
    padded = np.arange(-padding, size + padding)[:, None]
    fit = AxisMap.filtering(taps, len(padded), "reflect" if mode == "nearest" else "mirror")
    return fit.after(AxisMap.extending(padded, np.ones(1), size, mode))
