import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, array_module, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import FLOAT32, FLOAT64
from cucim._gpu.launch import Source, ceil_div, struct
from cucim._gpu.pointwise import extremes

_SOURCE = Source(__file__, "geodesic.cu", exact=True)
_TILES = {2: (1, 256, 64), 3: (32, 32, 4)}  # rows, columns and rim, for each number of axes

Spacing = float | Sequence[float] | None


def _geodesic(
    image: Array,
    mask: Array,
    *,
    weight: float = 1.0,
    spacing: Spacing = None,
    mask_scale: float = 1e10,
    iterations: int | None = 4,
    channel_axis: int | None = None,
) -> Array:
    xp = array_module(image)
    image, mask = xp.asarray(image), xp.asarray(mask)
    pixels = image[..., None] if channel_axis is None else xp.moveaxis(image, channel_axis, -1)
    if mask.ndim not in (2, 3) or pixels.shape[:-1] != mask.shape:
        raise ValueError(
            f"the image of shape {image.shape} with channel_axis={channel_axis} and the mask of "
            f"shape {mask.shape} must share 2 or 3 spatial axes"
        )
    if image.dtype.kind == "c":
        raise TypeError("the image must be real")
    if not 0 <= weight <= 1:
        raise ValueError(f"the weight must be from 0 to 1, not {weight}")
    if not 0 <= mask_scale <= float(np.finfo(np.float32).max):
        raise ValueError(f"mask_scale must be finite and not negative, not {mask_scale}")
    if iterations is not None and iterations < 0:
        raise ValueError(f"iterations must not be negative, not {iterations}")
    scales = np.asarray(1 if spacing is None else to_host(spacing), float)
    if scales.shape not in ((), (mask.ndim,)) or not np.all(np.isfinite(scales) & (scales > 0)):
        raise ValueError(f"the spacing needs one positive number, or {mask.ndim}, not {spacing}")
    scales = np.broadcast_to(scales, mask.ndim)

    dtype = FLOAT64 if image.dtype == FLOAT64 else FLOAT32
    pixels, distances = pixels.astype(dtype, order="C", copy=False), mask.astype(dtype, order="C")
    distances *= mask_scale
    if distances.size == 0:
        return distances
    if not np.isfinite(distances if xp is np else extremes(distances).get()).all():
        raise ValueError("the mask times mask_scale has NaN or infinite values")
    if weight == 0:
        pixels = pixels[..., :0]
    sweep = _sweep_on_gpu if xp is not np else _sweep_on_host
    for _ in itertools.count() if iterations is None else range(iterations):
        before = distances.copy() if iterations is None else None
        for axis, direction in itertools.product(range(mask.ndim), (1, -1)):
            steps = np.indices((3,) * (mask.ndim - 1)).T - 1
            lengths = np.sqrt(
                scales[axis] ** 2 + ((steps * np.delete(scales, axis)) ** 2).sum(-1)
            ).T
            costs = ((1 - weight) * lengths).astype(dtype)
            planes = xp.moveaxis(distances, axis, 0), xp.moveaxis(pixels, axis, 0)
            sweep(*planes, direction, costs, dtype.type(weight))
        if before is not None and (before == distances).all():
            break
    return distances


def _sweep_on_host(
    distances: np.ndarray,
    pixels: np.ndarray,
    direction: int,
    costs: np.ndarray,
    weight: np.floating,
) -> None:
    """One pass along the first axis. `costs` holds those of the steps to the plane behind."""
    parts = (slice(1, None), slice(-1)), (slice(None), slice(None)), (slice(-1), slice(1, None))
    steps = [
        (costs[at], *zip(*(parts[i] for i in at), strict=True)) for at in np.ndindex(costs.shape)
    ]
    view = distances[::direction]
    lines, channels = np.ascontiguousarray(view), np.moveaxis(pixels[::direction], -1, 1).copy()
    for plane in range(1, len(lines)):
        for cost, here, there in steps:
            gaps = zip(channels[plane], channels[plane - 1], strict=True)
            contrast = sum(np.abs(own[here] - behind[there]) for own, behind in gaps)
            target = lines[plane][here]
            np.fmin(target, lines[plane - 1][there] + cost + weight * contrast, out=target)
    view[...] = lines


