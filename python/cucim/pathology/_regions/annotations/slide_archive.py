"""The JSON of the Digital Slide Archive and HistomicsUI."""

import re
from collections.abc import Mapping
from typing import Any

from .curves import ellipse, rectangle
from .shapes import Shapes

_MADE_UP_NAME = re.compile(r"Annotation( [\d :-]*)?|default")


def is_from_slide_archive(node: Any) -> bool:
    return (
        isinstance(node, Mapping)
        and "type" not in node
        and ("annotation" in node or "elements" in node)
    )


def collect_elements(document: Mapping[str, Any], shapes: Shapes) -> None:
    """An element's class is its group, or else its label, or else its document's name."""
    annotation, shapes.origin = document.get("annotation", document), "slide"
    for element in annotation["elements"]:
        names = (
            element.get("group"),
            (element.get("label") or {}).get("value"),
            annotation.get("name"),
        )
        given = (str(it).strip() for it in names if it)
        name = next((it for it in given if not _MADE_UP_NAME.fullmatch(it)), "")
        shapes.add(_rings_of(element), name)


def _rings_of(element: Mapping[str, Any]) -> list[Any]:
    kind = element["type"].lower()
    if kind == "polyline" and element.get("closed"):
        return [element["points"], *(element.get("holes") or ())]
    if kind == "circle":
        return [ellipse(_centre_of(element), 2 * float(element["radius"]))]
    if kind in ("rectangle", "rectanglegrid", "ellipse"):
        size, angle = (
            (float(element["width"]), float(element["height"])),
            float(element.get("rotation") or 0),
        )
        return [(ellipse if kind == "ellipse" else rectangle)(_centre_of(element), size, angle)]
    return [[]]  # a point, a line, an arrow, or a picture laid over the slide


def _centre_of(element: Mapping[str, Any]) -> tuple[float, float]:
    x, y, *_ = map(float, element["center"])
    return x, y
