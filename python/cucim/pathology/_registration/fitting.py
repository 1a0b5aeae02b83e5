"""From matched windows to a better transform. Matches that disagree with the rest count little."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cucim._slides.point_map import PointMap, Points, between_nodes

from .matching import WINDOW, Matches

SIMILAR = "similar"  # the model that is rigid but for a scale, where the pixel sizes are unknown

_TOLERANCES = 8, 4, 2, 1.5, 1.5  # in the windows' pixels, round by round
_LEAST_AREA = 0.25
_SMOOTHING, _LEAST_SMOOTHING = WINDOW / 6, 0.6  # in the windows' pixels; in steps of their lattice
_WEIGHT_OF_STAYING = 0.7


def affine_between(
    sources: Points,
    targets: Points,
    weights: NDArray[Any],
    like: NDArray[Any] | None = None,
    may_scale: bool = False,
) -> NDArray[np.float64]:
    """By least squares. With `like`, it is that map turned and shifted, and perhaps scaled."""
    origin, end = (np.average(it, 0, weights) for it in (sources, targets))
    offsets = sources - origin
    moments = (targets - end).T * weights @ offsets
    if like is None:
        linear = moments @ np.linalg.pinv(offsets.T * weights @ offsets)
    else:
        (a, b), (c, d) = moments @ like[:, :2].T
        cos, sin = np.cos(angle := np.arctan2(c - b, a + d)), np.sin(angle)
        linear = np.array([[cos, -sin], [sin, cos]]) @ like[:, :2]
        if may_scale:
            linear *= np.hypot(c - b, a + d) / (weights @ np.square(offsets @ linear.T).sum(-1))
    return np.column_stack([linear, end - linear @ origin])


def with_better_affine(transform: PointMap, matches: Matches, model: str) -> PointMap:
    is_used = matches.weights > 0
    if is_used.sum() < 4:
        return transform
    sources, weights = matches.centres[is_used], matches.weights[is_used]
    targets, better = transform(sources + matches.shifts[is_used]), transform
    for tolerance in _TOLERANCES:
        misses = np.hypot(*(better(sources) - targets).T) / (matches.scale * transform.scale)
        trust = weights * _trust(misses, tolerance)
        like = transform.affine if model in ("rigid", SIMILAR) else None
        affine = affine_between(sources, targets, trust, like, model == SIMILAR)
        stretches = np.linalg.eigvals(np.linalg.solve(transform.affine[:, :2], affine[:, :2]))
        if np.abs(stretches - 1).max() < 0.5:  # or else the matches lie along one line
            better = replace(transform, affine=affine)
    return better


def with_better_field(transform: PointMap, matches: Matches) -> PointMap:
    sigma = max(_LEAST_SMOOTHING, _SMOOTHING * matches.scale / matches.step)

    xx, xy, _, yy = matches.sharpness.reshape(-1, 4).T.reshape(4, *matches.weights.shape)
    x, y = np.moveaxis(matches.shifts, -1, 0)
    terms = np.stack([xx, xy, yy, xx * x + xy * y, xy * x + yy * y])

    def smoothed(weights: NDArray[Any], sigma: float) -> Points:
        """The shift that best suits the windows around each spot, by least squares."""
        a, b, c, u, v = ndimage.gaussian_filter(
            terms * weights, sigma, mode="constant", axes=(1, 2)
        )
        a, c = a + _WEIGHT_OF_STAYING, c + _WEIGHT_OF_STAYING
        return np.dstack([c * u - b * v, a * v - b * u]) / (a * c - b * b)[..., None]

    weights = matches.weights
    for tolerance in _TOLERANCES:
        across, down = np.moveaxis(matches.shifts - smoothed(weights, 2 * sigma), -1, 0)
        misses = np.sqrt(np.abs(xx * across**2 + 2 * xy * across * down + yy * down**2))
        weights = matches.weights * _trust(misses / matches.scale, 1.5 * tolerance)
    nodes = transform.nodes()
    shifts = between_nodes(smoothed(weights, sigma), nodes / matches.step)
    shifts = ndimage.gaussian_filter(shifts, matches.step / transform.spacing / 4, axes=(0, 1))
    for share in 1, 0.5, 0.25:
        offsets = transform(nodes + share * shifts) - transform.linear(nodes)
        better = replace(transform, offsets=offsets.astype(np.float32))
        if better.least_area() > _LEAST_AREA:
            return better
    return transform


def _trust(misses: NDArray[Any], tolerance: float) -> NDArray[Any]:
    return 1 / (1 + (misses / tolerance) ** 2) ** 2
