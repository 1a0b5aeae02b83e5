"""What a user's function makes of a tile."""

from collections.abc import Callable
from typing import Any

from cucim._gpu.arrays import Array
from cucim.pathology._regions.tiler import TiledImage


def labels_from(image: TiledImage, segment: Callable[[Any], Any], pixels: Array) -> Array:
    labels = segment(pixels)
    if (shape := tuple(getattr(labels, "shape", ()))) != pixels.shape[:2]:
        raise ValueError(
            f"segment must return labels of shape {pixels.shape[:2]}, "
            f"not {type(labels).__name__} of shape {shape}"
        )
    return image.placed(labels)
