"""Estimating the background by rolling a ball under the image's surface."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import skimage.restoration
from numpy.typing import DTypeLike

from cucim._gpu.arrays import (
    Array,
    cp,
    is_on_gpu,
    to_default_device,
    to_gpu,
    to_host,
)
from cucim._gpu.dispatch import on_either_side
from cucim._gpu.dtypes import float_type
from cucim._gpu.geometry import coordinates
from cucim._gpu.lattice import Footprint, Table
from cucim._gpu.launch import ceil_div
from cucim._gpu.order_filter import extremum
from cucim._gpu.pointwise import Operations, Places, contiguous, extremes
from cucim.skimage.transform._resize import resize

_OPERATIONS = Operations(__file__, "rolling_ball.cu")
_SOURCE = _OPERATIONS.source
_THREADS = _SOURCE.constant("kBallThreads")
_COLUMNS = _SOURCE.constant("kBallColumns")
_CHUNK = _SOURCE.constant("kBallChunk")
_MOST_KERNEL_POINTS = 2**28


@on_either_side
def rolling_ball(
    image: Array,
    *,
    radius: float = 100,
    kernel: Array | tuple[Array, Array] | None = None,
    nansafe: bool = False,
    num_threads: int | None = None,
    workers: int | None = None,
    downscale: float | None = None,
) -> Array:
    """The dark background: the height of the apex of a ball of `radius` pushed up under each pixel.

    `kernel` is another shape, from `ball_kernel` or `ellipsoid_kernel`. With `nansafe`, NaN spreads
    over its box. `downscale` rolls on an image, and with a radius, that many times smaller; a
    `kernel` is used as it is. `workers` matters on the host only.
    """
    if num_threads is not None:
        warnings.warn("num_threads is deprecated: use workers", FutureWarning, stacklevel=2)
    image = to_gpu(image) if is_on_gpu(image) else np.asarray(image)
    factor = max(downscale or 1, 1)
    heights = _ball(float(radius / factor), image.ndim) if kernel is None else _heights(kernel)
    if heights.ndim != image.ndim:
        raise ValueError(f"the kernel has {heights.ndim} axes, but the image has {image.ndim}")

    def roll(surface: Array) -> Array:
        if is_on_gpu(surface):
            with surface.device:
                return _roll(surface, heights, nansafe)
        options = {"kernel": heights, "nansafe": nansafe, "workers": workers or num_threads}
        return skimage.restoration.rolling_ball(surface, **options)

    if factor == 1:
        return roll(image).astype(image.dtype, copy=False)
    small_shape = [max(round(size / factor), 1) for size in image.shape]
    real = float_type(image.dtype, on_gpu=is_on_gpu(image))
    small = resize(image.astype(real), small_shape, 1, anti_aliasing=True)
    background = resize(roll(small), image.shape, 1)
    return (background if image.dtype.kind == "f" else background.round()).astype(image.dtype)


def ball_kernel(
    radius: float,
    ndim: int = 2,
    *,
    dtype: DTypeLike = np.float64,
    structure_and_footprint: bool = False,
) -> Any:
    """The heights of the upper half of a ball, and infinity beside it.

    With `structure_and_footprint`: those heights less the apex's, and where the ball is.
    """
    return _as_kernel(_ball(float(radius), ndim), dtype, structure_and_footprint)


def ellipsoid_kernel(
    shape: Sequence[int],
    intensity: float,
    *,
    dtype: DTypeLike = np.float64,
    structure_and_footprint: bool = False,
) -> Any:
    """As `ball_kernel`, for an ellipsoid that fills `shape` and is `intensity` high."""
    _require_modest(np.asarray(to_host(shape)).tolist())
    heights = skimage.restoration.ellipsoid_kernel(to_host(shape), intensity)
    return _as_kernel(heights, dtype, structure_and_footprint)


@functools.lru_cache(maxsize=4)
def _ball(radius: float, ndim: int) -> np.ndarray:
    if radius < 0:
        raise ValueError(f"the radius must not be negative, as {radius} is")
    _require_modest([2 * math.ceil(radius) + 1] * ndim)
    return skimage.restoration.ball_kernel(radius, ndim)


def _require_modest(shape: list[int]) -> None:
    if math.prod(shape) > _MOST_KERNEL_POINTS:
        raise ValueError(f"a kernel may have {_MOST_KERNEL_POINTS} points, not shape {shape}")


def _apex(heights: np.ndarray) -> Any:
    return heights[tuple(size // 2 for size in heights.shape)]


def _as_kernel(heights: np.ndarray, dtype: DTypeLike, as_pair: bool) -> Any:
    if not as_pair:
        return to_default_device(heights.astype(dtype))
    footprint = np.isfinite(heights)
    structure = np.where(footprint, heights - _apex(heights), np.inf).astype(dtype)
    return to_default_device(structure), to_default_device(footprint)


def _heights(kernel: Any) -> np.ndarray:
    if isinstance(kernel, tuple):
        structure, footprint = to_host(kernel)
        return np.where(footprint, structure, np.inf)
    return np.asarray(to_host(kernel))


def _roll(image: Array, heights: np.ndarray, nansafe: bool) -> Array:
    real, sides = float_type(image.dtype), heights.shape
    out = cp.ndarray(image.shape, real)
    if image.size == 0:
        return out
    margins = [side // 2 for side in sides]
    shape = tuple(size + 2 * margin for size, margin in zip(image.shape, margins, strict=True))
    image, strides = contiguous(image), [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    fields = image, *map(coordinates, (image.shape, shape, margins))
    pad = _OPERATIONS("InfinityAround", image.dtype, image.ndim, fields=fields)
    padded = pad.map(Places(shape), dtype=real)
    steps, drops = _points(heights.astype(real).tobytes(), real, sides, tuple(strides))
    points = steps.gpu, drops.gpu, len(steps)
    layout = image.size, coordinates(image.shape), coordinates(strides)
    _SOURCE.kernel("roll_ball", real, image.ndim)(
        ceil_div(image.size, _THREADS * _COLUMNS),
        _THREADS,
        *(padded, out, *layout, *points, extremes(padded)),
    )
    if nansafe and image.dtype.kind == "f":
        box = Footprint.of(np.ones(heights.shape, bool))
        is_spoilt = extremum(cp.isnan(image).view(np.uint8), box, False, "constant", 0)
        return cp.where(is_spoilt, real.type(np.nan), out)
    return out


@functools.lru_cache(maxsize=4)
def _points(
    data: bytes, real: np.dtype, sides: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[Table, Table]:
    """The steps to the kernel's points, and how far each is below the apex, nearest first."""
    heights = np.frombuffer(data, real).reshape(sides)
    is_used = heights != np.inf
    drops, steps = _apex(heights) - heights[is_used], np.argwhere(is_used) @ strides
    order = np.pad(np.argsort(drops), (0, -len(drops) % _CHUNK), "edge")
    return Table(steps[order], np.int64), Table(drops[order], real)
