"""Running sums along every axis."""

import numpy as np

from .arrays import Array, cp
from .geometry import around_axis, coordinates
from .launch import Source, ceil_div
from .pointwise import contiguous

_SOURCE = Source(__file__, "running_sums.cu")
_THREADS = _SOURCE.constant("kThreads")


def running_sums(image: Array, dtype: np.dtype) -> Array:
    """np.cumsum along each axis in turn. A block goes along a whole line, so lines must be many."""
    out, source = cp.ndarray(image.shape, dtype), contiguous(image)
    for axis in reversed(range(image.ndim)):
        outer, size, inner = shape = around_axis(image.shape, axis)
        # Across rows, a block keeps 16 lines side by side, so that it reads whole sectors.
        run, most_groups = (4, _THREADS) if inner == 1 else (16, 16)
        groups = min(1 << (ceil_div(size, run) - 1).bit_length(), most_groups)
        kernel = _SOURCE.kernel("sum_along", source.dtype, dtype, run)
        kernel.over(outer * inner * groups, source, out, coordinates(shape), np.int32(groups))
        source = out
    return out
