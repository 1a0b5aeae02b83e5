"""Colour conversions as chains of steps that run in one kernel."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from cucim._gpu.arrays import Array
from cucim._gpu.dtypes import float_type
from cucim._gpu.pointwise import Operation, Operations, to_real

step = Operations(__file__, "spaces.cuh")

Recipe = Callable[..., Iterable[Operation]]
"""Lists the steps, given the float type and any options, which must be hashable."""


def single(real: np.dtype, name: str) -> list[Operation]:
    """The recipe of one step that has no parameters."""
    return [step(name)]


def affine(dtype: np.dtype, matrix: ArrayLike, offset: ArrayLike = 0) -> Operation:
    rows = np.array(matrix, dtype, ndmin=2)
    return step("Affine", dtype, len(rows), fields=(rows, np.full(len(rows), offset, dtype)))


def convert(
    image: Array,
    channel_axis: int,
    recipe: Recipe,
    *options: Any,
    channels: tuple[int, int] = (3, 3),
    dtype: np.dtype | None = None,
) -> Array:
    """Bring the image to the float scale and take it through a recipe's steps.

    `channels` are those of the image and of the result, where 0 means no channel axis.
    """
    strides = None if image.flags.c_contiguous else image.strides
    layout = image.shape, strides, image.dtype, channel_axis
    return _converter(*layout, float_type(image.dtype), recipe, options, channels, dtype)(image)


@functools.lru_cache(maxsize=256)
def _converter(
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None,
    stored: np.dtype,
    axis: int,
    real: np.dtype,
    recipe: Recipe,
    options: tuple,
    channels: tuple[int, int],
    dtype: np.dtype | None,
) -> Callable[[Array], Array]:
    axis = normalize_axis_index(axis, len(shape))
    if shape[axis] != channels[0]:
        raise ValueError(f"expected {channels[0]} channels along axis {axis}, not {shape}")
    chain = functools.reduce(Operation.then, recipe(real, *options), to_real(real, True))
    return chain.mapper((shape, stored, axis, strides), dtype or real, channels[1], axis)
