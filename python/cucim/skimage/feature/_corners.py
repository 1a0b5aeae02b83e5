"""The structure tensor, the Hessian, and the measures made of them.

Inside, a symmetric matrix per pixel is one array: its upper triangle by rows, along a first axis.
"""

import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, contiguous, cp, is_on_gpu, to_gpu, to_host
from cucim._gpu.dispatch import dispatch, on_either_side, scikit_image_twin
from cucim._gpu.dtypes import float_type
from cucim._gpu.exact_filter import correlate_exactly, differentiate, exact_gaussian_taps
from cucim._gpu.geometry import coordinates
from cucim._gpu.pointwise import Channels, Operation, Operations, cast
from cucim._gpu.separable import correlate_separable
from cucim.skimage._shared.checks import require_2d
from cucim.skimage._shared.sample_types import as_float
from cucim.skimage.filters._ridges import gaussian_hessian
from cucim.skimage.filters._smoothing import Sigma, gaussian
from cucim.skimage.transform._integral import integral_image

_OPERATIONS = Operations(__file__, "corners.cu", exact=True)
_RISE, _SMOOTH = np.array([-1.0, 0, 1]), np.array([1.0, 2, 1])


@dispatch("image")
def structure_tensor(
    image: Array, sigma: Sigma = 1, mode: str = "constant", cval: float = 0, order: str = "rc"
) -> list[Array]:
    """The products of the gradient's components, smoothed: the tensor's upper triangle by rows."""
    axes = _axes(order, image.ndim)
    upper = list(_structure_tensor(image, sigma, mode, cval))
    return upper if axes[0] == 0 else upper[::-1]


@dispatch("image")
def hessian_matrix(
    image: Array,
    sigma: Sigma = 1,
    mode: str = "constant",
    cval: float = 0,
    order: str = "rc",
    use_gaussian_derivatives: bool | None = None,
) -> list[Array]:
    """The second derivatives at scale `sigma`: the matrix's upper triangle by rows.

    They are differences of the smoothed image, unless `use_gaussian_derivatives` is true.
    """
    axes = _axes(order, image.ndim)
    if use_gaussian_derivatives is None:
        message = "use_gaussian_derivatives defaults to False, but scikit-image will change that"
        warnings.warn(message, FutureWarning, stacklevel=3)
    if use_gaussian_derivatives:
        return list(
            gaussian_hessian(as_float(image), per_axis(sigma, image.ndim), mode, cval, axes)
        )
    return list(second_differences(_smoothed(image, sigma, mode, cval), axes))


@dispatch("image", single_like="image")
def hessian_matrix_det(image: Array, sigma: float = 1, approximate: bool = True) -> Array:
    """The Hessian's determinant; in 2-D by default from box filters, at one cost for any sigma."""
    if image.ndim == 2 and approximate:
        return box_determinant(integral_image(as_float(image)), sigma)
    hessian = second_differences(_smoothed(image, sigma, "constant", 0))
    return _measure(_OPERATIONS("Determinant", image.ndim), hessian)


@on_either_side
def hessian_matrix_eigvals(H_elems: Sequence[Array]) -> Array:
    """The eigenvalues of `hessian_matrix`'s result along a first axis, the greatest first."""
    return _eigenvalues_on_either_side(H_elems)


@on_either_side
def structure_tensor_eigenvalues(A_elems: Sequence[Array]) -> Array:
    """The eigenvalues of `structure_tensor`'s result along a first axis, the greatest first."""
    return _eigenvalues_on_either_side(A_elems)


@dispatch("image")
def shape_index(image: Array, sigma: Sigma = 1, mode: str = "constant", cval: float = 0) -> Array:
    """The local shape, from -1 (a cup) through 0 (a saddle) to 1 (a cap); NaN where it is flat."""
    hessian = second_differences(_smoothed(require_2d(image), sigma, mode, cval))
    return _measure(_OPERATIONS("ShapeIndex"), hessian)


@dispatch("image")
def corner_harris(
    image: Array, method: str = "k", k: float = 0.05, eps: float = 1e-6, sigma: Sigma = 1
) -> Array:
    """Harris's response, det - k trace^2, or with method "eps" Noble's, 2 det / (trace + eps)."""
    real = float_type(image.dtype)
    harris = _OPERATIONS("Harris", real, fields=(np.array([k, eps], real), method == "k"))
    return _measure(harris, _plane_tensor(image, sigma))


@dispatch("image")
def corner_shi_tomasi(image: Array, sigma: Sigma = 1) -> Array:
    """The lesser eigenvalue of the structure tensor."""
    return _measure(_OPERATIONS("ShiTomasi"), _plane_tensor(image, sigma))


@dispatch("image")
def corner_foerstner(image: Array, sigma: Sigma = 1) -> tuple[Array, Array]:
    """The size and the roundness of each pixel's error ellipse."""
    size, roundness = _measure(_OPERATIONS("Foerstner"), _plane_tensor(image, sigma), channels=2)
    return size, roundness


