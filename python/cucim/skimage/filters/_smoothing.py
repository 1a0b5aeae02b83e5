"""Gaussian smoothing, and the filters made of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import skimage.filters
from numpy.lib.array_utils import normalize_axis_index

from cucim._gpu.arrays import Array, deliver, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.pointwise import Operations, extremes, to_real
from cucim._gpu.rehearsal import compiled_together
from cucim._gpu.separable import AxisTaps, correlate_between, correlate_separable, gaussian_taps

_OPERATIONS = Operations(__file__, "smoothing.cu")

Sigma = float | Sequence[float] | np.ndarray


@dispatch("image")
def gaussian(
    image: Array,
    sigma: Sigma = 1,
    mode: str = "nearest",
    cval: float = 0,
    preserve_range: bool = False,
    truncate: float = 4.0,
    *,
    channel_axis: int | None = None,
    out: Array | None = None,
) -> Array:
    """Smooth with a Gaussian of `sigma` pixels (one, or one per axis), cut at `truncate` sigmas."""
    taps = _gaussian_axes(sigma, image.ndim, channel_axis, truncate)
    if out is not None and out.dtype.kind != "f":
        raise ValueError(f"out must hold floats, not {out.dtype}")
    dtype = float_type(image.dtype)
    if out is not None and out.itemsize > dtype.itemsize:
        dtype = out.dtype
    smooth = correlate_separable(image, taps, mode, cval, dtype, unit_scale=not preserve_range)
    return deliver(smooth, out)


@dispatch("image")
def difference_of_gaussians(
    image: Array,
    low_sigma: Sigma,
    high_sigma: Sigma | None = None,
    *,
    mode: str = "nearest",
    cval: float = 0,
    channel_axis: int | None = None,
    truncate: float = 4.0,
) -> Array:
    """Keep the features between two scales. `high_sigma` defaults to 1.6 times `low_sigma`."""
    axes = image.ndim - (channel_axis is not None)
    low = np.array(to_host(low_sigma), float, ndmin=1)
    high = low * 1.6 if high_sigma is None else np.array(to_host(high_sigma), float, ndmin=1)
    if not {len(low), len(high)} <= {1, axes}:
        raise ValueError(f"give one sigma, or one for each of the {axes} spatial axes")
    if (high < low).any():
        raise ValueError("high_sigma must not be below low_sigma")
    fine, coarse = (
        gaussian(
            image, np.resize(sigma, axes), mode, cval, False, truncate, channel_axis=channel_axis
        )
        for sigma in (low, high)
    )
    fine -= coarse
    return fine


def _unsharp_on_host(image: Array, channel_axis: int | None = None, **options: Any) -> Array:
    """scikit-image leaves pixels unwritten if the channel axis is negative."""
    axis = None if channel_axis is None else normalize_axis_index(channel_axis, image.ndim)
    return skimage.filters.unsharp_mask(image, channel_axis=axis, **options)


@dispatch("image", host=_unsharp_on_host)
@compiled_together
def unsharp_mask(
    image: Array,
    radius: Sigma = 1.0,
    amount: float = 1.0,
    preserve_range: bool = False,
    *,
    channel_axis: int | None = None,
) -> Array:
    """Sharpen, by adding `amount` times the difference from a Gaussian blur of sigma `radius`."""
    dtype, taps = float_type(image.dtype), _gaussian_axes(radius, image.ndim, channel_axis, 4.0)
    prepare = to_real(dtype, not preserve_range and image.dtype.kind != "f")
    may_be_signed = image.dtype.kind in "if" and image.size and not preserve_range
    limits = extremes(image) if may_be_signed else None
    fields = dtype.type(amount), limits, not preserve_range, prepare.parameters
    finish = _OPERATIONS("Sharpen", image.dtype, dtype, prepare.name, fields=fields)
    return correlate_between(prepare, image, taps, "reflect", finish, dtype)


def _gaussian_axes(sigma: Sigma, ndim: int, channel_axis: int | None, truncate: float) -> AxisTaps:
    spatial = ndim - (channel_axis is not None)
    given = sigma if isinstance(sigma, int | float) else np.asarray(to_host(sigma), float).tolist()
    sigmas = given if isinstance(given, list) else [given] * spatial
    if any(one < 0 for one in sigmas):
        raise ValueError("sigma must not be negative")
    if channel_axis is not None and len(sigmas) == spatial:
        sigmas.insert(normalize_axis_index(channel_axis, ndim), 0)
    if len(sigmas) != ndim:
        raise RuntimeError(f"give one sigma, or one for each of the {spatial} spatial axes")
    return [gaussian_taps(one, truncate) if one > 1e-15 else None for one in sigmas]
