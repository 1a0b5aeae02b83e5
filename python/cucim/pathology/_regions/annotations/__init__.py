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

from cucim._warnings import warn
from cucim.clara import CuImage
from cucim.pathology._regions.slides import scanned_origin

from .geojson import parse_geojson, shapes_of_geojson
from .shapes import Shapes
from .xml import shapes_of_xml

ANNOTATION_SUFFIXES = (".geojson", ".json", ".xml")
Origin = str | tuple[float, float] | None

_MOST_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class Annotations:
    """Polygons in level-0 pixels, as `read_annotations` gives them.

    `polygons` is an array of shapely polygons, and `classes` has the class of each, or ``""``.
    `origin` is where their coordinates start, and None if that is not known.
    """

    polygons: NDArray[np.object_]
    classes: NDArray[np.object_]
    origin: Origin = "slide"

    def __len__(self) -> int:
        return len(self.polygons)

    @property
    def class_names(self) -> list[str]:
        """The classes that occur, in alphabetical order."""
        return sorted(set(self.classes))

    def select(self, classes: Iterable[str] | str) -> "Annotations":
        """The polygons of these classes, in any letter case. Warns of a class that is missing."""
        wanted = [classes] if isinstance(classes, str) else list(classes)
        present = {name.casefold() for name in self.class_names}
        if missing := [name for name in wanted if name.casefold() not in present]:
            warn(f"no annotation has the class {missing[0]!r}; the classes are {self.class_names}")
        chosen = class_numbers(self, wanted) > 0
        return replace(self, polygons=self.polygons[chosen], classes=self.classes[chosen])

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        features = [
            {
                "type": "Feature",
                "geometry": polygon.__geo_interface__,
                "properties": {"classification": {"name": name}} if name else {},
            }
            for polygon, name in zip(self.polygons, self.classes, strict=True)
        ]
        return {"type": "FeatureCollection", "features": features}


def read_annotations(
    source: Any, *, classes: Iterable[str] | str | None = None, origin: Origin = None
) -> Annotations:
    """Read outlines and their classes, to use as a mask or as labels for training.

    Parameters
    ----------
    source
        The path of a GeoJSON file, such as QuPath exports, or of an XML file from ASAP or
        ImageScope; parsed GeoJSON; or anything with ``__geo_interface__``, such as a GeoDataFrame
        or a shapely geometry. Points and lines are left out with a warning.
    classes
        The classes to keep. The default is all of them.
    origin
        Where the coordinates start: ``"slide"`` for the corner of level 0, ``"bounds"`` for the
        corner of the scanned area, as QuPath has it on MRXS and SCN slides, or a level-0
        ``(x, y)``. By default it is the slide's corner, with a warning where the two differ.

    Examples
    --------
    >>> tumour = read_annotations("slide.geojson", classes=["Tumor"])
    >>> locations = patch_grid("slide.svs", 256, mask=tumour)
    """
    if isinstance(origin, str) and origin not in ("slide", "bounds"):
        raise ValueError(f"origin must be 'slide', 'bounds' or a pair (x, y), not {origin!r}")
    annotations = source if isinstance(source, Annotations) else _read(source)
    if isinstance(origin, str):
        annotations = replace(annotations, origin=origin)
    elif origin is not None:
        annotations = _moved(annotations, origin)
    return annotations if classes is None else annotations.select(classes)


def are_annotations(source: Any) -> bool:
    """As opposed to a picture of labels."""
    if isinstance(source, str | os.PathLike):
        return _first_character(Path(source)) in (b"{", b"[", b"<") or (
            os.fspath(source).lower().endswith(ANNOTATION_SUFFIXES)
        )
    if isinstance(source, list):
        return all(are_annotations(it) for it in source)
    return isinstance(source, Mapping | Annotations) or hasattr(type(source), "__geo_interface__")


def placed_on(slide: CuImage, annotations: Annotations) -> Annotations:
    """With coordinates that start at the corner of level 0."""
    corner = scanned_origin(slide)
    if annotations.origin is None and any(corner):
        warn(
            f"the scanned bounds of {slide.path} start at {corner}, and QuPath counts from there. "
            "The annotations are taken to count from (0, 0). Say which is meant with "
            "read_annotations(..., origin='bounds' or 'slide'), or with --mask-origin"
        )
    return _moved(annotations, corner) if annotations.origin == "bounds" else annotations


def class_numbers(annotations: Annotations, names: Iterable[str]) -> NDArray[np.int64]:
    """Each polygon's place among `names`, from 1; and 0 if its class is not among them."""
    numbers = {name.casefold(): number for number, name in enumerate(names, 1)}
    return np.array([numbers.get(it.casefold(), 0) for it in annotations.classes], np.int64)


def _moved(annotations: Annotations, offset: Any) -> Annotations:
    if np.shape(offset) != (2,) or not np.isfinite(offset).all():
        raise ValueError(f"origin must be 'slide', 'bounds' or a pair (x, y), not {offset!r}")
    polygons = shapely.transform(annotations.polygons, lambda corners: corners + offset)
    return Annotations(polygons, annotations.classes)


def _first_character(path: Path) -> bytes:
    """Past white space and a byte order mark, in UTF-8 or UTF-16."""
    if not os.path.isfile(path):
        return b""
    with path.open("rb") as file:
        return file.read(4096).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1]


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
        return _from_shapes(shapes_of_geojson(source, "the mask"), "the mask", None)
    path = Path(source)
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path} is larger than the limit of {_MOST_BYTES:,} bytes")
    if _first_character(path) == b"<":
        return _from_shapes(shapes_of_xml(path), str(path), "slide")
    return _from_shapes(shapes_of_geojson(parse_geojson(path), str(path)), str(path), None)


def _from_shapes(shapes: Shapes, name: str, origin: Origin) -> Annotations:
    polygons, classes = shapes.as_polygons(name)
    if shapes.without_area and not len(polygons):
        raise ValueError(f"{name} holds only points and lines, and a mask needs polygons")
    if shapes.without_area:
        warn(f"{name} holds {shapes.without_area:,} points or lines, which are left out")
    return Annotations(polygons, classes, origin)
