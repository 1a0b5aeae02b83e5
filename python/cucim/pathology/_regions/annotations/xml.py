"""The XML annotations of ASAP and of Aperio ImageScope."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from numpy.typing import NDArray

from cucim._slides.formats.safe_xml import parse_xml

from .shapes import Shapes

_ASAP_AREAS = ("polygon", "rectangle", "spline")
_FREEHAND, _RECTANGLE, _ELLIPSE = "0", "1", "2"  # ImageScope's other types are arrows and rulers
_ELLIPSE_CORNERS = 128


def shapes_of_xml(path: Path) -> Shapes:
    root = parse_xml(path.read_bytes(), str(path))
    parse = {"ASAP_Annotations": _asap, "Annotations": _image_scope}.get(root.tag)
    if not parse:
        raise ValueError(f"{path} is XML of neither ASAP nor ImageScope: it begins <{root.tag}>")
    try:
        return parse(root)
    except KeyError as error:
        raise ValueError(f"{path} has a broken ring: a corner has no {error}") from None
    except ValueError as error:
        raise ValueError(f"{path} has a broken ring: {error}") from None


def _corners(points: list[Element]) -> NDArray[np.float64]:
    """Both programs write a decimal comma where the computer's language has one."""
    numbers = [float(it.attrib[axis].replace(",", ".")) for it in points for axis in "XY"]
    return np.reshape(numbers, (-1, 2))


def _asap(root: Element) -> Shapes:
    shapes = Shapes()
    for annotation in root.iter("Annotation"):
        if annotation.get("Type", "").lower() not in _ASAP_AREAS:
            shapes.without_area += 1
            continue
        points = sorted(annotation.iter("Coordinate"), key=lambda it: int(it.get("Order", 0)))
        group = annotation.get("PartOfGroup", "")
        shapes.add([_corners(points)], "" if group == "None" else group)
    return shapes


def _image_scope(root: Element) -> Shapes:
    """A layer is a class, and its negative regions are cut out of the others."""
    shapes = Shapes()
    for layer in root.iter("Annotation"):
        names = [it.get("Name", "") for it in (layer, *layer.iterfind("Attributes/Attribute"))]
        name = next((it for it in names if it not in ("", "Description")), "")
        drawn, cut = Shapes(), Shapes()
        for region in layer.iter("Region"):
            if (ring := _region_ring(region)) is None:
                shapes.without_area += 1
            else:
                own = name or region.get("Text") or f"Layer {layer.get('Id', '')}"
                (cut if region.get("NegativeROA") == "1" else drawn).add([ring], own)
        holes = shapely.union_all(shapely.make_valid(cut.as_polygons("a layer")[0]))
        for polygon, own in zip(*drawn.as_polygons("a layer"), strict=True):
            rest = shapely.make_valid(polygon).difference(holes) if cut.rings else polygon
            # Mending may give a collection that holds a multipolygon.
            for part in shapely.get_parts(shapely.get_parts(rest)):
                if isinstance(part, shapely.Polygon):
                    shapes.add([it.coords for it in shapely.get_rings(part)], own)
    return shapes


def _region_ring(region: Element) -> NDArray[np.float64] | None:
    kind, corners = region.get("Type", _FREEHAND), _corners(list(region.iter("Vertex")))
    if kind == _ELLIPSE and len(corners):  # given by its box
        low, high = corners.min(axis=0), corners.max(axis=0)
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
        return (low + high + (high - low) * np.column_stack([np.cos(angles), np.sin(angles)])) / 2
    return corners if kind in (_FREEHAND, _RECTANGLE) else None
