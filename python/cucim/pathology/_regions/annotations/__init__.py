"""Outlines that people drew on a slide: reading them, and drawing them as masks."""

import contextlib
import gc
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from cucim._slides.reader import SlideReader
from cucim._warnings import warn
from cucim.pathology._door import SlideLike, as_slide
from cucim.pathology._regions.qupath import stated_origin
from cucim.pathology._regions.slides import extent_of, scanned_origin

from .geojson import parse_geojson, shapes_of_geojson
from .shapes import Shapes
from .xml import GLASS, shapes_of_xml

_XML_SUFFIXES = (".xml", ".annotations", ".ndpa")
ANNOTATION_SUFFIXES = (".geojson", ".json", *_XML_SUFFIXES)
Origin = str | tuple[float, float] | None

_MOST_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class Annotations:
    """Polygons in level-0 pixels, as `read_annotations` gives them.

    `polygons` is an array of shapely polygons, and `classes` has the class of each, or ``""``.
    `origin` is where their coordinates start, and None if that is not known. For NDPA it is
    ``"glass"``: they are nanometres from its middle, until they are given a slide. `planes` has
    the Z and T of each, and is None if all are on the first.
    """

    polygons: NDArray[np.object_]
    classes: NDArray[np.object_]
    origin: Origin = "slide"
    planes: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.polygons)

    @property
    def class_names(self) -> list[str]:
        """The classes that occur, in alphabetical order. An unclassified polygon has none."""
        return sorted(set(self.classes) - {""})

    def select(self, classes: Iterable[str] | str) -> "Annotations":
        """The polygons of these classes, in any letter case. Warns of a class that is missing."""
        wanted = [classes] if isinstance(classes, str) else list(classes)
        present = {name.casefold() for name in set(self.classes)}
        if missing := [name for name in wanted if name.casefold() not in present]:
            warn(f"no annotation has the class {missing[0]!r}; the classes are {self.class_names}")
        return _only(self, class_numbers(self, wanted) > 0)

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        features: list[dict[str, Any]] = [
            {
                "type": "Feature",
                "geometry": polygon.__geo_interface__,
                "properties": {"classification": {"name": name}} if name else {},
            }
            for polygon, name in zip(self.polygons, self.classes, strict=True)
        ]
        for feature, (z, t) in zip(
            features, [] if self.planes is None else self.planes.tolist(), strict=False
        ):
            feature["geometry"] = {**feature["geometry"], "plane": {"c": -1, "z": z, "t": t}}
        return {"type": "FeatureCollection", "features": features}


def read_annotations(
    source: Any,
    *,
    classes: Iterable[str] | str | None = None,
    origin: Origin = None,
    slide: SlideLike | None = None,
) -> Annotations:
    """Read outlines and their classes, to use as a mask or as labels for training.

    Parameters
    ----------
    source
        The path of a GeoJSON file, such as QuPath exports, of the Digital Slide Archive's JSON, or
        of the XML of ASAP, ImageScope, HALO or NDP.view; parsed JSON; or anything with
        ``__geo_interface__``, such as a GeoDataFrame or a shapely geometry. Points, lines and
        rings with no area are left out with a warning.
    classes
        The classes to keep. The default is all of them.
    origin
        Where the coordinates start: ``"slide"`` for the corner of level 0, ``"bounds"`` for the
        corner of the scanned area, as QuPath has it on MRXS and SCN slides, or a level-0
        ``(x, y)``. GeoJSON from QuPath counts from the bounds, our own files say where they count
        from, and XML and shapely's geometries count from the slide's corner. For any other GeoJSON
        you must choose, if the slide is one on which the two differ.
    slide
        With it, the polygons come in that slide's level-0 pixels, and only those of the plane
        that is read. Whatever takes a mask does this itself.

    Examples
    --------
    >>> tumour = read_annotations("slide.geojson", classes=["Tumor"])
    >>> locations = patch_grid("slide.svs", 256, mask=tumour)
    """
    if isinstance(origin, str) and origin not in ("slide", "bounds"):
        raise ValueError(f"origin must be 'slide', 'bounds' or a pair (x, y), not {origin!r}")
    annotations = source if isinstance(source, Annotations) else _read(source)
    origin = annotations.origin if origin is None or annotations.origin == GLASS else origin
    if isinstance(origin, str | None):
        annotations = replace(annotations, origin=origin)
    else:
        annotations = _moved(annotations, origin)
    annotations = annotations if classes is None else annotations.select(classes)
    return annotations if slide is None else placed_on(as_slide(slide), annotations)


