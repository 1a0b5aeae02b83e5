import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cucim._gpu.arrays import Array, cp, to_host
from cucim._gpu.dispatch import dispatch


@dispatch("image", keeps_double=True)
def integral_image(image: Array, *, dtype: DTypeLike | None = None) -> Array:
    """At each pixel, the sum of all pixels that lie no further along any axis."""
    if dtype is None and image.dtype.kind in "fc":
        dtype = np.promote_types(image.dtype, np.float64)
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
    sums = cp.zeros(len(first), np.float64)
    for in_front in itertools.product((False, True), repeat=ii.ndim):
        corners = np.where(in_front, first - 1, last)
        values = ii[tuple(cp.asarray(np.maximum(at, 0)) for at in corners.T)].astype(np.float64)
        exists = cp.asarray((corners >= 0).all(axis=1))
        sums += cp.where(exists, values * (-1) ** sum(in_front), 0.0)
    return sums
