"""Any image as 8-bit RGB or grey, for people to look at."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.description import Description
from cucim._slides.kinds import Kind

# For channels whose file gives no colour. The first is most often DAPI.
_USUAL_COLOURS = (
    (0, 64, 255),
    (0, 255, 0),
    (255, 0, 0),
    (255, 0, 255),
    (0, 255, 255),
    (255, 255, 0),
)
_DARKEST, _BRIGHTEST = 1, 99.8  # percentiles
_NEAR = 0.05  # as a share of the range between those
_DARK_BACKGROUND = 48


def _stretched(values: NDArray[Any]) -> NDArray[np.float32]:
    """From 0 to 1. A few hot or dead pixels, far from all the others, do not set the range."""
    finite = values[np.isfinite(values)].astype(np.float64)
    low, dark, bright, high = (
        np.percentile(finite, (0, _DARKEST, _BRIGHTEST, 100)) if finite.size else [0] * 4
    )
    if margin := _NEAR * (bright - dark):
        low, high = low if dark - low < margin else dark, high if high - bright < margin else bright
    if high <= low:
        return np.full(values.shape, high > 0, np.float32)
    return np.nan_to_num((values - low) / (high - low)).clip(0, 1).astype(np.float32)


def displayable(pixels: NDArray[Any], described: Description) -> NDArray[np.uint8]:
    """Bright-field colours stay as they are. Other channels are stretched, coloured and added."""
    if described.kind is Kind.LABELS:  # neighbouring numbers get unlike colours, and 0 stays black
        return (np.nan_to_num(pixels[..., :1]).astype(np.int64) * (97, 163, 211)).astype(np.uint8)
    count = pixels.shape[-1]
    if count >= 3 and (described.may_be_bright_field or described.is_grey_as_rgba):
        colours = pixels[..., :3]
        is_dark = (
            np.median(colours[::4, ::4].max(axis=-1)) < _DARK_BACKGROUND and np.ptp(colours) > 0
        )
        if pixels.dtype == np.uint8 and not is_dark:
            return colours
        light = _stretched(colours) * 255
    elif count == 1:
        light = _stretched(pixels) * 255
    else:
        given = dict(enumerate(colour for _, colour in described.channel_colours))
        light = np.zeros((*pixels.shape[:-1], 3), np.float32)
        for number in range(count):
            colour = given.get(number) or _USUAL_COLOURS[number % len(_USUAL_COLOURS)]
            light += _stretched(pixels[..., number, np.newaxis]) * np.array(colour, np.float32)
        # Many channels would add up to white.
        light *= 255 / max(255, float(np.percentile(light, _BRIGHTEST)))
    return np.rint(light.clip(0, 255)).astype(np.uint8)
