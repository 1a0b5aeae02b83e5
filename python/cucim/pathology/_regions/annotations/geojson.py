"""GeoJSON, with the classes that QuPath and GeoPandas put in its properties."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cucim.pathology._regions.qupath import is_from_qupath

from .shapes import Shapes

_WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_MEMBERS = {"FeatureCollection": "features", "GeometryCollection": "geometries"}
_CLASS_KEYS = ("classification", "class", "label", "name")  # the first that is there counts
_NESTED = re.compile(r'\{\s*"')  # GeoPandas may keep a nested property as its text
_FAULTS = (AttributeError, IndexError, OverflowError, RecursionError, TypeError, ValueError)


def parse_geojson(path: Path) -> Any:
    def compact(node: dict[str, Any]) -> dict[str, Any]:
        # Millions of small lists would take gigabytes.
        if node.get("type") == "Polygon" and "coordinates" in node:
            node["coordinates"] = tuple(np.array(ring, float) for ring in node["coordinates"])
        elif node.get("type") == "Feature":
            properties = node.get("properties") or {}
            node["properties"] = {"class": _class_of(properties)}
            node["properties"] |= {"objectType": ""} if is_from_qupath(properties) else {}
        return node

    try:
        return json.loads(path.read_bytes(), object_hook=compact)
    except _FAULTS as error:
        raise ValueError(f"{path} is not GeoJSON of polygons: {error}") from None


def shapes_of_geojson(node: Any, name: str) -> Shapes:
    shapes = Shapes()
    try:
        _collect(node, "", shapes)
    except KeyError as error:
        raise ValueError(f"{name} is not GeoJSON of polygons: {error} is missing") from None
    except _FAULTS as error:
        raise ValueError(f"{name} is not GeoJSON of polygons: {error}") from None
    return shapes


def _collect(node: Any, class_name: str, shapes: Shapes) -> None:
    node = getattr(node, "__geo_interface__", node)
    if node is None:
        return
    if isinstance(node, list | tuple):
        for item in node:
            _collect(item, class_name, shapes)
    elif (kind := node["type"]) == "Feature":
        properties = node.get("properties") or {}
        shapes.is_from_qupath |= is_from_qupath(properties)
        _collect(node["geometry"], _class_of(properties), shapes)
    elif kind in _MEMBERS:
        _collect(node[_MEMBERS[kind]], class_name, shapes)
    elif kind in ("Polygon", "MultiPolygon"):
        for rings in [node["coordinates"]] if kind == "Polygon" else node["coordinates"]:
            shapes.add(rings, class_name)
    elif kind in _WITHOUT_AREA:
        shapes.without_area += 1
    else:
        raise ValueError(f"unknown type {kind}")


def _class_of(properties: Mapping[str, Any]) -> str:
    value = next((properties[key] for key in _CLASS_KEYS if properties.get(key) is not None), "")
    if isinstance(value, str) and _NESTED.match(value):
        value = json.loads(value)
    if isinstance(value, Mapping):
        return str(value.get("name") or ": ".join(value.get("names", ())))
    return str(value).strip()
