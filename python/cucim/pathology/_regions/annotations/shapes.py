"""Polygons as a parser collects them, to be given to shapely all at once."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

Plane = tuple[int, int]  # Z and T

_FARTHEST = 2.0**49


@dataclass
class Shapes:
    rings: list[NDArray[np.float64]] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)  # the polygon of each ring
    classes: list[str] = field(default_factory=list)
    planes: list[Plane] = field(default_factory=list)
    without_area: int = 0
    origin: str | None = None  # as far as the format tells

    def add(self, rings: Any, class_name: str, plane: Plane = (0, 0)) -> None:
        """An outline, followed by its holes. A ring with no area is left out."""
        for number, given in enumerate(rings):
            ring = np.asarray(given, float)[:, :2] if len(given) else np.empty((0, 2))
            if ring.shape[1] != 2:
                raise ValueError(f"polygon {len(self.classes) + 1} has corners with no y")
            if not _is_flat(ring):
                self.rings.append(ring)
                self.owners.append(len(self.classes))
            elif number == 0:
                self.without_area += 1
                return
        if len(rings):
            self.classes.append(class_name)
            self.planes.append(plane)

    def polygons(self) -> NDArray[np.object_]:
        if not self.rings:
            return np.empty(0, object)
        corners = np.concatenate(self.rings)
        if not (np.abs(corners) < _FARTHEST).all():
            raise ValueError("a coordinate is not finite, or is huge")
        rings = np.cumsum([0, *map(len, self.rings)])
        firsts = np.searchsorted(self.owners, np.arange(len(self.classes) + 1))
        found: NDArray[np.object_] = shapely.from_ragged_array(
            shapely.GeometryType.POLYGON, corners, (rings, firsts)
        )
        return found


def _is_flat(ring: NDArray[np.float64]) -> bool:
    """Whether all its corners lie on one line."""
    if len(ring) < 3:
        return True
    # Three corners decide for nearly every ring, and a file may have millions.
    (ax, ay), (bx, by), (cx, cy) = ring[:: len(ring) // 3][:3].tolist()
    if (bx - ax) * (cy - ay) != (by - ay) * (cx - ax):
        return False
    steps = ring - ring[0]
    x, y = steps[np.abs(steps).sum(axis=1).argmax()]
    return bool((steps[:, 0] * y == steps[:, 1] * x).all())
