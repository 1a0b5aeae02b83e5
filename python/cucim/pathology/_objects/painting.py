"""From outlines back to a label image."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import geometry


class PaintedLabels:
    """A label image whose rows are painted when they are asked for, from a file of outlines.

    Going along a row, the label is added at each side that enters an object and taken off at each
    that leaves it. No two objects overlap, so the running sum is the image.
    """

    dtype = np.dtype(np.uint32)

    def __init__(
        self, batches: pa.RecordBatchFileReader, shape: tuple[int, int], scale: tuple[float, float]
    ) -> None:
        self.shape, self._batches, self._scale = shape, batches, scale
        self._spans = []
        for number in range(batches.num_record_batches):
            _, tops, bottoms, _ = self._sides(number)
            self._spans.append((tops.min(), bottoms.max()))

    def __getitem__(self, index: slice | tuple[slice, slice]) -> NDArray[np.uint32]:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        top, bottom, _ = rows.indices(self.shape[0])
        steps = np.zeros((bottom - top + 1, self.shape[1] + 1), self.dtype)  # sums wrap around
        for number, (first, last) in enumerate(self._spans):
            if first < bottom and last > top:
                x, tops, bottoms, changes = self._sides(number)
                np.add.at(steps, (tops.clip(top, bottom) - top, x), changes)
                np.subtract.at(steps, (bottoms.clip(top, bottom) - top, x), changes)
        return steps.cumsum(0, self.dtype).cumsum(1, self.dtype)[:-1, :-1][:, columns]

    def _sides(self, number: int) -> tuple[NDArray[Any], ...]:
        """The x, top and bottom of a batch's vertical sides, and what each adds to the label."""
        labels, outlines = self._batches.get_batch(number).columns
        points, (rings, polygons, objects) = geometry.to_ragged(outlines)
        owners = np.repeat(labels.to_numpy(), np.diff(rings[polygons[objects]]))[:-1]
        x, y = np.rint(points / self._scale).astype(np.int64).T
        across, down = np.diff(x), np.diff(y)
        down[rings[1:-1] - 1] = 0  # from the end of one ring to the start of the next
        if (across * down).any():
            raise ValueError("simplified outlines cannot be saved as labels")
        (sides,) = down.nonzero()
        changes = (-np.sign(down[sides]) * owners[sides]).astype(self.dtype)
        ends = y[sides], y[sides + 1]
        return x[sides], np.minimum(*ends), np.maximum(*ends), changes
