"""The resample family along axes: every new sample is a weighted sum of a few old ones."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, contiguous, cp
from .dtypes import float_type
from .geometry import around_axis
from .lattice import Table, share
from .launch import Source, ceil_div, struct

_SOURCE = Source("lattice.cuh", "resample_axis.cu")
_CONSTANT = -1
_PADDING = {"nearest": 12, "constant": 12}  # samples that SciPy adds before it fits a spline


@dataclasses.dataclass(frozen=True, eq=False)
class AxisMap:
    """For each new sample, a row of old ones (-1 for the constant) and a row of their weights."""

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
        """One map with the effect of both. The weights in each row of `first` add up to one."""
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
        sources = np.repeat(found[firsts, None] - 1, columns.max() + 1, axis=1)
        weights = np.zeros(sources.shape)
        sources[rows, columns] = found - 1
        weights[rows, columns] = np.bincount(merged, self.weights[used])
        return AxisMap(sources, weights)

    @functools.cached_property
    def is_convex(self) -> bool:
        return bool(np.all(self.weights >= 0))

    @functools.cached_property
    def single_table(self) -> Table:
        return self._table(np.dtype([("weight", "f4"), ("source", "i4")]))

    @functools.cached_property
    def double_table(self) -> Table:
        return self._table(np.dtype([("weight", "f8"), ("source", "i8")]))

    def _table(self, tap: np.dtype) -> Table:
        table = np.empty(self.sources.T.shape, tap)
        table["weight"], table["source"] = self.weights.T, self.sources.T
        return Table(table, tap)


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
    image = contiguous(image)
    for axis, axis_map in maps:
        outer, old, inner = around_axis(image.shape, axis)
        new, taps = axis_map.sources.shape
        out = cp.empty((*image.shape[:axis], new, *image.shape[axis + 1 :]), dtype)
        real = float_type(out.dtype) if old < 2**31 else np.dtype(np.float64)
        table = axis_map.single_table if real == np.float32 else axis_map.double_table
        width = 16 // real.itemsize
        if inner % width or image.data.ptr % min(width * image.itemsize, 16):
            width = 1
        bundles = inner // width
        lanes = bundles if bundles < 64 else 32
        layout = struct(outer, old, new, bundles, lanes, taps, to_unit, axis_map.is_convex)
        kernel = _SOURCE.kernel("resample_axis", image.dtype, real, out.dtype, width)
        if out.size:
            threads = outer * ceil_div(bundles, lanes) * new * lanes
            share(kernel, threads, image, out, table.gpu, layout, real.type(cval))
        image, to_unit = out, False
    return image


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
