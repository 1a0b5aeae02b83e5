"""Conversions between sample types, which keep black and white where they are."""

import warnings

import numpy as np
from numpy.typing import DTypeLike

from cucim._gpu.arrays import Array
from cucim._gpu.dtypes import float_type, intensity_range
from cucim._gpu.launch import ceil_div
from cucim._gpu.pointwise import Operation, Operations, cast, extremes, to_real

_OPERATIONS = Operations(__file__, "sample_types.cuh", exact=True)


def as_float(image: Array, preserve_range: bool = False) -> Array:
    """A GPU image in the float type in which it is computed; not copied if it is already."""
    dtype = float_type(image.dtype)
    return cast(image, dtype) if preserve_range else convert(image, dtype, False)


def convert(image: Array, dtype: DTypeLike, force_copy: bool) -> Array:
    """A GPU image in another type, with black and white where that type has them."""
    dtype = np.dtype(dtype)
    if image.dtype == dtype:
        return image.copy() if force_copy else image
    if image.dtype.kind == "c":
        raise ValueError(f"cannot convert from {image.dtype} to {dtype}")
    if dtype.kind == "f":
        operation = to_real(dtype, True)
    elif dtype.kind == "b":
        operation = _OPERATIONS("AboveHalf")
    elif image.dtype.kind == "f":
        operation = quantizer(image.dtype, dtype, *extremes(image).tolist())
    else:
        operation = _depth_changer(image, dtype)
    return operation.map(image, dtype=dtype)


def quantizer(source: np.dtype, target: np.dtype, least: float, greatest: float) -> Operation:
    """Converts a float image with these extremes to integers."""
    if least < -1 or greatest > 1:
        raise ValueError(f"a float image must lie between -1 and 1, not {least} and {greatest}")
    return _OPERATIONS("Quantize", target, source if target.itemsize == 1 else float_type(source))


def _depth_changer(image: Array, dtype: np.dtype) -> Operation:
    have, want = (int(intensity_range(kind)[1]).bit_length() for kind in (image.dtype, dtype))
    if have > want and (greatest := int(extremes(image)[1])) < 2**want:
        message = f"Downcasting {image.dtype} to {dtype} without scaling, as {greatest} fits"
        warnings.warn(message, stacklevel=5)
        fields = 1, 0, 0
    elif (image.dtype, dtype) == (np.int8, np.int16):
        fields = 257, 0, 128  # the whole range onto the whole range
    else:
        repeated = ceil_div(want, have) * have
        fields = (2**repeated - 1) // (2**have - 1), repeated - want, 0
    return _OPERATIONS("ChangeDepth", dtype, fields=fields)
