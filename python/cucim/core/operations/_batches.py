"""What the augmentations share: images are (C, H, W) and batches (N, C, H, W), on either side."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, array_module, is_on_gpu, to_gpu


def as_array(img: Any) -> Array:
    if is_on_gpu(img):
        return to_gpu(img)
    if not isinstance(img, np.ndarray):
        raise TypeError(f"the image must be a NumPy or GPU array, not {type(img).__name__}")
    return img


def as_channels_first(img: Any) -> Array:
    image = as_array(img)
    if image.ndim not in (3, 4):
        raise ValueError(f"the shape must be (C, H, W) or (N, C, H, W), not {image.shape}")
    return image


def draw_choices(image: Array, prob: float, whole_batch: bool) -> np.ndarray:
    """Whether to change each image of a batch; or one answer for all."""
    return np.random.rand(len(image) if image.ndim == 4 and not whole_batch else 1) < prob


def at_random(img: Any, prob: float, whole_batch: bool, change: Callable[[Array], Array]) -> Array:
    """Apply `change` with probability `prob`: to each image of a batch, unless `whole_batch`."""
    image = as_array(img)
    chosen = draw_choices(image, prob, whole_batch)
    if not chosen.any():
        return image
    if image.ndim != 4 or whole_batch:
        return change(image)
    parts = [change(one) if yes else one for one, yes in zip(image, chosen, strict=True)]
    if len({part.shape for part in parts}) > 1:
        raise ValueError("the images would differ in shape: use square ones, or whole_batch=True")
    return array_module(image).stack(parts)
