"""An image's values as ranks."""

import numpy as np

from cucim._gpu.arrays import Array
from cucim._gpu.dispatch import dispatch
from cucim._gpu.levels import Levels


@dispatch("image")
def rank_order(image: Array) -> tuple[Array, Array]:
    """Each pixel's rank among the distinct values, and those values in rising order."""
    if image.size == 0:
        raise ValueError("the image is empty")
    levels = Levels(image)
    return levels.ranks(np.min_scalar_type(image.size)), levels.values
