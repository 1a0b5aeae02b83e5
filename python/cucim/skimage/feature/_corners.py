"""The structure tensor, the Hessian, and the measures made of them.

Inside, a symmetric matrix per pixel is one array: its upper triangle by rows, along a first axis.
"""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cucim._gpu.arrays import Array, is_on_gpu, to_gpu, to_host
from cucim._gpu.dispatch import dispatch, on_either_side, scikit_image_twin
from cucim._gpu.dtypes import float_type
from cucim._gpu.exact_filter import correlate_exactly, exact_gaussian_taps
from cucim._gpu.geometry import border, coordinates, indexed
from cucim._gpu.pointwise import Channels, Operation, Operations, Places, contiguous, stack
from cucim._gpu.precision import is_single
from cucim.skimage._shared.checks import require_2d
from cucim.skimage._shared.sample_types import as_float
from cucim.skimage.filters._ridges import gaussian_hessian
from cucim.skimage.filters._smoothing import Sigma, gaussian
from cucim.skimage.transform._integral import integral_image

_OPERATIONS = Operations(__file__, "corners.cu", exact=True)
_LONGEST_AXIS = 2**29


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
    smooth, entries = _smoothed(image, sigma, mode, cval), math.comb(image.ndim + 1, 2)
    return list(_of_hessian(smooth, _OPERATIONS("Identity"), entries, is_reversed=axes[0] != 0))


@dispatch("image", single_like="image")
def hessian_matrix_det(image: Array, sigma: float = 1, approximate: bool = True) -> Array:
    """The Hessian's determinant; in 2-D by default from box filters, at one cost for any sigma."""
    if image.ndim == 2 and approximate:
        dtype = float_type(image.dtype) if is_single() else np.float64
        return box_determinant(integral_image(as_float(image)), sigma, dtype)
    smooth = _smoothed(image, sigma, "constant", 0)
    return _of_hessian(smooth, _OPERATIONS("Determinant", image.ndim))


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
    return _of_hessian(_smoothed(require_2d(image), sigma, mode, cval), _OPERATIONS("ShapeIndex"))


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
    as_they_are = _OPERATIONS("Identity")
    slope = _of_slopes(require_2d(image), as_they_are, 2, mode, cval, to_unit=False)
    inputs = slope, *(_of_slopes(component, as_they_are, 2, mode, cval) for component in slope)
    response = _OPERATIONS("KitchenRosenfeld")
    return response.map(*(Channels(one, 0) for one in inputs), dtype=slope.dtype)


def per_axis(sigma: Sigma, ndim: int) -> tuple[float, ...]:
    if isinstance(sigma, int | float):
        return (float(sigma),) * ndim
    sigmas = np.asarray(to_host(sigma), float)
    if sigmas.shape not in ((), (ndim,)):
        raise ValueError(f"give one sigma, or one for each of the {ndim} axes")
    return tuple(np.broadcast_to(sigmas, ndim).tolist())


def hessian_eigenvalues(image: Array) -> Array:
    """From second differences of a float image, along a first axis."""
    return _of_hessian(image, _OPERATIONS("Eigenvalues", image.ndim), image.ndim)


def box_determinant(sums: Array, sigma: float, dtype: DTypeLike = np.float64) -> Array:
    """`hessian_matrix_det`'s approximation, from an integral image in double precision."""
    if not 1 / 3 <= sigma < _LONGEST_AXIS / 3 or max(sums.shape) > _LONGEST_AXIS:
        raise ValueError(
            f"box filters need a sigma of at least 1/3, and sizes below {_LONGEST_AXIS}: "
            f"not {sigma} and {sums.shape}"
        )
    size = int(3 * sigma)
    fields = sums, coordinates(sums.shape), size, 1 / size / size
    return _OPERATIONS("BoxDeterminant", fields=fields).map(Places(sums.shape), dtype=dtype)


def _eigenvalues_on_either_side(entries: Sequence[Array]) -> Array:
    if not is_on_gpu(entries) and not any(map(is_on_gpu, entries)):
        return scikit_image_twin(hessian_matrix_eigvals)(entries)
    upper = list(to_gpu(entries) if is_on_gpu(entries) else map(to_gpu, entries))
    size, real = math.isqrt(2 * len(upper)), float_type(*(one.dtype for one in upper))
    if size * (size + 1) != 2 * len(upper):
        raise ValueError(f"{len(upper)} entries are not the upper triangle of a matrix")
    return _eigenvalues_of(size, real).map(*upper, dtype=real, channels=size, axis=0)


@functools.cache
def _eigenvalues_of(size: int, real: np.dtype) -> Operation:
    return stack(real).then(_OPERATIONS("Eigenvalues", size))


def _of_hessian(
    image: Array, measure: Operation, channels: int = 0, is_reversed: bool = False
) -> Array:
    if min(image.shape) < 2:
        raise ValueError(f"a gradient needs two samples along each axis, not shape {image.shape}")
    index, shape = indexed(image.shape, image.size)
    types, fields = (image.dtype, index, image.ndim, is_reversed), (image, shape)
    operation = _OPERATIONS("SecondDifferences", *types, fields=fields).then(measure)
    return operation.map(Places(image.shape), dtype=image.dtype, channels=channels, axis=0)


def _of_slopes(
    image: Array, measure: Operation, channels: int, mode: str, cval: float, to_unit: bool = True
) -> Array:
    image, real = contiguous(image), float_type(image.dtype)
    index, shape = indexed(image.shape, 2 * image.size)
    fields = image, shape, real.type(cval), border(mode)
    slopes = _OPERATIONS("Slopes", image.dtype, real, index, image.ndim, to_unit, fields=fields)
    return slopes.then(measure).map(Places(image.shape), dtype=real, channels=channels, axis=0)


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


def _structure_tensor(image: Array, sigma: Sigma, mode: str, cval: float) -> Array:
    sigmas = dict(enumerate(per_axis(sigma, image.ndim)))
    kept = [sigmas[axis] for axis, size in enumerate(image.shape) if size != 1]
    if len(kept) < 2 or image.size == 0:
        raise ValueError(f"the image needs two axes longer than 1, not shape {image.shape}")
    entries = math.comb(len(kept) + 1, 2)
    products = _of_slopes(image.squeeze(), _OPERATIONS("OuterProduct"), entries, mode, cval)
    return gaussian(products, kept, mode, cval, channel_axis=0)


def _plane_tensor(image: Array, sigma: Sigma) -> Array:
    return _structure_tensor(require_2d(image.squeeze()), sigma, "constant", 0)
