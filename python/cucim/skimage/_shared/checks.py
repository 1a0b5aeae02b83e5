"""Checks of arguments that many functions make."""

from cucim._gpu.arrays import Array


def require_2d(image: Array) -> Array:
    if image.ndim != 2 or image.size == 0:
        raise ValueError(f"the image must be 2-D and not empty, but has the shape {image.shape}")
    return image


def require_one_shape(first: Array, second: Array) -> None:
    if first.shape != second.shape:
        raise ValueError(f"the images must have one shape, not {first.shape} and {second.shape}")
