"""A smooth map from one slide's level-0 points to another's. The first pixel runs from 0 to 1."""

import functools
import hashlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]  # with (x, y) on the last axis

_MOST_ROUNDS, _CLOSE_ENOUGH = 40, 1e-4  # in the source's pixels


@dataclass(frozen=True, eq=False)
class PointMap:
    """An affine map plus offsets, which are given on a square grid and bilinear between."""

    affine: NDArray[np.float64]  # (2, 3)
    offsets: NDArray[np.float32]  # (rows, columns, 2); beyond the grid, those of its edge hold
    spacing: float

    @classmethod
    def of_affine(cls, affine: NDArray[Any], extent: Any, cells: int = 1) -> Self:
        """With a grid of so many cells along the longer side of `extent`."""
        spacing = max(extent) / cells
        across, down = np.ceil(np.divide(extent, spacing) - 1e-9).astype(int) + 1
        return cls(affine, np.zeros((down, across, 2), np.float32), float(spacing))

    @property
    def scale(self) -> float:
        """The target's pixels in one of the source's."""
        return float(abs(np.linalg.det(self.affine[:, :2])) ** 0.5)

    @functools.cached_property
    def digest(self) -> str:
        parts = self.affine, self.offsets, np.array([self.spacing, *self.offsets.shape])
        return hashlib.sha256(b"".join(it.tobytes() for it in parts)).hexdigest()

    def nodes(self) -> Points:
        rows, columns = np.indices(self.offsets.shape[:2])
        return np.stack([columns, rows], -1, dtype=np.float64) * self.spacing

    def node_positions(self) -> Points:
        return self.linear(self.nodes()) + self.offsets

    def linear(self, points: Points) -> Points:
        return (
            points[..., :1] * self.affine[:, 0]
            + points[..., 1:] * self.affine[:, 1]
            + self.affine[:, 2]
        )

    def __call__(self, points: Points) -> Points:
        return self.linear(points) + between_nodes(self.offsets, points / self.spacing)

    def inverse(self, points: Points) -> Points:
        """By Newton's method, whose steps are shortened where they overshoot."""
        wanted = points.reshape(-1, 2)
        found = (wanted - self.affine[:, 2]) @ np.linalg.inv(self.affine[:, :2]).T
        left, pace = np.arange(len(found)), np.ones((len(found), 1))
        for _ in range(_MOST_ROUNDS):
            miss = wanted[left] - self(found[left])
            is_off = np.abs(miss).max(-1, initial=0) > _CLOSE_ENOUGH * self.scale
            if not is_off.any():
                break
            left, miss = left[is_off], miss[is_off]
            step = np.linalg.solve(self._slopes(found[left]), miss[..., None])[..., 0]
            tried = found[left] + pace[left] * step
            is_nearer = np.hypot(*(wanted[left] - self(tried)).T) < np.hypot(*miss.T)
            found[left[is_nearer]] = tried[is_nearer]
            pace[left] = np.where(is_nearer[:, None], 1, pace[left] / 2)
        return found.reshape(points.shape)

    def least_area(self) -> float:
        """The most that it shrinks any spot, against its affine part. At 0 or less it folds."""
        positions = self.node_positions() / self.spacing
        across, down = np.diff(positions, axis=1), np.diff(positions, axis=0)
        areas = (
            a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
            for a in (across[:-1], across[1:])
            for b in (down[:, :-1], down[:, 1:])
        )
        return float(min((it / np.linalg.det(self.affine[:, :2])).min() for it in areas))

    def _slopes(self, points: Points) -> NDArray[np.float64]:
        steps = self.spacing / 1024 * np.eye(2)
        return np.stack([self(points + it) - self(points - it) for it in steps], -1) / (
            2 * steps[0, 0]
        )


def between_nodes(values: NDArray[Any], places: Points) -> NDArray[np.float64]:
    """`values` of (rows, columns, channels), at (column, row) that need not be whole."""
    last = np.array(values.shape[1::-1]) - 1
    places = np.nan_to_num(places).clip(0, last)
    cells = np.minimum(places.astype(np.intp), last - 1)
    right, lower = np.split(places - cells, 2, axis=-1)
    flat, first = (
        values.reshape(-1, values.shape[-1]),
        cells[..., 1] * values.shape[1] + cells[..., 0],
    )
    above, below = (
        (1 - right) * flat.take(at, 0) + right * flat.take(at + 1, 0)
        for at in (first, first + values.shape[1])
    )
    return np.asarray((1 - lower) * above + lower * below)
