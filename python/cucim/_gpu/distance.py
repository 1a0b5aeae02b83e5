"""The distance family: how far each pixel is from the background, and where that lies."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array, cp
from .geometry import around_axis, coordinates
from .lattice import WORD_BITS, as_bool, share
from .launch import Kernel, Source, cached_template, ceil_div, struct, template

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
    _transform(
        image, spacing, False, cached_template("TakeRoot", real), struct(distances), features
    )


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
    if image.size == 0:
        return
    shape, step, cost, columns, passes = _plan(image.shape, scales, finish, features is not None)
    values = steps = _column_steps(as_bool(image), background, step, *columns)
    places = None if features is None else cp.empty((len(passes), image.size), np.int32)
    for number, one in enumerate(passes):
        squares = None if one is passes[-1] else cp.ndarray(shape, cost)
        bounds: Array | None = None
        for shift, count in one.refinements:
            coarser, bounds = bounds, cp.ndarray(count, np.int32)
            lines = struct(values, one.geometry, coarser, shift + _REFINEMENT_BITS)
            share(one.find_bounds, count, lines, bounds, shift)
        share(
            one.find_nearest,
            one.threads,
            struct(values, one.geometry, bounds, _REFINEMENT_BITS),
            finish_fields if squares is None else struct(squares),
            None if places is None else places[number],
        )
        values = squares
    if features is not None:
        traced = features if image.ndim > 1 else cp.empty((2, image.size), np.int32)
        trace = _SOURCE.kernel("trace_features", steps.dtype, len(shape))
        share(trace, image.size, steps, places, coordinates(shape), traced)
        if traced is not features:
            features[0] = traced[0]


def _scales(spacing: Spacing, ndim: int) -> tuple[float, ...]:
    if spacing is None:
        return (1.0,) * ndim
    scales = np.abs(np.asarray(spacing, float))
    if scales.shape not in ((), (ndim,)):
        raise RuntimeError(f"the spacing needs one value, or one for each of the {ndim} axes")
    if not np.all(np.isfinite(scales) & (scales > 0)):
        raise ValueError(f"the spacing must be finite and not zero, not {spacing}")
    return tuple(np.broadcast_to(scales, ndim).tolist())


class _Pass(NamedTuple):
    """Along an axis after the first. It finds the answers at every 256th place, then every 16th."""

    find_bounds: Kernel
    find_nearest: Kernel
    geometry: np.ndarray  # the fields of `Lines` between its pointers
    refinements: list[tuple[int, int]]  # the shift that spaces the places, and their number
    threads: int


@functools.lru_cache(maxsize=64)
def _plan(
    shape: tuple[int, ...], scales: tuple[float, ...], finish: str, with_places: bool
) -> tuple[tuple[int, ...], type, type, tuple[Kernel, ...], list[_Pass]]:
    """The shape to work in, the types of steps and costs, the columns' kernels, and the passes."""
    if max(shape) > _LONGEST_AXIS:
        raise ValueError(f"the distance transform takes axes of up to {_LONGEST_AXIS} pixels")
    if len(shape) == 1:  # as one column
        shape, scales = (*shape, 1), (*scales, 1.0)
    is_whole = (
        set(scales) == {1} and sum((size + _PIXELS_PER_THREAD) ** 2 for size in shape) < 2**31
    )
    cost = np.uint32 if is_whole else np.float64
    step = np.int16 if shape[0] < 2**15 - 1 else np.int32
    columns, passes = _SOURCE.kernels(("pack_columns", np.uint8), ("column_steps", step)), []
    for axis in range(1, len(shape)):
        outer, length, inner = lines = around_axis(shape, axis)
        types = step if axis == 1 else cost, cost
        name = finish if axis == len(shape) - 1 else template("KeepSquare", cost)
        shifts = reversed(range(_REFINEMENT_BITS, (length // 2).bit_length(), _REFINEMENT_BITS))
        passes.append(
            _Pass(
                _SOURCE.kernel("find_bounds", *types),
                _SOURCE.kernel("find_nearest", *types, name, with_places),
                struct(*lines, scales[axis], scales[0]),
                [(shift, outer * ceil_div(length, 1 << shift) * inner) for shift in shifts],
                outer * ceil_div(length, _PIXELS_PER_THREAD) * inner,
            )
        )
    return shape, step, cost, columns, passes


def _column_steps(image: Array, background: bool, step: type, pack: Kernel, find: Kernel) -> Array:
    height, columns = image.shape[0], math.prod(image.shape[1:])
    words = cp.ndarray(ceil_div(height, WORD_BITS) * columns, np.uint32)
    found = cp.zeros(1, np.int32)
    share(pack, words.size, image, background, words, height, columns, found)
    steps = cp.ndarray(image.shape, step)
    share(find, words.size, words, steps, height, columns, found)
    return steps
