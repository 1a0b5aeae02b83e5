"""scikit-image's and cuCIM's conventions for sample types."""

import functools
from types import GeneratorType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .precision import is_single

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
SMALL_INTEGERS = "?bBhH"  # the codes of the types whose every value float32 holds


def float_type(*dtypes: np.dtype | type, on_gpu: bool = True) -> np.dtype:
    """The type in which images of these types are computed, under the user's `float_precision`.

    That can change, so whatever is cached must have the result in its key.
    """
    return _float_type("efF" + SMALL_INTEGERS if is_single(on_gpu) else "efF", *dtypes)


def reference_float_type(*dtypes: np.dtype | type) -> np.dtype:
    """scikit-image's choice, for results that are the same under either `float_precision`."""
    return _float_type("efF", *dtypes)


@functools.cache
def _float_type(single_codes: str, *dtypes: np.dtype | type) -> np.dtype:
    types = [np.dtype(dtype) for dtype in dtypes]
    single = all(dtype.char in single_codes for dtype in types)
    if any(dtype.kind == "c" for dtype in types):
        return np.dtype(np.complex64 if single else np.complex128)
    return FLOAT32 if single else FLOAT64


def narrowed(result: Any) -> Any:
    """`result` with its double-precision arrays, also in tuples and the like, made single."""
    if type(result) in (tuple, list):
        return type(result)(map(narrowed, result))
    if isinstance(result, GeneratorType):
        return (narrowed(item) for item in result)
    code = result.dtype.char if hasattr(result, "dtype") else ""
    return result.astype(code.replace("d", "f").replace("D", "F")) if code in ("d", "D") else result


@functools.cache
def intensity_range(dtype: DTypeLike) -> tuple[int, int]:
    """The values that stand for black (or its negative) and white."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype.name)
        return limits.min, limits.max
    return (False, True) if dtype.kind == "b" else (-1, 1)
