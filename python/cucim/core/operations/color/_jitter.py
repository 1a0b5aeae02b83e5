"""Random changes of brightness, contrast, saturation and hue."""

import enum
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageEnhance

from cucim._gpu.arrays import Array, contiguous, cp, is_on_gpu
from cucim._gpu.dispatch import on_either_side
from cucim._gpu.launch import Source, ceil_div
from cucim._gpu.pointwise import cast

from .._batches import as_channels_first, draw_choices

Spread = float | Sequence[float]

_SOURCE = Source("pointwise.cuh", "augmentation.cu", exact=True)
_PIXELS_PER_BLOCK = 256 * 4 * 4  # kPointwiseThreads * kJitterRun * kRunsPerThread


class _Adjustment(enum.IntEnum):
    NONE = 0
    BRIGHTNESS = 1
    CONTRAST = 2
    SATURATION = 3
    HUE = 4


_Ranges = dict[_Adjustment, tuple[float, float]]
_STEP = np.dtype([("adjustment", np.int32), ("amount", np.float32)])
_ENHANCERS = {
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
    """Make the four changes by random amounts, in a random order, drawn anew for each image.

    The image is RGB from 0 to 255, (3, H, W) or (N, 3, H, W). Each spread is a (least, greatest)
    pair, or the greatest distance from no change: from a factor of 1, or for hue from 0 turns.
    The draws come from NumPy's global generator.
    """
    return _jitter(_as_rgb(img), _ranges(brightness, contrast, saturation, hue), np.True_)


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
    """`color_jitter` with probability `prob`, for each image of a batch unless `whole_batch`."""
    image, ranges = _as_rgb(img), _ranges(brightness, contrast, saturation, hue)
    chosen = draw_choices(image, prob, whole_batch)
    return _jitter(image, ranges, chosen) if chosen.any() else image


def _as_rgb(img: Array) -> Array:
    image = as_channels_first(img)
    if image.shape[-3] != 3:
        raise ValueError(f"colour jitter needs 3 channels first, not the shape {image.shape}")
    return image


def _ranges(*spreads: Spread) -> _Ranges:
    """The range of each adjustment that changes anything."""
    ranges = {}
    for adjustment, spread in zip(list(_Adjustment)[1:], spreads, strict=True):
        name = adjustment.name.lower()
        neutral, least, greatest = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
        if isinstance(spread, int | float | np.number):
            low, high = neutral - spread, neutral + spread
            low = low if name == "hue" else max(low, 0)
        elif isinstance(spread, tuple | list) and len(spread) == 2:
            low, high = spread
        else:
            raise TypeError(f"{name} must be a number or a pair, not {spread!r}")
        if not least <= low <= high <= greatest:
            raise ValueError(f"{name} must span a range within {least} to {greatest}: {spread}")
        if not low == high == neutral:
            ranges[adjustment] = float(low), float(high)
    return ranges


def _draw_plan(ranges: _Ranges) -> list[tuple[int, float]]:
    order = (np.random.permutation(4) + 1).tolist()
    amounts = {adjustment: np.random.uniform(*ends) for adjustment, ends in ranges.items()}
    if _Adjustment.HUE in amounts:
        amounts[_Adjustment.HUE] = int(amounts[_Adjustment.HUE] * 255)
    return [(one, amounts[one]) if one in amounts else (0, 0) for one in order]


def _jitter(image: Array, ranges: _Ranges, chosen: Array) -> Array:
    if image.size == 0:
        return image.copy()
    batch = image if image.ndim == 4 else image[None]
    steps = np.zeros((len(batch), 4), _STEP)
    for i in np.flatnonzero(np.ones(len(batch), bool) & chosen):
        steps[i] = _draw_plan(ranges)
    if is_on_gpu(image):
        return cast(_on_gpu(batch, steps), image.dtype).reshape(image.shape)
    return np.stack(list(map(_on_host, batch, steps))).astype(image.dtype).reshape(image.shape)


def _on_gpu(batch: Array, plans: np.ndarray) -> Array:
    if batch.dtype.kind in "iu" and batch.dtype != np.uint8:
        batch = cast(batch, np.float32)  # so that it saturates
    batch = contiguous(cast(batch, np.uint8))
    out, grey_sums = cp.empty(batch.shape, np.uint8), cp.zeros(len(batch), np.uint64)
    pixels = math.prod(batch.shape[2:])
    blocks, aligned = ceil_div(pixels, _PIXELS_PER_BLOCK), (pixels | batch.data.ptr) % 4 == 0
    layout = pixels, aligned, np.uint32(blocks), cp.asarray(plans.view(np.int64)), grey_sums
    kernel = _SOURCE.kernel("jitter")
    if (plans["adjustment"] == _Adjustment.CONTRAST).any():
        kernel(len(batch) * blocks, 256, batch, None, *layout)
    kernel(len(batch) * blocks, 256, batch, out, *layout)
    return out


def _on_host(image: np.ndarray, plan: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(np.moveaxis(image.clip(0, 255).astype(np.uint8), 0, -1))
    for adjustment, amount in plan.tolist():
        if adjustment == _Adjustment.HUE:
            hue, *others = picture.convert("HSV").split()
            turned = hue.point([(level + int(amount)) % 256 for level in range(256)])
            picture = Image.merge("HSV", [turned, *others]).convert("RGB")
        elif adjustment:
            picture = _ENHANCERS[adjustment](picture).enhance(amount)
    return np.moveaxis(np.asarray(picture), -1, 0)
