import functools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cucim._gpu.arrays import Array, to_host
from cucim._gpu.blocks import reduce_blocks
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.resample import AxisMap, resample, spline_fit, spline_padding, spline_weights
from cucim._gpu.separable import gaussian_taps
from cucim._gpu.warp import clip_to_input

from ._conventions import checked_order, clipping_by_default, result_type, scipy_mode

_Shape = tuple[int, ...]
_Maps = list[tuple[int, AxisMap]]


def _matched(image: Array, output_shape: Sequence[float]) -> tuple[Array, _Shape]:
    """The image and the shape with equally many axes: a missing last one holds channels."""
    shape = tuple(round(size) for size in to_host(output_shape))
    if len(shape) < image.ndim - 1:
        raise ValueError(f"output_shape {shape} has too few axes for an image of {image.shape}")
    if image.size == 0 or min(shape, default=1) < 1:
        raise ValueError(f"cannot resize from {image.shape} to {shape}: neither may be empty")
    if len(shape) > image.ndim:
        image = image.reshape(image.shape + (1,) * (len(shape) - image.ndim))
    return image, shape + image.shape[len(shape) :]


def _or_identity(maps: _Maps, shape: _Shape) -> _Maps:
    return maps or [(0, AxisMap.filtering(np.ones(1), shape[0], "nearest"))]


@dispatch("image", host=clipping_by_default("resize"))
def resize(
    image: Array,
    output_shape: Sequence[float],
    order: int | None = None,
    mode: str = "reflect",
    cval: float = 0,
    clip: bool | None = None,
    preserve_range: bool = False,
    anti_aliasing: bool | None = None,
    anti_aliasing_sigma: Any = None,
) -> Array:
    """Interpolate the image to `output_shape`, with a spline of `order` 0 to 5.

    `anti_aliasing` blurs first, by default when the image shrinks. Unless `clip` is false, the
    result stays within the image's range. `mode` is one of `numpy.pad`'s.
    """
    image, shape = _matched(image, output_shape)
    kind, mode, order = image.dtype.kind, scipy_mode(mode), checked_order(order, image.dtype)
    if anti_aliasing is None:
        shrinks = any(new < old for new, old in zip(shape, image.shape, strict=True))
        anti_aliasing = shrinks and (order > 0 or kind == "f")
    if anti_aliasing and kind == "b":
        raise ValueError("a boolean image cannot be anti-aliased")
    sigmas = (
        _sigmas(image.shape, shape, anti_aliasing_sigma) if anti_aliasing else (0,) * len(shape)
    )
    dtype, to_unit = result_type(image.dtype, order), order > 0 and not preserve_range
    maps = _resize_maps(image.shape, shape, sigmas, order, mode)
    out = resample(image, maps, dtype, cval=cval, to_unit=to_unit)
    if (clip is None or clip) and (order > 1 or mode == "constant"):
        clip_to_input(out, image, mode, cval, to_unit)
    return out


def _sigmas(old: _Shape, new: _Shape, given: Any) -> tuple[float, ...]:
    if given is None:
        return tuple(max((a / b - 1) / 2, 0) for a, b in zip(old, new, strict=True))
    sigmas = np.broadcast_to(to_host(given), len(old))
    if np.any(sigmas < 0):
        raise ValueError("anti_aliasing_sigma must not be negative")
    if np.any((sigmas > 0) & np.less_equal(old, new)):
        warnings.warn("anti_aliasing_sigma blurs an axis that does not shrink", stacklevel=4)
    return tuple(sigmas.tolist())


@functools.lru_cache(maxsize=32)
def _resize_maps(
    old_shape: _Shape, new_shape: _Shape, sigmas: tuple[float, ...], order: int, mode: str
) -> _Maps:
    """Blurring, fitting and interpolation act on one axis each, so they merge axis by axis."""
    maps = []
    # The last axis is the dearest to work along, so its turn comes while the image is small.
    growth = np.divide(new_shape, old_shape)
    for axis in sorted(range(len(growth)), key=lambda a: (growth[a], -a if growth[a] > 1 else a)):
        old, new, stages = old_shape[axis], new_shape[axis], []
        if sigmas[axis] > 0:
            stages.append(AxisMap.filtering(gaussian_taps(sigmas[axis]), old, mode))
        if new != old:
            if order > 1:
                stages.append(spline_fit(old, order, mode))
            padding = spline_padding(order, mode)
            positions = (np.arange(new) + 0.5) * (old / new) - 0.5 + padding
            sampling = AxisMap.extending(*spline_weights(positions, order), old + 2 * padding, mode)
            merges = stages and new < old
            stages.append(sampling.after(stages.pop()) if merges else sampling.compacted())
        maps += [(axis, stage) for stage in stages]
    return _or_identity(maps, old_shape)


