"""Thresholds that depend on a pixel's surroundings."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, to_gpu
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type, intensity_range, reference_float_type
from cucim._gpu.label import keep_components
from cucim._gpu.pointwise import Operations
from cucim._gpu.separable import correlate_separable
from cucim._gpu.windows import map_boxes
from cucim.skimage import filters
from cucim.skimage._shared.sample_types import as_float

from ._smoothing import gaussian

_OPERATIONS = Operations(__file__, "local_thresholds.cu")

Window = int | Sequence[int]


@dispatch("image")
def threshold_local(
    image: Array,
    block_size: Window = 3,
    method: str = "gaussian",
    offset: float = 0,
    mode: str = "reflect",
    param: Any = None,
    cval: float = 0,
) -> Array:
    """Each pixel's "gaussian", "mean" or "median" over its block, less `offset`.

    `param` is the Gaussian's sigma, or for "generic" a function of the block's values. On the GPU
    that function must be a kernel that cupyx.scipy.ndimage.generic_filter takes.
    """
    block = _odd_sides(block_size, image.ndim)
    if method == "gaussian":
        sigma = [(side - 1) / 6 for side in block] if param is None else param
        level = gaussian(image, sigma, mode, cval, preserve_range=True)
    elif method == "mean":
        taps = [np.full(side, 1 / side) if side > 1 else None for side in block]
        level = correlate_separable(image, taps, mode, cval, float_type(image.dtype))
    elif method == "median":
        level = filters.median(as_float(image, True), np.ones(block, bool), mode=mode, cval=cval)
    elif method != "generic":
        raise ValueError(
            f"method must be 'gaussian', 'mean', 'median' or 'generic', not {method!r}"
        )
    elif type(param).__module__.startswith("cupy"):
        from cupyx.scipy.ndimage import generic_filter

        level = generic_filter(as_float(image, True), param, block, mode=mode, cval=cval)
    else:
        raise NotImplementedError("the GPU cannot run a Python function: give a CuPy kernel")
    return level if np.isscalar(offset) and offset == 0 else level - _operand(offset)


@dispatch("image")
def threshold_niblack(image: Array, window_size: Window = 15, k: float = 0.2) -> Array:
    """Each window's mean, less `k` times its standard deviation."""
    return _by_mean_and_deviation(image, window_size, 1, 0, -k)


@dispatch("image")
def threshold_sauvola(
    image: Array, window_size: Window = 15, k: float = 0.2, r: float | None = None
) -> Array:
    """Each window's `mean * (1 + k * (deviation / r - 1))`; `r` is half the type's range."""
    black, white = intensity_range(image.dtype)
    r = (white - black) / 2 if r is None else float(r)
    return _by_mean_and_deviation(image, window_size, 1 - k, k / r, 0)


@dispatch("image")
def apply_hysteresis_threshold(image: Array, low: Any, high: Any) -> Array:
    """The regions above `low` that somewhere rise above `high`."""
    is_strong = image > _operand(high)
    return keep_components(is_strong | (image > _operand(low)), 1, markers=is_strong)


def _operand(value: Any) -> Any:
    return value if np.isscalar(value) else to_gpu(value)


def _odd_sides(window: Window, ndim: int) -> tuple[int, ...]:
    sides = (window,) * ndim if isinstance(window, int | np.integer) else tuple(window)
    if len(sides) != ndim or any(side < 1 or side % 2 == 0 for side in sides):
        raise ValueError(f"the window needs one odd, positive side or {ndim}, not {window}")
    return sides


def _by_mean_and_deviation(image: Array, window_size: Window, *coefficients: float) -> Array:
    window, real = _odd_sides(window_size, image.ndim), float_type(image.dtype)
    precise = reference_float_type(image.dtype)
    fields = (np.array([math.prod(window), *coefficients], real),)
    prepare = _OPERATIONS("ValueAndSquare", precise)
    finish = _OPERATIONS("LocalThreshold", real, precise, fields=fields)
    return map_boxes(prepare, image, window, "mirror", finish, terms=2, dtype=real)
