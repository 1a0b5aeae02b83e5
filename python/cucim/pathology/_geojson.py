"""Masks from GeoJSON polygons in level-0 pixels, as QuPath exports them."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_BYTES, _MOST_CROSSINGS = 2**30, 2**24
_WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_MEMBERS = {
    "FeatureCollection": "features",
    "Feature": "geometry",
    "GeometryCollection": "geometries",
}


def draw_polygons(geojson: Any, extent: list[int], shape: tuple[int, int]) -> NDArray[np.bool_]:
    """The pixels whose centres are in a polygon, in a mask that spans `extent` (width, height)."""
    is_file = isinstance(geojson, str | os.PathLike)
    name = os.fspath(geojson) if is_file else "the mask"
    if is_file and os.path.getsize(geojson) > _MOST_BYTES:
        raise ValueError(f"{name} is larger than the limit of {_MOST_BYTES:,} bytes")
    crossings = np.zeros((shape[0], shape[1] + 1), np.int32)
    has_shapes = has_area = False
    try:
        for shape_ in _geometries(json.loads(Path(geojson).read_bytes()) if is_file else geojson):
            has_shapes = True
            for rings in _polygons(shape_):
                has_area = True
                for number, ring in enumerate(rings):
                    corners = np.array(ring, float)[:, :2] * shape[::-1] / extent
                    _add_ring(crossings, corners, is_hole=number > 0)
    except KeyError as error:
        raise ValueError(f"{name} is not GeoJSON of polygons: {error} is missing") from None
    except (IndexError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{name} is not GeoJSON of polygons: {error}") from None
    if has_shapes and not has_area:
        raise ValueError(f"{name} holds only points and lines, and a mask needs polygons")
    return crossings.cumsum(axis=1, out=crossings)[:, :-1] > 0


def _geometries(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, list):
        for item in node:
            yield from _geometries(item)
    elif node is not None:
        member = _MEMBERS.get(node["type"])
        yield from _geometries(node[member]) if member else [node]


def _polygons(geometry: dict[str, Any]) -> list[Any]:
    kind = geometry["type"]
    if kind not in ("Polygon", "MultiPolygon", *_WITHOUT_AREA):
        raise ValueError(f"unknown type {kind}")
    if kind in _WITHOUT_AREA:
        return []
    return [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]


def _add_ring(crossings: NDArray[np.int32], corners: NDArray[Any], is_hole: bool) -> None:
    """Add 1 where a row of pixels enters the ring and -1 where it leaves; for a hole, reversed."""
    if not np.isfinite(corners).all():
        raise ValueError("a coordinate is not finite")
    height, width = crossings.shape
    (x0, y0), (x1, y1) = corners.T - 0.5, np.roll(corners, -1, axis=0).T - 0.5
    top, bottom = np.ceil(np.sort([y0, y1], axis=0)).clip(0, height).astype(int)
    spans = bottom - top
    if spans.sum() > _MOST_CROSSINGS:
        raise ValueError(f"an outline crosses the mask's rows more than {_MOST_CROSSINGS:,} times")
    edge = np.repeat(np.arange(len(spans)), spans)
    rows = np.arange(len(edge)) - (spans.cumsum() - bottom)[edge]
    x = x0[edge] + (rows - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    columns = np.ceil(x).clip(0, width - 1).astype(int)
    # A row crosses a ring an even number of times, so in sorted order they take turns.
    order = np.lexsort((columns, rows))
    signs = np.resize([-1, 1] if is_hole else [1, -1], len(order))
    np.add.at(crossings, (rows[order], columns[order]), signs)