@dispatch("image", host=clipping_by_default("rescale"))
def rescale(
    image: Array,
    scale: float | Sequence[float],
    order: int | None = None,
    mode: str = "reflect",
    cval: float = 0,
    clip: bool | None = None,
    preserve_range: bool = False,
    anti_aliasing: bool | None = None,
    anti_aliasing_sigma: Any = None,
    *,
    channel_axis: int | None = None,
) -> Array:
    """`resize` by a factor, or by one for each axis but `channel_axis`."""
    factors, sigma = np.ravel(to_host(scale)).tolist(), to_host(anti_aliasing_sigma)
    axes = image.ndim - (channel_axis is not None)
    if len(factors) not in (1, axes):
        raise ValueError(f"give one scale, or one for each of the {axes} spatial axes")
    factors *= axes // len(factors)
    if channel_axis is not None:
        channel_axis = normalize_axis_index(channel_axis, image.ndim)
        factors.insert(channel_axis, 1)
        if np.size(sigma) == image.ndim:  # given with the channels last
            sigma = np.insert(sigma[:-1], channel_axis, sigma[-1])
    shape = [max(round(by * size), 1) for by, size in zip(factors, image.shape, strict=True)]
    return resize(image, shape, order, mode, cval, clip, preserve_range, anti_aliasing, sigma)


@dispatch("image", keeps_double=True)
def downscale_local_mean(
    image: Array, factors: int | Sequence[int], cval: float = 0, clip: bool = True
) -> Array:
    """The mean of each block of `factors`, filled up with `cval` at the edge; `clip` is unused."""
    given = to_host(factors)
    sides = given if np.ndim(given) else [given] * image.ndim
    if len(sides) != image.ndim or min(sides) < 1:
        raise ValueError(f"give one factor of at least 1, or one for each of the {image.ndim} axes")
    return reduce_blocks(image, tuple(map(int, sides)), "Mean", cval)


@dispatch("image")
def resize_local_mean(
    image: Array,
    output_shape: Sequence[int],
    grid_mode: bool = True,
    preserve_range: bool = False,
    *,
    channel_axis: int | None = None,
) -> Array:
    """Resize so that each new pixel is the mean over the area that it covers.

    Without `grid_mode`, it is the centres of the corner pixels that stay in place.
    """
    sizes = list(to_host(output_shape))
    if channel_axis is not None:
        channel_axis = normalize_axis_index(channel_axis, image.ndim)
        if len(sizes) == image.ndim - 1:
            sizes.insert(channel_axis, image.shape[channel_axis])
        if len(sizes) != image.ndim or sizes[channel_axis] != image.shape[channel_axis]:
            raise ValueError(f"output_shape {output_shape} does not keep the image's channels")
    matched, shape = _matched(image, sizes)
    maps = _area_maps(image.shape, shape[: image.ndim], bool(grid_mode))
    return resample(matched, maps, float_type(image.dtype), to_unit=not preserve_range)


@functools.lru_cache(maxsize=32)
def _area_maps(old_shape: _Shape, new_shape: _Shape, grid_mode: bool) -> _Maps:
    sizes = enumerate(zip(old_shape, new_shape, strict=True))
    maps = [(axis, _area_map(old, new, grid_mode)) for axis, (old, new) in sizes if old != new]
    return _or_identity(maps, old_shape)


def _area_map(old: int, new: int, grid_mode: bool) -> AxisMap:
    def edges(count: int) -> np.ndarray:
        if grid_mode or 1 in (old, count):
            return np.linspace(0, 1, count + 1)
        return np.clip((np.arange(count + 1) - 0.5) / (count - 1), 0, 1)

    before, after = edges(old), edges(new)
    firsts = np.searchsorted(before, after[:-1], "right") - 1
    places = firsts[:, None] + np.arange(np.max(np.searchsorted(before, after[1:]) - firsts))
    starts, ends = before[np.minimum(places, old)], before[np.minimum(places + 1, old)]
    shared = np.maximum(np.minimum(ends, after[1:, None]) - np.maximum(starts, after[:-1, None]), 0)
    return AxisMap(places, shared / shared.sum(axis=1, keepdims=True)).compacted()
