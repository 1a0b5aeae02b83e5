from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cucim._gpu.arrays import Array, cp, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.geometry import coordinates
from cucim._gpu.pointwise import Channels, Operations, contiguous
from cucim._gpu.running_sums import running_sums

_OPERATIONS = Operations(__file__, "integral.cu")


@dispatch("image", keeps_double=True)
def integral_image(image: Array, *, dtype: DTypeLike | None = None) -> Array:
    """At each pixel, the sum of all pixels that lie no further along any axis."""
    if dtype is None:
        widest = np.uint64 if image.dtype.kind == "u" else np.int64
        dtype = np.promote_types(image.dtype, float) if image.dtype.kind in "fc" else widest
    if image.ndim > 1 and "c" not in (image.dtype.kind, np.dtype(dtype).kind):
        return running_sums(image, np.dtype(dtype))
    for axis in range(image.ndim):
        image = cp.cumsum(image, axis=axis, dtype=dtype)
    return image


@dispatch("ii", keeps_double=True)
def integrate(ii: Array, start: Any, end: Any) -> Array:
    """From an integral image, the sum over each box from a `start` up to and with its `end`."""
    first, last = (np.atleast_2d(to_host(corners)) for corners in (start, end))
    first, last = (np.where(at < 0, at + ii.shape, at) for at in (first, last))
    if np.any((first < 0) | (last < first) | (last >= ii.shape)):
        raise IndexError("each box must lie in the image, and end no earlier than it starts")
    boxes, ii = cp.asarray(np.concatenate([first, last], axis=1, dtype=np.int64)), contiguous(ii)
    box_sum = _OPERATIONS("BoxSum", ii.dtype, ii.ndim, fields=(ii, coordinates(ii.shape)))
    return box_sum.map(Channels(boxes), dtype=np.float64)
