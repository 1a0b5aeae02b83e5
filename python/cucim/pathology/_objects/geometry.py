"""Outlines as one Arrow array, and their forms for shapely, GeoParquet and GeoJSON.

Shapely takes microseconds for each object, so millions of them are kept and written without it.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray

GEOMETRY = "geometry"  # the last column of a batch of objects
NUCLEUS_GEOMETRY = "nucleus_geometry"  # as well-known binary
OUTLINES = pa.list_(pa.list_(pa.list_(pa.list_(pa.float64(), 2))))  # polygons, rings, points

_WKB_POLYGON, _WKB_MULTIPOLYGON = 3, 6
_WKB_HEADER = np.dtype([("is_little_endian", "u1"), ("kind", "<u4"), ("count", "<u4")])

Offsets = NDArray[Any]


def outlines_of(batch: pa.Table) -> pa.Array:
    column = batch[GEOMETRY]
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def from_ragged(points: NDArray[np.float64], *offsets: Offsets) -> pa.Array:
    """From all (x, y), and where each ring, polygon and object starts among the things before."""
    nested = pa.FixedSizeListArray.from_arrays(points.ravel(), 2)
    for starts in offsets:
        nested = pa.ListArray.from_arrays(pa.array(starts, pa.int32()), nested)
    return nested


def to_ragged(outlines: pa.Array) -> tuple[NDArray[np.float64], list[Offsets]]:
    offsets: list[Offsets] = []
    for _ in range(3):
        starts = outlines.offsets.to_numpy() if len(outlines) else np.zeros(1, np.int32)
        offsets.insert(0, starts - starts[0])
        outlines = outlines.flatten()
    return outlines.flatten().to_numpy().reshape(-1, 2), offsets


def from_shapely(shapes: NDArray[np.object_]) -> pa.Array:
    if not len(shapes):
        return pa.array([], OUTLINES)
    _, points, offsets = shapely.to_ragged_array(shapes)
    return from_ragged(points, *(*offsets, np.arange(len(shapes) + 1))[:3])


def to_shapely(outlines: pa.Array) -> NDArray[np.object_]:
    return shapely.from_wkb(to_wkb(outlines).to_numpy(zero_copy_only=False))


def scaled(outlines: pa.Array, scale: tuple[float, float]) -> pa.Array:
    if scale == (1, 1):
        return outlines
    points, offsets = to_ragged(outlines)
    return from_ragged(points * scale, *offsets)


def chosen(outlines: pa.Array, is_chosen: NDArray[np.bool_]) -> pa.Array:
    """Arrow's own `filter` takes the coordinates one by one, and slices are copied in bulk."""
    if is_chosen.all():
        return outlines
    runs = np.flatnonzero(np.diff(is_chosen, prepend=False, append=False)).reshape(-1, 2)
    return pa.concat_arrays([outlines[:0], *(outlines[start:stop] for start, stop in runs)])


def gathered(outlines: pa.Array, keys: NDArray[Any]) -> pa.Array:
    """For each key in rising order, the polygons of all the outlines that have it."""
    order = np.argsort(keys, kind="stable")
    points, (rings, polygons, objects) = to_ragged(outlines.take(order))
    _, firsts = np.unique(keys[order], return_index=True)
    return from_ragged(points, rings, polygons, objects[np.append(firsts, len(keys))])


def to_wkb(outlines: pa.Array) -> pa.Array:
    """Well-known binary: a Polygon for an object of one piece, and else a MultiPolygon."""
    points, (rings, polygons, objects) = to_ragged(outlines)

    def headers(kind: int, starts: Offsets) -> pa.Array:
        records = np.empty(len(starts) - 1, _WKB_HEADER)
        records["is_little_endian"], records["kind"], records["count"] = 1, kind, np.diff(starts)
        return _cut(records, np.arange(len(starts)))

    def joined(heads: pa.Array, parts: pa.Array) -> pa.Array:
        return pc.binary_join_element_wise(heads, parts, b"")

    counts = _cut(np.diff(rings).astype("<u4"), np.arange(len(rings)))
    parts = joined(counts, _cut(points.astype("<f8", copy=False), rings))
    parts = joined(headers(_WKB_POLYGON, polygons), _join(parts, polygons, b""))
    heads = pc.if_else(np.diff(objects) > 1, headers(_WKB_MULTIPOLYGON, objects), b"")
    return joined(heads, _join(parts, objects, b""))


def to_geojson(outlines: pa.Array, origin: tuple[int, int]) -> pa.Array:
    """The text of each GeoJSON geometry, with coordinates to a thousandth of a pixel."""
    points, (rings, polygons, objects) = to_ragged(outlines)
    points = points - origin if any(origin) else points
    whole = points.astype(np.int64)  # these turn into text several times as fast
    numbers = whole if (whole == points).all() else points.round(3)
    x, y = (pa.array(column).cast(pa.string()) for column in numbers.T)
    parts = _join(pc.binary_join_element_wise(x, y, ","), rings, "],[")
    parts = _join(_join(parts, polygons, "]],[["), objects, "]]],[[[")
    is_multiple = np.diff(objects) > 1
    head = '{"type":"MultiPolygon","coordinates":[[[[', '{"type":"Polygon","coordinates":[[['
    tail = "]]]]}", "]]]}"
    heads, tails = (pc.if_else(is_multiple, *choices) for choices in (head, tail))
    return pc.binary_join_element_wise(heads, parts, tails, "")


def _cut(rows: NDArray[Any], starts: Offsets) -> pa.Array:
    """The bytes of the rows from each start to the next."""
    row_bytes = rows.itemsize * int(np.prod(rows.shape[1:]))
    offsets = pa.array(starts.astype(np.int64) * row_bytes, pa.int32()).buffers()[1]
    content = pa.py_buffer(np.ascontiguousarray(rows).reshape(-1).view(np.uint8))
    return pa.Array.from_buffers(pa.binary(), len(starts) - 1, [None, offsets, content])


def _join(parts: pa.Array, starts: Offsets, separator: str | bytes) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(pa.array(starts, pa.int32()), parts), separator)
