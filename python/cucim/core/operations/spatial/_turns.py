"""Flips and quarter turns. As in NumPy, the results are views where they can be."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cucim._gpu.arrays import Array
from cucim._gpu.dispatch import on_either_side

from .._batches import as_array, at_random


@on_either_side
def image_flip(img: Array, spatial_axis: int | tuple[int, ...]) -> Array:
    """Reverse the given axes of the array.

    Parameters
    ----------
    img
        A NumPy or GPU array.
    spatial_axis
        The axis, or the axes, to reverse.

    Examples
    --------
    >>> image_flip(np.array([[[1, 2, 3]]]), 2)
    array([[[3, 2, 1]]])
    """
    image = as_array(img)
    return image[_flips(_as_key(spatial_axis), image.ndim)]


@on_either_side
def image_rotate_90(img: Array, k: int, spatial_axis: tuple[int, int]) -> Array:
    """Make `k` quarter turns, from the first of the two axes towards the second.

    Parameters
    ----------
    img
        A NumPy or GPU array.
    k
        The number of quarter turns.
    spatial_axis
        The two axes of the plane to turn in.

    Examples
    --------
    >>> image_rotate_90(np.array([[[1, 2], [3, 4]]]), 1, (1, 2)).tolist()
    [[[2, 4], [1, 3]]]
    """
    image = as_array(img)
    flips, swapped = _turn(k % 4, tuple(spatial_axis), image.ndim)
    return image[flips].swapaxes(*swapped)


@on_either_side
def rand_image_flip(
    img: Array, spatial_axis: int | tuple[int, ...], prob: float = 0.1, whole_batch: bool = False
) -> Array:
    """`image_flip` of some images, which are chosen at random.

    Parameters
    ----------
    img
        A NumPy or GPU array of (C, H, W), or a batch of (N, C, H, W).
    spatial_axis
        The axes to reverse. They count within one image, or within the whole batch.
    prob
        The chance that an image is changed.
    whole_batch
        Whether one draw decides for the whole batch, instead of one for each image.

    Examples
    --------
    >>> rand_image_flip(np.array([[[1, 2, 3]]]), 2, prob=1)
    array([[[3, 2, 1]]])
    """
    return at_random(img, prob, whole_batch, lambda image: image_flip(image, spatial_axis))


@on_either_side
def rand_image_rotate_90(
    img: Array,
    spatial_axis: tuple[int, int],
    prob: float = 0.1,
    max_k: int = 3,
    whole_batch: bool = False,
) -> Array:
    """`image_rotate_90` of some images, which are chosen at random.

    Parameters
    ----------
    img
        A NumPy or GPU array of (C, H, W), or a batch of (N, C, H, W).
    spatial_axis
        The two axes to turn in. They count within one image, or within the whole batch.
    prob
        The chance that an image is changed.
    max_k
        The most quarter turns; the least is 1.
    whole_batch
        Whether one draw decides for the whole batch, instead of one for each image.

    Examples
    --------
    >>> rand_image_rotate_90(np.zeros((8, 3, 16, 16)), (1, 2), prob=0.5).shape
    (8, 3, 16, 16)
    """

    def turn(image: Array) -> Array:
        return image_rotate_90(image, np.random.randint(max_k) + 1, spatial_axis)

    return at_random(img, prob, whole_batch, turn)


def _as_key(axes: Any) -> Any:
    return axes if axes is None or isinstance(axes, int | np.integer) else tuple(axes)


@functools.cache
def _flips(axes: int | tuple[int, ...] | None, ndim: int) -> tuple[slice, ...]:
    flipped = range(ndim) if axes is None else normalize_axis_tuple(axes, ndim)
    return tuple(slice(None, None, -1 if axis in flipped else 1) for axis in range(ndim))


@functools.cache
def _turn(quarters: int, axes: tuple[int, ...], ndim: int) -> tuple[Any, tuple[int, int]]:
    """The index that flips, and then the axes to swap."""
    if len(axes) != 2:
        raise ValueError(f"a turn needs two axes, not {axes}")
    first, second = normalize_axis_tuple(axes, ndim)
    flipped = ((), (second,), (first, second), (first,))[quarters]
    return _flips(flipped, ndim), (first, second if quarters % 2 else first)
