"""scikit-image's conventions for sample types."""

import functools

import numpy as np
from numpy.typing import DTypeLike

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


@functools.cache
def float_type(*dtypes: DTypeLike) -> np.dtype:
    """The type in which images of these types are computed: single precision stays single."""
    types = [np.dtype(dtype) for dtype in dtypes]
    single = all(dtype.char in "efF" for dtype in types)
    if any(dtype.kind == "c" for dtype in types):
        return np.dtype(np.complex64 if single else np.complex128)
    return FLOAT32 if single else FLOAT64


@functools.cache
def intensity_range(dtype: DTypeLike) -> tuple[int, int]:
    """The values that stand for black (or its negative) and white."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype.name)
        return limits.min, limits.max
    return (False, True) if dtype.kind == "b" else (-1, 1)
