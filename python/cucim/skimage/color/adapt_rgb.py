"""Makes a filter for grey images take RGB ones, on the GPU and on the host."""

import functools
from collections.abc import Callable
from typing import Any

from cucim._gpu.arrays import Array, array_module, is_on_gpu, to_gpu
from cucim.skimage import color, util

__all__ = ["adapt_rgb", "each_channel", "hsv_value", "is_rgb_like"]

_Filter = Callable[..., Array]


def is_rgb_like(image: Array, channel_axis: int = -1) -> bool:
    """Whether the image is flat, with three or four channels."""
    return len(image.shape) == 3 and image.shape[channel_axis] in (3, 4)


def adapt_rgb(apply_to_rgb: _Filter) -> Callable[[_Filter], _Filter]:
    """A decorator that passes RGB images through `each_channel`, `hsv_value` or the like."""

    def decorate(image_filter: _Filter) -> _Filter:
        @functools.wraps(image_filter)
        def adapted(image: Array, *args: Any, **kwargs: Any) -> Array:
            how = functools.partial(apply_to_rgb, image_filter)
            return (how if is_rgb_like(image) else image_filter)(image, *args, **kwargs)

        return adapted

    return decorate


def each_channel(image_filter: _Filter, image: Array, *args: Any, **kwargs: Any) -> Array:
    """The image with each of its channels filtered alone."""
    image = to_gpu(image) if is_on_gpu(image) else image
    channels = [image_filter(image[..., i], *args, **kwargs) for i in range(image.shape[-1])]
    return array_module(channels[0]).stack(channels, axis=-1)


def hsv_value(image_filter: _Filter, image: Array, *args: Any, **kwargs: Any) -> Array:
    """The RGB image with its brightness filtered, and its hue and saturation kept."""
    image = to_gpu(image) if is_on_gpu(image) else image
    hsv = color.rgb2hsv(image[..., :3])
    hsv[..., 2] = util.img_as_float(image_filter(hsv[..., 2].copy(), *args, **kwargs))
    return color.hsv2rgb(hsv)
