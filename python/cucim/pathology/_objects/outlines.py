"""The outlines of all the objects of a label image at once, on the GPU or the host.

An object falls into pieces whose pixels share edges, and each piece is one polygon. Its outline
runs along the edges of pixels, so it turns at every vertex. With a piece's vertices sorted along
rows, each two in turn are the ends of a horizontal side, and sorted along columns those of a
vertical one. That gives each vertex the next in its ring, and pointer jumping gives it its place.

Where two pixels of a piece meet only at a corner, the outline turns around the two others. So no
ring touches itself, and the polygons are valid by the OGC's rules.
"""

import contextlib
import itertools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, array_module, is_on_gpu, to_gpu
from cucim.skimage import measure

from . import geometry
from .labels import compacted, to_numpy

_MOST_PIXELS = 2**30  # so that a piece's number and a vertex's place fit one sorting key


def labels_to_polygons(labels: Any) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
    """The outline of each object in a label image, traced on the GPU if the image is there.

    The polygons are valid, have holes, and enclose exactly their pixels: the pixel in row r and
    column c is the square from (c, r) to (c + 1, r + 1). An object whose parts share no edge is a
    MultiPolygon. This needs the extra ``objects``.

    Parameters
    ----------
    labels
        A 2-D array of integers, of NumPy, CuPy or PyTorch, in which 0 is the background.

    Returns
    -------
    The labels that are present, in rising order, and an array of their shapely geometries.

    Examples
    --------
    >>> import numpy as np
    >>> from cucim.pathology import labels_to_polygons
    >>> found, polygons = labels_to_polygons(np.array([[0, 7, 7]]))
    >>> found, polygons[0].wkt
    (array([7]), 'POLYGON ((1 0, 3 0, 3 1, 1 1, 1 0))')
    """
    labels = to_gpu(labels) if is_on_gpu(labels) else np.asarray(labels)
    if labels.ndim != 2 or not 0 < labels.size <= _MOST_PIXELS:
        raise ValueError(f"labels must be 2-D, with 1 to {_MOST_PIXELS} pixels, not {labels.shape}")
    with labels.device if is_on_gpu(labels) else contextlib.nullcontext():
        compact, originals = compacted(labels)
        present, outlines = trace(compact, (0, 0))
    return originals[present], geometry.to_shapely(outlines)


class _Vertices(NamedTuple):
    piece: Array
    y: Array
    x: Array
    goes_right: Array  # where its horizontal side lies
    goes_down: Array
    leaves_horizontally: Array


def trace(labels: Array, corner: tuple[int, int]) -> tuple[NDArray[Any], pa.Array]:
    """The labels that are present and their outlines, given the (y, x) of the image's corner."""
    xp = array_module(labels)
    pieces, piece_labels = _pieces(labels)
    if not len(piece_labels):
        return piece_labels, pa.array([], geometry.OUTLINES)
    vertices = _vertices(pieces)
    height, width = pieces.shape
    piece, y, x, goes_right, *_ = vertices
    by_rows = xp.argsort(((piece * height + y) * width + x) * 2 + goes_right)
    piece, y, x, _, goes_down, leaves_horizontally = (one[by_rows] for one in vertices)
    by_columns = xp.argsort(((piece * width + x) * height + y) * 2 + goes_down)
    across, along = xp.arange(len(x)) ^ 1, xp.empty_like(by_columns)
    along[by_columns] = by_columns[across]
    following = xp.where(leaves_horizontally, across, along)

    # A ring starts at its first vertex along rows, so a piece's outer ring comes before its holes.
    first, steps_to_first = _first_in_ring(following)
    starts = xp.flatnonzero(steps_to_first == 0)
    lengths = steps_to_first[following[starts]] + 2  # the first vertex also ends the ring
    ends, last_place = xp.cumsum(lengths), xp.empty_like(first)
    last_place[starts] = ends - 1
    points = xp.empty((len(x) + len(starts), 2), np.float64)
    points[last_place[first] - steps_to_first] = xp.stack([x + corner[1], y + corner[0]], axis=1)
    points[ends - lengths] = points[ends - 1]

    present, first_pieces = np.unique(piece_labels, return_index=True)
    first_rings = np.searchsorted(to_numpy(piece[starts]), np.arange(1, len(piece_labels) + 2))
    offsets = np.append(0, to_numpy(ends)), first_rings, np.append(first_pieces, len(piece_labels))
    return present, geometry.from_ragged(to_numpy(points), *offsets)


def _pieces(labels: Array) -> tuple[Array, NDArray[Any]]:
    """Pieces numbered from 1 by their labels, within a frame of background; and those labels."""
    xp = array_module(labels)
    pieces, count = measure.label(labels, connectivity=1, return_num=True)
    piece_labels = xp.zeros(int(count) + 1, labels.dtype)
    piece_labels[pieces] = labels
    piece_labels = to_numpy(piece_labels)
    order = np.argsort(piece_labels, kind="stable")
    numbers = np.empty(len(order), np.int32)
    numbers[order] = np.arange(len(order))
    framed = xp.zeros((labels.shape[0] + 2, labels.shape[1] + 2), np.int32)
    framed[1:-1, 1:-1] = xp.asarray(numbers)[pieces]
    return framed, piece_labels[order[1:]]


def _vertices(framed: Array) -> _Vertices:
    """Each turn of an outline goes around one of the four pixels that meet there."""
    xp, width = array_module(framed), framed.shape[1]
    differs_across, differs_down = framed[:, :-1] != framed[:, 1:], framed[:-1] != framed[1:]
    has_vertical_side = differs_across[:-1] | differs_across[1:]
    y, x = xp.nonzero(has_vertical_side & (differs_down[:, :-1] | differs_down[:, 1:]))

    down, right = (
        xp.asarray(one)[:, None] for one in zip(*itertools.product((0, 1), repeat=2), strict=True)
    )
    around = framed.ravel()[y * width + x + down * width + right]
    beside, above, opposite = (around[xp.asarray(np.arange(4) ^ flip)] for flip in (1, 2, 3))
    is_convex = (around != 0) & (around != beside) & (around != above) & (around != opposite)
    is_concave = (beside != 0) & (beside == above) & (around != beside)
    is_concave_kind, quadrant, place = xp.nonzero(xp.stack([is_convex, is_concave]))
    piece = xp.where(is_concave_kind, beside[quadrant, place], around[quadrant, place])
    goes_down, goes_right = quadrant >> 1, quadrant & 1
    # Outer rings run clockwise on the screen, which is anticlockwise if y points up.
    leaves_horizontally = (goes_down ^ goes_right) == is_concave_kind
    columns = y[place], x[place], goes_right, goes_down, leaves_horizontally
    return _Vertices(piece.astype(np.int64), *columns)


def _first_in_ring(following: Array) -> tuple[Array, Array]:
    """For each member of a set of cycles: the least member of its own, and the steps to there."""
    xp = array_module(following)
    first, steps, span = xp.arange(len(following)), xp.zeros_like(following), 1
    while (is_further := (further := first[following]) < first).any():
        steps = xp.where(is_further, steps[following] + span, steps)
        first, following, span = xp.minimum(first, further), following[following], 2 * span
    return first, steps
