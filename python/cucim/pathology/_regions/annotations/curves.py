"""Shapes that files give by a few numbers, as rings of corners."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ring = NDArray[np.float64]

_ELLIPSE_CORNERS, _CORNERS_IN_ARC = 128, 16


def _placed(unit: Any, centre: Any, size: Any, angle: float) -> Ring:
    x, y = (np.multiply(unit, size) / 2).T
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.column_stack([x * cosine - y * sine, x * sine + y * cosine]) + centre


def rectangle(centre: Any, size: Any, angle: float = 0) -> Ring:
    """`angle` turns x towards y, in radians."""
    return _placed([(-1, -1), (1, -1), (1, 1), (-1, 1)], centre, size, angle)


def ellipse(centre: Any, size: Any, angle: float = 0) -> Ring:
    around = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    return _placed(np.column_stack([np.cos(around), np.sin(around)]), centre, size, angle)


def box_around(corners: Ring) -> tuple[Ring, Ring]:
    """Its centre and its size."""
    low, high = corners.min(axis=0), corners.max(axis=0)
    return (low + high) / 2, high - low


def closed_spline(points: Ring) -> Ring:
    """The uniform Catmull-Rom curve through `points`, which is what ASAP draws."""
    if len(points) < 3:
        return points
    start, end = points, np.roll(points, -1, axis=0)
    leaving = (end - np.roll(points, 1, axis=0)) / 2
    arriving = np.roll(leaving, -1, axis=0)
    t = np.linspace(0, 1, _CORNERS_IN_ARC, endpoint=False)[:, None, None]
    bend = t * (1 - t) * ((1 - t) * (leaving - end + start) - t * (arriving - end + start))
    curve: Ring = (1 - t) * start + t * end + bend
    return curve.swapaxes(0, 1).reshape(-1, 2)
