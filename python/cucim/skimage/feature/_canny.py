"""Canny's edge detector."""

import functools
from typing import Any

import numpy as np
from scipy import ndimage

from cucim._gpu.arrays import Array, cp, device_constant, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type, intensity_range
from cucim._gpu.exact_filter import correlate_exactly, exact_gaussian_taps
from cucim._gpu.geometry import coordinates
from cucim._gpu.label import keep_components
from cucim._gpu.lattice import as_bool
from cucim._gpu.launch import Source, ceil_div, struct
from cucim._gpu.rehearsal import compiled_together
from cucim.skimage._shared.checks import require_2d

_SOURCE = Source(__file__, "canny.cu", exact=True)
_THREADS = _SOURCE.constant("kCannyThreads")
_TILE_HEIGHT = _SOURCE.constant("kCannyHeight")
_TILE_WIDTH = _SOURCE.constant("kCannyWidth")
_LEAST_MAGNITUDE = 1e-14


@dispatch("image", "mask")
def canny(
    image: Array,
    sigma: Any = 1.0,
    low_threshold: float | None = None,
    high_threshold: float | None = None,
    mask: Array | None = None,
    use_quantiles: bool = False,
    *,
    mode: str = "constant",
    cval: float = 0.0,
) -> Array:
    """Thin edges: the gradient's ridges above `low_threshold` that somewhere reach the high one.

    The thresholds are on the image's scale, by default 10% and 20% of its type's greatest value,
    or with `use_quantiles` they are shares of the pixels.
    """
    if require_2d(image).dtype in (np.int64, np.uint64):
        raise ValueError(f"canny has no scale for {image.dtype}: pass floats, or narrower integers")
    if mask is not None and mask.shape != image.shape:
        raise ValueError(f"the mask has shape {mask.shape}, but the image has shape {image.shape}")
    scale = 1 if use_quantiles else intensity_range(image.dtype)[1]
    low = 0.1 if low_threshold is None else float(low_threshold) / scale
    high = 0.2 if high_threshold is None else float(high_threshold) / scale
    if high < low:
        raise ValueError("low_threshold must not be above high_threshold")
    if use_quantiles and not 0 <= low <= high <= 1:
        raise ValueError("quantiles must be between 0 and 1")
    sigmas = tuple(np.broadcast_to(to_host(sigma), 2).tolist())
    detect = functools.partial(_detect, image, mask, sigmas, mode, float(cval))
    if use_quantiles:
        low, high = cp.percentile(detect(None), [100 * low, 100 * high]).tolist()
    return detect((low or _LEAST_MAGNITUDE, high))


@compiled_together
def _detect(
    image: Array,
    mask: Array | None,
    sigmas: tuple[float, ...],
    mode: str,
    cval: float,
    thresholds: tuple[float, float] | None,
) -> Array:
    """The edges or, with no thresholds, the gradient's magnitude."""
    real, taps = float_type(image.dtype), [exact_gaussian_taps(sigma) for sigma in sigmas]
    shares = None
    if mask is not None:
        mask = as_bool(mask)
        image = cp.where(mask, image, image.dtype.type(0))
        shares = correlate_exactly(mask, taps, mode, cval, real)
    elif mode == "constant":
        spans = (1 if row is None else len(row) for row in taps)
        shape = tuple(map(min, image.shape, spans))
        shares = device_constant(_smoothed_ones(shape, sigmas, cval, real))
    coverage = struct(shares, *((0, 0) if shares is None else shares.shape), np.finfo(real).eps)
    smooth = correlate_exactly(image, taps, mode, cval, real, unit_scale=True)
    magnitudes = None if thresholds else cp.ndarray(image.shape, real)
    weak, strong = (cp.ndarray(image.shape, bool) if thresholds else None for _ in range(2))
    tiles = ceil_div(image.shape[0], _TILE_HEIGHT) * ceil_div(image.shape[1], _TILE_WIDTH)
    arguments = coordinates(image.shape), coverage, mask, *map(real.type, thresholds or (0, 0))
    _SOURCE.kernel("find_ridges", real)(
        tiles, _THREADS, smooth, *arguments, magnitudes, weak, strong
    )
    return keep_components(weak, 2, markers=strong) if thresholds else magnitudes


@functools.lru_cache(maxsize=32)
def _smoothed_ones(
    shape: tuple[int, ...], sigmas: tuple[float, ...], cval: float, real: np.dtype
) -> np.ndarray:
    return ndimage.gaussian_filter(np.ones(shape, real), sigmas, mode="constant", cval=cval)
