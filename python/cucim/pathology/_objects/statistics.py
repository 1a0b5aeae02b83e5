"""Measures of objects in a form that can be pooled, so that an object may span many tiles."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, array_module, cp, is_on_gpu, to_host
from cucim._gpu.launch import Source, struct
from cucim._gpu.pointwise import contiguous
from cucim._gpu.regions import Regions, shape_rows

Y, X, FIRST_CHANNEL = 0, 1, 2

_SOURCE = Source(__file__, "statistics.cu", exact=True)


class Depths(NamedTuple):
    """For how many quantities each measure is taken. They are y, x and then each channel."""

    mean: int = FIRST_CHANNEL
    squares: int = 0
    limits: int = 0

    @property
    def starts(self) -> list[int]:
        """The first row of each measure among the values of `Statistics`, and the end."""
        return [0, *itertools.accumulate((1, *self, self.limits, min(self.squares, 1)))]


def _measure(number: int) -> Any:
    return property(lambda self: self.values[slice(*self.depths.starts[number : number + 2])])


@dataclass(frozen=True)
class Statistics:
    """A column of values for each key. A measure has a row for each quantity within its depth."""

    keys: Array
    values: Array
    depths: Depths

    size = property(lambda self: self.values[0])  # in pixels
    mean = _measure(1)
    squares = _measure(2)  # the sum of the squared distances from the mean
    least = _measure(3)
    greatest = _measure(4)
    products = _measure(5)  # beside squares, one row with the sum of y's distances times x's

    @classmethod
    def zeros(cls, depths: Depths, count: int = 0, xp: Any = np) -> "Statistics":
        return cls(xp.zeros(count, np.int64), xp.zeros((depths.starts[-1], count)), depths)

    @classmethod
    def of(
        cls, labels: Array, pixels: Array | None, corner: tuple[int, int], depths: Depths
    ) -> "Statistics":
        """Of a tile's labels in rising order, and on their device. `corner` is the (y, x) of it."""
        return (_on_gpu if is_on_gpu(labels) else _on_host)(labels, pixels, corner, depths)

    @classmethod
    def pooled(cls, parts: Sequence["Statistics"]) -> "Statistics":
        """With each key once, in rising order, on the host."""
        xp, depths = array_module(parts[0].keys), parts[0].depths
        keys, values = [it.keys for it in parts], [it.values for it in parts]
        joined = cls(xp.concatenate(keys), xp.concatenate(values, axis=1), depths)
        order = xp.argsort(joined.keys, kind="stable")
        in_order = joined.keys[order]
        starts_key = np.ones(len(order) + 1, bool)
        starts_key[1:-1] = to_host(in_order[1:] != in_order[:-1])
        is_first, is_shared = starts_key[:-1], ~(starts_key[:-1] & starts_key[1:])
        pooled = joined._taken(order[xp.asarray(is_first)]).on_host()
        if is_shared.any():  # few objects are, so the others are spared the arithmetic
            shared = joined._taken(order[xp.asarray(is_shared)]).on_host()
            pooled.values[:, is_shared[is_first]] = shared._merged(is_first[is_shared])
        return pooled

    def _merged(self, is_first: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The values of each run of equal keys, by the update of Chan, Golub and LeVeque."""
        starts, size = np.flatnonzero(is_first), self.size

        def merge(values: NDArray[Any], operation: np.ufunc = np.add) -> NDArray[Any]:
            return operation.reduceat(values, starts, axis=-1)

        mean = merge(size * self.mean) / merge(size)
        shift = (self.mean - mean[:, np.cumsum(is_first) - 1])[: self.depths.squares]
        squares = merge(self.squares + size * shift**2)
        limits = merge(self.least, np.minimum), merge(self.greatest, np.maximum)
        products = merge(self.products + size * shift[:FIRST_CHANNEL].prod(axis=0))
        return np.vstack([merge(size), mean, squares, *limits, products])

    def _taken(self, places: Array) -> "Statistics":
        return Statistics(self.keys[places], self.values.take(places, axis=1), self.depths)

    def on_host(self) -> "Statistics":
        return Statistics(to_host(self.keys), to_host(self.values), self.depths)

    def rekeyed(self, table: NDArray[Any]) -> "Statistics":
        """With `table[key]` for each key, less the columns where that is 0."""
        keys = table[self.keys].astype(np.int64)
        return replace(self, keys=keys)._taken(np.flatnonzero(keys))

    @property
    def sides(self) -> NDArray[np.float64]:
        """The height and the width of each box."""
        return (self.greatest - self.least)[:FIRST_CHANNEL] + 1


def _on_gpu(
    labels: Array, pixels: Array | None, corner: tuple[int, int], depths: Depths
) -> Statistics:
    pack, regions = _SOURCE.kernel("pack_statistics"), Regions(labels, ("Shape<2>",))
    if not (count := regions.count):
        return Statistics.zeros(depths, 0, cp)
    shape, means, deviations, limits = regions.shape((1.0, 1.0)), None, None, None
    if depths.mean > FIRST_CHANNEL:
        pixels = contiguous(pixels)
        means = regions.of_values("Mean", pixels)
    if depths.squares > FIRST_CHANNEL:
        deviations = regions.of_values("Deviation", pixels, means)
    if depths.limits > FIRST_CHANNEL:
        limits = regions.of_values("Range", pixels, terms=(2,))
    moments = (shape[shape_rows(2)[name][0] :] for name in ("centroid", "inertia_tensor"))
    measured = struct(regions.pixels, regions.boxes, *moments, means, deviations, limits)
    values = cp.empty((depths.starts[-1], count), np.float64)
    pack.over(count, measured, struct(*depths), struct(*corner), count, values)
    return Statistics(regions.labels.copy(), values, depths)


def _on_host(
    labels: NDArray[Any], pixels: NDArray[Any] | None, corner: tuple[int, int], depths: Depths
) -> Statistics:
    """Pools the runs of equal labels along the rows."""
    starts_run = np.ones(labels.shape, bool)
    starts_run[:, 1:] = labels[:, 1:] != labels[:, :-1]
    firsts = np.flatnonzero(starts_run)
    keys, count = labels.ravel()[firsts], np.diff(firsts, append=labels.size)
    firsts, count, keys = firsts[keys != 0], count[keys != 0], keys[keys != 0]
    runs = Statistics.zeros(depths, len(keys))
    if not len(keys):
        return runs
    runs.keys[:], runs.size[:] = keys, count
    y, x = firsts // labels.shape[1] + corner[0], firsts % labels.shape[1] + corner[1]
    runs.mean[:FIRST_CHANNEL] = y, x + (count - 1) / 2
    if depths.squares:
        runs.squares[X] = (count**3 - count) / 12
    if depths.limits:
        runs.least[:FIRST_CHANNEL], runs.greatest[:FIRST_CHANNEL] = (y, x), (y, x + count - 1)

    if pixels is not None and depths.mean > FIRST_CHANNEL:
        values, starts = pixels[labels != 0].T.astype(np.float64), np.cumsum(count) - count
        runs.mean[FIRST_CHANNEL:] = mean = np.add.reduceat(values, starts, axis=1) / count
        if depths.limits > FIRST_CHANNEL:
            runs.least[FIRST_CHANNEL:] = np.minimum.reduceat(values, starts, axis=1)
            runs.greatest[FIRST_CHANNEL:] = np.maximum.reduceat(values, starts, axis=1)
        if depths.squares > FIRST_CHANNEL:
            values -= np.repeat(mean, count, axis=1)
            runs.squares[FIRST_CHANNEL:] = np.add.reduceat(values * values, starts, axis=1)
    return Statistics.pooled([runs])
