"""The boxes of all regions, packed into one flat array, and what needs whole shapes."""

import functools

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.geometry import coordinates
from cucim._gpu.lattice import share
from cucim._gpu.launch import Source, struct
from cucim._gpu.regions import Regions

_SOURCE = Source(__file__, "crops.cu")
_FAR = 2**31 - 1


class Crops:
    """Methods take and give packed arrays, which `split` turns into an array for each region."""

    def __init__(self, regions: Regions) -> None:
        self._regions, self._ndim = regions, regions.ndim
        low, high = np.split(regions.boxes.get(), 2)
        sizes = high - low
        self._shapes = sizes.T.tolist()
        self._starts = np.cumsum([0, *sizes.prod(axis=0)])
        self._row_starts = np.cumsum([0, *sizes[:-1].prod(axis=0)])
        self._size, self._rows = int(self._starts[-1]), int(self._row_starts[-1])
        self._tables = cp.asarray(self._starts), cp.asarray(self._row_starts)
        self._fields = struct(regions.fields, *self._tables)

    def split(self, packed: Array) -> list[Array]:
        starts, channels = self._starts.tolist(), packed.shape[1:]
        return [
            packed[starts[i] : starts[i + 1]].reshape(*shape, *channels)
            for i, shape in enumerate(self._shapes)
        ]

    def count(self, masks: Array) -> Array:
        before = cp.zeros(self._size + 1, np.int64)
        before[1:] = cp.cumsum(masks, dtype=np.int64)
        return cp.diff(before[self._tables[0]])

    @functools.cached_property
    def masks(self) -> Array:
        return self._cut_out(None)

    def origins(self) -> Array:
        """The flat index in the image of each packed pixel."""
        origins = cp.empty(self._size, np.int64)
        self.masks = self._cut_out(origins)
        return origins

    def _cut_out(self, origins: Array | None) -> Array:
        masks, image = cp.empty(self._size, bool), self._regions.image
        kernel = _SOURCE.kernel("cut_out", image.dtype, self._ndim)
        share(kernel, self._size, image, coordinates(image.shape), self._fields, masks, origins)
        return masks

    def filled(self) -> Array:
        """The masks, and all background that has no way out of its box."""
        parents, filled = cp.arange(self._size + 1, dtype=np.uint64), cp.empty(self._size, bool)
        join = _SOURCE.kernel("join_background", self._ndim)
        share(join, self._size, self._fields, self.masks, parents)
        share(_SOURCE.kernel("mark_enclosed"), self._size, parents, self._size, filled)
        return filled

    def flat_hulls(self) -> Array:
        count, hulls = self._regions.count, cp.empty(self._size, bool)
        starts = cp.asarray(2 * self._row_starts + np.arange(count + 1))
        edges = cp.full((2 * self._rows + count, 2), _FAR, np.int32)
        outlines, spans = struct(None, starts, edges), self._spans(self.masks)
        share(_SOURCE.kernel("trace_spans"), self._rows, self._fields, spans, outlines)
        share(_SOURCE.kernel("tighten_outlines"), 2 * count, outlines, count, cp.empty_like(edges))
        share(_SOURCE.kernel("fill_hulls"), self._size, self._fields, outlines, hulls)
        return hulls

    def diameters(self, masks: Array, spacing: tuple[float, ...]) -> Array:
        squares = cp.zeros(self._regions.count, np.float64)
        kernel = _SOURCE.kernel("find_diameters", self._ndim)
        share(kernel, self._rows, self._fields, self._spans(masks), struct(*spacing), squares)
        return cp.sqrt(squares)

    def _spans(self, masks: Array) -> Array:
        spans = cp.empty((self._rows, 2), np.int32)
        share(_SOURCE.kernel("find_spans", self._ndim), self._rows, self._fields, masks, spans)
        return spans