def are_annotations(source: Any) -> bool:
    """As opposed to a picture of labels."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source).lower().endswith(ANNOTATION_SUFFIXES)
    if isinstance(source, list):
        return all(are_annotations(it) for it in source)
    return isinstance(source, Mapping | Annotations) or hasattr(type(source), "__geo_interface__")


def placed_on(slide: SlideReader, annotations: Annotations) -> Annotations:
    """With coordinates that start at the corner of level 0, and on the plane that is read."""
    annotations, corner = _on_usual_plane(slide, annotations), scanned_origin(slide)
    if annotations.origin == GLASS:
        return _from_glass(slide, annotations)
    if annotations.origin is None and any(corner) and len(annotations):
        raise ValueError(
            f"the scanned bounds of {slide.described.path} start at {corner}, and its annotations "
            "do not say whether they count from there, as QuPath's do, or from (0, 0); choose with "
            "read_annotations(..., origin='bounds' or 'slide'), or with --mask-origin"
        )
    return _moved(annotations, corner) if annotations.origin == "bounds" else annotations


def _only(annotations: Annotations, chosen: NDArray[np.bool_]) -> Annotations:
    planes = None if annotations.planes is None else annotations.planes[chosen]
    return Annotations(
        annotations.polygons[chosen], annotations.classes[chosen], annotations.origin, planes
    )


def _on_usual_plane(slide: SlideReader, annotations: Annotations) -> Annotations:
    planes, stack, name = annotations.planes, slide.slide.stack, slide.described.path
    # A flat slide may be the one plane that they were all drawn on.
    if planes is None or not len(planes) or (not stack and (planes == planes[0]).all()):
        return annotations
    usual = stack.usual_z if stack else 0, 0
    is_on_it = (planes == usual).all(axis=1)
    where = f"another plane than the one that is read, Z={usual[0]} and T=0"
    if not is_on_it.any():
        raise ValueError(
            f"all the annotations of {name} lie on {where}; write theirs as a slide of its own, "
            "with cucim convert --plane"
        )
    if not is_on_it.all():
        warn(f"{(~is_on_it).sum():,} annotations of {name} lie on {where}, and are left out")
    return _only(annotations, is_on_it)


def _from_glass(slide: SlideReader, annotations: Annotations) -> Annotations:
    """An NDPI says where the middle of its scan lies on the glass."""
    described, sides = (
        slide.described,
        slide.slide.spacings,
    )  # the scanner's, whatever the user says
    fields = described.sections.get("hamamatsu", {})
    offsets = [fields.get(f"{axis}OffsetFromSlideCentre") for axis in "XY"]
    if None in offsets or not {"X", "Y"} <= sides.keys():
        raise ValueError(
            f"NDPA annotations count from the middle of the glass, and {described.path} does not "
            "say where that is; read them with read_annotations(..., slide=THE_NDPI_FILE)"
        )
    nanometres = 1000 * np.array([sides["X"].step, sides["Y"].step])
    corner = np.array(offsets, float) - extent_of(slide) * nanometres / 2
    polygons = shapely.transform(annotations.polygons, lambda it: (it - corner) / nanometres)
    return replace(annotations, polygons=polygons, origin="slide")


def class_numbers(annotations: Annotations, names: Iterable[str]) -> NDArray[np.int64]:
    """Each polygon's place among `names`, from 1; and 0 if its class is not among them."""
    numbers = {name.casefold(): number for number, name in enumerate(names, 1)}
    return np.array([numbers.get(it.casefold(), 0) for it in annotations.classes], np.int64)


def _moved(annotations: Annotations, offset: Any) -> Annotations:
    if np.shape(offset) != (2,) or not np.isfinite(offset).all():
        raise ValueError(f"origin must be 'slide', 'bounds' or a pair (x, y), not {offset!r}")
    polygons = shapely.transform(annotations.polygons, lambda corners: corners + offset)
    return replace(annotations, polygons=polygons, origin="slide")


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsing makes millions of objects and no cycles, and searching them takes a fifth of it."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


@_collector_paused()
def _read(source: Any) -> Annotations:
    if not isinstance(source, str | os.PathLike):
        return _from_geojson(source, "the mask")
    path = Path(source)
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path} is larger than the limit of {_MOST_BYTES:,} bytes")
    suffix = path.suffix.lower()
    if suffix in _XML_SUFFIXES or (
        suffix not in ANNOTATION_SUFFIXES and b"<" in path.read_bytes()[:8]
    ):
        return _from_shapes(shapes_of_xml(path), str(path), None)
    return _from_geojson(parse_geojson(path), str(path))


def _from_geojson(node: Any, name: str) -> Annotations:
    shapes = shapes_of_geojson(node, name)
    is_shapely = all(
        isinstance(it, shapely.Geometry) for it in (node if isinstance(node, list) else [node])
    )
    return _from_shapes(shapes, name, "slide" if is_shapely else stated_origin(node))


def _from_shapes(shapes: Shapes, name: str, origin: Origin) -> Annotations:
    try:
        polygons = shapes.polygons()
    except ValueError as error:
        raise ValueError(f"{name} has a broken ring: {error}") from None
    if shapes.without_area and not len(polygons):
        raise ValueError(f"{name} holds only points and lines, and a mask needs polygons")
    if shapes.without_area:
        warn(f"{name} holds {shapes.without_area:,} points or lines, which are left out")
    planes = np.array(shapes.planes, np.int64) if any(map(any, set(shapes.planes))) else None
    return Annotations(polygons, np.array(shapes.classes, object), origin or shapes.origin, planes)
