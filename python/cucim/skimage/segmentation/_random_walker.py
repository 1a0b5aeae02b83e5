import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, to_host, upload
from cucim._gpu.dispatch import dispatch
from cucim._gpu.geometry import coordinates
from cucim._gpu.label import keep_components
from cucim._gpu.lattice import share
from cucim._gpu.launch import struct
from cucim._gpu.levels import Levels
from cucim._gpu.pointwise import Operations, contiguous, extremes, packed_copy, total
from cucim.skimage._shared.sample_types import as_float

_OPERATIONS = Operations(__file__, "random_walker.cu")
_MODES = "cg_j", "cg", "cg_mg", "bf", None
_EXACT_TOLERANCE = 1e-14


@dispatch("data", "labels", single_like="data")
def random_walker(
    data: Array,
    labels: Array,
    beta: float = 130,
    mode: str | None = "cg_j",
    tol: float = 1e-3,
    copy: bool = True,
    return_full_prob: bool = False,
    spacing: Sequence[float] | None = None,
    *,
    prob_tol: float = 1e-3,
    channel_axis: int | None = None,
) -> Array:
    """Give each pixel labelled 0 the label that a random walk from it most likely meets first.

    A higher `beta` makes edges harder to cross, and negative labels are walls. Labels are
    renumbered from 1. On the GPU every `mode` is conjugate gradients: "cg" with no preconditioner,
    the others with Jacobi's, and "bf" on to rounding error. `labels` is never changed there.
    """
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {_MODES}, not {mode!r}")
    pixels = data[..., None] if channel_axis is None else cp.moveaxis(data, channel_axis, -1)
    if labels.ndim not in (2, 3) or pixels.shape[:-1] != labels.shape:
        raise ValueError(
            f"the data of shape {data.shape} and the labels of shape {labels.shape} "
            "must share 2 or 3 spatial axes"
        )
    if spacing is not None and len(spacing) != labels.ndim:
        raise ValueError(f"the spacing needs {labels.ndim} values, not {len(spacing)}")
    levels = Levels(labels)
    values = levels.values.get()
    seeds = values[values > 0]
    if seeds.size == 0:
        raise ValueError("the labels have no positive value to start from")
    is_blank = labels == 0
    unknown = is_blank & keep_components(labels >= 0, 1, markers=labels > 0)
    if not total(unknown):
        warnings.warn("no pixel labelled 0 can reach a seed, so the labels stay", stacklevel=3)
        labels = cp.where(is_blank, -1, labels).astype(labels.dtype)
        if return_full_prob:
            return cp.concatenate([cp.atleast_3d(labels == seed) for seed in seeds], axis=-1)
        return labels

    ranks = levels.look_up(upload(np.arange(len(values)) - (values < 0).sum()))
    weights = _edge_weights(contiguous(as_float(pixels)), ranks >= 0, beta, to_host(spacing))
    system = _System(weights, contiguous(unknown), is_preconditioned=mode != "cg")
    chances = cp.empty((seeds.size, *labels.shape)) if return_full_prob else None
    best, is_improbable = cp.full(labels.shape, -np.inf), False
    result = packed_copy(ranks, labels.dtype)
    for rank in range(1, seeds.size + 1):
        known = packed_copy(ranks == rank, np.float64)
        chance = system.solve(known, _EXACT_TOLERANCE if mode == "bf" else tol)
        low, high = extremes(chance).tolist()
        is_improbable |= low < -prob_tol or high > 1 + prob_tol
        if chances is not None:
            chances[rank - 1] = chance + known
        _OPERATIONS("Likelier", fields=(rank,)).update(result, unknown, chance, best)
        _OPERATIONS("Greater").update(best, chance)
    if is_improbable:
        warnings.warn("some probabilities are outside [0, 1]: lower beta or tol", stacklevel=3)
    return result if chances is None else chances


def _edge_weights(pixels: Array, is_open: Array, beta: float, spacing: Any) -> Array:
    """For each axis, the weight of the edge from each pixel to the next."""
    mean = float(total(pixels)) / pixels.size
    squares = _OPERATIONS("SquaredLead", fields=(mean,)).reduce(pixels, combine="Sum", dtype=float)
    spread = math.sqrt(squares.item() / pixels.size)
    if not math.isfinite(spread):
        raise ValueError("the data has NaN or infinite values")
    ndim, channels = is_open.ndim, pixels.shape[-1]
    sides = np.ones(ndim) if spacing is None else np.array(spacing, float)
    sharpness = struct(beta / (10 * (spread or 1) * math.sqrt(channels)) / sides**2)
    weights, lattice = cp.empty((ndim, *is_open.shape)), coordinates(is_open.shape)
    kernel = _OPERATIONS.source.kernel("weigh_edges", pixels.dtype, ndim)
    share(kernel, is_open.size, pixels, channels, contiguous(is_open), lattice, sharpness, weights)
    return weights


class _System:
    """The graph's Laplacian on the unknown pixels. Vectors are images, with 0 at the others."""

    def __init__(self, weights: Array, unknown: Array, is_preconditioned: bool) -> None:
        self._arrays, self._graph = (weights, unknown), struct(*unknown.shape, weights, unknown)
        self._most_steps = 10 * int(total(unknown))
        self._scales = cp.ones(unknown.shape)
        if is_preconditioned:
            self._scales /= cp.where(unknown, self._sum_edges(self._scales, laplacian=False), 1)

    def solve(self, known: Array, tolerance: float) -> Array:
        """The harmonic function that continues `known`, by conjugate gradients."""
        solution, residual = cp.zeros(known.shape), self._sum_edges(known, laplacian=False)
        direction, norms = residual * self._scales, self._norms(residual)
        enough = tolerance**2 * float(norms[1])
        for _ in range(self._most_steps):
            if float(norms[1]) <= enough:
                return solution
            response = self._sum_edges(direction, laplacian=True)
            curvature = _OPERATIONS("Product").reduce(
                direction, response, combine="Sum", dtype=float
            )
            _OPERATIONS("Advance", fields=(norms, curvature, 1.0)).update(solution, direction)
            _OPERATIONS("Advance", fields=(norms, curvature, -1.0)).update(residual, response)
            former, norms = norms, self._norms(residual)
            _OPERATIONS("Turn", fields=(norms, former)).update(direction, residual, self._scales)
        warnings.warn("the solver did not reach its tolerance: lower beta", stacklevel=4)
        return solution

    def _sum_edges(self, values: Array, laplacian: bool) -> Array:
        out, kernel = cp.empty(values.shape), _OPERATIONS.source.kernel("sum_edges", values.ndim)
        share(kernel, out.size, self._graph, values, laplacian, out)
        return out

    def _norms(self, residual: Array) -> Array:
        return _OPERATIONS("Norms").reduce(
            residual, self._scales, combine="Sum", dtype=float, count=2
        )
