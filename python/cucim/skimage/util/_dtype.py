"""The limits of sample types, and the `img_as_*` conversions."""

import numpy as np

from cucim._gpu.arrays import Array, to_gpu
from cucim._gpu.dispatch import dispatch, on_either_side
from cucim._gpu.dtypes import FLOAT32, FLOAT64, float_type, intensity_range
from cucim.skimage._shared.sample_types import convert


@on_either_side
def dtype_limits(image: Array, clip_negative: bool = False) -> tuple[int, int]:
    """The least and greatest intensity of the image's type; (-1, 1) for floats."""
    try:
        low, high = intensity_range(image.dtype)
    except TypeError:  # a tensor, whose type is its library's own
        low, high = intensity_range(to_gpu(image).dtype)
    return 0 if clip_negative else low, high


@dispatch("image")
def img_as_float(image: Array, force_copy: bool = False) -> Array:
    """The image as floats in [0, 1], or [-1, 1] if it is signed. Floats keep their precision.

    Small integers give float32 on the GPU and float64 on the host, unless `float_precision` says
    otherwise.
    """
    dtype = image.dtype if image.dtype.kind == "f" else _real_type(image.dtype)
    return convert(image, dtype, force_copy)


@dispatch("image")
def img_as_float32(image: Array, force_copy: bool = False) -> Array:
    """The image as float32 in [0, 1], or [-1, 1] if it is signed."""
    return convert(image, FLOAT32, force_copy)


@dispatch("image", keeps_double=True)
def img_as_float64(image: Array, force_copy: bool = False) -> Array:
    """The image as float64 in [0, 1], or [-1, 1] if it is signed."""
    return convert(image, FLOAT64, force_copy)


@dispatch("image")
def img_as_ubyte(image: Array, force_copy: bool = False) -> Array:
    """The image as uint8. Negative values become 0."""
    return convert(image, np.uint8, force_copy)


@dispatch("image")
def img_as_uint(image: Array, force_copy: bool = False) -> Array:
    """The image as uint16. Negative values become 0."""
    return convert(image, np.uint16, force_copy)


@dispatch("image")
def img_as_int(image: Array, force_copy: bool = False) -> Array:
    """The image as int16."""
    return convert(image, np.int16, force_copy)


@dispatch("image")
def img_as_bool(image: Array, force_copy: bool = False) -> Array:
    """True where the image is in the upper half of its type's positive range."""
    return convert(image, np.bool_, force_copy)


def _real_type(dtype: np.dtype) -> np.dtype:
    return FLOAT64 if dtype.kind == "c" else float_type(dtype)
