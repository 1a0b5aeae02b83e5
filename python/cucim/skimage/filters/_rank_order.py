"""An image's values as ranks."""

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch


@dispatch("image")
def rank_order(image: Array) -> tuple[Array, Array]:
    """Each pixel's rank among the distinct values, and those values in rising order."""
    values = cp.unique(image)
    return cp.searchsorted(values, image).astype(np.min_scalar_type(image.size)), values
