"""The label family: connected components, numbered or kept by their size or by markers."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, contiguous, cp
from .geometry import coordinates
from .lattice import WORD_BITS, Table, as_bool, as_rows, share
from .launch import Source, ceil_div, struct

_SOURCE = Source("lattice.cuh", "bit_rows.cuh", "label.cu")
_THREADS = 256  # kThreads
_PAINTED_WORDS = 128  # kWords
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
    image = as_rows(contiguous(image))
    forest = _Forest(image, labels, WORD_BITS, image.shape[-1])
    forest.grow(connectivity, background)
    blocks = ceil_div(forest.words, _THREADS)
    roots, in_block = cp.empty(forest.words, np.uint32), cp.empty(forest.words, np.uint16)
    totals = cp.empty(blocks + 1, labels.dtype)
    census = struct(roots, in_block, totals)
    _SOURCE.kernel("count_roots", forest.node)(blocks, _THREADS, forest.fields, census)
    _SOURCE.kernel("total_roots", forest.node)(1, _THREADS, totals, blocks)
    paint = _SOURCE.kernel("paint_labels", forest.node)
    paint(ceil_div(forest.words, _PAINTED_WORDS), _THREADS, forest.fields, census)
    return labels, totals[blocks]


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
    per_row = ceil_div(image.shape[-1], 2)  # runs have gaps between them
    node = np.uint32 if image.size < _NARROW_NODES else np.uint64
    parents = cp.empty(image.size // image.shape[-1] * per_row, node)
    weights = cp.empty_like(parents)
    forest = _Forest(image, parents, WORD_BITS // 2, per_row)
    forest.grow(connectivity, of_background, weights)
    limit = node(min(max(more_than, 0), image.size))
    markers = None if markers is None else as_bool(markers)
    forest.run("weigh_components", markers, weights, limit)
    forest.run("keep_heavy", weights, limit, out, np.uint32((2**WORD_BITS - 1) * of_background))
    return out


class _Forest:
    def __init__(self, image: Array, parents: Array, per_word: int, per_row: int) -> None:
        width = image.shape[-1]
        rows, words_per_row = image.size // width, ceil_div(width, WORD_BITS)
        self.image = image
        self.node = np.uint32 if parents.itemsize == 4 else np.uint64
        self.words = rows * words_per_row
        self._filled = cp.empty(self.words, np.uint32)
        self._starts = None if image.dtype == bool else cp.empty(self.words, np.uint32)
        self.fields = struct(
            parents, self._filled, self._starts, rows, width, words_per_row, per_word, per_row
        )

    def grow(self, connectivity: int, background: Any, weights: Array | None = None) -> None:
        image = self.image
        find = _SOURCE.kernel("find_runs", image.dtype, self.node)
        share(find, self.words, image, image.dtype.type(background), self.fields, weights)
        contacts = _contacts(image.ndim - 1, connectivity)
        join = _SOURCE.kernel("join_runs", image.dtype, self.node, image.ndim - 1)
        rows = coordinates(image.shape[:-1])
        share(join, self.words, image, self.fields, rows, contacts.gpu, np.int32(len(contacts)))

    def run(self, name: str, *arguments: Any) -> None:
        share(_SOURCE.kernel(name, self.node), self.words, self.fields, *arguments)


@functools.cache
def _contacts(axes: int, connectivity: int) -> Table:
    """The earlier rows that touch a row, and whether they do so diagonally too."""
    earlier = (step for step in itertools.product((-1, 0, 1), repeat=axes) if step < (0,) * axes)
    hops = {step: np.count_nonzero(step) for step in earlier}
    return Table([(*step, n < connectivity) for step, n in hops.items() if n <= connectivity])
