import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cucim._gpu.arrays import Array, cp, device_constant, is_on_gpu, to_gpu, to_host, upload
from cucim._gpu.dispatch import dispatch, on_either_side, scikit_image_twin
from cucim._gpu.dtypes import float_type
from cucim._gpu.geometry import coordinates
from cucim._gpu.launch import ceil_div
from cucim._gpu.pointwise import Channels, Operation, Operations, Places, contiguous, divide_by
from cucim._gpu.precision import is_single
from cucim._gpu.rehearsal import compiled_together

Spacing = Sequence[float] | None

_OPERATIONS = Operations(__file__, "moments.cu")
_AS_THEY_ARE = _OPERATIONS("Identity")
_LANES = _OPERATIONS.source.constant("kLanes")
_STRETCH = _OPERATIONS.source.constant("kPixelsPerStretch")
_MOST_TERMS = 64  # that a thread's registers hold; higher orders go to matrix products


def _per_axis(values: Any, default: float, ndim: int) -> np.ndarray:
    return np.full(ndim, default if values is None else to_host(values), float)


def _centre(center: Any, ndim: int) -> Array | None:
    """A centre that the caller gave, on the GPU."""
    return None if center is None else upload(_per_axis(center, 0, ndim))


def _summarise(
    image: Array,
    center: Array | None,
    order: int,
    spacing: Spacing,
    finish: Operation,
    shape: tuple[int, ...],
    dtype: DTypeLike,
) -> Array:
    """What `finish` makes of the moments about `center`."""
    image, scales = (
        contiguous(image),
        None if spacing is None else tuple(np.ravel(to_host(spacing))),
    )
    terms, stretches = _stretch_moments(image.shape, image.dtype, order, scales)
    return terms.reading(image, center).summarise(
        stretches, terms=(order + 1) ** image.ndim, finish=finish, shape=shape, dtype=dtype
    )


@functools.lru_cache(maxsize=64)
def _stretch_moments(
    shape: tuple[int, ...], dtype: np.dtype, order: int, spacing: Spacing
) -> tuple[Operation, Places]:
    stretches = *shape[:-1], ceil_div(shape[-1], _LANES * _STRETCH) * _LANES
    fields = coordinates(stretches), shape[-1], _per_axis(spacing, 1, len(shape))
    return _OPERATIONS("StretchMoments", dtype, len(shape), order, fields=fields), Places(stretches)


def _fits_registers(order: int, ndim: int) -> bool:
    if order < 0:
        raise ValueError(f"the order must not be negative, as {order} is")
    return (order + 1) ** ndim <= _MOST_TERMS


def _about(image: Array, center: Any, order: int, spacing: Spacing, dtype: DTypeLike) -> Array:
    ndim = image.ndim
    if _fits_registers(order, ndim):
        return _summarise(image, center, order, spacing, _AS_THEY_ARE, (order + 1,) * ndim, dtype)
    sums = image.astype(np.float64, copy=False)
    axes = zip(image.shape, _per_axis(center, 0, ndim), _per_axis(spacing, 1, ndim), strict=True)
    for size, middle, scale in axes:  # each gives way to one of powers, at the end
        powers = np.vander(np.arange(size) * scale - middle, order + 1, increasing=True)
        sums = cp.tensordot(sums, cp.asarray(powers), axes=(0, 0))
    return sums.astype(dtype)


def _centroid(image: Array, spacing: Spacing, dtype: DTypeLike = np.float64) -> Array:
    finish = _OPERATIONS("Centroid", image.ndim)
    return _summarise(image, None, 1, spacing, finish, (image.ndim,), dtype)


@compiled_together
def _summarise_central(
    image: Array, order: int, spacing: Spacing, finish: Operation, shape: tuple[int, ...]
) -> Array:
    dtype, image = float_type(image.dtype), contiguous(image)
    return _summarise(image, _centroid(image, spacing), order, spacing, finish, shape, dtype)


@functools.lru_cache(maxsize=16)
def _orders(shape: tuple[int, ...], ndim: int, highest_power: int) -> np.ndarray:
    """Of the moments on the first `ndim` axes; -1 where a power is too high."""
    powers = np.indices(shape[:ndim] + (1,) * (len(shape) - ndim))
    return np.where(powers.max(axis=0) > highest_power, -1, powers.sum(axis=0))


def centre_of_mass(moments: Array, ndim: int) -> Array:
    """From moments on the first `ndim` axes."""
    return (
        cp.stack([moments[tuple(unit)] for unit in np.eye(ndim, dtype=int).tolist()])
        / moments[(0,) * ndim]
    )


def scale_free(mu: Array, ndim: int, pixel_size: float, order: int = 3) -> Array:
    """Normalised moments, from central ones on the first `ndim` axes."""
    orders = device_constant(_orders(mu.shape, ndim, order))
    normalise = _OPERATIONS("ScaleFree", fields=(float(ndim), float(pixel_size)))
    return normalise.map(mu, orders, mu[(0,) * ndim], dtype=mu.dtype)


def hu_invariants(nu: Array, dtype: DTypeLike = np.float64) -> Array:
    """From normalised moments on the first two axes."""
    moments = Channels(nu[:4, :4].reshape(16, *nu.shape[2:]), 0)
    return _OPERATIONS("HuInvariants").map(moments, dtype=dtype, channels=7, axis=0)


