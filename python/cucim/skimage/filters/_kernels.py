"""Filters with weights of any shape: Gabor's, the caller's own, and windows."""

import functools
import warnings
from typing import Any

import numpy as np
import skimage.filters
from numpy.typing import DTypeLike

from cucim._gpu.arrays import Array, to_default_device, to_host
from cucim._gpu.correlate import correlate
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type, reference_float_type
from cucim._gpu.pointwise import Operations, contiguous
from cucim.skimage._shared.checks import require_2d

_OPERATIONS = Operations(__file__, "kernels.cu")
_PADDING_NAMES = {"edge": "nearest", "symmetric": "reflect"}


def gabor_kernel(
    frequency: float,
    theta: float = 0,
    bandwidth: float = 1,
    sigma_x: float | None = None,
    sigma_y: float | None = None,
    n_stds: float = 3,
    offset: float = 0,
    dtype: DTypeLike | None = None,
    *,
    float_dtype: DTypeLike | None = None,
) -> Array:
    """A complex wave of direction `theta` under a Gaussian, on the GPU if there is one.

    It is complex128 by default. `float_dtype` is a deprecated way to choose the precision.
    """
    if float_dtype is not None:
        if dtype is not None:
            raise ValueError("give dtype or float_dtype, not both")
        warnings.warn("float_dtype is deprecated: use dtype", FutureWarning, stacklevel=2)
        dtype = np.promote_types(float_dtype, np.complex64)
    shape = frequency, theta, bandwidth, sigma_x, sigma_y, n_stds, offset
    return to_default_device(
        skimage.filters.gabor_kernel(*shape, np.complex128 if dtype is None else dtype)
    )


@dispatch("image")
def gabor(
    image: Array,
    frequency: float,
    theta: float = 0,
    bandwidth: float = 1,
    sigma_x: float | None = None,
    sigma_y: float | None = None,
    n_stds: float = 3,
    offset: float = 0,
    mode: str = "reflect",
    cval: float = 0,
) -> tuple[Array, Array]:
    """The real and imaginary response to `gabor_kernel`. Integer images keep their type."""
    real = reference_float_type(require_2d(image).dtype)
    shape = frequency, theta, bandwidth, sigma_x, sigma_y, n_stds, offset
    waves = _mirrored_waves(*(None if one is None else float(one) for one in shape), real=real)
    dtype, image = real if image.dtype.kind == "f" else image.dtype, contiguous(image)
    finish = _OPERATIONS("JustTheSum" if image.dtype.kind == "f" else "Truncated")
    return tuple(correlate(image, part, mode, cval, dtype, finish=finish) for part in waves)


@functools.lru_cache(maxsize=64)
def _mirrored_waves(*shape: float | None, real: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    weights = skimage.filters.gabor_kernel(*shape, np.promote_types(real, np.complex64))[::-1, ::-1]
    return weights.real.astype(float), weights.imag.astype(float)


@dispatch("image")
def correlate_sparse(image: Array, kernel: Array, mode: str = "reflect") -> Array:
    """Correlate with a kernel of odd sides, skipping its zeros. Mode "valid" pads nothing."""
    weights, real = np.asarray(to_host(kernel)), float_type(image.dtype)
    if weights.ndim != image.ndim:
        raise ValueError(f"the kernel has {weights.ndim} dimensions and the image {image.ndim}")
    if mode == "valid":
        sides = zip(image.shape, weights.shape, strict=True)
        kept = tuple(slice(side // 2, max(size - (side - 1) // 2, 0)) for size, side in sides)
        return contiguous(correlate(image, weights, "nearest", 0, real)[kept])
    if any(side % 2 == 0 for side in weights.shape):
        raise ValueError(f"the kernel's sides must be odd, not {weights.shape}")
    return correlate(image, weights, _PADDING_NAMES.get(mode, mode), 0, real)


def window(window_type: Any, shape: Any, warp_kwargs: dict[str, Any] | None = None) -> Array:
    """A window of scipy.signal, turned about the centre of `shape`; on the GPU if there is one."""
    return to_default_device(skimage.filters.window(window_type, to_host(shape), warp_kwargs))
