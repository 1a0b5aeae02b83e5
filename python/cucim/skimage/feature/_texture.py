"""Texture: co-occurrence of grey levels, and local binary patterns."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from cucim._gpu.arrays import Array, cp, device_constant, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.geometry import coordinates
from cucim._gpu.launch import Source, ceil_div
from cucim._gpu.pointwise import contiguous, extremes
from cucim.skimage._shared.checks import require_2d

_SOURCE = Source(__file__, "texture.cu", exact=True)
_THREADS = _SOURCE.constant("kPointwiseThreads")
_BLOCKS = 768
_MOST_LEVELS, _MOST_STEPS, _MOST_BITS = 2**16, 2**16 - 1, 53
_MATRIX_PARTS = _SOURCE.constant("kMatrixParts")
_PROPERTIES = {
    "contrast": _SOURCE.constant("Property::contrast"),
    "dissimilarity": _SOURCE.constant("Property::dissimilarity"),
    "homogeneity": _SOURCE.constant("Property::homogeneity"),
    "ASM": _SOURCE.constant("Property::second_moment"),
    "energy": _SOURCE.constant("Property::energy"),
    "entropy": _SOURCE.constant("Property::entropy"),
    "mean": _SOURCE.constant("Property::mean"),
    "variance": _SOURCE.constant("Property::variance"),
    "std": _SOURCE.constant("Property::deviation"),
    "correlation": _SOURCE.constant("Property::correlation"),
}
_PATTERNS = {
    "default": "as_sampled",
    "ror": "rotated",
    "uniform": "uniform",
    "nri_uniform": "placed_uniform",
    "var": "variance",
}


@dispatch("image", keeps_double=True)
def graycomatrix(
    image: Array,
    distances: ArrayLike,
    angles: ArrayLike,
    levels: int | None = None,
    symmetric: bool = False,
    normed: bool = False,
) -> Array:
    """How often level j lies at each distance and angle from level i: [i, j, distance, angle].

    `levels` defaults to 256, and must be given for images of more than 8 bits.
    """
    lengths, turns = (np.asarray(to_host(values), float) for values in (distances, angles))
    if lengths.ndim != 1 or turns.ndim != 1 or not 0 < lengths.size * turns.size <= _MOST_STEPS:
        raise ValueError(f"distances and angles must be lists that make 1 to {_MOST_STEPS} pairs")
    if not (np.isfinite(lengths).all() and np.isfinite(turns).all()):
        raise ValueError("distances and angles must be finite")
    levels = _checked_levels(require_2d(image), levels)
    offsets = lengths[:, None, None] * np.stack([np.sin(turns), np.cos(turns)], axis=-1)
    offsets = offsets.clip(-max(image.shape), max(image.shape))
    steps = (offsets + np.copysign(0.5, offsets)).astype(np.int64)
    counts = cp.zeros((levels, levels, len(lengths), len(turns)), np.uint32)
    grid = min(ceil_div(image.shape[0], 8), ceil_div(_BLOCKS, steps.size // 2)), steps.size // 2
    arguments = coordinates(image.shape), device_constant(steps), np.int32(levels), counts
    _SOURCE.kernel("count_pairs", image.dtype)(grid, _THREADS, contiguous(image), *arguments)
    if symmetric:
        counts = counts + counts.swapaxes(0, 1)
    if not normed:
        return counts
    sums = counts.sum(axis=0).sum(axis=0)  # one sum over both axes would occupy few threads
    return counts / cp.maximum(sums, 1)


@dispatch("P", keeps_double=True)
def graycoprops(P: Array, prop: str = "contrast") -> Array:
    """One property of each of `graycomatrix`'s matrices: [distance, angle].

    `prop` is "contrast", "dissimilarity", "homogeneity", "ASM", "energy", "entropy", "mean",
    "variance", "std" or "correlation".
    """
    if P.ndim != 4 or P.shape[0] != P.shape[1] or P.size == 0:
        raise ValueError(f"P must be square matrices along its first two of four axes: {P.shape}")
    if prop not in _PROPERTIES:
        raise ValueError(f"prop must be one of {', '.join(_PROPERTIES)}, not {prop!r}")
    P, out, which = contiguous(P), cp.ndarray(P.shape[2:], float), np.int32(_PROPERTIES[prop])
    blocks, add_up, sums = out.size * _MATRIX_PARTS, _SOURCE.kernel("sum_matrices", P.dtype), None
    for _ in ("moments", "terms"):
        moments, sums = sums, cp.ndarray(3 * blocks, float)
        add_up(blocks, _THREADS, P, len(P), out.size, which, moments, sums)
    _SOURCE.kernel("finish_property").over(out.size, sums, out.size, which, out)
    return out


@dispatch("image", keeps_double=True)
def local_binary_pattern(image: Array, P: int, R: float, method: str = "default") -> Array:
    """A code for which of `P` points on a circle of radius `R` are at least as bright as a pixel.

    `method` is "default", "ror" (the least of its rotations), "uniform", "nri_uniform", or "var"
    for the points' variance.
    """
    pattern, R = _PATTERNS[method.lower()], float(R)
    if P < 1 or (P > _MOST_BITS and pattern in ("as_sampled", "rotated")):
        raise ValueError(f"P must be at least 1, and for a code of bits at most {_MOST_BITS}")
    if not abs(R) < 2**31:
        raise ValueError(f"R must be finite and below 2**31, not {R}")
    if require_2d(image).dtype.kind == "f":
        warnings.warn("patterns of a float image hang on its rounding: use integers", stacklevel=3)
    turns = 2 * np.pi * np.arange(P) / P
    points = np.round(np.stack([-R * np.sin(turns), R * np.cos(turns)], axis=1), 5)
    out = cp.empty(image.shape, float)
    arguments = coordinates(image.shape), device_constant(points), np.int32(P), out
    kernel = _SOURCE.kernel("find_patterns", image.dtype, f"Pattern::{pattern}")
    kernel.over(image.size, contiguous(image), *arguments)
    return out


def _checked_levels(image: Array, levels: int | None) -> int:
    if image.dtype.kind not in "biu":
        raise ValueError(f"the image must hold integers, not {image.dtype}")
    if levels is None and image.dtype.char not in "bB":
        raise ValueError(f"levels must be given for an image of {image.dtype}")
    levels = 256 if levels is None else int(levels)
    if levels > _MOST_LEVELS:
        raise ValueError(f"there may be {_MOST_LEVELS} levels, not {levels}")
    if image.dtype != np.uint8 or levels < 256:
        least, greatest = extremes(image).get().tolist()
        if least < 0 or greatest >= levels:
            raise ValueError(f"values must be 0 to {levels - 1}, not {least} to {greatest}")
    return levels