def _sweep_on_gpu(
    distances: Array, pixels: Array, direction: int, costs: np.ndarray, weight: np.floating
) -> None:
    rows, columns, rim = _TILES[distances.ndim]
    if distances.ndim == 2:
        distances, costs = distances[:, None], np.tile(costs, (3, 1))
    depth, height, width = distances.shape
    strides = (stride // distances.itemsize for stride in distances.strides)
    fields = struct(
        distances, pixels, pixels.shape[-1], depth, height, width, *strides, costs, weight
    )
    tiles = ceil_div(height, max(rows - 2 * rim, 1)) * ceil_div(width, columns - 2 * rim)
    kernel = _SOURCE.kernel("sweep_planes", distances.dtype, rows, columns, rim)
    for done in range(0, depth - 1, rim):
        start, planes = done if direction > 0 else depth - 1 - done, min(rim, depth - 1 - done)
        kernel(tiles, rows * columns, fields, start, np.int32(direction), np.int32(planes))


def _signed_geodesic(image: Array, mask: Array, **options: Any) -> Array:
    mask = array_module(image).asarray(mask)
    opposite = ~mask if mask.dtype == bool else 1 - mask.astype(float)
    return _geodesic(image, mask, **options) - _geodesic(image, opposite, **options)


@dispatch("image", "mask", host=_geodesic)
def geodesic_distance(
    image: Array,
    mask: Array,
    *,
    weight: float = 1.0,
    spacing: Spacing = None,
    mask_scale: float = 1e10,
    iterations: int | None = 4,
    channel_axis: int | None = None,
) -> Array:
    """The cost of the cheapest path over an image, from the zeros of `mask`.

    A step to any of the 8 or 26 neighbours costs (1 - `weight`) times its length, plus `weight`
    times the absolute differences of all channels. The result is float32, or float64 for such an
    image.

    Parameters
    ----------
    image
        The image, of 2 or 3 axes.
    mask
        Zero where paths start. It may be soft: starting at a pixel costs `mask_scale` times it.
    weight
        From 0 for the Euclidean length alone, to 1 for differences of intensity alone.
    spacing
        The size of a pixel along each axis.
    mask_scale
        The cost of starting where the mask is 1.
    iterations
        The scans forth and back along each axis; None goes on to the exact result.
    channel_axis
        The axis of the image's channels, if it has one.

    Examples
    --------
    >>> geodesic_distance(np.array([[0, 0, 3, 1]]), np.array([[0, 1, 1, 1]]))
    array([[0., 0., 3., 5.]], dtype=float32)
    """
    options: Any = {"weight": weight, "spacing": spacing, "mask_scale": mask_scale}
    return _geodesic(image, mask, **options, iterations=iterations, channel_axis=channel_axis)


@dispatch("image", "mask", host=_signed_geodesic)
def signed_geodesic_distance(
    image: Array,
    mask: Array,
    *,
    weight: float = 1.0,
    spacing: Spacing = None,
    mask_scale: float = 1e10,
    iterations: int | None = 4,
    channel_axis: int | None = None,
) -> Array:
    """`geodesic_distance` of `mask` less that of 1 - `mask`: positive where the mask is 1.

    Parameters
    ----------
    image
        The image, of 2 or 3 axes.
    mask
        Zero where paths start. It may be soft: starting at a pixel costs `mask_scale` times it.
    weight
        From 0 for the Euclidean length alone, to 1 for differences of intensity alone.
    spacing
        The size of a pixel along each axis.
    mask_scale
        The cost of starting where the mask is 1.
    iterations
        The scans forth and back along each axis; None goes on to the exact result.
    channel_axis
        The axis of the image's channels, if it has one.

    Examples
    --------
    >>> signed_geodesic_distance(np.array([[0, 0, 3, 1]]), np.array([[0, 0, 1, 1]]))
    array([[-3., -3.,  3.,  5.]], dtype=float32)
    """
    options: Any = {"weight": weight, "spacing": spacing, "mask_scale": mask_scale}
    return _signed_geodesic(
        image, mask, **options, iterations=iterations, channel_axis=channel_axis
    )
