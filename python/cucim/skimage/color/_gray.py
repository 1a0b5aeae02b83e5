"""Adding and removing channels: grey, RGB and RGBA."""

import warnings

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike
from skimage.color import colorconv

from cucim._gpu.arrays import Array, device_constant, is_on_gpu, to_gpu, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import intensity_range
from cucim._gpu.pointwise import Operation, Operations

from ._steps import affine, convert, step

_repeat = Operations(__file__, "pointwise.cuh")("Identity")  # a single value goes to every channel


@dispatch("rgb")
def rgb2gray(rgb: Array, *, channel_axis: int = -1) -> Array:
    """The luminance of an RGB image, with the weights 0.2125, 0.7154 and 0.0721."""
    return convert(rgb, channel_axis, _luminance, channels=(3, 0))


@dispatch("rgba")
def rgba2rgb(rgba: Array, background: ArrayLike = (1, 1, 1), *, channel_axis: int = -1) -> Array:
    """Blend an RGBA image over a `background` colour of three values in [0, 1]."""
    color = tuple(np.ravel(to_host(background)).tolist())
    if len(color) != 3 or min(color) < 0 or max(color) > 1:
        raise ValueError(f"background must be three values between 0 and 1, not {color}")
    return convert(rgba, channel_axis, _blend, color, channels=(4, 3))


@dispatch("image")
def gray2rgb(image: Array, *, channel_axis: int = -1) -> Array:
    """The image three times over, along a new axis."""
    axis = normalize_axis_index(channel_axis, image.ndim + 1)
    return _repeat.map(image, dtype=image.dtype, channels=3, axis=axis)


@dispatch("image", gpu_only=("check_alpha",))
def gray2rgba(
    image: Array,
    alpha: ArrayLike | None = None,
    *,
    channel_axis: int = -1,
    check_alpha: bool = True,
) -> Array:
    """The image three times over and `alpha`, by default opaque, along a new axis.

    `check_alpha` warns if the image's type cannot hold `alpha`.
    """
    alpha = intensity_range(image.dtype)[1] if alpha is None else alpha
    given = to_gpu(alpha) if is_on_gpu(alpha) else np.asarray(alpha)
    opacity = given.astype(image.dtype)
    if check_alpha and not (opacity == given).all():
        warnings.warn(f"alpha has values that an image of {image.dtype} cannot hold", stacklevel=3)
    opacity = to_gpu(opacity) if is_on_gpu(opacity) else device_constant(np.asarray(opacity))
    if np.broadcast_shapes(opacity.shape, image.shape) != image.shape:
        raise ValueError(f"alpha of shape {opacity.shape} does not fit an image of {image.shape}")
    axis = normalize_axis_index(channel_axis, image.ndim + 1)
    return step("WithAlpha").map(image, opacity, dtype=image.dtype, channels=4, axis=axis)


def _luminance(real: np.dtype) -> list[Operation]:
    return [affine(real, colorconv.gray_from_rgb[0])]


def _blend(real: np.dtype, background: tuple[float, ...]) -> list[Operation]:
    return [step("OverBackground", real, fields=(np.array(background, real),))]
