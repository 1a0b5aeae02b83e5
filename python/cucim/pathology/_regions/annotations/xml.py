"""The XML annotations of ASAP, Aperio ImageScope, HALO and Hamamatsu's NDP.view."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from numpy.typing import NDArray

from cucim._slides.formats.safe_xml import parse_xml

from .curves import Ring, box_around, closed_spline, ellipse, rectangle
from .shapes import Shapes

GLASS = "glass"  # as an origin: its middle, from which NDP.view counts in nanometres

# ImageScope has numbers for them, and HALO words. The other types are arrows, rulers and pins.
_FREEHAND, _RECTANGLE, _ELLIPSE = ("0", "polygon"), ("1", "rectangle"), ("2", "ellipse")
_YES = ("1", "true")


def shapes_of_xml(path: Path) -> Shapes:
    root = parse_xml(path.read_bytes(), str(path))
    parse = {"ASAP_Annotations": _asap, "Annotations": _layers, "annotations": _ndpa}.get(root.tag)
    if not parse or (parse is _ndpa and len(root) and root.find("ndpviewstate") is None):
        raise ValueError(
            f"{path} is no XML of ASAP, ImageScope, HALO or NDP.view: it begins <{root.tag}>"
        )
    try:
        return parse(root)
    except KeyError as error:
        raise ValueError(f"{path} has a broken ring: a corner has no {error}") from None
    except ValueError as error:
        raise ValueError(f"{path} has a broken ring: {error}") from None


def _number(text: str) -> float:
    """These programs write a decimal comma where the computer's language has one."""
    return float(text.replace(",", "."))


def _corners(points: Iterable[Element]) -> Ring:
    return np.reshape([_number(it.attrib[axis]) for it in points for axis in "XY"], (-1, 2))


def _word(text: str | None) -> str:
    return (text or "").strip().lower()


def _asap(root: Element) -> Shapes:
    shapes = Shapes(origin="slide")
    for annotation in root.iter("Annotation"):
        if (kind := _word(annotation.get("Type"))) not in ("polygon", "rectangle", "spline"):
            shapes.without_area += 1
            continue
        ring = _corners(
            sorted(annotation.iter("Coordinate"), key=lambda it: int(it.get("Order", 0)))
        )
        group = annotation.get("PartOfGroup", "").strip()
        shapes.add(
            [closed_spline(ring) if kind == "spline" else ring], "" if group == "None" else group
        )
    return shapes


def _layers(root: Element) -> Shapes:
    """ImageScope's and HALO's. A layer is a class, and its negative regions cut the others."""
    shapes = Shapes(origin="slide")
    for layer in root.iter("Annotation"):
        names = [
            it.get("Name", "").strip() for it in (layer, *layer.iterfind("Attributes/Attribute"))
        ]
        name = next((it for it in names if it not in ("", "Description")), "")
        drawn, cut = Shapes(), Shapes()
        for region in layer.iter("Region"):
            own = name or region.get("Text") or f"Layer {layer.get('Id', '')}"
            (cut if _word(region.get("NegativeROA")) in _YES else drawn).add(
                [_ring_of(region)], own
            )
        shapes.without_area += drawn.without_area + cut.without_area
        for rest, own in zip(
            _cut_out(drawn.polygons(), cut.polygons()), drawn.classes, strict=True
        ):
            # Mending may give a collection that holds a multipolygon.
            for part in shapely.get_parts(shapely.get_parts(rest)):
                if isinstance(part, shapely.Polygon):
                    shapes.add([it.coords for it in shapely.get_rings(part)], own)
    return shapes


def _cut_out(
    drawn: NDArray[np.object_], negatives: NDArray[np.object_]
) -> Iterator[shapely.Geometry]:
    """A region that lies mostly inside a larger negative one is an island in that hole."""
    tree = shapely.STRtree(negatives := shapely.make_valid(negatives))
    for polygon in drawn:
        near = negatives[tree.query(polygon)]
        if len(near):
            polygon = shapely.make_valid(polygon)
            larger = shapely.area(near) > polygon.area
            larger[larger] = (
                shapely.area(shapely.intersection(near[larger], polygon)) > polygon.area / 2
            )
            polygon = (
                polygon.difference(shapely.union_all(near[~larger]))
                if not larger.all()
                else polygon
            )
        yield polygon


def _ring_of(region: Element) -> Ring:
    """Empty for a region of no area."""
    kind = _word(region.get("Type", _FREEHAND[0]))
    corners = _corners(it for it in region.iter() if it.tag in ("Vertex", "V"))
    if kind in _ELLIPSE and len(corners):
        return ellipse(*box_around(corners))
    if kind in _RECTANGLE and len(corners) == 2:
        return rectangle(*box_around(corners))
    is_line = _word(region.get("HasEndcaps")) in _YES
    return corners if kind in (*_FREEHAND, *_RECTANGLE) and not is_line else corners[:0]


def _ndpa(root: Element) -> Shapes:
    def numbers(holder: Element, *names: str) -> list[float]:
        texts = {it.tag: it.text or "" for it in holder}
        return [_number(texts[name]) for name in names]

    shapes = Shapes(origin=GLASS)
    for view in root.iter("ndpviewstate"):
        if (unit := _word(view.findtext("coordformat"))) not in ("", "nanometers"):
            raise ValueError(f"its coordinates are in {unit}, and not in nanometers")
        for drawn in view.iter("annotation"):
            kind, ring = _word(drawn.get("type")), np.empty((0, 2))
            if kind == "circle":
                x, y, radius = numbers(drawn, "x", "y", "radius")
                ring = ellipse((x, y), 2 * radius)
            elif kind == "freehand" and _word(drawn.findtext("closed", "1")) in _YES:
                ring = np.reshape([numbers(it, "x", "y") for it in drawn.iter("point")], (-1, 2))
            shapes.add([ring], view.findtext("title", "").strip())
    return shapes
