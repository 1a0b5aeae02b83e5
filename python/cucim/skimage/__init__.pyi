from . import color, data, exposure, filters, measure, morphology, transform, util
from .util import (
    dtype_limits,
    img_as_bool,
    img_as_float,
    img_as_float32,
    img_as_float64,
    img_as_int,
    img_as_ubyte,
    img_as_uint,
)

__all__ = [
    "color",
    "data",
    "dtype_limits",
    "exposure",
    "filters",
    "img_as_bool",
    "img_as_float",
    "img_as_float32",
    "img_as_float64",
    "img_as_int",
    "img_as_ubyte",
    "img_as_uint",
    "measure",
    "morphology",
    "transform",
    "util",
]
