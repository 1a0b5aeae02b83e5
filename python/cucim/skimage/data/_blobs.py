"""Random blobs."""

from typing import Any

import skimage.data

from cucim._gpu.arrays import Array, to_default_device
from cucim.skimage._shared.generators import host_generator


def binary_blobs(
    length: int = 512,
    blob_size_fraction: float = 0.1,
    n_dim: int = 2,
    volume_fraction: float = 0.5,
    rng: Any = None,
    *,
    boundary_mode: str = "nearest",
) -> Array:
    """A boolean cube of rounded blobs, on the GPU if there is one.

    It is made on the host, so that a seed gives scikit-image's blobs on every machine.
    """
    geometry = length, blob_size_fraction, n_dim, volume_fraction
    blobs = skimage.data.binary_blobs(*geometry, host_generator(rng), boundary_mode=boundary_mode)
    return to_default_device(blobs)
