"""Random changes of brightness, contrast, saturation and hue."""

import enum
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageEnhance

from cucim._gpu.arrays import Array, cp, is_on_gpu
from cucim._gpu.dispatch import on_either_side
from cucim._gpu.launch import Source, ceil_div, struct
from cucim._gpu.pointwise import cast, contiguous

from .._batches import as_channels_first, draw_choices

Spread = float | Sequence[float]

_SOURCE = Source(__file__, "jitter.cu", exact=True)
_THREADS = _SOURCE.constant("kPointwiseThreads")
_RUN = _SOURCE.constant("kJitterRun")
_IMAGES_PER_LAUNCH = _SOURCE.constant("kImagesPerLaunch")
_MOST_BLOCKS_PER_IMAGE = 4096


class _Adjustment(enum.IntEnum):
    NONE = _SOURCE.constant("Adjustment::none")
    BRIGHTNESS = _SOURCE.constant("Adjustment::brightness")
    CONTRAST = _SOURCE.constant("Adjustment::contrast")
    SATURATION = _SOURCE.constant("Adjustment::saturation")
    HUE = _SOURCE.constant("Adjustment::hue")


_Ranges = dict[_Adjustment, tuple[float, float]]
_Plan = list[tuple[int, float]]  # four adjustments, each with its amount
_NO_STEP: tuple[int, float] = _Adjustment.NONE, 0.0
_STEP = np.dtype([("adjustment", np.int32), ("amount", np.float32)])
_LIMITS = (  # the neutral, least and greatest amount
    (_Adjustment.BRIGHTNESS, 1, 0, math.inf),
    (_Adjustment.CONTRAST, 1, 0, math.inf),
    (_Adjustment.SATURATION, 1, 0, math.inf),
    (_Adjustment.HUE, 0, -0.5, 0.5),
)
_ENHANCERS: dict[int, type] = {
    _Adjustment.BRIGHTNESS: ImageEnhance.Brightness,
    _Adjustment.CONTRAST: ImageEnhance.Contrast,
    _Adjustment.SATURATION: ImageEnhance.Color,
}


@on_either_side
def color_jitter(
    img: Array,
    brightness: Spread = 0,
    contrast: Spread = 0,
    saturation: Spread = 0,
    hue: Spread = 0,
) -> Array:
    """Change brightness, contrast, saturation and hue by random amounts, in a random order.

    The draws come from NumPy's global generator, anew for each image.

    Parameters
    ----------
    img
        RGB from 0 to 255, as (3, H, W) or (N, 3, H, W).
    brightness, contrast, saturation
        A (least, greatest) factor, or the greatest distance from a factor of 1.
    hue
        A (least, greatest) share of a turn, or the greatest distance from 0.

    Examples
    --------
    >>> grey = np.full((3, 1, 1), 100, np.uint8)
    >>> color_jitter(grey, brightness=(1.5, 1.5)).ravel()
    array([150, 150, 150], dtype=uint8)
    """
    return _jitter(_as_rgb(img), _ranges(brightness, contrast, saturation, hue), [True])


@on_either_side
def rand_color_jitter(
    img: Array,
    brightness: Spread = 0,
    contrast: Spread = 0,
    saturation: Spread = 0,
    hue: Spread = 0,
    prob: float = 0.1,
    whole_batch: bool = False,
) -> Array:
    """`color_jitter` of some images, which are chosen at random.

    Parameters
    ----------
    img
        RGB from 0 to 255, as (3, H, W) or (N, 3, H, W).
    brightness, contrast, saturation
        A (least, greatest) factor, or the greatest distance from a factor of 1.
    hue
        A (least, greatest) share of a turn, or the greatest distance from 0.
    prob
        The chance that an image is changed.
    whole_batch
        Whether one draw decides for the whole batch, instead of one for each image.

    Examples
    --------
    >>> batch = np.full((8, 3, 16, 16), 100, np.uint8)
    >>> rand_color_jitter(batch, brightness=0.2, hue=0.05, prob=0.5).shape
    (8, 3, 16, 16)
    """
    image, ranges = _as_rgb(img), _ranges(brightness, contrast, saturation, hue)
    chosen = draw_choices(image, prob, whole_batch)
    return _jitter(image, ranges, chosen.tolist()) if chosen.any() else image