@dispatch("image")
def moments(image: Array, order: int = 3, *, spacing: Spacing = None) -> Array:
    """The moments about the first pixel, of powers 0 to `order` along each axis."""
    return _about(image, None, order, spacing, float_type(image.dtype))


@dispatch("image")
def moments_central(
    image: Array, center: Any = None, order: int = 3, *, spacing: Spacing = None, **kwargs: Any
) -> Array:
    """The moments about `center`. About the centroid, the default, those past `order` are 0."""
    ndim, dtype, spacing = image.ndim, float_type(image.dtype), to_host(spacing)
    if center is not None:
        return _about(image, _centre(center, ndim), order, spacing, dtype)
    if _fits_registers(order, ndim):
        finish = _OPERATIONS("AboutCentroid", ndim, order)
        return _summarise_central(image, order, spacing, finish, (order + 1,) * ndim)
    mu = _about(image, _centroid(image, spacing), order, spacing, dtype)
    orders = _orders(mu.shape, ndim, order)
    return cp.where(cp.asarray((orders > order) | (orders == 1)), mu.dtype.type(0), mu)


@on_either_side
def moments_coords(coords: Any, order: int = 3) -> Array:
    """The moments of points about the origin. They come in rows, or as a tuple of columns."""
    return moments_coords_central(coords, 0, order)


@on_either_side
def moments_coords_central(coords: Any, center: Any = None, order: int = 3) -> Array:
    """The moments of points about `center`, by default their mean."""
    if not any(map(is_on_gpu, coords if isinstance(coords, tuple) else [coords])):
        moments = scikit_image_twin(moments_coords_central)(coords, to_host(center), order)
        is_narrowed = is_single(on_gpu=False)
        return moments.astype(float_type(np.asarray(coords).dtype)) if is_narrowed else moments
    points = cp.stack([*map(to_gpu, coords)], -1) if isinstance(coords, tuple) else to_gpu(coords)
    if points.ndim != 2 or points.size == 0:
        raise ValueError(
            f"the points must fill an array of 2 axes, not one of shape {points.shape}"
        )
    dtype = float_type(points.dtype) if is_single() or np.isscalar(center) else np.float64
    ndim = points.shape[1]
    if center is None:
        mean = divide_by(len(points))
        center = _AS_THEY_ARE.summarise(Channels(points), terms=ndim, finish=mean, shape=ndim)
    else:
        center = _centre(center, ndim)
    shape = (order + 1,) * ndim
    if _fits_registers(order, ndim):
        terms = _OPERATIONS("PointMoments", ndim, order, fields=(center,))
        return terms.summarise(
            Channels(points),
            terms=(order + 1) ** ndim,
            finish=_AS_THEY_ARE,
            shape=shape,
            dtype=dtype,
        )
    points, products = points - center, cp.ones((len(points), 1))
    for axis in range(points.shape[1]):
        powers = points[:, axis, None, None] ** cp.arange(order + 1)
        products = (products[:, :, None] * powers).reshape(len(points), -1)
    return products.sum(axis=0).reshape(shape).astype(dtype)


@dispatch("mu")
def moments_normalized(mu: Array, order: int = 3, spacing: Spacing = None) -> Array:
    """Central moments made independent of size. Those of orders 0 and 1 are NaN."""
    if min(mu.shape) <= order:
        raise ValueError(f"moments of shape {mu.shape} do not reach order {order}")
    return scale_free(mu, mu.ndim, 1 if spacing is None else min(to_host(spacing)), order)


@dispatch("nu", keeps_double=True)
def moments_hu(nu: Array) -> Array:
    """Hu's seven invariants of a flat image, from its normalised moments up to order 3."""
    if nu.ndim != 2 or min(nu.shape) < 4:
        raise ValueError(f"the moments must have at least the shape (4, 4), not {nu.shape}")
    return hu_invariants(nu, np.float32 if nu.dtype == np.float32 else np.float64)


@dispatch("image")
def centroid(image: Array, *, spacing: Spacing = None) -> Array:
    """The mean position, with the pixels' values as weights."""
    return _centroid(image, spacing, float_type(image.dtype))


@dispatch("image")
def inertia_tensor(image: Array, mu: Array | None = None, *, spacing: Spacing = None) -> Array:
    """The tensor of inertia for each unit of mass, from the central moments `mu` if given."""
    ndim, inertia = image.ndim, _OPERATIONS("Inertia", image.ndim)
    if mu is None and _fits_registers(2, ndim):
        return _summarise_central(image, 2, to_host(spacing), inertia, (ndim, ndim))
    mu = moments_central(image, order=2, spacing=spacing) if mu is None else to_gpu(mu)
    terms = Channels(mu[(slice(3),) * ndim].reshape(3**ndim))
    return inertia.map(terms, dtype=mu.dtype, channels=ndim**2).reshape(ndim, ndim)


@dispatch("image")
def inertia_tensor_eigvals(
    image: Array, mu: Array | None = None, T: Array | None = None, *, spacing: Spacing = None
) -> Array:
    """The eigenvalues of the tensor of inertia, or of `T` if given, greatest first."""
    tensor = to_host(inertia_tensor(image, mu, spacing=spacing) if T is None else T)
    return upload(np.linalg.eigvalsh(tensor)[::-1].clip(0))
