"""Turns the label images of overlapping tiles into one set of objects.

Tiles come in rows from the top. An object is small if its box is no larger than the margin, so
every tile whose core it touches sees it whole, and the first of them takes it. Of a large object
each tile takes the fragment in its core, and fragments are joined where two tiles see them on the
same pixels of a seam. A pixel that one tile has taken is never given again.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cucim._gpu.arrays import Array, array_module, to_host
from cucim.pathology._tiler import Box, Tile

from . import geometry
from .columns import Columns
from .labels import Compacted, only, pixel_counts, rings
from .outlines import trace
from .statistics import FIRST_CHANNEL, Depths, Statistics


class Found(NamedTuple):
    """Objects, or fragments of them, in the rising order of their keys."""

    objects: Statistics
    rings: Statistics
    outlines: pa.Array

    def rekeyed(self, table: NDArray[Any]) -> "Found":
        """With `table[key]` for each key, less those where that is 0."""
        outlines = geometry.chosen(self.outlines, table[self.objects.keys] != 0)
        return Found(self.objects.rekeyed(table), self.rings.rekeyed(table), outlines)


class _Strips:
    """What earlier tiles left along their edges, for the later ones that overlap them."""

    def __init__(self) -> None:
        self._strips: list[tuple[Box, Array]] = []

    def keep(self, box: Box, values: Array, of: Box) -> None:
        """Keep the part `box` of the `values` of the box `of`."""
        self._strips.append((box, values[box.within(of)].copy()))

    def gather(self, box: Box, xp: Any, dtype: type) -> Array:
        values = xp.zeros(box.shape, dtype)
        for place, strip in self._strips:
            if all((common := place.overlap(box)).shape):
                values[common.within(box)] |= strip[common.within(place)]
        return values

    def forget_above(self, top: int) -> None:
        self._strips = [(box, strip) for box, strip in self._strips if box.bottom > top]


class Stitcher:
    """Takes the tiles in order, and gives each object as soon as it is complete."""

    def __init__(self, width: int, margin: int, columns: Columns) -> None:
        self._margin, self._columns = margin, columns
        self._taken = _Strips()
        self._last_core = Box(0, 0, 0, 0)
        # Fragments are numbered from 1 among those that wait. These hold the numbers of those on
        # the last line of pixels of the row above, of this row, and of the tile to the left.
        self._above, self._below = np.zeros((2, width), np.int64)
        self._beside = np.zeros(0, np.int64)
        self._nothing = nothing = Statistics.zeros(columns.depths)
        self._waiting = [Found(nothing, nothing, pa.array([], geometry.OUTLINES))]
        self._count = 0
        self._joins = [np.zeros((0, 2), np.int64)]

    def add(self, tile: Tile, seen: Compacted, pixels: Array | None) -> Iterator[Found]:
        """The labels and the pixels are those of the tile's window."""
        labels, length, _ = seen
        if tile.core.top != self._last_core.top:
            yield self.end_row(goes_on=tile.core.top == self._last_core.bottom)
            self._taken.forget_above(tile.window.top)
        owned, is_fragment = self._claim(tile, labels, length)
        corner, ring = tile.window[:2], self._columns.ring

        def measured(image: Array) -> Statistics:
            return Statistics.of(image, pixels, corner, self._columns.depths).on_host()

        around = measured(rings(labels, owned, ring)) if ring else self._nothing
        found = Found(measured(owned), around, trace(owned, corner)[1])
        numbers = np.where(is_fragment, self._count + np.cumsum(is_fragment), 0)
        self._count += int(is_fragment.sum())
        self._waiting.append(found.rekeyed(numbers))
        if is_fragment.any():
            self._join_at_seams(tile, labels, owned, numbers)
        else:
            self._beside = np.zeros(tile.core.shape[0], np.int64)
        self._last_core = tile.core
        yield found.rekeyed(np.where(is_fragment, 0, np.arange(length)))

    def _claim(self, tile: Tile, labels: Array, length: int) -> tuple[Array, NDArray[np.bool_]]:
        """The labels on the pixels that this tile takes, and which of them are fragments."""
        core, window = tile.core.within(tile.window), tile.window
        seen = Statistics.of(labels, None, (0, 0), Depths(limits=FIRST_CHANNEL)).on_host()
        is_small, in_window = np.zeros(length, bool), np.zeros(length, np.int64)
        is_small[seen.keys] = seen.sides.max(axis=0) <= self._margin
        in_window[seen.keys], in_core = seen.size, pixel_counts(labels[core], length)
        offered = only(is_small, labels)
        offered[core] = labels[core]
        taken = self._taken.gather(window, array_module(labels), bool)
        contested = pixel_counts(offered * taken, length)
        is_new = (in_core > 0) & (2 * contested <= np.where(is_small, in_window, in_core))
        owned = only(is_new, offered) * ~taken

        is_owned, last = owned != 0, tile.core.grown(-self._margin)  # later tiles take no more
        for strip in window._replace(top=last.bottom), window._replace(left=last.right):
            self._taken.keep(strip.overlap(window), is_owned, window)
        return owned, is_new & ~is_small & (in_core < in_window)

    def _join_at_seams(
        self, tile: Tile, labels: Array, owned: Array, numbers: NDArray[Any]
    ) -> None:
        core, window = tile

        def line(image: Array, box: Box) -> NDArray[Any]:
            return numbers[to_host(image[box.within(window)]).ravel()]

        # Three tiles lie above: objects may meet diagonally at the two corners.
        for left, right in itertools.pairwise(
            (core.left - 1, core.left, core.right, core.right + 1)
        ):
            if all((above := Box(core.top - 1, left, core.top, right).overlap(window)).shape):
                self._joins.append(_matches(self._above[left:right], line(labels, above)))
        if self._last_core[::2] == core[::2] and self._last_core.right == core.left:
            beside = core._replace(left=core.left - 1, right=core.left)
            self._joins.append(_matches(self._beside, line(labels, beside)))
        self._below[core.left : core.right] = line(owned, core._replace(top=core.bottom - 1))
        self._beside = line(owned, core._replace(left=core.right - 1))

    def end_row(self, goes_on: bool) -> Found:
        """The joined objects that cannot grow any more. `goes_on` if the next row adjoins."""
        first, second = np.concatenate(self._joins).T
        graph = coo_array((np.ones(len(first)), (first, second)), (self._count + 1,) * 2)
        _, groups = connected_components(graph, directed=False)  # group 0 is the background
        is_open = np.isin(groups, groups[self._below] if goes_on else [0])
        is_open[0] = False
        waiting = Found(
            Statistics.pooled([part.objects for part in self._waiting]),
            Statistics.pooled([part.rings for part in self._waiting]),
            pa.concat_arrays([part.outlines for part in self._waiting]),
        )
        numbers = np.where(is_open, np.cumsum(is_open), 0)
        self._waiting, self._count = [waiting.rekeyed(numbers)], int(is_open.sum())
        self._joins = [numbers[np.stack([first, second], axis=1)[is_open[first]]]]
        self._above, self._below = numbers[self._below], np.zeros_like(self._below)
        return _united(waiting.rekeyed(np.where(is_open, 0, groups)))


