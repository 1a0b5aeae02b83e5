"""The first half of SLIC: k-means among nearby centres."""

import math

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.geometry import coordinates
from cucim._gpu.lattice import share
from cucim._gpu.launch import Kernel, ceil_div, struct, template
from cucim._gpu.pointwise import Operations
from cucim._gpu.regions import Regions, region_kernels, shape_rows

OPERATIONS = Operations(__file__, "superpixels.cu", exact=True)


def start_compiling(real: np.dtype) -> tuple[Kernel, ...]:
    """The kernels of `Centres`. Those that measure its clusters start to compile too."""
    region_kernels(np.dtype(np.int32), 3, _measures(real))
    names = "move_centres", "assign_pixels", "widen_colours"
    return OPERATIONS.source.kernels(*((name, real) for name in names))


def _measures(real: np.dtype) -> tuple[str, ...]:
    return template("Shape", 3), template("Mean", real)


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
        self._mover, self._assign, self._widen = start_compiling(image.dtype)
        self._move(None, cp.asarray(np.ascontiguousarray(positions.T)), None)

    def settle(self, rounds: int, with_colour: bool, adapts: bool) -> Array:
        """Run k-means, and give each pixel its centre's number from 1. `adapts` is SLIC-zero."""
        labels = cp.zeros(self._shape, np.int32)
        widest = cp.ones(self._count, self._image.dtype) if adapts else None
        centres, metric = struct(*self._fields, widest), struct(self._metric, with_colour)
        pixels = self._image, self._mask, coordinates(self._shape)
        first, _ = shape_rows(3)["centroid"]
        for _ in range(rounds):
            share(self._assign, labels.size, *pixels, centres, metric, labels)
            clusters = Regions(labels)
            positions = clusters.shape((1.0, 1.0, 1.0))[first : first + 3]
            self._move(clusters.labels, positions, clusters.of_values("Mean", self._image))
            if adapts:
                share(self._widen, labels.size, self._image, labels, labels.size, centres)
        return labels

    def _move(self, labels: Array | None, positions: Array, colours: Array | None) -> None:
        self._heads.fill(0)
        count = positions.shape[1]
        share(self._mover, count, struct(*self._fields, None), labels, positions, colours, count)
