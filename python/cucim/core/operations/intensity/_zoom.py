"""Zoom about the centre, at the same size."""

import functools
from collections.abc import Sequence

import numpy as np

from cucim._gpu.arrays import Array, is_on_gpu
from cucim._gpu.dispatch import on_either_side
from cucim._gpu.dtypes import reference_float_type
from cucim._gpu.pointwise import cast
from cucim._gpu.resample import AxisMap, resample

from .._batches import as_channels_first, at_random

Factors = float | Sequence[float] | np.ndarray

_ROUNDING_SLACK = 1e-6  # so that a mean which is a whole number is not cut down to the next


@on_either_side
def zoom(img: Array, zoom_factor: Factors) -> Array:
    """Scale the last two axes by area averaging, then crop or repeat the edge to the old size.

    The result has the image's type; integers are rounded down.

    Parameters
    ----------
    img
        A NumPy or GPU array of (C, H, W), or a batch of (N, C, H, W).
    zoom_factor
        One factor, or one for the height and one for the width.

    Examples
    --------
    >>> zoom(np.arange(4, dtype=np.uint8).reshape(1, 1, 4), (1, 2))
    array([[[1, 1, 2, 2]]], dtype=uint8)
    """
    image = as_channels_first(img)
    factors = np.broadcast_to(zoom_factor, 2).tolist()
    axes = image.ndim - 2, image.ndim - 1
    maps = [
        (axis, _area_map(image.shape[axis], int(image.shape[axis] * factor)))
        for axis, factor in zip(axes, factors, strict=True)
    ]
    zoomed = (resample if is_on_gpu(image) else _resample_on_host)(
        image, maps, reference_float_type(image.dtype)
    )
    if image.dtype.kind != "f":
        zoomed = (zoomed + _ROUNDING_SLACK) // 1
    return cast(zoomed, image.dtype) if is_on_gpu(image) else zoomed.astype(image.dtype)


@on_either_side
def rand_zoom(
    img: Array,
    min_zoom: Factors = 0.9,
    max_zoom: Factors = 1.1,
    prob: float = 0.1,
    whole_batch: bool = False,
) -> Array:
    """`zoom` of some images, which are chosen at random, by random factors.

    Parameters
    ----------
    img
        A NumPy or GPU array of (C, H, W), or a batch of (N, C, H, W).
    min_zoom, max_zoom
        Numbers give one factor for both axes, and pairs one for each.
    prob
        The chance that an image is changed.
    whole_batch
        Whether one draw decides for the whole batch, instead of one for each image.

    Examples
    --------
    >>> rand_zoom(np.zeros((8, 3, 16, 16), np.float32), prob=0.5).shape
    (8, 3, 16, 16)
    """

    def change(image: Array) -> Array:
        return zoom(image, np.random.uniform(min_zoom, max_zoom))

    return at_random(as_channels_first(img), prob, whole_batch, change)


@functools.lru_cache(maxsize=256)
def _area_map(size: int, scaled: int) -> AxisMap:
    """Each sample of the scaled axis is the mean of the old ones that it touches."""
    if scaled < 1:
        raise ValueError(f"the zoom factor leaves nothing of an axis of {size} pixels")
    shown = np.clip(np.arange(size) + int((scaled - size) / 2), 0, scaled - 1)[:, None]
    first, end = shown * size // scaled, -(-(shown + 1) * size // scaled)
    sources = first + np.arange((end - first).max())
    return AxisMap(np.minimum(sources, end - 1), (sources < end) / (end - first))


def _resample_on_host(image: Array, maps: list[tuple[int, AxisMap]], dtype: np.dtype) -> Array:
    for axis, axis_map in maps:
        windows = np.moveaxis(image, axis, -1)[..., axis_map.sources]
        image = np.moveaxis((windows * axis_map.weights.astype(dtype)).sum(axis=-1), -1, axis)
    return image
