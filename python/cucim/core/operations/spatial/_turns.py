"""Flips and quarter turns. As in NumPy, the results are views where they can be."""

import numpy as np

from cucim._gpu.arrays import Array, array_module
from cucim._gpu.dispatch import on_either_side

from .._batches import as_array, at_random


@on_either_side
def image_flip(img: Array, spatial_axis: int | tuple[int, ...]) -> Array:
    """Reverse the given axes of the array."""
    image = as_array(img)
    return array_module(image).flip(image, spatial_axis)


@on_either_side
def image_rotate_90(img: Array, k: int, spatial_axis: tuple[int, int]) -> Array:
    """Make `k` quarter turns, from the first of the two axes towards the second."""
    image = as_array(img)
    return array_module(image).rot90(image, k, spatial_axis)


@on_either_side
def rand_image_flip(
    img: Array, spatial_axis: int | tuple[int, ...], prob: float = 0.1, whole_batch: bool = False
) -> Array:
    """`image_flip` with probability `prob`, for each image of a batch unless `whole_batch`.

    The axes count within what is flipped: one image, or the whole batch.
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
    """With probability `prob`, 1 to `max_k` quarter turns; for each image unless `whole_batch`.

    The axes count within what is turned: one image, or the whole batch.
    """

    def turn(image: Array) -> Array:
        return image_rotate_90(image, np.random.randint(max_k) + 1, spatial_axis)

    return at_random(img, prob, whole_batch, turn)
