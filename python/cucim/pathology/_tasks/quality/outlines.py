"""A slide's masks as GeoJSON that QuPath imports."""

import json
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from cucim.pathology._display.quality import COLOURS
from cucim.pathology._regions.focus import Focus
from cucim.pathology._regions.qupath import collection_start
from cucim.pathology._regions.tissue.finding import Tissue


def masks_as_geojson(tissue: Tissue, focus: Focus, max_blur: float, origin: tuple[int, int]) -> str:
    """One annotation for each class that the slide has."""
    shape = tissue.present.shape
    masks = {
        "Tissue": tissue.present,
        "Pen": tissue.ink,
        "Blurred": (focus.spanning(shape) > max_blur) & tissue.present,
    }
    outlines = {
        name: shapely.transform(_outline(mask), lambda it: it * focus.extent / shape[::-1])
        for name, mask in masks.items()
    }
    outlines["Damaged"] = shapely.union_all(shapely.box(*focus.damaged.T))
    features = [
        _feature(name, shapely.transform(outline, lambda it: (it - origin).round(1)))
        for name, outline in outlines.items()
        if not outline.is_empty
    ]
    return collection_start(origin) + ",\n".join(features) + "]}\n"


def _feature(name: str, outline: Any) -> str:
    properties = {
        "objectType": "annotation",
        "classification": {"name": name, "color": COLOURS[name]},
    }
    geometry = shapely.to_geojson(outline)
    return f'{{"type":"Feature","properties":{json.dumps(properties)},"geometry":{geometry}}}'


def _outline(mask: NDArray[np.bool_]) -> Any:
    """Exactly around the pixels."""
    if not mask.any():
        return shapely.MultiPolygon()
    edges = np.concatenate([_level_edges(mask), _level_edges(mask.T)[..., ::-1]])
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(edges)))
    x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(int).T
    return shapely.multipolygons(faces[mask[y, x]])


def _level_edges(mask: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The two (x, y) of each straight stretch of the outline that runs along a row."""
    sides = np.diff(np.pad(mask, 1).view(np.int8), axis=0)
    rows, columns = np.nonzero(sides[:, 1:] != sides[:, :-1])
    turns = np.column_stack([columns, rows])
    (starts,) = np.nonzero(sides[rows, columns + 1])
    return np.stack([turns[starts], turns[starts + 1]], axis=1)
