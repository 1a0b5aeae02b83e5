"""Zoom about the centre, at the same size."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cucim._gpu.arrays import Array, is_on_gpu
from cucim._gpu.dispatch import on_either_side
from cucim._gpu.geometry import indexed
from cucim._gpu.pointwise import Operations, Places, contiguous

from .._batches import as_channels_first, at_random

Factors = float | Sequence[float] | np.ndarray

_OPERATIONS = Operations(__file__, "zoom.cu")


class _Axis(NamedTuple):
    """Each sample of the scaled axis is the mean of the old ones that it touches."""

    size: int
    scaled: int
    shift: int  # from a sample of the result to the scaled one that it shows

    @classmethod
    def of(cls, size: int, factor: float) -> Self:
        if (scaled := int(size * factor)) < 1:
            raise ValueError(f"the zoom factor leaves nothing of an axis of {size} pixels")
        return cls(size, scaled, int((scaled - size) / 2))

    def sums(self, image: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """On the host, with the number of samples in each."""
        shown = np.clip(np.arange(self.size) + self.shift, 0, self.scaled - 1)[:, None]
        first, end = shown * self.size // self.scaled, -(-(shown + 1) * self.size // self.scaled)
        sources = first + np.arange((end - first).max())
        windows = np.moveaxis(image, axis, -1)[..., np.minimum(sources, end - 1)]
        return np.moveaxis(windows.sum(axis=-1, where=sources < end), -1, axis), end - first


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
    sizes, factors = image.shape[-2:], np.full(2, zoom_factor).tolist()
    down, across = (_Axis.of(size, factor) for size, factor in zip(sizes, factors, strict=True))
    if is_on_gpu(image):
        image = contiguous(image)
        products = ((axis.size + 1) * (axis.scaled + 1) for axis in (down, across))
        index, axes = indexed((*down, *across), max(image.size, *products))
        zoomed = _OPERATIONS("Zoom", image.dtype, index, fields=(image, axes))
        return zoomed.map(Places(image.shape), dtype=image.dtype)
    sums, rows = down.sums(image.astype(np.float64), -2)
    sums, columns = across.sums(sums, -1)
    counts = np.outer(rows, columns)
    return (sums / counts if image.dtype.kind == "f" else sums // counts).astype(image.dtype)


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
