"""Between transmitted light and absorbance (optical density)."""

import numpy as np
from numpy.typing import DTypeLike

from cucim._gpu.arrays import Array, is_on_gpu
from cucim._gpu.dispatch import on_either_side
from cucim._gpu.dtypes import float_type, intensity_range
from cucim._gpu.pointwise import Operation, Operations

from .._batches import as_array

OPERATIONS = Operations(__file__, "stains.cu")


@on_either_side
def image_to_absorbance(
    image: Array, source_intensity: float = 255.0, dtype: DTypeLike = np.float32
) -> Array:
    """`-log(image / source_intensity)`, in the float type `dtype`.

    The image is first clipped to at most `source_intensity`, and at least 1 or, for floats, a
    255th of `source_intensity`.

    Parameters
    ----------
    image
        Transmitted light, as a NumPy or GPU array.
    source_intensity
        The value of clear glass.
    dtype
        The float type of the result.

    Examples
    --------
    >>> image_to_absorbance(np.array([51, 94], np.uint8)).round(2)
    array([1.61, 1.  ], dtype=float32)
    """
    image, dtype = as_array(image), np.dtype(dtype)
    if dtype.kind != "f":
        raise ValueError(f"absorbance needs a float type, not {dtype}")
    real = float_type(dtype)
    if is_on_gpu(image):
        return absorbance_of(image.dtype, source_intensity, real).map(image, dtype=dtype)
    darkest, brightest = _light_range(image.dtype, source_intensity, real)
    light = image.astype(real).clip(darkest, brightest)
    return -np.log(light / brightest).astype(dtype, copy=False)


@on_either_side
def absorbance_to_image(
    absorbance: Array, source_intensity: float = 255, dtype: DTypeLike = np.uint8
) -> Array:
    """`source_intensity * exp(-absorbance)`; rounded and saturated if `dtype` is an integer.

    Parameters
    ----------
    absorbance
        Optical densities, as from `image_to_absorbance`.
    source_intensity
        The value of clear glass.
    dtype
        The type of the result.

    Examples
    --------
    >>> absorbance_to_image(np.array([0, np.log(5)]))
    array([255,  51], dtype=uint8)
    """
    absorbance, dtype = as_array(absorbance), np.dtype(dtype)
    real = float_type(absorbance.dtype, on_gpu=is_on_gpu(absorbance))
    if is_on_gpu(absorbance):
        return light_of(source_intensity, real, dtype).map(absorbance, dtype=dtype)
    light = np.exp(-absorbance.astype(real)) * _positive(source_intensity)
    if dtype.kind in "iu":
        light = np.rint(light, dtype=float).clip(0, intensity_range(dtype)[1])
    return light.astype(dtype, copy=False)


def absorbance_of(stored: np.dtype, source_intensity: float, real: np.dtype) -> Operation:
    return OPERATIONS("Absorbance", real, fields=(_light_range(stored, source_intensity, real),))


def light_of(source_intensity: float, real: np.dtype, stored: np.dtype) -> Operation:
    fields = real.type(_positive(source_intensity)), stored.kind in "iu"
    return OPERATIONS("Transmitted", real, fields=fields)


def _light_range(stored: np.dtype, source_intensity: float, real: np.dtype) -> np.ndarray:
    brightest = _positive(source_intensity)
    return np.array([brightest / 255 if stored.kind == "f" else 1, brightest], real)


def _positive(source_intensity: float) -> float:
    if not source_intensity > 0:
        raise ValueError(f"source_intensity must be positive, not {source_intensity}")
    return float(source_intensity)
