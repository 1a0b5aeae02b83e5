"""Ridge filters: the strongest response, over several scales, of a measure of the Hessian."""

import functools
import math
import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.pointwise import Channels, Operation, Operations
from cucim._gpu.rehearsal import compiled_together
from cucim._gpu.separable import correlate_separable, gaussian_taps

_OPERATIONS = Operations(__file__, "ridges.cu")


@dispatch("image")
def frangi(
    image: Array,
    sigmas: Iterable[float] = range(1, 10, 2),
    scale_range: tuple[float, float] | None = None,
    scale_step: float | None = None,
    alpha: float = 0.5,
    beta: float = 0.5,
    gamma: float | None = None,
    black_ridges: bool = True,
    mode: str = "reflect",
    cval: float = 0,
) -> Array:
    """Frangi's vesselness of a 2-D or 3-D image.

    `alpha`, `beta` and `gamma` set how much plates, blobs and faint structure are suppressed.
    `gamma` defaults to half the greatest norm of the Hessian at the first scale.
    """
    if scale_range is not None and scale_step is not None:
        warnings.warn("scale_range and scale_step are deprecated: use sigmas", stacklevel=3)
        sigmas = np.arange(*scale_range, scale_step)
    real, norm = float_type(_require_2d_or_3d(image).dtype), None

    def measure(scale: int, matrices: Channels) -> Operation:
        nonlocal norm
        if gamma is None and scale == 0:
            norm = _OPERATIONS("Norm", real).reduce(matrices, combine="Greatest", dtype=real)
        fields = norm, np.array([alpha, beta, gamma or 0], real)
        return _OPERATIONS("Frangi", real, image.ndim, fields=fields)

    return _strongest(measure, image, list(sigmas), black_ridges, mode, cval)


@dispatch("image")
def hessian(
    image: Array,
    sigmas: Iterable[float] = range(1, 10, 2),
    scale_range: tuple[float, float] | None = None,
    scale_step: float | None = None,
    alpha: float = 0.5,
    beta: float = 0.5,
    gamma: float = 15,
    black_ridges: bool = True,
    mode: str = "reflect",
    cval: float = 0,
) -> Array:
    """The hybrid Hessian filter: `frangi`, with 1 wherever that finds nothing."""
    ridges = frangi(
        image, sigmas, scale_range, scale_step, alpha, beta, gamma, black_ridges, mode, cval
    )
    return cp.where(ridges <= 0, ridges.dtype.type(1), ridges)


@dispatch("image")
def sato(
    image: Array,
    sigmas: Iterable[float] = range(1, 10, 2),
    black_ridges: bool = True,
    mode: str = "reflect",
    cval: float = 0,
) -> Array:
    """Sato's tubeness of a 2-D or 3-D image."""
    real, sigmas = float_type(_require_2d_or_3d(image).dtype), list(sigmas)

    def measure(scale: int, _: Channels) -> Operation:
        return _OPERATIONS("Sato", real, image.ndim, fields=(real.type(sigmas[scale] ** 2),))

    return _strongest(measure, image, list(sigmas), black_ridges, mode, cval)


@dispatch("image")
def meijering(
    image: Array,
    sigmas: Iterable[float] = range(1, 10, 2),
    alpha: float | None = None,
    black_ridges: bool = True,
    mode: str = "reflect",
    cval: float = 0,
) -> Array:
    """Meijering's neuriteness, scaled to at most 1. `alpha` defaults to 1 / (dimensions + 1)."""
    real = float_type(image.dtype)
    mixing = real.type(1 / (image.ndim + 1) if alpha is None else alpha)
    peak = cp.empty(1, real)  # operations hold a bare pointer to it, so it must outlive them

    def measure(_: int, matrices: Channels) -> Operation:
        unscaled = _OPERATIONS("Meijering", real, image.ndim, fields=(None, mixing))
        peak[...] = unscaled.reduce(matrices, combine="Greatest", dtype=real)
        return _OPERATIONS("Meijering", real, image.ndim, fields=(peak, mixing))

    return _strongest(measure, image, list(sigmas), black_ridges, mode, cval)


def _require_2d_or_3d(image: Array) -> Array:
    if image.ndim not in (2, 3) or image.size == 0:
        raise ValueError(f"the image must be 2-D or 3-D and not empty, not of shape {image.shape}")
    return image


@compiled_together
def _strongest(
    measure: Callable[[int, Channels], Operation],
    image: Array,
    sigmas: list[float],
    black_ridges: bool,
    mode: str,
    cval: float,
) -> Array:
    real, axes = float_type(image.dtype), range(image.ndim)
    best = cp.zeros(image.shape, real)
    fields = None if mode == "constant" else image, real.type(1 if black_ridges else -1)
    image = _OPERATIONS("Levelled", image.dtype, real, fields=fields).map(image, dtype=real)
    for scale, sigma in enumerate(map(float, sigmas)):
        matrices = Channels(gaussian_hessian(image, (sigma,) * len(axes), mode, cval, axes), 0)
        response = measure(scale, matrices)
        _OPERATIONS("Strongest", response.name, fields=(response.parameters,)).update(
            best, matrices
        )
        del matrices  # before the next scale's are made
    return best


def gaussian_hessian(
    image: Array, sigmas: tuple[float, ...], mode: str, cval: float, axes: Sequence[int]
) -> Array:
    """The upper triangle of each pixel's Hessian, by rows along a new first axis.

    As in scikit-image, each entry is two first derivatives in turn, of half the variance each.
    The matrix's rows stand for `axes`.
    """
    real, truncate = float_type(image.dtype), 8 if min(sigmas) > 1 else 100
    pairs = [_derivative_taps(sigma, truncate, real) for sigma in sigmas]
    taps = [[pair[other == axis] for other, pair in enumerate(pairs)] for axis in axes]
    upper = cp.empty((image.ndim * (image.ndim + 1) // 2, *image.shape), real)
    entries, gradient = iter(upper), cp.empty(image.shape, real)
    for row, first in enumerate(taps):
        correlate_separable(image, first, mode, cval, real, out=gradient)
        for second in taps[row:]:
            correlate_separable(gradient, second, mode, cval, real, out=next(entries))
    return upper


@functools.lru_cache(maxsize=64)
def _derivative_taps(
    sigma: float, truncate: int, real: np.dtype
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """scikit-image's taps, less the tails that are far too small to change a sum in `real`."""
    if sigma <= 1e-15:
        return None, None
    width = sigma / math.sqrt(2)
    smooth, slope = (gaussian_taps(width, truncate, order) for order in (0, 1))
    tail = int(np.argmax(np.abs(slope) > np.abs(slope).max() * np.finfo(real).eps / 16))
    return smooth[tail : len(smooth) - tail], slope[tail : len(slope) - tail]
