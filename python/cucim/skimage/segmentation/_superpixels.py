"""The two halves of SLIC: k-means among nearby centres, and making its clusters connected."""

import math

import numpy as np

from cucim._gpu import label as label_family
from cucim._gpu.arrays import Array, cp
from cucim._gpu.geometry import coordinates
from cucim._gpu.iterate import climb_to_roots
from cucim._gpu.lattice import share
from cucim._gpu.launch import Source, ceil_div, struct, template
from cucim._gpu.pointwise import look_up
from cucim._gpu.regions import Regions, shape_rows

_SOURCE = Source(__file__, "superpixels.cu", exact=True)
_SEARCH_THREADS = _SOURCE.constant("kSearchThreads")


def grid_of(shape: tuple[int, ...], count: int) -> tuple[np.ndarray, list[int]]:
    """About `count` positions on scikit-image's regular grid, and its step along each axis."""
    from skimage.util import regular_grid

    slices = regular_grid(shape, count)
    axes = [np.arange(size, dtype=float)[part] for size, part in zip(shape, slices, strict=True)]
    positions = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(shape))
    return positions, [int(part.step or 1) for part in slices]


class Centres:
    """Centres in a contiguous float image of three axes and channels. Their colours start at 0."""

    def __init__(
        self,
        image: Array,
        mask: Array | None,
        positions: np.ndarray,
        step: float,
        spacing: np.ndarray,
    ) -> None:
        self._image, self._mask, self._count = image, mask, len(positions)
        self._shape, channels = image.shape[:3], image.shape[3]
        self._metric = np.append(spacing, 1 / (step * step or 1)).astype(image.dtype)
        steps = grid_of(self._shape, self._count)[1]
        cells = [*map(ceil_div, self._shape, steps)]
        self._records = cp.empty((self._count, 3 + channels), image.dtype)
        self._heads, self._links = (
            cp.empty(math.prod(cells), np.uint32),
            cp.empty(self._count, np.uint32),
        )
        self._fields = self._records, channels, self._heads, self._links, *steps, *cells
        names = "move_centres", "assign_pixels", "widen_colours"
        self._mover, self._assign, self._widen = _SOURCE.kernels(*((n, image.dtype) for n in names))
        self._move(None, cp.asarray(np.ascontiguousarray(positions.T)), None)

    def settle(self, rounds: int, with_colour: bool, adapts: bool) -> Array:
        """Run k-means, and give each pixel its centre's number from 1. `adapts` is SLIC-zero."""
        labels = cp.zeros(self._shape, np.int32)
        widest = cp.ones(self._count, self._image.dtype) if adapts else None
        centres, metric = struct(*self._fields, widest), struct(self._metric, with_colour)
        pixels = self._image, self._mask, coordinates(self._shape)
        measures = template("Shape", 3), template("Mean", self._image.dtype)
        first, _ = shape_rows(3)["centroid"]
        for _ in range(rounds):
            share(self._assign, labels.size, *pixels, centres, metric, labels)
            clusters = Regions(labels, measures)
            positions = clusters.shape((1.0, 1.0, 1.0))[first : first + 3]
            self._move(clusters.labels, positions, clusters.of_values("Mean", self._image))
            if adapts:
                share(self._widen, labels.size, self._image, labels, labels.size, centres)
        return labels

    def _move(self, labels: Array | None, positions: Array, colours: Array | None) -> None:
        self._heads.fill(0)
        count = positions.shape[1]
        share(self._mover, count, struct(*self._fields, None), labels, positions, colours, count)


def connected_labels(labels: Array, min_size: int, max_size: int, has_gaps: bool) -> Array:
    """Connected pieces of at most `max_size`, of which those below `min_size` join an earlier one.

    Label 0 stays. A small piece with no earlier neighbour gets the next large piece's label.
    """
    max_size = min(max(max_size, 1), labels.size)
    pieces = _Pieces(labels)
    while (large := cp.flatnonzero(pieces.sizes > max_size)).size:
        pieces.search("cut_pieces", large, np.uint32(max_size))
        pieces = _Pieces(pieces.image)
    is_kept = pieces.sizes >= min(max(min_size, 1), labels.size + 1)
    own_labels = cp.cumsum(is_kept, dtype=np.int64) + ~is_kept
    own_labels[0] = 0
    small, final = cp.flatnonzero(~is_kept)[1:], None
    while True:  # which neighbours a piece passes over depends on what earlier pieces chose
        parents = cp.arange(len(own_labels), dtype=np.uint32)
        pieces.search("join_pieces", small, final, own_labels, parents)
        climb_to_roots(parents)
        before, final = final, look_up(own_labels, parents)
        if not has_gaps or (before is not None and (before == final).all()):
            return look_up(final, pieces.image)


class _Pieces:
    def __init__(self, labels: Array) -> None:
        self.image, count = label_family.label(labels, 1)
        self.sizes, self._firsts = cp.zeros((2, int(count) + 1), np.uint32)
        tables = labels.size, self.sizes, self._firsts
        share(_SOURCE.kernel("size_pieces"), labels.size, self.image, *tables)

    def search(self, kernel: str, chosen: Array, *arguments: object) -> None:
        size, ends = self.image.size, cp.cumsum(self.sizes, dtype=np.int64)
        scratch = ends, cp.empty(size, np.uint32), cp.zeros(size, np.uint32)
        search = struct(self.image, *self.image.shape, self.sizes, self._firsts, *scratch)
        _SOURCE.kernel(kernel)(chosen.size, _SEARCH_THREADS, search, chosen, *arguments)
