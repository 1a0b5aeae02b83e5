"""The distance family: how far each pixel is from the background, and where that lies."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import Array, cp
from .geometry import around_axis, coordinates
from .lattice import WORD_BITS, as_bool, share
from .launch import Kernel, Source, ceil_div, struct, template

_SOURCE = Source(__file__, "distance.cu", exact=True)
_PIXELS_PER_THREAD = _SOURCE.constant("kPixelsPerThread")
_REFINEMENT_BITS = 4
_LONGEST_AXIS = 2**30 - 8

Spacing = float | Sequence[float] | None


def distance_transform(
    image: Array, spacing: Spacing, distances: Array | None, features: Array | None = None
) -> None:
    """Fill the contiguous `distances` (a float type) and `features` (int32), where given."""
    real = np.float32 if distances is None else distances.dtype
    _transform(image, spacing, False, template("TakeRoot", real), struct(distances), features)


def dilate_by_distance(image: Array, radius: float, spacing: Spacing, erode: bool) -> Array:
    """Whether each pixel is within `radius` of the foreground, or beyond it from the background."""
    out = cp.empty(image.shape, bool)
    _transform(image, spacing, not erode, "CompareRadius", struct(out, float(radius), not erode))
    return out


def _transform(
    image: Array,
    spacing: Spacing,
    background: bool,
    finish: str,
    finish_fields: np.ndarray,
    features: Array | None = None,
) -> None:
    if image.ndim == 0:
        raise RuntimeError("the distance transform needs an image with at least one axis")
    scales = _scales(spacing, image.ndim)
    if max(image.shape) > _LONGEST_AXIS:
        raise ValueError(f"the distance transform takes axes of up to {_LONGEST_AXIS} pixels")
    if image.size == 0:
        return
    shape = image.shape
    if image.ndim == 1:  # as one column
        shape, scales = (*shape, 1), [*scales, 1.0]
    is_whole = (
        set(scales) == {1} and sum((size + _PIXELS_PER_THREAD) ** 2 for size in shape) < 2**31
    )
    cost = np.uint32 if is_whole else np.float64
    step = np.dtype(np.int16 if shape[0] < 2**15 - 1 else np.int32)
    passes = _kernels(step, cost, len(shape), finish, features is not None)
    values = steps = _column_steps(as_bool(image), background, step, *passes[0])
    places = None if features is None else cp.empty((len(shape) - 1, image.size), np.int32)
    for axis in range(1, len(shape)):
        is_last = axis == len(shape) - 1
        squares = None if is_last else cp.empty(shape, cost)
        lines = values, *around_axis(shape, axis), scales[axis], scales[0]
        find_bounds, find_nearest = passes[axis]
        bounds = _bounds(lines, find_bounds)
        share(
            find_nearest,
            image.size // shape[axis] * ceil_div(shape[axis], _PIXELS_PER_THREAD),
            struct(*lines, bounds, _REFINEMENT_BITS),
            finish_fields if is_last else struct(squares),
            None if places is None else places[axis - 1],
        )
        values = squares
    if features is not None:
        traced = features if image.ndim > 1 else cp.empty((2, image.size), np.int32)
        trace = _SOURCE.kernel("trace_features", steps.dtype, len(shape))
        share(trace, image.size, steps, places, coordinates(shape), traced)
        if traced is not features:
            features[0] = traced[0]


def _scales(spacing: Spacing, ndim: int) -> list[float]:
    if spacing is None:
        return [1.0] * ndim
    scales = np.abs(np.asarray(spacing, float))
    if scales.shape not in ((), (ndim,)):
        raise RuntimeError(f"the spacing needs one value, or one for each of the {ndim} axes")
    if not np.all(np.isfinite(scales) & (scales > 0)):
        raise ValueError(f"the spacing must be finite and not zero, not {spacing}")
    return np.broadcast_to(scales, ndim).tolist()


@functools.cache
def _kernels(
    step: np.dtype, cost: type, ndim: int, finish: str, with_places: bool
) -> list[tuple[Kernel, ...]]:
    """The two kernels for each axis."""
    wanted: list[tuple] = [("pack_columns", np.uint8), ("column_steps", step)]
    for axis in range(1, ndim):
        types = step if axis == 1 else cost, cost
        name = finish if axis == ndim - 1 else template("KeepSquare", cost)
        wanted += ("find_bounds", *types), ("find_nearest", *types, name, with_places)
    found = _SOURCE.kernels(*wanted)
    return [found[2 * axis : 2 * axis + 2] for axis in range(ndim)]


def _column_steps(
    image: Array, background: bool, step: np.dtype, pack: Kernel, find: Kernel
) -> Array:
    height, columns = image.shape[0], math.prod(image.shape[1:])
    words = cp.empty(ceil_div(height, WORD_BITS) * columns, np.uint32)
    found = cp.zeros(1, np.int32)
    share(pack, words.size, image, background, words, height, columns, found)
    steps = cp.empty(image.shape, step)
    share(find, words.size, words, steps, height, columns, found)
    return steps


def _bounds(lines: tuple[Any, ...], kernel: Kernel) -> Array | None:
    """The answers at every 16th place of the lines, found from those at every 256th, and so on."""
    outer, length, inner = lines[1:4]
    bounds = None
    for shift in reversed(range(_REFINEMENT_BITS, (length // 2).bit_length(), _REFINEMENT_BITS)):
        finer = cp.empty(outer * ceil_div(length, 1 << shift) * inner, np.int32)
        share(kernel, finer.size, struct(*lines, bounds, shift + _REFINEMENT_BITS), finer, shift)
        bounds = finer
    return bounds