def _matches(earlier: NDArray[Any], later: NDArray[Any]) -> NDArray[Any]:
    """The pairs of fragments that two tiles see on the same pixels of a line.

    Within each stretch where both see something, a pair must share more than half of the pixels of
    each. So neighbours stay apart even if the tiles draw the border between them differently.
    """
    in_both = (earlier != 0) & (later != 0)
    stretches = np.cumsum(~in_both)
    rows = np.stack([stretches, earlier, later], axis=1)[in_both]

    def how_many_alike(columns: list[int]) -> NDArray[Any]:
        _, kinds, counts = np.unique(
            rows[:, columns], axis=0, return_inverse=True, return_counts=True
        )
        return counts[kinds]

    shared, of_each = how_many_alike([0, 1, 2]), map(how_many_alike, ([0, 1], [0, 2]))
    return np.unique(rows[2 * shared > np.maximum(*of_each), 1:], axis=0)


def _united(fragments: Found) -> Found:
    """One object of the fragments that have the same key."""
    order = np.argsort(fragments.objects.keys, kind="stable")
    _, starts = np.unique(fragments.objects.keys[order], return_index=True)
    groups = np.split(geometry.to_shapely(fragments.outlines)[order], starts)[1:]
    # Seams leave vertices in straight sides, and rings must run the way that traced ones do.
    shapes = shapely.simplify([shapely.union_all(group) for group in groups], 0)
    outlines = geometry.from_shapely(shapely.reverse(shapely.normalize(shapes)))
    return Found(
        Statistics.pooled([fragments.objects]), Statistics.pooled([fragments.rings]), outlines
    )
