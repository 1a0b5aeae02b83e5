"""Views of an array that share its memory."""

import functools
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
        is_one = isinstance(crop_width, int)
        widths = (
            [(crop_width,) * 2] * ar.ndim
            if is_one
            else np.broadcast_to(crop_width, (ar.ndim, 2)).tolist()
        )
    except ValueError:
        raise ValueError(f"crop_width must be an integer, a pair or {ar.ndim} pairs") from None
    kept = [slice(a, size - b) for (a, b), size in zip(widths, ar.shape, strict=True)]
    cropped = ar[tuple(kept)]
    return cropped.copy(order=order) if copy else cropped


@dispatch("arr_in")
def view_as_blocks(arr_in: Array, block_shape: tuple[int, ...]) -> Array:
    """The array as a grid of blocks that do not overlap: grid axes first, then the block's."""
    if not isinstance(block_shape, tuple):
        raise TypeError(f"block_shape must be a tuple, not {block_shape!r}")
    return _view(arr_in, "view_as_blocks", block_shape)


@dispatch("arr_in")
def view_as_windows(
    arr_in: Array, window_shape: int | Sequence[int], step: int | Sequence[int] = 1
) -> Array:
    """The array as a grid of windows `step` apart: grid axes first, then the window's."""
    sizes = (one if isinstance(one, int) else _as_key(one) for one in (window_shape, step))
    return _view(arr_in, "view_as_windows", *sizes)


def _as_key(sizes: Any) -> Any:
    return tuple(sizes) if np.ndim(sizes) else sizes


def _view(array: Array, name: str, *sizes: Any) -> Array:
    geometry = _geometry(name, array.shape, array.strides, sizes)
    return cp.lib.stride_tricks.as_strided(array, *geometry)


@functools.lru_cache(maxsize=64)
def _geometry(
    name: str, shape: tuple[int, ...], strides: tuple[int, ...], sizes: tuple
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """scikit-image works the shape out, on a host array that takes no memory."""
    view = getattr(skimage.util, name)(np.broadcast_to(False, shape), *sizes)
    return view.shape, (*np.multiply(strides, sizes[-1]).tolist(), *strides)
