"""Features of each pixel for a classifier."""

from collections.abc import Iterator

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.pointwise import contiguous
from cucim.skimage.filters._edges import sobel
from cucim.skimage.filters._smoothing import gaussian
from cucim.skimage.util._dtype import img_as_float32

from ._corners import hessian_eigenvalues


@dispatch("image")
def multiscale_basic_features(
    image: Array,
    intensity: bool = True,
    edges: bool = True,
    texture: bool = True,
    sigma_min: float = 0.5,
    sigma_max: float = 16,
    num_sigma: int | None = None,
    workers: int | None = None,
    *,
    channel_axis: int | None = None,
) -> Array:
    """For each channel and scale: the smoothed image, its gradient, and its Hessian's eigenvalues.

    The features lie along a new last axis. `workers` matters on the host only.
    """
    if not (intensity or edges or texture):
        raise ValueError("at least one of intensity, edges and texture must be true")
    first, last = np.log2(sigma_min), np.log2(sigma_max)
    sigmas = np.logspace(
        first, last, int(last - first + 1) if num_sigma is None else num_sigma, base=2
    )
    channels = image[None] if channel_axis is None else cp.moveaxis(image, channel_axis, 0)

    def features(channel: Array) -> Iterator[Array]:
        for sigma in sigmas:
            smooth = gaussian(channel, sigma)
            if intensity:
                yield smooth
            if edges:
                yield sobel(smooth)
            if texture:
                yield from hessian_eigenvalues(smooth)

    planes = [plane for channel in channels for plane in features(img_as_float32(channel))]
    return contiguous(cp.moveaxis(cp.stack(planes), 0, -1))
