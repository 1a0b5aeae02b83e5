"""Tissue as what glows above the background, in any channel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .lighting import blocks_of
from .overview import Mask

_GAP_MICRONS, _GAP_PIXELS = 100, (9, 25)  # between cells that belong to one piece
_DEVIATIONS_ABOVE_NOISE = 5
_FAINTEST, _DIM = 0.005, 0.1  # of the way from the background to the brightest
_ROUNDING = 0.6  # the noise that whole numbers can hide
_SHADING = 0.15  # of the background's level
_EVEN = 0.05  # the most that a background varies, as a share of its level


def glowing_tissue(pixels: NDArray[Any], microns: float | None) -> Mask:
    """A picture in which nothing stands out may be tissue from edge to edge, and is all kept."""
    glows, is_scanned = np.zeros((2, *pixels.shape[:2]), bool)
    for channel in np.moveaxis(pixels, -1, 0):
        plane = np.nan_to_num(channel.astype(np.float32), posinf=0, neginf=0)
        glows |= _glows(plane, _ROUNDING if pixels.dtype.kind in "iu" else 0)
        is_scanned |= plane != 0
    gap = int(np.clip(_GAP_MICRONS / (microns or np.inf), *_GAP_PIXELS)) | 1
    kept = glows if glows.any() else is_scanned
    closed: Mask = ndimage.minimum_filter(ndimage.maximum_filter(kept, gap), gap)
    return closed


def _glows(plane: NDArray[np.float32], rounding: float) -> Mask:
    """What is dim must have structure too, which the halo around bright tissue lacks."""
    level, noise, brightest = _background_and_brightest(plane)
    signal = ndimage.uniform_filter(plane, 3) - level
    # A mean of nine pixels has a third of their noise.
    least = max(_DEVIATIONS_ABOVE_NOISE * max(noise, rounding) / 3, _FAINTEST * (brightest - level))
    unevenness = np.abs(signal - ndimage.uniform_filter(signal, 9))
    has_structure = ndimage.uniform_filter(unevenness, 3) > np.maximum(least / 2, signal / 10)
    is_bright = signal > max(2 * least, _DIM * (brightest - level), _SHADING * level)
    return np.asarray((signal > least) & (is_bright | has_structure))


def _background_and_brightest(plane: NDArray[np.float32]) -> tuple[float, float, float]:
    """The background's level and noise, and the brightest level but for hot spots."""
    means, deviations = blocks_of(plane)
    brightest = np.quantile(means, 0.995)
    is_background = means <= np.quantile(means, 0.02)
    # What was not scanned is 0, and is not the background if the dimmest of the rest is even.
    if not means[is_background].any() and (is_lit := means > 0).any():
        low, high = np.quantile(means[is_lit], (0.05, 0.3))
        is_dim = is_lit & (means <= high)
        noise = np.median(deviations[is_dim])
        if noise and high - low < max(noise / 2, _EVEN * high) and high < brightest / 2:
            is_background = is_dim
    return np.median(means[is_background]), np.median(deviations[is_background]), brightest
