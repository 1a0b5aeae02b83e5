"""Linear and arctangent scaling of intensities."""

import math

import numpy as np

from cucim._gpu.arrays import Array, is_on_gpu
from cucim._gpu.dispatch import on_either_side
from cucim._gpu.pointwise import Operations

from .._batches import as_array

_OPERATIONS = Operations(__file__, "scaling.cu", exact=True)


@on_either_side
def scale_intensity_range(
    img: Array, b_max: float, b_min: float, a_max: float, a_min: float, clip: bool = False
) -> Array:
    """Map one range of intensities linearly onto another, as float32.

    Parameters
    ----------
    img
        A NumPy or GPU array.
    b_max, b_min
        The range of the result. The greater end comes first.
    a_max, a_min
        The range of the image.
    clip
        Whether to keep the result within its range.

    Examples
    --------
    >>> scale_intensity_range(np.array([0, 64, 200]), 1, -1, 128, 0, clip=True)
    array([-1.,  0.,  1.], dtype=float32)
    """
    image = as_array(img)
    ends = sorted((b_min, b_max)) if clip else (-math.inf, math.inf)
    fields = np.array([a_min, (b_max - b_min) / _span(a_min, a_max), b_min, *ends], np.float32)
    if is_on_gpu(image):
        return _OPERATIONS("ScaleRange", fields=(fields,)).map(image, dtype=np.float32)
    start, gain, offset, low, high = fields
    return np.clip((image.astype(np.float32) - start) * gain + offset, low, high)


@on_either_side
def normalize_data(
    img: Array, norm_constant: float, min_value: float, max_value: float, type: str = "range"
) -> Array:
    """`(img - min_value) * norm_constant / (max_value - min_value)`, as float32.

    Parameters
    ----------
    img
        A NumPy or GPU array.
    norm_constant
        What `max_value` becomes.
    min_value, max_value
        The range of the image.
    type
        "range", or "atan" to take the arctangent of `img - min_value`.

    Examples
    --------
    >>> normalize_data(np.array([0, 50, 100]), 2.0, 0, 100)
    array([0., 1., 2.], dtype=float32)
    """
    if type == "range":
        return scale_intensity_range(img, norm_constant, 0, max_value, min_value)
    if type != "atan":
        raise ValueError(f"type must be 'range' or 'atan', not {type!r}")
    image = as_array(img)
    fields = np.array([min_value, norm_constant / _span(min_value, max_value)], np.float32)
    if is_on_gpu(image):
        return _OPERATIONS("ScaleArctangent", fields=(fields,)).map(image, dtype=np.float32)
    return np.arctan(image.astype(np.float32) - fields[0]) * fields[1]


def _span(least: float, greatest: float) -> float:
    if least == greatest:
        raise ValueError(f"the input's range is empty: both of its ends are {least}")
    return float(greatest) - float(least)
