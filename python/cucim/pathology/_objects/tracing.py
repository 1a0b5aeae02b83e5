"""Following the rings around all the pieces of a label image at once, on the GPU or the host.

A ring runs along the edges of pixels, with its piece on the right. At a corner it turns left if
the pixel ahead on the left is the piece's, else right if the one ahead on the right is not. So
where two pixels of a piece meet only at a corner, the outline turns around the two others. No ring
touches itself, and the polygons are valid by the OGC's rules.

Each turn is a vertex, and each vertex finds the next. Pointer jumping then tells it the first
vertex of its ring along the rows, and how far away that is. The first vertex also ends the ring.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, cp
from cucim._gpu.label import label
from cucim._gpu.launch import Source, struct
from cucim._gpu.scan import Scan, scan_kernels
from cucim.skimage import measure

_SOURCE = Source(__file__, "tracing.cu")
_KERNELS = ("link_vertices",), ("double_stretches",), ("place_points",)
_EAST, _SOUTH, _WEST, _NORTH = range(4)


class RingsOnGpu:
    """`table` has the number of points, the piece and the label of each ring, by first vertex."""

    def __init__(self, labels: Array) -> None:
        scans = *scan_kernels("Turns"), *scan_kernels("Rings")
        link, double, self._place, *_ = _SOURCE.kernels(*_KERNELS, *scans)
        pieces, _ = label(labels, connectivity=1)
        image, (height, width) = struct(pieces, *pieces.shape), pieces.shape
        turns = Scan(_SOURCE, "Turns", struct(image, None), (height + 1) * (width + 1))
        self._count = count = turns.total
        self.table = np.zeros((0, 3), np.int64)
        if not count:
            return
        codes, following, numbers = cp.empty((3, count), np.int64)
        stretches, spare = cp.empty((2, count, 3), np.int64)
        turns.place(struct(image, codes))
        link.over(count, image, codes, count, stretches, following)
        for doubling in range(count.bit_length()):
            double.over(count, stretches, 1 << doubling, count, spare)
            stretches, spare = spare, stretches

        known = image, labels, codes, following, stretches, numbers
        firsts = Scan(_SOURCE, "Rings", struct(*known, None), count)
        rings = cp.empty((firsts.total, 3), np.int64)
        self._rings, self._kept_alive = struct(*known, rings), (pieces, known, rings)
        firsts.place(self._rings)
        self.table = rings.get()

    def points(self, ends: NDArray[np.int64], corner: tuple[int, int]) -> NDArray[np.float64]:
        """The (x, y) of all points, given where each ring is to end among them."""
        points = cp.empty((self._count + len(ends), 2), np.float64)
        self._place.over(self._count, self._rings, self._count, cp.asarray(ends), *corner, points)
        return points.get()


class RingsOnHost:
    """The same with NumPy."""

    def __init__(self, labels: NDArray[Any]) -> None:
        pieces: Array = measure.label(labels, connectivity=1)
        self._y, self._x, arriving, leaving, piece = _vertices(pieces)
        # Sides of one heading never overlap, so along the rows or columns their ends take turns.
        following, by_rows = np.empty_like(piece, np.intp), np.arange(len(piece))
        by_columns = np.argsort(self._x, kind="stable")
        for heading in _EAST, _SOUTH, _WEST, _NORTH:
            order = by_rows if heading in (_EAST, _WEST) else by_columns
            following[order[leaving[order] == heading]] = order[arriving[order] == heading]

        first, self._steps = _first_in_ring(following)
        self._ring = (np.cumsum(self._steps == 0) - 1)[first]
        firsts = np.flatnonzero(self._steps == 0)
        label_of = np.zeros(pieces.max() + 1, np.int64)
        label_of[pieces] = labels
        columns = self._steps[following[firsts]] + 2, piece[firsts], label_of[piece[firsts]]
        self.table = np.stack(columns, axis=1)

    def points(self, ends: NDArray[np.int64], corner: tuple[int, int]) -> NDArray[np.float64]:
        points = np.empty((len(self._x) + len(ends), 2))
        points[ends[self._ring] - 1 - self._steps] = np.stack([self._x, self._y], 1) + corner[::-1]
        points[ends - self.table[:, 0]] = points[ends - 1]
        return points


def _vertices(pieces: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """The y, x, heading before, heading after and piece of each turn, along the rows."""
    framed = np.pad(pieces, 1)
    differs_across, differs_down = framed[:, :-1] != framed[:, 1:], framed[:-1] != framed[1:]
    has_vertical_side = differs_across[:-1] | differs_across[1:]
    y, x = np.nonzero(has_vertical_side & (differs_down[:, :-1] | differs_down[:, 1:]))

    # For each heading, the pixel behind on the right. The others follow it clockwise.
    own = framed[np.add.outer(y, [1, 0, 0, 1]), np.add.outer(x, [0, 0, 1, 1])]
    behind_left, ahead_left, ahead_right = (np.roll(own, -n, axis=1) == own for n in (1, 2, 3))
    place, arriving = np.nonzero((own != 0) & ~behind_left & (ahead_left | ~ahead_right))
    leaving = (arriving + np.where(ahead_left[place, arriving], -1, 1)) % 4
    return y[place], x[place], arriving, leaving, own[place, arriving]


def _first_in_ring(following: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each member of a set of cycles: the least member of its own, and the steps to there."""
    first, steps, span = np.arange(len(following)), np.zeros_like(following), 1
    while (is_further := (further := first[following]) < first).any():
        steps = np.where(is_further, steps[following] + span, steps)
        first, following, span = np.minimum(first, further), following[following], 2 * span
    return first, steps
