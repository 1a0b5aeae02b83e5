"""Filters that give SciPy's and NumPy's very bits, for results that hang on ties or cancel.

They take a pass for each axis, so the separable family is faster where rounding does not matter.
"""

import functools
from typing import Any

import numpy as np
from scipy import ndimage

from .arrays import Array, cp, device_constant
from .geometry import around_axis, border, coordinates
from .launch import Source, ceil_div
from .pointwise import contiguous, to_real
from .separable import AxisTaps, gaussian_taps

_SOURCE = Source(__file__, "exact_filter.cu", exact=True)
_OUTPUTS_PER_THREAD = _SOURCE.constant("kOutputsPerThread")


@functools.lru_cache(maxsize=256, typed=True)
def exact_gaussian_taps(sigma: Any, truncate: float = 4.0, order: int = 0) -> np.ndarray | None:
    """SciPy's own taps for a Gaussian or its second derivative. They depend on `sigma`'s type."""
    if sigma < 0:
        raise ValueError("sigma must not be negative")
    if sigma <= 1e-15:
        return None
    impulse = np.zeros_like(gaussian_taps(float(sigma), truncate))
    impulse[len(impulse) // 2] = 1
    return ndimage.gaussian_filter1d(impulse, sigma, 0, order, None, "constant", 0, truncate)


def correlate_exactly(
    image: Array, taps: AxisTaps, mode: str, cval: float, dtype: np.dtype, unit_scale: bool = False
) -> Array:
    """As `correlate_separable`, for taps that are symmetric about the middle one."""
    image = contiguous(image)
    passes = [(axis, row) for axis, row in enumerate(taps) if row is not None]
    for axis, row in passes or [(0, np.ones(1))]:
        prepare = to_real(dtype, unit_scale and image.dtype.kind != "f").name
        source = image  # lets go of the last source before more is allocated
        image = cp.ndarray(source.shape, dtype)
        before, size, after = shape = around_axis(image.shape, axis)
        _SOURCE.kernel("correlate_mirrored", source.dtype, dtype, prepare).over(
            before * ceil_div(size, _OUTPUTS_PER_THREAD) * after,
            source,
            image,
            coordinates(shape),
            device_constant(row),
            np.int32(len(row) // 2),
            border(mode),
            float(cval),
        )
    return image


def differentiate(image: Array, axis: int, out: Array | None = None) -> Array:
    """np.gradient of a float image along one axis. `out` is contiguous."""
    if image.shape[axis] < 2:
        raise ValueError(f"a gradient needs two samples along each axis, not shape {image.shape}")
    out = cp.ndarray(image.shape, image.dtype) if out is None else out
    layout = coordinates(around_axis(image.shape, axis))
    _SOURCE.kernel("differentiate", image.dtype).over(image.size, contiguous(image), out, layout)
    return out
