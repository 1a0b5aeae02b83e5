"""The ways in which one picture might lie on another: at every angle, mirrored or not."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from cucim._slides.point_map import PointMap

from .pictures import GLASS, Plane, SignalReader
from .threads import in_threads

_SIDE, _LARGEST_SIDE = 80, 256  # of the tissue, in the pixels that are searched
_ANGLES = 90
_POSES, _STEPS_BETWEEN_POSES = 6, 3
_FAINTEST = 0.03  # of the signal, below which there is no tissue


class Bounds(NamedTuple):
    """Around the tissue of a picture."""

    corner: NDArray[np.float64]
    size: NDArray[np.float64]
    area: float  # of the tissue itself

    @property
    def side(self) -> float:
        return float(self.size.prod() ** 0.5)


def shrunk(picture: SignalReader, corner: Any, size: Any, scale: float) -> Plane:
    shift = PointMap.of_affine(np.column_stack([np.eye(2), corner]), size)
    return picture.seen_through(shift, size, scale).whole()


def tissue_in(picture: SignalReader) -> tuple[NDArray[np.bool_], float]:
    """A rough mask, and the size of its pixels."""
    scale = max(1.0, picture.extent.max() / _LARGEST_SIDE)
    signal = shrunk(picture, (0, 0), picture.extent, scale) - GLASS
    is_tissue = signal > max(_FAINTEST, float(np.quantile(signal, 0.995)) / 5)
    return ndimage.binary_opening(ndimage.maximum_filter(is_tissue, 2), iterations=2), scale


def box_of(picture: SignalReader) -> Bounds | None:
    is_tissue, scale = tissue_in(picture)
    if not is_tissue.any():
        return None
    points = np.argwhere(is_tissue)[:, ::-1] * scale
    margin = (np.ptp(points, axis=0).max() + scale) / 20
    first = np.maximum(points.min(0) - margin, 0)
    last = np.minimum(points.max(0) + scale + margin, picture.extent)
    return Bounds(first, last - first, len(points) * scale**2)


def likely_poses(
    fixed: SignalReader, moving: SignalReader, boxes: tuple[Bounds, Bounds], ratio: float
) -> list[NDArray[np.float64]]:
    """Affine maps from fixed to moving, which has `ratio` pixels in one of the fixed's."""
    if boxes[1].side / ratio > 1.2 * boxes[0].side:  # the smaller is the one that is turned
        reverse = likely_poses(moving, fixed, boxes[::-1], 1 / ratio)
        return [np.linalg.inv(np.vstack([it, [0, 0, 1]]))[:2] for it in reverse]
    still, turned = boxes
    scale = max((still.side * turned.side / ratio) ** 0.5 / _SIDE, still.size.max() / _LARGEST_SIDE)
    ground = _features(shrunk(fixed, still.corner, still.size, scale))
    piece = _features(shrunk(moving, turned.corner, turned.size, scale * ratio))
    side = int(np.hypot(*piece.shape[1:])) + 2
    shape = [
        fft.next_fast_len(it + side * 2 // 3, True) for it in np.maximum(ground.shape[1:], side)
    ]
    spectra, middle = fft.rfft2(ground, shape), np.array(piece.shape[:0:-1]) / 2
    around = np.moveaxis(np.indices((side, side))[::-1], 0, -1) + 0.5 - side / 2
    least_overlap = min(ground[1].sum(), piece[1].sum()) / 8
    bordered = np.pad(piece, ((0, 0), (1, 1), (1, 1)))

    def best_shift(way: tuple[int, int]) -> tuple[float, NDArray[np.float64]]:
        cos, sin = np.cos(angle := 2 * np.pi * way[1] / _ANGLES), np.sin(angle)
        turn = np.array([[cos, -sin], [sin, cos]]) * (way[0], 1)
        places = (around[..., :1] * turn[:, 0] + around[..., 1:] * turn[:, 1] + middle + 1).astype(
            int
        )
        x, y = np.moveaxis(places.clip(0, np.array(bordered.shape[:0:-1]) - 1), -1, 0)
        likeness, overlap = fft.irfft2(spectra * fft.rfft2(bordered[:, y, x], shape).conj(), shape)
        scores = likeness / np.sqrt(overlap.clip(0) + least_overlap)
        shift = np.array(np.unravel_index(scores.argmax(), shape))
        beyond = (np.array(ground.shape[1:]) + shape - side) / 2
        centre = (
            still.corner + (np.where(shift > beyond, shift - shape, shift)[::-1] + side / 2) * scale
        )
        target = turned.corner + middle * scale * ratio
        return scores.max(), np.column_stack([ratio * turn, target - ratio * turn @ centre])

    scores, poses = zip(
        *in_threads(best_shift, itertools.product((1, -1), range(_ANGLES))), strict=True
    )
    table = np.reshape(scores, (2, _ANGLES))
    is_peak = table == ndimage.maximum_filter1d(table, 2 * _STEPS_BETWEEN_POSES + 1, mode="wrap")
    return [poses[it] for it in np.argsort(np.where(is_peak, -table, np.inf), axis=None)[:_POSES]]


def _features(signal: Plane) -> Plane:
    """Structure of even contrast, and where there is any."""
    inside = (signal > 0).astype(np.float32)

    def smooth(values: Plane, sigma: float) -> Plane:
        total, weight = (
            ndimage.gaussian_filter(it, sigma, mode="constant") for it in (values * inside, inside)
        )
        return np.asarray(total / (weight + 1e-6))

    detail = smooth(signal, 0.7) - smooth(signal, 4)
    contrast = np.sqrt(smooth(detail**2, 4))
    evened = detail / (contrast + np.quantile(contrast, 0.9) / 4 + 1e-6) * inside
    return np.stack([evened, smooth(evened**2, 2) * inside])
