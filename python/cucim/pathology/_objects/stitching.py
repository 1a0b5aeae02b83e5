"""Joins the fragments of large objects, where two tiles see them on the same pixels of a seam."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cucim.pathology._regions.frames import Box

from . import geometry
from .claiming import Claim, Found
from .statistics import Depths, Statistics


class Stitcher:
    """Takes the claims of the tiles in order, and gives each object as soon as it is complete."""

    def __init__(self, width: int, depths: Depths) -> None:
        self._last_core = Box(0, 0, 0, 0)
        # Fragments are numbered from 1 among those that wait. These hold the numbers of those on
        # the last line of pixels of the row above, of this row, and of the tile to the left. The
        # rows have one more place at each end.
        self._above, self._below = np.zeros((2, width + 2), np.int64)
        self._beside = np.zeros(0, np.int64)
        self._waiting = [Found.nothing(depths)]
        self._count = 0
        self._joins = [np.zeros((0, 2), np.int64)]

    def stitch(self, claims: Iterable[Claim]) -> Iterator[tuple[Found, NDArray[np.bool_] | bool]]:
        """Batches, each with which of its objects are complete. There is at least one."""
        for claim in claims:
            if claim.core.top != self._last_core.top:
                yield self._end_row(goes_on=claim.core.top == self._last_core.bottom), True
            self._add(claim)
            yield claim.found, ~claim.is_fragment[claim.found.objects.keys]
        yield self._end_row(goes_on=False), True

    def _add(self, claim: Claim) -> None:
        core, found, is_fragment, seams = claim
        numbers = np.where(is_fragment, self._count + np.cumsum(is_fragment), 0)
        self._count += int(is_fragment.sum())
        self._waiting.append(found.rekeyed(numbers))

        # Three tiles lie above: objects may meet diagonally at the two corners.
        earlier, later = self._above[core.left : core.right + 2], numbers[seams.above]
        for part in slice(1), slice(1, -1), slice(-1, None):
            self._joins.append(_matches(earlier[part], later[part]))
        if self._last_core[::2] == core[::2] and self._last_core.right == core.left:
            self._joins.append(_matches(self._beside, numbers[seams.beside]))
        self._below[core.left + 1 : core.right + 1] = numbers[seams.bottom]
        self._beside, self._last_core = numbers[seams.right], core

    def _end_row(self, goes_on: bool) -> Found:
        """The joined objects that cannot grow any more. `goes_on` if the next row adjoins."""
        first, second = np.concatenate(self._joins).T
        graph = coo_array((np.ones(len(first)), (first, second)), (self._count + 1,) * 2)
        _, groups = connected_components(graph, directed=False)  # group 0 is the background
        is_open = np.isin(groups, groups[self._below] if goes_on else [0])
        is_open[0] = False
        waiting = Found.joined(self._waiting)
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
    if not in_both.any():
        return np.zeros((0, 2), np.int64)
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
    objects, rings = (Statistics.pooled([it]) for it in (fragments.objects, fragments.rings))
    nuclei = fragments.nuclei and _united(fragments.nuclei)
    return Found(objects, rings, outlines, fragments.traits, nuclei)
