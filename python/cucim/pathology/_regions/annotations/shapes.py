"""Polygons as a parser collects them, to be given to shapely all at once."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

_FARTHEST = 2.0**49


@dataclass
class Shapes:
    rings: list[NDArray[np.float64]] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)  # the polygon of each ring
    classes: list[str] = field(default_factory=list)
    without_area: int = 0
    is_from_qupath: bool = False

    def add(self, rings: Any, class_name: str) -> None:
        """An outline, followed by its holes."""
        for ring in rings:
            self.rings.append(np.asarray(ring, float)[:, :2] if len(ring) else np.empty((0, 2)))
            self.owners.append(len(self.classes))
        if len(rings):
            self.classes.append(class_name)

    def as_polygons(self, name: str) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
        """The polygons, and their classes."""
        if not self.rings:
            return np.empty(0, object), np.empty(0, object)
        for ring, owner in zip(self.rings, self.owners, strict=True):
            if len(ring) < 4 and (len(ring) < 3 or (ring[0] == ring[-1]).all()):
                raise ValueError(
                    f"{name}: polygon {owner + 1} has a broken ring, with fewer than three corners"
                )
            if ring.shape[1] != 2:
                raise ValueError(f"{name}: polygon {owner + 1} has a broken ring, with no y")
        corners = np.concatenate(self.rings)
        if not (np.abs(corners) < _FARTHEST).all():
            raise ValueError(f"{name} has a broken ring: a coordinate is not finite, or is huge")
        rings = np.cumsum([0, *map(len, self.rings)])
        firsts = np.searchsorted(self.owners, np.arange(len(self.classes) + 1))
        polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, corners, (rings, firsts))
        return polygons, np.array(self.classes, object)
