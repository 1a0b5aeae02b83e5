"""The outlines of all the objects of a label image.

An object falls into pieces whose pixels share edges, and each piece is one polygon.
"""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, is_on_gpu, to_gpu

from . import geometry
from .labels import compacted
from .tracing import RingsOnGpu, RingsOnHost

_MOST_PIXELS = 2**30  # so that pieces have numbers of 32 bits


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
        compact = compacted(labels)
        present, outlines = trace(compact.labels, (0, 0))
    return compact.originals(present), geometry.to_shapely(outlines)


def trace(labels: Array, corner: tuple[int, int]) -> tuple[NDArray[np.int64], pa.Array]:
    """The compacted labels that are present and their outlines, given the (y, x) of the corner."""
    rings = (RingsOnGpu if is_on_gpu(labels) else RingsOnHost)(labels)
    if not len(rings.table):
        return np.zeros(0, np.int64), pa.array([], geometry.OUTLINES)

    # A piece's outer ring starts before its holes, and the sort keeps it there.
    order = np.lexsort(rings.table.T[1:])
    lengths, piece, label = rings.table[order].T
    ring_starts, ends = np.append(0, np.cumsum(lengths)), np.empty(len(order), np.int64)
    ends[order] = ring_starts[1:]
    piece_starts = _run_starts(piece)
    piece_labels = label[piece_starts[:-1]]
    object_starts = _run_starts(piece_labels)
    points = rings.points(ends, corner)
    outlines = geometry.from_ragged(points, ring_starts, piece_starts, object_starts)
    return piece_labels[object_starts[:-1]], outlines


def _run_starts(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each run of equal positive numbers starts, and where the last one ends."""
    return np.flatnonzero(np.diff(numbers, prepend=0, append=0))
