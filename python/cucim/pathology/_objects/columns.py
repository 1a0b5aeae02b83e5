"""The columns of a table of objects, from their statistics."""

import itertools
import math
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cucim.pathology._regions.frames import Frame

from . import pixel_measures
from .pixel_measures import PixelMeasures
from .shapes import POWERS_OF_LENGTH, Shapes, measure_shapes
from .statistics import FIRST_CHANNEL, Depths, Statistics, X, Y
from .traits import Traits

_ALWAYS = "label", "centroid", "area"
_OF_BOX = "area_bbox", "bbox", "extent"
_OF_SQUARES = "axis_major_length", "axis_minor_length", "eccentricity", "orientation"
_OF_INTENSITY = "intensity_mean", "intensity_std", "intensity_min", "intensity_max"
_KNOWN = {
    *_ALWAYS,
    *_OF_BOX,
    *_OF_SQUARES,
    *_OF_INTENSITY,
    *POWERS_OF_LENGTH,
    *pixel_measures.NAMES,
    "area_um2",
    "equivalent_diameter_area",
}


@dataclass(frozen=True)
class Columns:
    """What is asked for. Lengths in the pixels of a picture at `scale` become level 0's."""

    properties: tuple[str, ...]
    channel_names: tuple[str, ...]
    ring: float
    scale: tuple[float, float]
    pixel_size: tuple[float, float] | None  # of level 0

    @classmethod
    def checked(
        cls,
        properties: Iterable[str] | str,
        channel_names: Iterable[str],
        ring: float,
        frame: Frame,
    ) -> "Columns":
        wanted = tuple(dict.fromkeys([properties] if isinstance(properties, str) else properties))
        if unknown := set(wanted) - _KNOWN:
            known = ", ".join(sorted(_KNOWN))
            raise ValueError(f"{min(unknown)!r} is not among the properties: {known}")
        if "area_um2" in wanted and not frame.pixel_size:
            raise ValueError("area_um2 needs the size of the image's pixels; give slide_mpp")
        columns = cls(wanted, _distinct(channel_names), ring, frame.scale, frame.pixel_size)
        if not 0 <= ring < math.inf or (ring and not columns._among(_OF_INTENSITY)):
            raise ValueError("ring must not be negative, and needs a property of intensity")
        return columns

    def _among(self, names: Container[str]) -> list[str]:
        return [name for name in self.properties if name in names]

    @property
    def needs_pixels(self) -> bool:
        return bool(self._among((*_OF_INTENSITY, *pixel_measures.NAMES)))

    @property
    def of_pixels(self) -> PixelMeasures:
        return PixelMeasures(self._among(pixel_measures.NAMES), self.channel_names, self.scale)

    @property
    def of_outlines(self) -> list[str]:
        """The properties that statistics cannot give."""
        return self._among(POWERS_OF_LENGTH)

    @property
    def depths(self) -> Depths:
        def depth(for_channels: Container[str], for_positions: Container[str]) -> int:
            if self._among(for_channels):
                return FIRST_CHANNEL + len(self.channel_names)
            return FIRST_CHANNEL if self._among(for_positions) else 0

        return Depths(
            depth(_OF_INTENSITY, ()) or FIRST_CHANNEL,
            depth(["intensity_std"], _OF_SQUARES),
            depth(["intensity_min", "intensity_max"], _OF_BOX),
        )

    @property
    def ring_margin(self) -> int:
        """A ring's pixel belongs to the nearest object, which may lie as far again."""
        return 2 * math.ceil(self.ring)

    def shapes(self, outlines: pa.Array, xp: Any) -> Shapes:
        if not self.of_outlines:
            return {}
        return measure_shapes(outlines, self.of_outlines, math.sqrt(math.prod(self.scale)), xp)

    def table(
        self, objects: Statistics, rings: Statistics, shapes: Shapes, traits: Traits
    ) -> pa.Table:
        """A row for each of `objects`. They and the rings have their keys in rising order."""
        across, down = self.scale
        x, y, area = objects.mean[X], objects.mean[Y], objects.size
        if self.scale != (1, 1):
            x, y = x * across + (across - 1) / 2, y * down + (down - 1) / 2
            area = area * (across * down)
        columns: dict[str, Any] = {"label": objects.keys, "x": x, "y": y, "area": area}
        for name in self.properties:
            if name in _OF_BOX:
                columns |= self._of_box(name, objects)
            elif name in _OF_SQUARES:
                columns[name] = self._of_squares(name, objects)
            elif name in _OF_INTENSITY:
                columns |= self._of_intensity(name, objects, "")
            elif name in pixel_measures.NAMES:
                columns |= self.of_pixels.columns(name, traits, objects.keys)
            elif name == "area_um2":
                columns[name] = area * math.prod(self.pixel_size or ())
            elif name == "equivalent_diameter_area":
                columns[name] = np.sqrt(4 / np.pi * area)
            else:
                columns |= {it: shapes[it] for it in shapes if it.partition("-")[0] == name}
        if self.ring:
            columns |= self._of_part(rings, objects.keys, "ring_")
        return pa.table(columns)

    def of_nuclei(self, nuclei: Statistics, keys: NDArray[Any]) -> dict[str, pa.Array]:
        areas = {"nucleus_area": nuclei.size * math.prod(self.scale)}
        if "area_um2" in self.properties:
            areas["nucleus_area_um2"] = areas["nucleus_area"] * math.prod(self.pixel_size or ())
        rows = rows_among(nuclei.keys, keys)
        columns = {title: pa.array(values).take(rows) for title, values in areas.items()}
        return columns | self._of_part(nuclei, keys, "nucleus_")

    def _of_part(self, part: Statistics, keys: NDArray[Any], infix: str) -> dict[str, pa.Array]:
        """The intensities over something that each of the objects may have."""
        rows = rows_among(part.keys, keys)
        return {
            title: pa.array(values).take(rows)
            for name in self._among(_OF_INTENSITY)
            for title, values in self._of_intensity(name, part, infix).items()
        }

    def _of_box(self, name: str, objects: Statistics) -> dict[str, NDArray[Any]]:
        if name == "bbox":
            corners = *objects.least[:FIRST_CHANNEL], *(objects.greatest[:FIRST_CHANNEL] + 1)
            steps = self.scale[::-1] * 2
            return {f"bbox-{i}": corner * steps[i] for i, corner in enumerate(corners)}
        box = objects.sides.prod(axis=0)
        return {name: objects.size / box if name == "extent" else box * math.prod(self.scale)}

    def _of_squares(self, name: str, objects: Statistics) -> NDArray[Any]:
        across, down = self.scale
        of_y = objects.squares[Y] * down**2 / objects.size
        of_x = objects.squares[X] * across**2 / objects.size
        of_both = objects.products[0] * (down * across) / objects.size
        if name == "orientation":
            return np.arctan2(2 * of_both, of_y - of_x) / 2
        middle, radius = (of_y + of_x) / 2, np.hypot((of_y - of_x) / 2, of_both)
        major, minor = middle + radius, (middle - radius).clip(0)
        if name == "eccentricity":
            return np.sqrt((major - minor) / np.where(major > 0, major, 1))
        return 4 * np.sqrt(major if name == "axis_major_length" else minor)

    def _of_intensity(self, name: str, rows: Statistics, infix: str) -> dict[str, NDArray[Any]]:
        measure = name.removeprefix("intensity_")
        known = {"mean": rows.mean, "min": rows.least, "max": rows.greatest}
        values = known[measure] if measure in known else np.sqrt(rows.squares / rows.size)
        titles = (f"{channel}_{infix}{measure}" for channel in self.channel_names)
        return dict(zip(titles, values[FIRST_CHANNEL:], strict=True))


def rows_among(present: NDArray[Any], keys: NDArray[Any]) -> pa.Array:
    """Null for a key that is not present."""
    return pa.array(np.searchsorted(present, keys), mask=~np.isin(keys, present))


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    """A marker that was imaged in several cycles gets a number from its second time on."""
    taken: list[str] = []
    for name in names:
        numbered = (f"{name} ({number})" for number in itertools.count(2))
        taken.append(next(it for it in itertools.chain([name], numbered) if it not in taken))
    return tuple(taken)
