"""From outlines back to label images.

Going along a row, a label is added at each side that enters its object, and taken off at each that
leaves it. No two objects overlap, so the running sum is the image.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cucim._gpu.arrays import Array

from . import geometry


class Sides(NamedTuple):
    """The vertical sides of some outlines, in whole pixels."""

    owner: NDArray[np.int64]  # the outline's place among them, in rising order
    x: NDArray[np.int64]
    y: NDArray[np.int64]  # a row for where the sides start, and one for where they end

    @classmethod
    def of(cls, outlines: pa.Array, scale: tuple[float, float] = (1, 1)) -> "Sides":
        points, (rings, polygons, objects) = geometry.to_ragged(outlines)
        owners = np.repeat(np.arange(len(outlines)), np.diff(rings[polygons[objects]]))
        x, y = np.rint(points / scale).astype(np.int64).T
        across, down = np.diff(x), np.diff(y)
        down[rings[1:-1] - 1] = 0  # from the end of one ring to the start of the next
        if (across * down).any():
            raise ValueError("simplified or warped outlines cannot be saved as labels, or measured")
        (sides,) = down.nonzero()
        return cls(owners[sides], x[sides], y[[sides, sides + 1]])

    def mark(self, steps: NDArray[Any], labels: NDArray[Any] | int) -> None:
        """Add them to an image that `summed` will paint."""
        np.subtract.at(steps, (self.y[0], self.x), labels)
        np.add.at(steps, (self.y[1], self.x), labels)


def summed(steps: Array) -> Array:
    return steps.cumsum(0, steps.dtype).cumsum(1, steps.dtype)


class PaintedLabels:
    """A label image whose rows are painted when they are asked for."""

    dtype = np.dtype(np.uint32)

    def __init__(
        self,
        batch_at: Callable[[int], pa.Table],
        count: int,
        shape: tuple[int, int],
        scale: tuple[float, float],
    ) -> None:
        """Each of so many batches has the columns of the labels and of the outlines."""
        self.shape, self._batch_at, self._scale = shape, batch_at, scale
        heights = (self._read(number)[1].y for number in range(count))
        self._spans = [(y.min(initial=shape[0]), y.max(initial=0)) for y in heights]
        self._band = functools.lru_cache(1)(self._paint)  # for each tile of a row

    def __getitem__(self, index: slice | tuple[slice, slice]) -> NDArray[np.uint32]:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        return self._band(*rows.indices(self.shape[0])[:2])[:, columns]

    def _paint(self, top: int, bottom: int) -> NDArray[np.uint32]:
        steps = np.zeros((bottom - top + 1, self.shape[1] + 1), self.dtype)  # sums wrap around
        for number, (first, last) in enumerate(self._spans):
            if first < bottom and last > top:
                labels, sides = self._read(number)
                inside = Sides(
                    sides.owner, sides.x.clip(0, self.shape[1]), sides.y.clip(top, bottom) - top
                )
                inside.mark(steps, labels[sides.owner])
        return summed(steps)[:-1, :-1]

    def _read(self, number: int) -> tuple[NDArray[np.uint32], Sides]:
        labels, outlines = (
            pa.chunked_array(it).combine_chunks() for it in self._batch_at(number).columns
        )
        return labels.to_numpy().astype(self.dtype), Sides.of(outlines, self._scale)
