"""Measures of objects in a form that can be pooled, so that an object may span many tiles."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, array_module, contiguous, cp, is_on_gpu, to_host
from cucim._gpu.regions import Regions, shape_rows

Y, X, FIRST_CHANNEL = 0, 1, 2


class Depths(NamedTuple):
    """For how many quantities each measure is taken. They are y, x and then each channel."""

    mean: int = FIRST_CHANNEL
    squares: int = 0
    limits: int = 0


class Statistics(NamedTuple):
    """Arrays whose last axis has a place for each key. The matrices have a row for a quantity."""

    keys: Array
    size: Array  # in pixels
    mean: Array
    squares: Array  # the sum of the squared distances from the mean
    least: Array
    greatest: Array
    products: Array  # if there are squares, one row with the same sum for y's distance times x's

    @classmethod
    def zeros(cls, depths: Depths, count: int = 0, xp: Any = np) -> "Statistics":
        rows = *depths, depths.limits, min(depths.squares, 1)
        return cls(*xp.zeros((2, count), np.int64), *(xp.zeros((it, count)) for it in rows))

    @classmethod
    def of(
        cls, labels: Array, pixels: Array | None, corner: tuple[int, int], depths: Depths
    ) -> "Statistics":
        """Of a tile's labels in rising order, and on their device. `corner` is the (y, x) of it."""
        found = (_on_gpu if is_on_gpu(labels) else _on_host)(labels, pixels, depths)
        for positions in found.mean, found.least, found.greatest:
            for row, offset in zip(positions, corner, strict=False):
                row += offset
        return found

    @classmethod
    def pooled(cls, parts: Sequence["Statistics"]) -> "Statistics":
        """With each key once, in rising order, on the host."""
        xp = array_module(parts[0].keys)
        joined = cls(*(xp.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))
        order = xp.argsort(joined.keys, kind="stable")
        starts_key = np.diff(to_host(joined.keys[order]), prepend=0, append=0) != 0
        is_first, is_shared = starts_key[:-1], ~(starts_key[:-1] & starts_key[1:])
        pooled = joined.taken(order[xp.asarray(is_first)]).on_host()
        if is_shared.any():  # few objects are, so the others are spared the arithmetic
            shared = joined.taken(order[xp.asarray(is_shared)]).on_host()
            places = np.flatnonzero(is_shared[is_first])
            for array, values in zip(pooled, shared._merged(is_first[is_shared]), strict=True):
                array[..., places] = values
        return pooled

    def _merged(self, is_first: NDArray[np.bool_]) -> "Statistics":
        """Each run of equal keys as one, by the update of Chan, Golub and LeVeque."""
        starts, size = np.flatnonzero(is_first), self.size

        def merge(values: NDArray[Any], operation: np.ufunc = np.add) -> NDArray[Any]:
            return operation.reduceat(values, starts, axis=-1)

        mean = merge(size * self.mean) / merge(size)
        shift = (self.mean - mean[:, np.cumsum(is_first) - 1])[: len(self.squares)]
        return Statistics(
            self.keys[starts],
            merge(size),
            mean,
            merge(self.squares + size * shift**2),
            merge(self.least, np.minimum),
            merge(self.greatest, np.maximum),
            merge(self.products + size * shift[:FIRST_CHANNEL].prod(axis=0)),
        )

    def taken(self, places: Array) -> "Statistics":
        return Statistics(*(array.take(places, axis=-1) for array in self))

    def on_host(self) -> "Statistics":
        return Statistics(*map(to_host, self))

    def rekeyed(self, table: NDArray[Any]) -> "Statistics":
        """With `table[key]` for each key, less the places where that is 0."""
        keys = table[self.keys].astype(np.int64)
        return self._replace(keys=keys).taken(np.flatnonzero(keys))

    @property
    def sides(self) -> NDArray[np.float64]:
        """The height and the width of each box."""
        return (self.greatest - self.least)[:FIRST_CHANNEL] + 1


def _on_gpu(labels: Array, pixels: Array | None, depths: Depths) -> Statistics:
    regions = Regions(labels)
    found = Statistics.zeros(depths, regions.count, cp)
    if not regions.count:
        return found
    found.keys[:], found.size[:] = regions.labels, regions.pixels
    shape = regions.shape((1.0, 1.0))
    centroid, tensor = (shape_rows(2)[name][0] for name in ("centroid", "inertia_tensor"))
    found.mean[:FIRST_CHANNEL] = shape[centroid : centroid + 2]
    if depths.squares:
        of_x, against, _, of_y = shape[tensor : tensor + 4] * found.size
        found.squares[Y], found.squares[X], found.products[0] = of_y, of_x, -against
    if depths.limits:
        found.least[:FIRST_CHANNEL] = regions.boxes[:2]
        found.greatest[:FIRST_CHANNEL] = regions.boxes[2:] - 1

    if depths.mean > FIRST_CHANNEL:
        values = contiguous(pixels)
        found.mean[FIRST_CHANNEL:] = means = regions.of_values("Mean", values)
        if depths.squares > FIRST_CHANNEL:
            deviations = regions.of_values("Deviation", values, means)
            found.squares[FIRST_CHANNEL:] = deviations**2 * found.size
        if depths.limits > FIRST_CHANNEL:
            limits = regions.of_values("Range", values, terms=(2,))
            found.least[FIRST_CHANNEL:], found.greatest[FIRST_CHANNEL:] = limits
    return found


def _on_host(labels: NDArray[Any], pixels: NDArray[Any] | None, depths: Depths) -> Statistics:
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
    y, x = np.divmod(firsts, labels.shape[1])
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
