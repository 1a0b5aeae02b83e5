"""What is kept of a slide's classes as their bands pass: the areas, and a small map."""

import math

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, to_host
from cucim.pathology._regions.frames import Box
from cucim.pathology._regions.masks import Mask
from cucim.pathology._regions.tiler import TiledImage

OUTSIDE = 255  # in the small map, for what was not predicted

_LONGEST_MAP, _LONGEST_MASK = 4096, 16384


class Tally:
    def __init__(self, image: TiledImage, mask: Mask | None, class_count: int) -> None:
        if class_count > OUTSIDE:
            raise ValueError(f"the model gives {class_count} classes, and the limit is {OUTSIDE}")
        self._image, self._mask, self._count = image, mask, class_count
        self.step = math.ceil(max(image.box.shape) / _LONGEST_MAP)  # of the small map
        self._sizes, self._rows = [image.xp.zeros(class_count, np.int64)], list[Array]()
        self._are_finite = image.xp.ones((), bool)

    def add(self, probabilities: Array, top: int) -> tuple[Array, Array]:
        """The next band's classes, and which of its pixels were predicted. It waits for nothing."""
        xp = self._image.xp
        first, second = probabilities[..., 0], probabilities[..., 1]
        best, classes = xp.maximum(first, second), (second > first).view(np.uint8)
        for number in range(2, self._count):
            classes = xp.where(probabilities[..., number] > best, np.uint8(number), classes)
            best = xp.maximum(best, probabilities[..., number])
        self._are_finite &= xp.isfinite(best.sum())
        is_inside = best > 0  # a tile that was skipped has none of any class
        if self._mask:
            is_inside &= self._mask_rows(self._mask, top, top + len(classes))
        marked = xp.where(is_inside, classes, np.uint8(OUTSIDE))
        self._sizes.append(xp.stack([(marked == it).sum() for it in range(self._count)]))
        self._rows.append(
            marked[self._sampled(0, top, len(marked))][:, self._sampled(1, 0, marked.shape[1])]
        )
        return classes * is_inside, is_inside

    def pixel_counts(self) -> NDArray[np.int64]:
        if not self._are_finite:
            raise ValueError(
                "the model gave scores that are not finite; "
                "if half precision overflowed, --precision bfloat16 or float32 helps"
            )
        counts: NDArray[np.int64] = np.sum(to_host(self._sizes), axis=0)
        return counts

    def small_map(self) -> Array:
        return self._image.xp.concatenate(self._rows)

    def _sampled(self, axis: int, start: int, length: int) -> Array:
        """Among those from `start`, the pixels at the middles of the small map's."""
        side = self._image.box.shape[axis]
        places = np.minimum(np.arange(0, side, self.step) + self.step // 2, side - 1) - start
        return self._image.xp.asarray(places[(places >= 0) & (places < length)])

    def _mask_rows(self, mask: Mask, top: int, bottom: int) -> Array:
        image, (height, width) = self._image, self._image.box.shape
        shape = mask.shape_for(max(min(image.scale), max(image.frame.extent) / _LONGEST_MASK))
        rows = ((np.arange(top, bottom) + 0.5) * (shape[0] / height)).astype(int)
        columns = ((np.arange(width) + 0.5) * (shape[1] / width)).astype(int)
        part = mask.part(shape, Box(int(rows[0]), 0, int(rows[-1]) + 1, shape[1]))
        if isinstance(part, bool):
            return part
        return image.xp.asarray(part[rows - rows[0]]).take(image.xp.asarray(columns), axis=1)