def _as_rgb(img: Array) -> Array:
    image = as_channels_first(img)
    if image.shape[-3] != 3:
        raise ValueError(f"colour jitter needs 3 channels first, not the shape {image.shape}")
    return image


def _ranges(*spreads: Spread) -> _Ranges:
    """The range of each adjustment that changes anything."""
    ranges = {}
    for (adjustment, neutral, least, greatest), spread in zip(_LIMITS, spreads, strict=True):
        if isinstance(spread, int | float | np.number):
            low, high = max(neutral - spread, least), neutral + spread
        elif isinstance(spread, tuple | list) and len(spread) == 2:
            low, high = spread
        else:
            raise TypeError(f"{adjustment.name.lower()} must be a number or a pair, not {spread!r}")
        if not least <= low <= high <= greatest:
            name = adjustment.name.lower()
            raise ValueError(f"{name} must span a range within {least} to {greatest}: {spread}")
        if not low == high == neutral:
            ranges[adjustment] = float(low), float(high)
    return ranges


def _draw_plan(ranges: _Ranges) -> _Plan:
    order = [1, 2, 3, 4]
    np.random.shuffle(order)
    amounts: dict[int, float] = {
        adjustment: np.random.uniform(*ends) for adjustment, ends in ranges.items()
    }
    if _Adjustment.HUE in amounts:
        amounts[_Adjustment.HUE] = int(amounts[_Adjustment.HUE] * 255)
    return [(one, amounts[one]) if one in amounts else _NO_STEP for one in order]


def _jitter(image: Array, ranges: _Ranges, chosen: list[bool]) -> Array:
    """`chosen` has an answer for each image of a batch, or one for all."""
    if image.size == 0:
        return image.copy()
    answers = chosen * (math.prod(image.shape[:-3]) // len(chosen))
    plans = [_draw_plan(ranges) if yes else [_NO_STEP] * 4 for yes in answers]
    if is_on_gpu(image):
        return cast(_on_gpu(image, plans, _Adjustment.CONTRAST in ranges), image.dtype)
    batch = image if image.ndim == 4 else image[None]
    return np.stack(list(map(_on_host, batch, plans))).astype(image.dtype).reshape(image.shape)


def _on_gpu(images: Array, plans: list[_Plan], needs_mean_grey: bool) -> Array:
    if images.dtype.kind in "iu" and images.dtype != np.uint8:
        images = cast(images, np.float32)  # so that it saturates
    images = contiguous(cast(images, np.uint8))
    out, grey_sums = cp.ndarray(images.shape, np.uint8), cp.zeros(len(plans), np.uint64)
    pixels = math.prod(images.shape[-2:])
    blocks = min(ceil_div(pixels, _THREADS * _RUN), _MOST_BLOCKS_PER_IMAGE)
    layout = pixels, (pixels | images.data.ptr) % _RUN == 0, np.uint32(blocks)
    kernel = _SOURCE.kernel("jitter")
    for first in range(0, len(plans), _IMAGES_PER_LAUNCH):
        group = plans[first : first + _IMAGES_PER_LAUNCH]
        steps = np.zeros((_IMAGES_PER_LAUNCH, 4), _STEP)
        steps[: len(group)] = group
        arguments = images, out, *layout, first, struct(steps), grey_sums
        kernel(len(group) * blocks, _THREADS, *arguments, False)
        if needs_mean_grey:
            kernel(len(group) * blocks, _THREADS, *arguments, True)
    return out


def _on_host(image: np.ndarray, plan: _Plan) -> np.ndarray:
    picture = Image.fromarray(np.moveaxis(image.clip(0, 255).astype(np.uint8), 0, -1))
    for adjustment, amount in plan:
        if adjustment == _Adjustment.HUE:
            hue, *others = picture.convert("HSV").split()
            turned = hue.point([(level + int(amount)) % 256 for level in range(256)])
            picture = Image.merge("HSV", [turned, *others]).convert("RGB")
        elif adjustment:
            picture = _ENHANCERS[adjustment](picture).enhance(amount)
    return np.moveaxis(np.asarray(picture), -1, 0)
