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
from ._host_only import (
    FailedEstimationAccessError,
    PendingSkimage2Change,
    apply_parallel,
    label_points,
    lookfor,
    regular_grid,
    regular_seeds,
    slice_along_axes,
    unique_rows,
)
from ._noise import random_noise
from ._values import invert, map_array
from ._views import crop, view_as_blocks, view_as_windows

__all__ = [
    "FailedEstimationAccessError",
    "PendingSkimage2Change",
    "apply_parallel",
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
    "label_points",
    "lookfor",
    "map_array",
    "montage",
    "random_noise",
    "regular_grid",
    "regular_seeds",
    "slice_along_axes",
    "unique_rows",
    "view_as_blocks",
    "view_as_windows",
]
