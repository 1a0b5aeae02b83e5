"""Fourier transforms that keep an array's norm, on the GPU and on the host.

Each works on the last `dim` axes, by default all of them.
"""

from collections.abc import Sequence

import numpy as np

from cucim._gpu.arrays import Array, array_module, to_default_device
from cucim._gpu.dtypes import float_type

__all__ = [
    "image_quad_norm",
    "ir2tf",
    "laplacian",
    "ufft2",
    "ufftn",
    "uifft2",
    "uifftn",
    "uirfft2",
    "uirfftn",
    "urfft2",
    "urfftn",
]


def _unitary(name: str, array: Array, dim: int | None, shape: Sequence[int] | None = None) -> Array:
    xp, axes = array_module(array), tuple(range(-(dim or array.ndim), 0))
    return getattr(xp.fft, name)(xp.asarray(array), shape, axes, "ortho")


def ufftn(inarray: Array, dim: int | None = None) -> Array:
    """The transform."""
    return _unitary("fftn", inarray, dim)


def uifftn(inarray: Array, dim: int | None = None) -> Array:
    """The inverse transform."""
    return _unitary("ifftn", inarray, dim)


def urfftn(inarray: Array, dim: int | None = None) -> Array:
    """The transform of a real array, which leaves out the mirrored half of the last axis."""
    return _unitary("rfftn", inarray, dim)


def uirfftn(inarray: Array, dim: int | None = None, shape: Sequence[int] | None = None) -> Array:
    """The inverse of `urfftn`. It needs the `shape` if the last axis was of odd length."""
    return _unitary("irfftn", inarray, dim, shape)


def ufft2(inarray: Array) -> Array:
    """`ufftn` of the last two axes."""
    return ufftn(inarray, 2)


def uifft2(inarray: Array) -> Array:
    """`uifftn` of the last two axes."""
    return uifftn(inarray, 2)


def urfft2(inarray: Array) -> Array:
    """`urfftn` of the last two axes."""
    return urfftn(inarray, 2)


def uirfft2(inarray: Array, shape: Sequence[int] | None = None) -> Array:
    """`uirfftn` of the last two axes."""
    return uirfftn(inarray, 2, shape)


def image_quad_norm(inarray: Array) -> Array:
    """The sum of squares of an image, from its transform: half of one, unless it is square."""
    power = abs(inarray) ** 2
    total = power.sum(axis=(-2, -1))
    is_whole = inarray.shape[-1] == inarray.shape[-2]
    return total if is_whole else 2 * total - power[..., 0].sum(axis=-1)


def ir2tf(
    imp_resp: Array, shape: Sequence[int], dim: int | None = None, is_real: bool = True
) -> Array:
    """The transfer function, for images of `shape`, of an impulse response about its middle."""
    xp, axes = array_module(imp_resp), tuple(range(-(dim or imp_resp.ndim), 0))
    response = xp.zeros(shape, float_type(imp_resp.dtype, on_gpu=xp is not np))
    response[tuple(map(slice, imp_resp.shape))] = imp_resp
    centred = xp.roll(response, [-(imp_resp.shape[axis] // 2) for axis in axes], axes)
    return (xp.fft.rfftn if is_real else xp.fft.fftn)(centred, None, axes)


def laplacian(ndim: int, shape: Sequence[int], is_real: bool = True) -> tuple[Array, Array]:
    """The transfer function and the impulse response of the negative Laplacian."""
    steps_from_middle = np.abs(np.indices((3,) * ndim) - 1).sum(axis=0)
    weights = np.select([steps_from_middle == 0, steps_from_middle == 1], [2.0 * ndim, -1.0])
    response = to_default_device(weights)
    return ir2tf(response, shape, is_real=is_real), response
