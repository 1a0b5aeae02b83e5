"""The columns of a table of objects, from their statistics."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .statistics import FIRST_CHANNEL, Statistics, X, Y, zeros

_ALWAYS = "label", "centroid", "area"
_OF_SHAPE = (
    "area_bbox",
    "axis_major_length",
    "axis_minor_length",
    "bbox",
    "eccentricity",
    "equivalent_diameter_area",
    "extent",
    "orientation",
)
_OF_INTENSITY = "intensity_mean", "intensity_std", "intensity_min", "intensity_max"


@dataclass(frozen=True)
class Columns:
    """What is asked for. Lengths in the pixels of a picture at `scale` become level 0's."""

    properties: tuple[str, ...]
    channel_names: tuple[str, ...]
    ring: float
    scale: tuple[float, float]

    @classmethod
    def checked(
        cls,
        properties: Iterable[str] | str,
        channel_names: Iterable[str],
        ring: float,
        scale: tuple[float, float],
    ) -> "Columns":
        wanted = tuple(dict.fromkeys([properties] if isinstance(properties, str) else properties))
        if unknown := set(wanted) - {*_ALWAYS, *_OF_SHAPE, *_OF_INTENSITY}:
            known = ", ".join(_OF_SHAPE + _OF_INTENSITY)
            raise ValueError(f"{min(unknown)!r} is not among the properties: {known}")
        columns = cls(wanted, _distinct(channel_names), ring, scale)
        if not 0 <= ring < math.inf or (ring and not columns.needs_pixels):
            raise ValueError("ring must not be negative, and needs a property of intensity")
        return columns

    @property
    def needs_pixels(self) -> bool:
        return any(name in _OF_INTENSITY for name in self.properties)

    @property
    def ring_margin(self) -> int:
        """A ring's pixel belongs to the nearest object, which may lie as far again."""
        return 2 * math.ceil(self.ring)

    def no_statistics(self) -> Statistics:
        return zeros(len(self.channel_names) if self.needs_pixels else 0)

    def table(self, objects: Statistics, rings: Statistics) -> pa.Table:
        """A row for each of `objects`. Both have their keys in rising order."""
        across, down = self.scale
        columns: dict[str, Any] = {
            "label": objects.keys,
            "x": objects.mean[:, X] * across + (across - 1) / 2,
            "y": objects.mean[:, Y] * down + (down - 1) / 2,
            "area": objects.size * float(across * down),
        }
        for name in self.properties:
            if name in _OF_SHAPE:
                columns |= self._of_shape(name, objects)
            elif name in _OF_INTENSITY:
                columns |= self._of_intensity(name, objects, "")
        if self.ring:
            has_ring = np.isin(objects.keys, rings.keys)
            rows = pa.array(np.searchsorted(rings.keys, objects.keys), mask=~has_ring)
            for name in filter(_OF_INTENSITY.__contains__, self.properties):
                for title, values in self._of_intensity(name, rings, "ring_").items():
                    columns[title] = pa.array(values).take(rows)
        return pa.table(columns)

    def _of_shape(self, name: str, objects: Statistics) -> dict[str, NDArray[Any]]:
        steps = np.array(self.scale[::-1], float)
        if name == "bbox":
            corners = objects.least[:, :FIRST_CHANNEL], objects.greatest[:, :FIRST_CHANNEL] + 1
            return {
                f"bbox-{i}": it for i, it in enumerate((np.hstack(corners) * [*steps, *steps]).T)
            }
        box = objects.sides.prod(axis=1)
        of_y, of_x = (objects.squares[:, :FIRST_CHANNEL] * steps**2).T / objects.size
        of_both = objects.products * steps.prod() / objects.size
        middle, radius = (of_y + of_x) / 2, np.hypot((of_y - of_x) / 2, of_both)
        major, minor = middle + radius, (middle - radius).clip(0)
        formulas = {
            "area_bbox": lambda: box * steps.prod(),
            "axis_major_length": lambda: 4 * np.sqrt(major),
            "axis_minor_length": lambda: 4 * np.sqrt(minor),
            "eccentricity": lambda: np.sqrt((major - minor) / np.where(major > 0, major, 1)),
            "equivalent_diameter_area": lambda: np.sqrt(4 / np.pi * objects.size * steps.prod()),
            "extent": lambda: objects.size / box,
            "orientation": lambda: np.arctan2(2 * of_both, of_y - of_x) / 2,
        }
        return {name: formulas[name]()}

    def _of_intensity(self, name: str, rows: Statistics, infix: str) -> dict[str, NDArray[Any]]:
        measure = name.removeprefix("intensity_")
        known = {"mean": rows.mean, "min": rows.least, "max": rows.greatest}
        values = known[measure] if measure in known else np.sqrt(rows.squares / rows.size[:, None])
        titles = (f"{channel}_{infix}{measure}" for channel in self.channel_names)
        return dict(zip(titles, values.T[FIRST_CHANNEL:], strict=True))


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    """A marker that was imaged in several cycles gets a number from its second time on."""
    taken: list[str] = []
    for name in names:
        numbered = (f"{name} ({number})" for number in itertools.count(2))
        taken.append(next(it for it in itertools.chain([name], numbered) if it not in taken))
    return tuple(taken)
