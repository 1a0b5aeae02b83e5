"""A part of a slide, whatever it was given as. Each question is answered as finely as it needs."""

import abc
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from cucim._slides.reader import SlideReader

from .annotations.drawing import Outlines
from .frames import Box
from .labels import read_labels, shape_at
from .slides import extent_of

Shape = tuple[int, int]

_SIDE_READ_AT_ONCE = 2048


class Mask(abc.ABC):
    """Points are level-0 (x, y), and rectangles (left, top, right, bottom)."""

    def __init__(self, extent: Any) -> None:
        self.extent = np.array(extent)

    @abc.abstractmethod
    def shape_for(self, pixel: float) -> Shape:
        """Of a picture of it that is true to within so many level-0 pixels."""

    @abc.abstractmethod
    def part(self, shape: Shape, box: Box) -> NDArray[np.bool_] | bool:
        """A box of that picture; or its value, if that is known to be the same all over."""

    def picture(self, pixel: float) -> NDArray[np.bool_]:
        shape = self.shape_for(pixel)
        return np.broadcast_to(self.part(shape, Box(0, 0, *shape)), shape)

    def touches(self, rectangles: NDArray[Any]) -> NDArray[np.bool_]:
        shape = self.shape_for(1)
        corners = rectangles * np.tile(shape[::-1], 2) / np.tile(self.extent, 2)
        starts = np.floor(corners[:, 1::-1] + 1e-9).clip(0, np.subtract(shape, 1))
        ends = np.ceil(corners[:, :1:-1] - 1e-9).clip(starts + 1, shape)
        boxes = np.hstack([starts, ends]).astype(int).tolist()
        return np.array([np.any(self.part(shape, Box(*it))) for it in boxes], bool)

    def holds(self, points: NDArray[Any]) -> NDArray[np.bool_]:
        shape, held = self.shape_for(1), np.zeros(len(points), bool)
        pixels = (points[:, ::-1] * shape / self.extent[::-1]).astype(int)
        pixels = pixels.clip(0, np.subtract(shape, 1))
        blocks = pixels // _SIDE_READ_AT_ONCE @ [shape[1], 1]
        for is_here in (blocks == it for it in np.unique(blocks)):
            first, last = pixels[is_here].min(axis=0), pixels[is_here].max(axis=0)
            box = Box(*first.tolist(), *(last + 1).tolist())
            values = np.broadcast_to(self.part(shape, box), box.shape)
            held[is_here] = values[*(pixels[is_here] - first).T]
        return held


class ArrayMask(Mask):
    def __init__(self, extent: Any, values: NDArray[Any]) -> None:
        super().__init__(extent)
        self._values = values.astype(bool, copy=False)

    def shape_for(self, pixel: float) -> Shape:
        return len(self._values), self._values.shape[1]

    def part(self, shape: Shape, box: Box) -> NDArray[np.bool_]:
        return self._values[box.top : box.bottom, box.left : box.right]

    def sampled(self, shape: Shape, box: Box) -> NDArray[np.bool_]:
        """A box of it as it would be at another shape."""
        spans = (box.top, box.bottom), (box.left, box.right)
        rows, columns = (
            (2 * np.arange(*span) + 1) * own // (2 * wanted)
            for span, own, wanted in zip(spans, self._values.shape, shape, strict=True)
        )
        return self._values[np.ix_(rows, columns)]


class PartOfMask(Mask):
    """What a mask has in common with a picture that spans the slide."""

    def __init__(self, whole: Mask, kept: NDArray[np.bool_]) -> None:
        super().__init__(whole.extent)
        self._whole, self._kept = whole, ArrayMask(whole.extent, kept)
        if isinstance(whole, ArrayMask):  # which has one shape, and may be the coarser
            shape = np.maximum(whole.shape_for(1), kept.shape).tolist()
            self._whole = ArrayMask(whole.extent, whole.sampled(shape, Box(0, 0, *shape)))

    def shape_for(self, pixel: float) -> Shape:
        return self._whole.shape_for(pixel)

    def part(self, shape: Shape, box: Box) -> NDArray[np.bool_]:
        return self._whole.part(shape, box) & self._kept.sampled(shape, box)

    def touches(self, rectangles: NDArray[Any]) -> NDArray[np.bool_]:
        return self._whole.touches(rectangles) & self._kept.touches(rectangles)

    def holds(self, points: NDArray[Any]) -> NDArray[np.bool_]:
        return self._whole.holds(points) & self._kept.holds(points)


class LabelMask(Mask):
    """A label image, which may be as large as the slide."""

    def __init__(self, extent: Any, labels: SlideReader) -> None:
        super().__init__(extent)
        self._labels = labels

    def shape_for(self, pixel: float) -> Shape:
        rows, columns = np.minimum(shape_at(self.extent, pixel), extent_of(self._labels)[::-1])
        return int(rows), int(columns)

    def part(self, shape: Shape, box: Box) -> NDArray[np.bool_]:
        return read_labels(self._labels, shape, box).astype(bool)


class OutlineMask(Mask):
    def __init__(self, extent: Any, polygons: NDArray[np.object_]) -> None:
        super().__init__(extent)
        self._outlines = Outlines(polygons)

    def shape_for(self, pixel: float) -> Shape:
        return shape_at(self.extent, pixel)

    def part(self, shape: Shape, box: Box) -> NDArray[np.bool_] | bool:
        pixel = self.extent / shape[::-1]
        corner = pixel * (box.left, box.top)
        if self._outlines.may_cross(corner, pixel * box.shape[::-1]):
            return self._outlines.draw(corner, pixel, box.shape) > 0
        return bool(self._outlines.draw(corner, pixel, (1, 1))[0, 0])

    def touches(self, rectangles: NDArray[Any]) -> NDArray[np.bool_]:
        # An outline that only runs along a rectangle's side takes none of its pixels.
        return self._meets(shapely.box(*(rectangles + np.array([1, 1, -1, -1]) / 1024).T))

    def holds(self, points: NDArray[Any]) -> NDArray[np.bool_]:
        return self._meets(shapely.points(points))

    def _meets(self, shapes: NDArray[np.object_]) -> NDArray[np.bool_]:
        met = np.zeros(len(shapes), bool)
        if len(shapes):
            near = self._outlines.polygons_near(shapely.total_bounds(shapes))
            met[shapely.STRtree(shapes).query(near, "intersects")[1]] = True
        return met
