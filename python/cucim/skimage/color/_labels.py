"""Label images as colour images."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from skimage.color.colorlabel import DEFAULT_COLORS

from cucim._gpu.arrays import Array, cp, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.launch import Source
from cucim.skimage._shared.sample_types import as_float

from ._constants import color_dict

_SOURCE = Source(__file__, "segment_means.cu")
_THREADS = _SOURCE.constant("kPointwiseThreads")


@dispatch("label", "image", single_like="image")
def label2rgb(
    label: Array,
    image: Array | None = None,
    colors: Sequence[Any] | None = None,
    alpha: float = 0.3,
    bg_label: int = 0,
    bg_color: Any = (0, 0, 0),
    image_alpha: float = 1,
    kind: str = "overlay",
    *,
    saturation: float = 0,
    channel_axis: int = -1,
) -> Array:
    """Colour the labels.

    "overlay" cycles through `colors` and lays them over the image with opacity `alpha`; a
    `bg_color` of None leaves the background clear. "avg" gives each label its mean colour.
    """
    if kind not in ("overlay", "avg"):
        raise ValueError(f"kind must be 'overlay' or 'avg', not {kind!r}")
    if image is not None:
        image = cp.moveaxis(image, channel_axis, -1)
        if image.shape not in (label.shape, (*label.shape, 3)):
            raise ValueError(f"the image must be grey or RGB and of the shape {label.shape}")
    if kind == "avg":
        rgb = _mean_colors(label, image, bg_label, bg_color)
    else:
        rgb = _palette_colors(
            label, DEFAULT_COLORS if colors is None else colors, bg_label, bg_color
        )
        if image is not None:
            backdrop = _backdrop(image, image.ndim > label.ndim, saturation, image_alpha)
            rgb = rgb * alpha + backdrop * (1 - alpha)
            if bg_color is None:
                rgb = cp.where((label == bg_label)[..., None], backdrop, rgb)
    return cp.moveaxis(rgb, -1, channel_axis)


def _rgb(color: Any) -> Any:
    return (color_dict[color] if isinstance(color, str) else to_host(color))[:3]


def _palette_colors(label: Array, colors: Sequence[Any], bg_label: int, bg_color: Any) -> Array:
    palette = [*map(_rgb, to_host(colors)), (0, 0, 0) if bg_color is None else _rgb(bg_color)]
    present = cp.unique(label)
    is_object = present != bg_label
    entries = cp.where(is_object, (cp.cumsum(is_object) - 1) % len(colors), len(colors))
    return cp.asarray(np.array(palette, float))[entries][cp.searchsorted(present, label)]


def _backdrop(image: Array, is_rgb: bool, saturation: float, opacity: float) -> Array:
    if not 0 <= saturation <= 1:
        warnings.warn(f"saturation must be in [0, 1], not {saturation}", stacklevel=4)
    image = as_float(image)
    if is_rgb:  # scaling HSV's saturation moves each channel towards the brightest
        value = image.max(axis=-1, keepdims=True)
        image = value + (image - value) * saturation
    return (image if is_rgb else image[..., None]) * opacity + (1 - opacity)


def _mean_colors(label: Array, image: Array | None, bg_label: int, bg_color: Any) -> Array:
    if image is None:
        raise ValueError("kind='avg' needs an image")
    order = cp.argsort(label.ravel())
    present = cp.unique(label)
    ends = cp.searchsorted(label.ravel()[order], present, side="right").astype(np.int64)
    colors = cp.broadcast_to(image.reshape(label.size, -1), (label.size, 3))[order]
    means = cp.empty((present.size, 3), np.float64)
    kernel = _SOURCE.kernel("segment_means", image.dtype)
    kernel(present.size, _THREADS, cp.ascontiguousarray(colors), ends, means)
    background = cp.asarray(np.array(_rgb(bg_color), float))
    means = cp.where((present == bg_label)[:, None], background, means)
    return means.astype(image.dtype)[cp.searchsorted(present, label)]
