"""Which pixels have their centres in a polygon, by the even-odd rule: the twin of `drawing.cu`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from cucim._gpu.arrays import cp
from cucim._gpu.launch import Source, ceil_div

_SOURCE = Source(__file__, "drawing.cu")
_THREADS, _SIDE = _SOURCE.constant("kThreads"), _SOURCE.constant("kSide")
_MOST_CROSSINGS = 2**24  # of outlines with the columns of one picture

Indices = NDArray[np.int64]


def _ranges(starts: Indices, counts: Indices) -> Indices:
    """The numbers from each start, one range after another."""
    return np.arange(counts.sum()) + np.repeat(starts - counts.cumsum() + counts, counts)


class Outlines:
    """Polygons with a value each. Where they overlap, the smaller lies on top."""

    def __init__(self, polygons: NDArray[np.object_], values: ArrayLike = 1) -> None:
        order = np.argsort(-shapely.area(polygons), kind="stable")
        self._values = np.broadcast_to(values, len(polygons))[order].astype(np.int32)
        self._tree = shapely.STRtree(polygons[order])
        rings, owners = shapely.get_rings(polygons[order], return_index=True)
        corners, ring_of = shapely.get_coordinates(rings, return_index=True)
        is_edge = ring_of[1:] == ring_of[:-1]
        self._edges = np.hstack([corners[:-1], corners[1:]])[is_edge]
        self._counts = np.bincount(owners[ring_of[1:][is_edge]], minlength=len(polygons))
        self._starts = self._counts.cumsum() - self._counts

    def draw(self, corner: ArrayLike, pixel: ArrayLike, shape: tuple[int, int]) -> NDArray[Any]:
        """A picture that starts at `corner`, with pixels of the width and height `pixel`."""
        corner, pixel = np.asarray(corner, float), np.asarray(pixel, float)
        columns = np.zeros(shape[::-1], np.int32)
        polygons = self._touching(corner[None], pixel * shape[::-1])[1]
        spans = self._spans(polygons, corner, pixel, shape)
        for column, start, end, value in zip(*spans, strict=True):
            columns[column, start:end] = value
        return columns.T

    def polygons_near(self, bounds: NDArray[Any]) -> NDArray[np.object_]:
        """Those whose boxes meet (left, top, right, bottom)."""
        near: NDArray[np.object_] = self._tree.geometries[self._tree.query(shapely.box(*bounds))]
        return near

    def may_cross(self, corner: NDArray[Any], extent: NDArray[Any]) -> bool:
        """False only if no outline passes through the rectangle."""
        polygons = self._touching(corner[None], extent)[1]
        ends = self._edges[_ranges(self._starts[polygons], self._counts[polygons])].reshape(
            -1, 2, 2
        )
        return bool(
            ((ends.max(axis=1) > corner) & (ends.min(axis=1) < corner + extent)).all(1).any()
        )

    def draw_on_gpu(self, corners: NDArray[Any], pixel: ArrayLike, size: int, address: int) -> None:
        """Fill the int64 squares at `address`, on CuPy's current stream."""
        width, height = pixel = np.asarray(pixel, float)
        patches, polygons = self._touching(corners, pixel * size)
        used, places = np.unique(polygons, return_inverse=True)
        counts = self._counts[used]
        table = np.column_stack([counts.cumsum() - counts, counts, self._values[used]])[places]
        arrays: list[NDArray[Any]] = [
            self._edges[_ranges(self._starts[used], counts)],
            table.astype(np.int32),
            np.searchsorted(patches, np.arange(len(corners) + 1)).astype(np.int32),
            corners.astype(float),
        ]
        _SOURCE.kernel("draw_polygons")(
            (ceil_div(size, _SIDE), ceil_div(size, _SIDE), len(corners)),
            _THREADS,
            *(cp.asarray(np.ascontiguousarray(it)) for it in arrays),
            np.float64(width),
            np.float64(height),
            np.int32(size),
            np.uint64(address),
        )

    def _touching(self, corners: NDArray[Any], extent: NDArray[Any]) -> NDArray[Any]:
        """The numbers of squares, and of the polygons near them, in the order of drawing."""
        pairs = self._tree.query(shapely.box(*corners.T, *(corners + extent).T))
        return pairs[:, np.lexsort(pairs[::-1])]

    def _spans(
        self, polygons: Indices, corner: NDArray[Any], pixel: NDArray[Any], shape: tuple[int, int]
    ) -> Sequence[list[int]]:
        """The columns, first rows, ends and values of the stretches inside each polygon."""
        counts = self._counts[polygons]
        edges, owners = (
            self._edges[_ranges(self._starts[polygons], counts)],
            polygons.repeat(counts),
        )
        reach = np.ceil((np.sort(edges[:, ::2]) - corner[0]) / pixel[0] - 0.5)
        left, right = reach.clip(0, shape[1]).astype(np.int64).T
        if (right - left).sum() > _MOST_CROSSINGS:
            raise ValueError(
                f"the outlines cross the columns of their mask more than {_MOST_CROSSINGS:,} times"
            )
        columns, owners = _ranges(left, right - left), owners.repeat(right - left)
        x0, y0, x1, y1 = edges.repeat(right - left, axis=0).T
        y = y0 + (corner[0] + (columns + 0.5) * pixel[0] - x0) * (y1 - y0) / (x1 - x0)
        rows = np.ceil((y - corner[1]) / pixel[1] - 0.5).clip(0, shape[0]).astype(np.int64)
        # A column crosses a polygon an even number of times, so in sorted order they take turns.
        enters, leaves = np.lexsort((rows, columns, owners)).reshape(-1, 2).T
        spans = columns[enters], rows[enters], rows[leaves], self._values[owners[enters]]
        return [it[spans[1] < spans[2]].tolist() for it in spans]
