from collections.abc import Sequence
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, is_on_gpu, to_gpu, to_host
from cucim._gpu.dispatch import dispatch, on_either_side, scikit_image_twin
from cucim._gpu.dtypes import float_type
from cucim._gpu.precision import is_single

Spacing = Sequence[float] | None


def _about(image: Array, center: Any, order: int, spacing: Spacing) -> Array:
    """The moments in double precision. Each axis in turn gives way to one of powers, at the end."""
    sums = image.astype(np.float64, copy=False)
    center = np.broadcast_to(np.asarray(to_host(center), float), image.ndim)
    scales = np.broadcast_to(1 if spacing is None else to_host(spacing), image.ndim)
    for size, middle, scale in zip(image.shape, center, scales, strict=True):
        powers = np.vander(np.arange(size) * scale - middle, order + 1, increasing=True)
        sums = cp.tensordot(sums, cp.asarray(powers), axes=(0, 0))
    return sums


def centre_of_mass(moments: Array, ndim: int) -> Array:
    """From moments on the first `ndim` axes."""
    return (
        cp.stack([moments[tuple(unit)] for unit in np.eye(ndim, dtype=int).tolist()])
        / moments[(0,) * ndim]
    )


def scale_free(mu: Array, ndim: int, pixel_size: float) -> Array:
    """Normalised moments, from central ones on the first `ndim` axes."""
    orders = np.indices(mu.shape[:ndim]).sum(axis=0)
    orders = orders.reshape(orders.shape + (1,) * (mu.ndim - ndim))
    units = np.where(orders < 2, np.nan, float(pixel_size) ** orders)
    return mu / cp.asarray(units) / mu[(0,) * ndim] ** cp.asarray(orders / ndim + 1)


def hu_invariants(nu: Array) -> Array:
    """From normalised moments on the first two axes, by way of the complex moments."""
    second = nu[2, 0] - nu[0, 2] + 2j * nu[1, 1]
    third = nu[3, 0] - 3 * nu[1, 2] + 1j * (3 * nu[2, 1] - nu[0, 3])
    mixed = nu[3, 0] + nu[1, 2] + 1j * (nu[2, 1] + nu[0, 3])
    twice = (mixed * mixed).conj()
    skew = third * twice * mixed.conj()
    sizes = [abs(moment) ** 2 for moment in (second, third, mixed)]
    return cp.stack([nu[2, 0] + nu[0, 2], *sizes, skew.real, (second * twice).real, skew.imag])


@dispatch("image")
def moments(image: Array, order: int = 3, *, spacing: Spacing = None) -> Array:
    """The moments about the first pixel, of powers 0 to `order` along each axis."""
    return _about(image, 0, order, spacing).astype(float_type(image.dtype))


@dispatch("image")
def moments_central(
    image: Array, center: Any = None, order: int = 3, *, spacing: Spacing = None, **kwargs: Any
) -> Array:
    """The moments about `center`. About the centroid, the default, those past `order` are 0."""
    if center is not None:
        return _about(image, center, order, spacing).astype(float_type(image.dtype))
    mu = _about(image, centre_of_mass(_about(image, 0, 1, spacing), image.ndim), order, spacing)
    orders = np.indices(mu.shape).sum(axis=0)
    return cp.where(cp.asarray((orders > order) | (orders == 1)), 0, mu).astype(
        float_type(image.dtype)
    )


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
    points = points.astype(np.float64)
    points -= points.mean(axis=0) if center is None else to_gpu(np.array(to_host(center), float))
    products = cp.ones((len(points), 1))
    for axis in range(points.shape[1]):
        powers = points[:, axis, None, None] ** cp.arange(order + 1)
        products = (products[:, :, None] * powers).reshape(len(points), -1)
    return products.sum(axis=0).reshape((order + 1,) * points.shape[1]).astype(dtype)


@dispatch("mu")
def moments_normalized(mu: Array, order: int = 3, spacing: Spacing = None) -> Array:
    """Central moments made independent of size. Those of orders 0 and 1 are NaN."""
    if min(mu.shape) <= order:
        raise ValueError(f"moments of shape {mu.shape} do not reach order {order}")
    nu, wanted = cp.zeros_like(mu), (slice(order + 1),) * mu.ndim
    nu[wanted] = scale_free(mu[wanted], mu.ndim, 1 if spacing is None else min(to_host(spacing)))
    return nu


@dispatch("nu", keeps_double=True)
def moments_hu(nu: Array) -> Array:
    """Hu's seven invariants of a flat image, from its normalised moments up to order 3."""
    if nu.ndim != 2 or min(nu.shape) < 4:
        raise ValueError(f"the moments must have at least the shape (4, 4), not {nu.shape}")
    invariants = hu_invariants(nu.astype(np.float64))
    return invariants.astype(np.float32) if nu.dtype == np.float32 else invariants


@dispatch("image")
def centroid(image: Array, *, spacing: Spacing = None) -> Array:
    """The mean position, with the pixels' values as weights."""
    return centre_of_mass(_about(image, 0, 1, spacing), image.ndim).astype(float_type(image.dtype))


@dispatch("image")
def inertia_tensor(image: Array, mu: Array | None = None, *, spacing: Spacing = None) -> Array:
    """The tensor of inertia for each unit of mass, from the central moments `mu` if given."""
    mu = np.asarray(to_host(moments_central(image, order=2, spacing=spacing) if mu is None else mu))
    units = np.eye(image.ndim, dtype=int)
    covariance = mu[tuple(units[:, None] + units[:, :, None])] / mu.flat[0]
    return cp.asarray(np.eye(image.ndim, dtype=mu.dtype) * covariance.trace() - covariance)


@dispatch("image")
def inertia_tensor_eigvals(
    image: Array, mu: Array | None = None, T: Array | None = None, *, spacing: Spacing = None
) -> Array:
    """The eigenvalues of the tensor of inertia, or of `T` if given, greatest first."""
    tensor = to_host(inertia_tensor(image, mu, spacing=spacing) if T is None else T)
    return cp.asarray(np.linalg.eigvalsh(tensor)[::-1].clip(0))
