"""GeoJSON, with the classes that QuPath and GeoPandas put in its properties."""

import ast
import functools
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cucim.pathology._regions.qupath import is_from_qupath

from .shapes import Plane, Shapes
from .slide_archive import collect_elements, is_from_slide_archive

_WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_MEMBERS = {"FeatureCollection": "features", "GeometryCollection": "geometries"}
_KEPT_KEYS = ("childObjects", "plane")
_CLASS_KEYS = ("classification", "class", "label", "name")  # the first that is there counts
_NESTED = re.compile(r"""\{\s*["']""")  # a table may keep a nested property as its text
_LONGEST_NESTED = 4096
_FAULTS = (
    AttributeError,
    IndexError,
    OverflowError,
    RecursionError,
    SyntaxError,
    TypeError,
    ValueError,
)


def parse_geojson(path: Path) -> Any:
    def compact(node: dict[str, Any]) -> dict[str, Any]:
        # Millions of small lists would take gigabytes.
        if node.get("type") == "Polygon" and "coordinates" in node:
            node["coordinates"] = tuple(np.array(ring, float) for ring in node["coordinates"])
        elif node.get("type") == "Feature":
            properties = node.get("properties") or {}
            node["properties"] = {"classification": _class_of(properties)}
            node["properties"] |= {it: properties[it] for it in _KEPT_KEYS if it in properties}
            node["properties"] |= {"objectType": ""} if is_from_qupath(properties) else {}
        return node

    try:
        return json.loads(path.read_bytes(), object_hook=compact)
    except _FAULTS as error:
        raise ValueError(f"{path} is not GeoJSON of polygons: {error}") from None


def shapes_of_geojson(node: Any, name: str) -> Shapes:
    shapes = Shapes()
    try:
        _collect(node, "", (0, 0), shapes)
    except KeyError as error:
        raise ValueError(f"{name} is not GeoJSON of polygons: {error} is missing") from None
    except _FAULTS as error:
        raise ValueError(f"{name} is not GeoJSON of polygons: {error}") from None
    return shapes


def _collect(node: Any, class_name: str, plane: Plane, shapes: Shapes) -> None:
    node = getattr(node, "__geo_interface__", node)
    if node is None:
        return
    if isinstance(node, list | tuple):
        for item in node:
            _collect(item, class_name, plane, shapes)
    elif is_from_slide_archive(node):
        collect_elements(node, shapes)
    elif (kind := node["type"]) == "Feature":
        properties = node.get("properties") or {}
        if is_from_qupath(properties):
            shapes.origin = "bounds"
        _collect(node["geometry"], _class_of(properties), _plane_of(properties, plane), shapes)
        _collect(properties.get("childObjects") or node.get("childObjects"), "", plane, shapes)
    elif kind in _MEMBERS:
        _collect(node[_MEMBERS[kind]], class_name, _plane_of(node, plane), shapes)
    elif kind in ("Polygon", "MultiPolygon"):
        for rings in [node["coordinates"]] if kind == "Polygon" else node["coordinates"]:
            shapes.add(rings, class_name, _plane_of(node, plane))
    elif kind in _WITHOUT_AREA:
        shapes.without_area += 1
    else:
        raise ValueError(f"unknown type {kind}")


def _plane_of(node: Mapping[str, Any], unless_given: Plane) -> Plane:
    plane = node.get("plane")
    return (
        (int(plane.get("z", 0)), int(plane.get("t", 0)))
        if isinstance(plane, Mapping)
        else unless_given
    )


def _class_of(properties: Mapping[str, Any]) -> str:
    """Empty for none. In QuPath, an object's name is not its class."""
    keys = _CLASS_KEYS[:-1] if is_from_qupath(properties) else _CLASS_KEYS
    value = next((properties[key] for key in keys if properties.get(key) is not None), "")
    if isinstance(value, str) and _NESTED.match(value):
        value = _parsed(value)
    if isinstance(value, Mapping):
        value = value.get("name") or ": ".join(value.get("names", ()))
    return "" if value != value else str(value).strip()  # a table has NaN for none


@functools.lru_cache(256)
def _parsed(text: str) -> Any:
    """From JSON, or from what Python prints, perhaps with NumPy's arrays in it."""
    if text[1:].lstrip().startswith('"'):
        return json.loads(text)
    if len(text) > _LONGEST_NESTED:
        raise ValueError(f"a class is longer than the limit of {_LONGEST_NESTED} characters")
    return ast.literal_eval(re.sub(r"array\((\[[^]]*\])[^)]*\)", r"\1", text))
