"""The resample family at any positions, and the clipping of its results."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, cp
from .geometry import border
from .launch import Source, cached_template, ceil_div, struct
from .pointwise import contiguous
from .resample import resample, spline_fit, spline_padding

_WARP = Source(__file__, "warp.cu")
_CLIP = Source(__file__, "clip_to_input.cu")
_ROWS_PER_THREAD = _WARP.constant("kRowsPerThread")
_THREADS = _WARP.constant("kThreads")
_BLOCK = 16, 8  # a compact wave reads few cache lines at any angle
_CLIP_THREADS = _CLIP.constant("kThreads")
_CLIP_BLOCKS = 1024
_LONGEST_AXIS = 2**29
CATMULL_ROM = -3
"""An `order` for the cubic that needs no fitting, which scikit-image uses with matrices."""


class Map(NamedTuple):
    """A map of `warp.cu`: from the output's pixels to positions on the image's first axes."""

    name: str
    fields: np.ndarray
    axes: int = 2
    owner: Array = None  # of memory that the fields point to

    @classmethod
    def homography(cls, matrix: np.ndarray, real: DTypeLike) -> Self:
        matrix = matrix.astype(real)
        return cls(
            cached_template("Homography", matrix.dtype),
            struct(matrix, matrix[2].tolist() == [0, 0, 1]),
        )

    @classmethod
    def listed(cls, positions: Array) -> Self:
        """From an array that holds, for each axis, the output's positions on it."""
        if positions.dtype not in (np.float32, np.float64):
            positions = positions.astype(np.float64)
        positions, shape = contiguous(positions), positions.shape[1:]
        fields = struct(positions, math.prod(shape), shape[-1])
        axes = len(positions)
        return cls(cached_template("Listed", positions.dtype, axes), fields, axes, positions)


def warp(
    image: Array,
    mapping: Map,
    shape: Sequence[int],
    dtype: DTypeLike,
    *,
    order: int,
    mode: str,
    cval: float,
    clip: bool,
    to_unit: bool,
) -> Array:
    """The image at the map's positions for a grid of `shape`. Its further axes are channels."""
    axes = mapping.axes
    rows, columns, channels = math.prod(shape[:-1]), shape[-1], math.prod(image.shape[axes:])
    if max(rows, columns, channels, *image.shape) > _LONGEST_AXIS:
        raise ValueError(f"warping takes axes of up to {_LONGEST_AXIS} pixels")
    out = cp.empty((*shape, *image.shape[axes:]), dtype)
    samples = image = contiguous(image)
    if order > 1:
        fits = [(axis, spline_fit(image.shape[axis], order, mode)) for axis in range(axes)]
        samples = resample(image, fits, np.float64, cval=cval, to_unit=to_unit)
    sizes = *samples.shape[:axes], channels, rows, columns, spline_padding(order, mode)
    sampling = _sampling(sizes, mode, to_unit)
    is_convex = order in (0, 1)
    state = _clip_state() if clip and (mode == "constant" or not is_convex) else None
    interpolator = "CatmullRom" if order == CATMULL_ROM else cached_template("Spline", order)
    unrolled = channels if channels <= 4 else 0
    kernel = _WARP.kernel("warp", samples.dtype, out.dtype, mapping.name, interpolator, unrolled)
    block = _BLOCK if rows >= _BLOCK[1] else (_THREADS, 1)
    blocks = ceil_div(columns, block[0]) * ceil_div(rows, block[1] * _ROWS_PER_THREAD)
    # Once a blend of the image and `cval` shows `cval` itself, nothing can be out of range.
    shows_cval = state if is_convex else None
    kernel(blocks, block, samples, out, mapping.fields, sampling, float(cval), shows_cval)
    if state is not None:
        clip_to_input(out, image, mode, cval, to_unit, state)
    return out


@functools.lru_cache(maxsize=16)
def _sampling(sizes: tuple[int, ...], mode: str, to_unit: bool) -> np.ndarray:
    return struct(np.array(sizes, np.int32), border(mode), to_unit)


def clip_to_input(
    out: Array, image: Array, mode: str, cval: float, to_unit: bool, state: Array | None = None
) -> None:
    """Clip `out` to the range of `image`, widened to a border's `cval` if `out` spans that."""
    state = _clip_state() if state is None else state
    blocks = min(ceil_div(max(image.size, out.size), 8 * _CLIP_THREADS), _CLIP_BLOCKS)
    find = _CLIP.kernel("find_ranges", image.dtype, out.dtype)
    find(blocks, _CLIP_THREADS, contiguous(image), image.size, to_unit, out, out.size, state)
    cval = float(out.dtype.type(cval)) if mode == "constant" else math.nan
    _CLIP.kernel("clip", out.dtype)(blocks, _CLIP_THREADS, out, out.size, cval, state)


def _clip_state() -> Array:
    return cp.zeros(5, np.uint64)
