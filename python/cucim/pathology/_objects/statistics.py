"""Measures of objects in a form that can be pooled, so that an object may span many tiles."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, contiguous, is_on_gpu
from cucim._gpu.regions import Regions, shape_rows

Y, X, FIRST_CHANNEL = 0, 1, 2


class Statistics(NamedTuple):
    """A row for each key. The columns of the matrices are y, x and then each channel."""

    keys: NDArray[np.int64]
    size: NDArray[np.int64]  # in pixels
    mean: NDArray[np.float64]
    squares: NDArray[np.float64]  # the sum of the squared distances from the mean
    least: NDArray[np.float64]
    greatest: NDArray[np.float64]
    products: NDArray[np.float64]  # the sum of the products of y's and x's distances

    @classmethod
    def of(cls, labels: Array, pixels: Array | None, corner: tuple[int, int]) -> "Statistics":
        """Of a tile's labels, in rising order, given the (y, x) of its corner."""
        found = (_on_gpu if is_on_gpu(labels) else _on_host)(labels, pixels)
        for positions in found.mean, found.least, found.greatest:
            positions[:, :FIRST_CHANNEL] += corner
        return found

    @classmethod
    def pooled(cls, parts: Sequence["Statistics"]) -> "Statistics":
        """One row for each key, in rising order, by the update of Chan, Golub and LeVeque."""
        rows = cls(*map(np.concatenate, zip(*parts, strict=True)))
        if not len(rows.keys):
            return rows
        rows = rows.rows(np.argsort(rows.keys, kind="stable"))
        keys, starts, sizes = np.unique(rows.keys, return_index=True, return_counts=True)
        count, weights = np.add.reduceat(rows.size, starts), rows.size[:, None]
        mean = np.add.reduceat(weights * rows.mean, starts) / count[:, None]
        shift = rows.mean - np.repeat(mean, sizes, axis=0)
        return cls(
            keys,
            count,
            mean,
            np.add.reduceat(rows.squares + weights * shift**2, starts),
            np.minimum.reduceat(rows.least, starts),
            np.maximum.reduceat(rows.greatest, starts),
            np.add.reduceat(rows.products + rows.size * shift[:, Y] * shift[:, X], starts),
        )

    def rows(self, index: NDArray[Any]) -> "Statistics":
        return Statistics(*(column[index] for column in self))

    def rekeyed(self, table: NDArray[Any]) -> "Statistics":
        """With `table[key]` for each key, less the rows where that is 0."""
        keys = table[self.keys].astype(np.int64)
        return self._replace(keys=keys).rows(keys != 0)

    @property
    def sides(self) -> NDArray[np.float64]:
        """The height and width of each box."""
        return (self.greatest - self.least)[:, :FIRST_CHANNEL] + 1


def _on_gpu(labels: Array, pixels: Array | None) -> Statistics:
    regions = Regions(labels)
    if not regions.count:
        return zeros(0 if pixels is None else pixels.shape[-1])
    count, shape, boxes = regions.pixels.get(), regions.shape((1.0, 1.0)).get(), regions.boxes.get()
    centroid, tensor = (shape_rows(2)[name][0] for name in ("centroid", "inertia_tensor"))
    of_x, against, _, of_y = shape[tensor : tensor + 4] * count
    columns = [shape[centroid : centroid + 2], np.stack([of_y, of_x]), boxes[:2], boxes[2:] - 1]
    if pixels is not None:
        values = contiguous(pixels)
        means = regions.of_values("Mean", values)
        deviations = regions.of_values("Deviation", values, means).get()
        limits = regions.of_values("Range", values, terms=(2,)).get()
        channels = means.get(), deviations**2 * count, *limits
        columns = [np.concatenate(pair) for pair in zip(columns, channels, strict=True)]
    mean, squares, least, greatest = (column.T.astype(np.float64, order="C") for column in columns)
    return Statistics(regions.labels.get(), count, mean, squares, least, greatest, -against)


def _on_host(labels: NDArray[Any], pixels: NDArray[Any] | None) -> Statistics:
    """Pools the runs of equal labels along the rows."""
    starts_run = np.ones(labels.shape, bool)
    starts_run[:, 1:] = labels[:, 1:] != labels[:, :-1]
    firsts = np.flatnonzero(starts_run)
    keys, count = labels.ravel()[firsts], np.diff(firsts, append=labels.size)
    firsts, count, keys = firsts[keys != 0], count[keys != 0], keys[keys != 0]
    runs = zeros(0 if pixels is None else pixels.shape[-1], len(keys))
    if not len(keys):
        return runs
    runs.keys[:], runs.size[:] = keys, count
    runs.least[:, Y], runs.least[:, X] = np.divmod(firsts, labels.shape[1])
    runs.greatest[:, Y], runs.greatest[:, X] = runs.least[:, Y], runs.least[:, X] + count - 1
    runs.mean[:] = (runs.least + runs.greatest) / 2
    runs.squares[:, X] = (count**3 - count) / 12
    if pixels is not None:
        values, starts = pixels[labels != 0].astype(np.float64), np.cumsum(count) - count
        runs.mean[:, FIRST_CHANNEL:] = mean = np.add.reduceat(values, starts) / count[:, None]
        runs.least[:, FIRST_CHANNEL:] = np.minimum.reduceat(values, starts)
        runs.greatest[:, FIRST_CHANNEL:] = np.maximum.reduceat(values, starts)
        values -= np.repeat(mean, count, axis=0)
        runs.squares[:, FIRST_CHANNEL:] = np.add.reduceat(values * values, starts)
    return Statistics.pooled([runs])


def zeros(channels: int, rows: int = 0) -> Statistics:
    keys, count = np.zeros((2, rows), np.int64)
    mean, squares, least, greatest = np.zeros((4, rows, FIRST_CHANNEL + channels))
    return Statistics(keys, count, mean, squares, least, greatest, np.zeros(rows))