@dispatch("image")
def corner_kitchen_rosenfeld(image: Array, mode: str = "constant", cval: float = 0) -> Array:
    """The curvature of the level lines, times the gradient's magnitude."""
    slope = _sobel(as_float(require_2d(image), preserve_range=True), mode, cval)
    inputs = slope, *(_sobel(component, mode, cval) for component in slope)
    response = _OPERATIONS("KitchenRosenfeld")
    return response.map(*(Channels(one, 0) for one in inputs), dtype=slope.dtype)


def per_axis(sigma: Sigma, ndim: int) -> tuple[float, ...]:
    sigmas = np.asarray(to_host(sigma), float)
    if sigmas.shape not in ((), (ndim,)):
        raise ValueError(f"give one sigma, or one for each of the {ndim} axes")
    return tuple(np.broadcast_to(sigmas, ndim).tolist())


def second_differences(image: Array, axes: Sequence[int] | None = None) -> Array:
    axes = axes or range(image.ndim)
    slopes = {axis: differentiate(image, axis) for axis in axes}
    pairs = list(itertools.combinations_with_replacement(axes, 2))
    upper = cp.empty((len(pairs), *image.shape), image.dtype)
    for entry, (first, second) in zip(upper, pairs, strict=True):
        differentiate(slopes[first], second, out=entry)
    return upper


def eigenvalues(upper: Array) -> Array:
    size = math.isqrt(2 * len(upper))
    if size * (size + 1) != 2 * len(upper):
        raise ValueError(f"{len(upper)} entries are not the upper triangle of a matrix")
    return _measure(_OPERATIONS("Eigenvalues", size), upper, channels=size)


def box_determinant(sums: Array, sigma: float) -> Array:
    """`hessian_matrix_det`'s approximation, from an integral image."""
    if sigma < 1 / 3:
        raise ValueError(f"box filters need a sigma of at least 1/3, not {sigma}")
    sums, out = contiguous(cast(sums, np.float64)), cp.empty(sums.shape, np.float64)
    kernel = _OPERATIONS.source.kernel("box_hessian_determinant")
    kernel.over(out.size, sums, out, coordinates(out.shape), int(3 * sigma))
    return out


def _eigenvalues_on_either_side(entries: Sequence[Array]) -> Array:
    if not is_on_gpu(entries) and not any(map(is_on_gpu, entries)):
        return scikit_image_twin(hessian_matrix_eigvals)(entries)
    upper = to_gpu(entries) if is_on_gpu(entries) else cp.stack([to_gpu(one) for one in entries])
    return eigenvalues(as_float(upper, preserve_range=True))


def _measure(operation: Operation, upper: Array, channels: int = 0) -> Array:
    return operation.map(Channels(upper, 0), dtype=upper.dtype, channels=channels, axis=0)


def _axes(order: str, ndim: int) -> Sequence[int]:
    if order != "rc" and (order != "xy" or ndim > 2):
        raise ValueError(f'order must be "rc", or for a plane "xy", not {order!r}')
    return range(ndim) if order == "rc" else range(ndim)[::-1]


def _smoothed(image: Array, sigma: Any, mode: str, cval: float) -> Array:
    """Exactly, since second differences are mostly rounding where the image is smooth."""
    taps = [exact_gaussian_taps(one) for one in per_axis(sigma, image.ndim)]
    return correlate_exactly(image, taps, mode, cval, float_type(image.dtype), unit_scale=True)


def _sobel(image: Array, mode: str, cval: float) -> Array:
    """scipy.ndimage.sobel along each axis. Differences come first, so flat parts give zero."""
    axes, slopes = range(image.ndim), cp.empty((image.ndim, *image.shape), image.dtype)
    for axis, slope in enumerate(slopes):
        along = [_RISE if other == axis else None for other in axes]
        across = [None if other == axis else _SMOOTH for other in axes]
        rise = correlate_separable(image, along, mode, cval, image.dtype)
        correlate_separable(rise, across, mode, cval, image.dtype, out=slope)
    return slopes


def _structure_tensor(image: Array, sigma: Sigma, mode: str, cval: float) -> Array:
    sigmas = dict(enumerate(per_axis(sigma, image.ndim)))
    kept = [sigmas[axis] for axis, size in enumerate(image.shape) if size != 1]
    if len(kept) < 2 or image.size == 0:
        raise ValueError(f"the image needs two axes longer than 1, not shape {image.shape}")
    slopes = _sobel(as_float(image.squeeze()), mode, cval)
    products = _measure(_OPERATIONS("OuterProduct"), slopes, math.comb(len(kept) + 1, 2))
    return gaussian(products, kept, mode, cval, channel_axis=0)


def _plane_tensor(image: Array, sigma: Sigma) -> Array:
    return _structure_tensor(require_2d(image.squeeze()), sigma, "constant", 0)
