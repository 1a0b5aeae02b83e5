"""Whether a picture was lit from behind, as in bright field, or glows, as in fluorescence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cucim._slides.description import Description
from cucim._slides.kinds import Kind

USUAL_GLASS = 243

_BRIGHTEST_BLACK, _DARKEST_GLASS = 48, 190
_DARK_SHARE_OF_FLUORESCENCE, _LEAST_SHARE_OF_GLASS = 0.3, 0.005
_DARKEST_TINTED_GLASS, _EVEN_GLASS = 180, 3
_BLOCK = 4


def blocks_of(plane: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The mean and the standard deviation of each small square."""
    side = min(_BLOCK, *plane.shape)
    down, across = (it // side for it in plane.shape)
    blocks = plane[: down * side, : across * side].reshape(down, side, across, side)
    return blocks.mean((1, 3)).ravel(), blocks.std((1, 3)).ravel()


def as_bright_field(pixels: NDArray[Any], described: Description) -> NDArray[np.uint8] | None:
    """As 8-bit RGB; or None for fluorescence, and for numbers of any other kind."""
    count = len(described.stored_channel_names)
    is_unexplained = described.kind is Kind.NUMBERS and count in (1, 3)
    if not (described.kind is Kind.RGB or is_unexplained):
        return None
    colours = pixels[..., : min(count, 3)]
    if pixels.dtype == np.uint8 and count > 1:
        return None if _is_dark(colours[::2, ::2]) else _with_glass_for_fill(colours)
    # Nothing says what white is. Glass is even, and brighter than most of what lies on it.
    light = np.nan_to_num(colours.astype(np.float32), posinf=0, neginf=0)
    means, deviations = blocks_of(light.mean(-1))
    glass = np.median(means[deviations <= np.quantile(deviations, 0.1)])
    if glass <= 0 or np.quantile(means, 0.995) > 1.05 * glass or np.median(means) < glass / 2:
        return None
    scaled = np.rint(light * (USUAL_GLASS / glass)).clip(0, 255).astype(np.uint8)
    return np.broadcast_to(scaled, (*pixels.shape[:2], 3))


def _with_glass_for_fill(colours: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Beside the pure white of what was not scanned, tinted glass would pass for pale tissue."""
    samples = colours[::_BLOCK, ::_BLOCK]
    is_fill = ndimage.minimum_filter(samples.min(-1), 3) == 255
    near, nearer = (ndimage.maximum_filter(is_fill, side) for side in (9, 7))
    if not (beside := samples[near & ~nearer]).size:
        return colours
    glass = np.median(beside, axis=0)
    is_even = np.median(np.abs(beside - glass).max(-1)) <= _EVEN_GLASS
    if not is_even or glass.min() < _DARKEST_TINTED_GLASS:
        return colours
    near = near.repeat(_BLOCK, 0).repeat(_BLOCK, 1)[: len(colours), : colours.shape[1]]
    is_white = (colours[..., 0] & colours[..., 1] & colours[..., 2]) == 255
    return np.where((near & is_white)[..., None], glass.astype(np.uint8), colours)


def _is_dark(colours: NDArray[np.uint8]) -> bool:
    red, green, blue = np.moveaxis(colours, -1, 0)
    is_dark = np.maximum(np.maximum(red, green), blue) <= _BRIGHTEST_BLACK
    is_glass = np.minimum(np.minimum(red, green), blue) >= _DARKEST_GLASS
    return is_dark.mean() > _DARK_SHARE_OF_FLUORESCENCE and is_glass.mean() < _LEAST_SHARE_OF_GLASS
