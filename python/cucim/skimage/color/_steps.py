"""Colour conversions as chains of steps that run in one kernel."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from cucim._gpu.arrays import Array
from cucim._gpu.dtypes import float_type
from cucim._gpu.pointwise import Channels, Operation, Operations, to_real

step = Operations("color_spaces.cu")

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
    chain, real, axis = _plan(image.shape, image.dtype, channel_axis, channels[0], recipe, options)
    return chain.map(Channels(image, axis), dtype=dtype or real, channels=channels[1], axis=axis)


@functools.lru_cache(maxsize=256)
def _plan(
    shape: tuple[int, ...],
    stored: np.dtype,
    axis: int,
    channels: int,
    recipe: Recipe,
    options: tuple,
) -> tuple[Operation, np.dtype, int]:
    axis, real = normalize_axis_index(axis, len(shape)), float_type(stored)
    if shape[axis] != channels:
        raise ValueError(f"expected {channels} channels along axis {axis}, not {shape}")
    return functools.reduce(Operation.then, recipe(real, *options), to_real(real, True)), real, axis
