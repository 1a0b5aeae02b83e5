from ._combine import compare_images, montage
from ._dtype import (
    dtype_limits,
    img_as_bool,
    img_as_float,
    img_as_float32,
    img_as_float64,
    img_as_int,
    img_as_ubyte,
    img_as_uint,
)
from ._noise import random_noise
from ._values import invert, map_array
from ._views import crop, view_as_blocks, view_as_windows

__all__ = [
    "compare_images",
    "crop",
    "dtype_limits",
    "img_as_bool",
    "img_as_float",
    "img_as_float32",
    "img_as_float64",
    "img_as_int",
    "img_as_ubyte",
    "img_as_uint",
    "invert",
    "map_array",
    "montage",
    "random_noise",
    "view_as_blocks",
    "view_as_windows",
]
