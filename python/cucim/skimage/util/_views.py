"""Views of an array that share its memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import skimage.util

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch


@dispatch("ar")
def crop(ar: Array, crop_width: Any, copy: bool = False, order: str = "K") -> Array:
    """Cut `crop_width` off each side: one width, one (before, after) pair, or a pair per axis."""
    try:
        widths = np.broadcast_to(crop_width, (ar.ndim, 2)).tolist()
    except ValueError:
        raise ValueError(f"crop_width must be an integer, a pair or {ar.ndim} pairs") from None
    kept = (slice(a, size - b) for (a, b), size in zip(widths, ar.shape, strict=True))
    cropped = ar[tuple(kept)]
    return cropped.copy(order=order) if copy else cropped


@dispatch("arr_in")
def view_as_blocks(arr_in: Array, block_shape: tuple[int, ...]) -> Array:
    """The array as a grid of blocks that do not overlap: grid axes first, then the block's."""
    shape = skimage.util.view_as_blocks(_shaped_like(arr_in), block_shape).shape
    return _windows(arr_in, shape, block_shape)


@dispatch("arr_in")
def view_as_windows(
    arr_in: Array, window_shape: int | Sequence[int], step: int | Sequence[int] = 1
) -> Array:
    """The array as a grid of windows `step` apart: grid axes first, then the window's."""
    shape = skimage.util.view_as_windows(_shaped_like(arr_in), window_shape, step).shape
    return _windows(arr_in, shape, step)


def _shaped_like(array: Array) -> np.ndarray:
    """A host array that takes no memory, on which scikit-image can work out the geometry."""
    return np.broadcast_to(False, array.shape)


def _windows(array: Array, shape: tuple[int, ...], step: int | Sequence[int]) -> Array:
    strides = (*np.multiply(array.strides, step).tolist(), *array.strides)
    return cp.lib.stride_tricks.as_strided(array, shape, strides)
