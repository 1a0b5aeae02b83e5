"""Axes, shapes and borders, in the forms that `common.cuh` reads."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .arrays import Array
from .launch import Source, struct, struct_of_words

_COMMON = Source(__file__, "common.cuh")
_BORDERS = {
    mode: _COMMON.constant(f"Border::{name}")
    for mode, name in {
        "constant": "constant",
        "grid-constant": "constant",
        "nearest": "nearest",
        "reflect": "reflect",
        "grid-mirror": "reflect",
        "mirror": "mirror",
        "wrap": "wrap",
        "grid-wrap": "wrap",
    }.items()
}


def border(mode: str) -> np.int32:
    """The `Border` for a mode of scipy.ndimage."""
    if not isinstance(mode, str) or mode not in _BORDERS:
        raise RuntimeError(f"boundary mode {mode!r} is not one of {', '.join(_BORDERS)}")
    return np.int32(_BORDERS[mode])


def coordinates(values: Sequence[int]) -> np.ndarray:
    """A `Coordinates<N>`: a shape, a position or strides."""
    return struct_of_words(*values)


@functools.lru_cache(maxsize=256)
def indexed(values: tuple[int, ...], greatest: int) -> tuple[type, np.ndarray]:
    """The `Index` type that can count to `greatest`, and the values as a `Pixel` of it."""
    index = np.int32 if greatest < 2**31 else np.int64
    return index, struct(np.array(values, index))


def aligned_run(array: Array, itemsize: int) -> int:
    """How many neighbours in a row of the contiguous `array` a thread can load as one `Wide`.

    They are at most 4, and make at most 16 bytes of `itemsize` each.
    """
    run = min(16 // itemsize, 4)
    return 1 if array.shape[-1] % run or array.data.ptr % (run * array.itemsize) else run


def around_axis(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """Any C-ordered array as three axes: those before `axis`, itself, and those after."""
    axis = normalize_axis_index(axis, len(shape))
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
