"""Edge filters."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from skimage.filters import edges
from skimage.restoration.uft import laplacian

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.separable import correlate_separable
from cucim._gpu.stencil import Stencil
from cucim.skimage._shared.checks import require_2d

Axes = int | Sequence[int] | None

# As taps to correlate with: across the edge, and along it.
_GRADIENTS = {
    "sobel": (np.array([-1, 0, 1]), edges.SOBEL_SMOOTH),
    "scharr": (np.array([-1, 0, 1]), edges.SCHARR_SMOOTH),
    "prewitt": (np.array([-1, 0, 1]), edges.PREWITT_SMOOTH),
    "farid": (-edges.farid_edge[0], edges.farid_smooth[0]),
}
_RISING = np.array([[0, 0, 0], [0, -1, 0], [0, 0, 1]])
_FALLING = np.array([[0, 0, 0], [0, 0, -1], [0, 1, 0]])
_ROBERTS = Stencil([_RISING, _FALLING], math.sqrt(0.5))
_ROBERTS_RISING, _ROBERTS_FALLING = Stencil([_RISING]), Stencil([_FALLING])


@dispatch("image", "mask")
def sobel(
    image: Array,
    mask: Array | None = None,
    *,
    axis: Axes = None,
    mode: str = "reflect",
    cval: float = 0.0,
) -> Array:
    """The magnitude of Sobel's gradient, or its signed component along one `axis`."""
    return _apply(_gradient("sobel", image.ndim, axis), image, mask, mode, cval)


@dispatch("image", "mask")
def sobel_h(image: Array, mask: Array | None = None) -> Array:
    """Horizontal edges of a 2-D image, by Sobel's filter."""
    return sobel(require_2d(image), mask, axis=0)


@dispatch("image", "mask")
def sobel_v(image: Array, mask: Array | None = None) -> Array:
    """Vertical edges of a 2-D image, by Sobel's filter."""
    return sobel(require_2d(image), mask, axis=1)


@dispatch("image", "mask")
def scharr(
    image: Array,
    mask: Array | None = None,
    *,
    axis: Axes = None,
    mode: str = "reflect",
    cval: float = 0.0,
) -> Array:
    """The magnitude of Scharr's gradient, or its signed component along one `axis`."""
    return _apply(_gradient("scharr", image.ndim, axis), image, mask, mode, cval)


@dispatch("image", "mask")
def scharr_h(image: Array, mask: Array | None = None) -> Array:
    """Horizontal edges of a 2-D image, by Scharr's filter."""
    return scharr(require_2d(image), mask, axis=0)


@dispatch("image", "mask")
def scharr_v(image: Array, mask: Array | None = None) -> Array:
    """Vertical edges of a 2-D image, by Scharr's filter."""
    return scharr(require_2d(image), mask, axis=1)


@dispatch("image", "mask")
def prewitt(
    image: Array,
    mask: Array | None = None,
    *,
    axis: Axes = None,
    mode: str = "reflect",
    cval: float = 0.0,
) -> Array:
    """The magnitude of Prewitt's gradient, or its signed component along one `axis`."""
    return _apply(_gradient("prewitt", image.ndim, axis), image, mask, mode, cval)


@dispatch("image", "mask")
def prewitt_h(image: Array, mask: Array | None = None) -> Array:
    """Horizontal edges of a 2-D image, by Prewitt's filter."""
    return prewitt(require_2d(image), mask, axis=0)


@dispatch("image", "mask")
def prewitt_v(image: Array, mask: Array | None = None) -> Array:
    """Vertical edges of a 2-D image, by Prewitt's filter."""
    return prewitt(require_2d(image), mask, axis=1)


@dispatch("image", "mask")
def farid(
    image: Array,
    mask: Array | None = None,
    *,
    axis: Axes = None,
    mode: str = "reflect",
    cval: float = 0.0,
) -> Array:
    """The magnitude of Farid's gradient, or its signed component along one `axis`."""
    return _apply(_gradient("farid", image.ndim, axis), image, mask, mode, cval)


@dispatch("image", "mask")
def farid_h(image: Array, *, mask: Array | None = None) -> Array:
    """Horizontal edges of a 2-D image, by Farid's filter."""
    return farid(require_2d(image), mask, axis=0)


@dispatch("image", "mask")
def farid_v(image: Array, *, mask: Array | None = None) -> Array:
    """Vertical edges of a 2-D image, by Farid's filter."""
    return farid(require_2d(image), mask, axis=1)


@dispatch("image", "mask")
def roberts(image: Array, mask: Array | None = None) -> Array:
    """The magnitude of Roberts' cross gradient of a 2-D image."""
    return _apply(_ROBERTS, require_2d(image), mask)


@dispatch("image", "mask")
def roberts_pos_diag(image: Array, mask: Array | None = None) -> Array:
    """Each pixel's difference from its lower right neighbour."""
    return _apply(_ROBERTS_RISING, require_2d(image), mask)


@dispatch("image", "mask")
def roberts_neg_diag(image: Array, mask: Array | None = None) -> Array:
    """The difference between each pixel's lower and right neighbours."""
    return _apply(_ROBERTS_FALLING, require_2d(image), mask)


@dispatch("image", "mask")
def laplace(image: Array, ksize: int = 3, mask: Array | None = None) -> Array:
    """The discrete Laplacian, positive at peaks. As in scikit-image, `ksize` does not widen it."""
    return _apply(_laplacian(image.ndim, ksize), image, mask)


def _apply(
    stencil: Stencil, image: Array, mask: Array | None, mode: str = "reflect", cval: float = 0
) -> Array:
    """The filtered image, and 0 wherever a pixel or a neighbour is outside the mask or image."""
    result = stencil(image, mode, cval)
    if mask is not None:
        box = [np.ones(3)] * mask.ndim
        inside = correlate_separable(mask.astype(bool, copy=False), box, "constant", 0, np.float32)
        cp.multiply(result, inside == 3**mask.ndim, out=result)
    return result


def _gradient(name: str, ndim: int, axis: Axes) -> Stencil:
    return _gradient_along(
        name, ndim, range(ndim) if axis is None else normalize_axis_tuple(axis, ndim)
    )


@functools.cache
def _gradient_along(name: str, ndim: int, axes: Sequence[int]) -> Stencil:
    across, along = _GRADIENTS[name]
    factors = ([across if i == axis else along for i in range(ndim)] for axis in axes)
    return Stencil([functools.reduce(np.multiply.outer, taps) for taps in factors], ndim**-0.5)


@functools.cache
def _laplacian(ndim: int, ksize: int) -> Stencil:
    return Stencil([laplacian(ndim, (ksize,) * ndim)[1]])
