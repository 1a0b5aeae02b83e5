"""The label family: connected components, numbered or kept by their size or by markers."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, cp
from .lattice import WORD_BITS, Table, as_bool, as_rows, share
from .launch import Kernel, Source, ceil_div, struct
from .pointwise import contiguous

_SOURCE = Source(__file__, "label.cu")
_THREADS = _SOURCE.constant("kThreads")
_TILE_ROWS = _SOURCE.constant("kTileRows")
_TILE_WORDS = _SOURCE.constant("kTileWords")
_PAINTED_BYTES = _SOURCE.constant("kPaintedBytes")
_NARROW_NODES = 2**31


def label(
    image: Array, connectivity: int, background: Any = 0, dtype: DTypeLike = np.int32
) -> tuple[Array, Array]:
    """Number the connected areas of equal value in raster order, and count them (on the GPU).

    `dtype` is int32 or int64. An image too large for int32 gets int64 labels.
    """
    labels = cp.empty(image.shape, dtype if image.size < _NARROW_NODES else np.int64)
    if image.size == 0:
        return labels, cp.zeros((), labels.dtype)
    forest = _Forest(as_rows(contiguous(image)), labels, background, halved=False)
    *joins, rank, total, paint = labelling_kernels(image.dtype, forest.node, max(image.ndim, 2))
    forest.grow(joins, connectivity)
    blocks = ceil_div(forest.words, _THREADS)
    totals = cp.empty(blocks + 1, labels.dtype)
    rank(blocks, _THREADS, forest.fields, totals)
    total(1, _THREADS, totals, blocks)
    blocks = ceil_div(forest.words * labels.itemsize, _PAINTED_BYTES)
    paint(blocks, _THREADS, forest.fields, totals)
    return labels, totals[-1]


def labelling_kernels(dtype: np.dtype, node: type, ndim: int) -> tuple[Kernel, ...]:
    numbering = ("rank_roots", dtype, node), ("total_roots", node), ("paint_labels", dtype, node)
    return _SOURCE.kernels(*_joins(dtype, node, ndim), *numbering)


def _joins(dtype: np.dtype, node: type, ndim: int) -> list[tuple]:
    return [(name, dtype, node, ndim - 1) for name in ("join_tiles", "join_seams")]


def keep_components(
    image: Array,
    connectivity: int,
    *,
    more_than: int = 0,
    markers: Array | None = None,
    of_background: bool = False,
) -> Array:
    """The components of a binary image that have `more_than` pixels, or as many of `markers`.

    With `of_background` it is the components of the background that are kept, and the others fill.
    """
    out = cp.empty(image.shape, bool)
    if image.size == 0:
        return out
    image = as_rows(as_bool(image))
    node = np.uint32 if image.size < _NARROW_NODES else np.uint64
    nodes = image.size // image.shape[-1] * ceil_div(image.shape[-1], 2)  # runs have gaps between
    parents, weights = cp.empty(nodes, node), cp.empty(nodes, node)
    forest = _Forest(image, parents, of_background, halved=True)
    wanted = ("weigh_components", node), ("keep_heavy", node)
    *joins, weigh, keep = _SOURCE.kernels(*_joins(image.dtype, node, image.ndim), *wanted)
    forest.grow(joins, connectivity, weights)
    limit = node(min(max(more_than, 0), image.size))
    markers = None if markers is None else as_bool(markers)
    share(weigh, forest.words, forest.fields, markers, weights, limit)
    share(keep, forest.words, forest.fields, weights, limit, out)
    return out


class _Forest:
    def __init__(self, image: Array, parents: Array, background: Any, halved: bool) -> None:
        width = image.shape[-1]
        self._image = image
        self._rows, self._words_per_row = image.size // width, ceil_div(width, WORD_BITS)
        self.words = self._rows * self._words_per_row
        self.node = np.uint32 if parents.itemsize == 4 else np.uint64
        self._stored = None if image.dtype == bool else cp.empty(self.words, np.uint64)
        sizes = self._rows, width, self._words_per_row, ceil_div(width, 1 + halved), int(halved)
        self.fields = struct(image, parents, self._stored, *sizes, image.dtype.type(background))

    def grow(self, joins: list[Kernel], connectivity: int, weights: Array | None = None) -> None:
        join_tiles, join_seams = joins
        *row_axes, _ = self._image.shape
        contacts = _contacts(len(row_axes), connectivity)
        adjacency = struct(*row_axes, contacts.gpu, len(contacts))
        down, across = ceil_div(self._rows, _TILE_ROWS), ceil_div(self._words_per_row, _TILE_WORDS)
        join_tiles(down * across, _THREADS, self.fields, adjacency, weights)
        flat_seams = down * self._words_per_row + self._rows * 2 * (across - 1)
        count = flat_seams if len(row_axes) == 1 else self.words
        share(join_seams, count, self.fields, adjacency, count)


@functools.cache
def _contacts(axes: int, connectivity: int) -> Table:
    """The earlier rows that touch a row, and whether they do so diagonally too."""
    earlier = (step for step in itertools.product((-1, 0, 1), repeat=axes) if step < (0,) * axes)
    hops = {step: np.count_nonzero(step) for step in earlier}
    return Table([(*step, n < connectivity) for step, n in hops.items() if n <= connectivity])
