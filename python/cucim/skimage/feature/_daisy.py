"""DAISY descriptors: histograms of gradient directions, on rings around each point of a grid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.geometry import coordinates
from cucim._gpu.pointwise import contiguous
from cucim.skimage._shared.checks import require_2d
from cucim.skimage._shared.sample_types import as_float
from cucim.skimage.filters._smoothing import gaussian

from ._hog import SOURCE


class _Petal(NamedTuple):
    """Where one histogram is taken, relative to the descriptor's centre."""

    ring: int  # 0 is the centre
    down: int
    across: int


@dispatch("image")
def daisy(
    image: Array,
    step: int = 4,
    radius: int = 15,
    rings: int = 3,
    histograms: int = 8,
    orientations: int = 8,
    normalization: str = "l1",
    sigmas: Sequence[float] | None = None,
    ring_radii: Sequence[int] | None = None,
    visualize: bool = False,
) -> Array:
    """A grid of descriptors, `step` apart and `radius` from the edges. `visualize` adds a picture.

    `normalization` is "l1" or "l2" of the whole descriptor, "daisy" (of each histogram) or "off".
    """
    if normalization not in ("l1", "l2", "daisy", "off"):
        raise ValueError(f'normalization must be "l1", "l2", "daisy" or "off": {normalization!r}')
    if sigmas is not None and ring_radii is not None and len(sigmas) != len(ring_radii) + 1:
        raise ValueError("give one sigma more than there are ring_radii")
    if ring_radii is not None:
        rings, radius = len(ring_radii), ring_radii[-1]
    rings = rings if sigmas is None else len(sigmas) - 1
    even_radii = [radius * (ring + 1) / rings for ring in range(rings)]
    widths = [one / 2 for one in even_radii] if sigmas is None else list(sigmas)
    widths.insert(0, widths[0])  # as in scikit-image, the centre takes the first ring's
    radii = even_radii if ring_radii is None else ring_radii
    if min(require_2d(image).shape) < 2 * radius or max(radii) > radius:
        raise ValueError(f"the rings must lie within radius {radius}, and that within the image")
    turns = [2 * math.pi * i / histograms for i in range(histograms)]
    petals = [_Petal(0, 0, 0)] + [
        _Petal(ring, round(distance * math.sin(turn)), round(distance * math.cos(turn)))
        for ring, distance in enumerate(radii, 1)
        for turn in turns
    ]

    image = contiguous(as_float(image))
    planes = cp.empty((orientations, *image.shape), image.dtype)
    SOURCE.kernel("spread_over_directions", image.dtype).over(
        image.size, image, coordinates(image.shape), np.int32(orientations), planes
    )
    height, width = (size - 2 * radius for size in image.shape)
    grid = len(range(0, height, step)), len(range(0, width, step))
    out = cp.empty((*grid, len(petals), orientations), image.dtype)
    for ring in range(rings + 1):
        smooth = gaussian(planes, widths[ring], "reflect", channel_axis=0).transpose(1, 2, 0)
        for i, petal in enumerate(petals):
            if petal.ring == ring:
                moved = smooth[radius + petal.down :, radius + petal.across :]
                out[:, :, i] = moved[:height:step, :width:step]
    if normalization != "off":
        out += 1e-10
        axes = 3 if normalization == "daisy" else (2, 3)
        sums = (out if normalization == "l1" else out * out).sum(axis=axes, keepdims=True)
        out /= sums if normalization == "l1" else cp.sqrt(sums)
    descriptors = out.reshape(*grid, len(petals) * orientations)
    if not visualize:
        return descriptors
    overlay = cp.asarray(_overlay(out.get(), petals, widths, image.shape, radius, step), out.dtype)
    return descriptors, overlay[..., :3] + overlay[..., 3:] * image[..., None]


def _overlay(
    descriptors: np.ndarray,
    petals: list[_Petal],
    widths: list[float],
    shape: tuple[int, ...],
    margin: int,
    step: int,
) -> np.ndarray:
    """A circle and spokes for each histogram: their colour, and how much shows through them."""
    from skimage import draw

    canvas = np.zeros((*shape, 4)) + np.array([0, 0, 0, 1])
    angles = 2 * np.arange(descriptors.shape[-1]) * np.pi / descriptors.shape[-1] - np.pi
    for row, column in np.ndindex(descriptors.shape[:2]):
        shares = descriptors[row, column] / descriptors[row, column].max()
        for petal, lengths in zip(petals, shares, strict=True):
            y, x = margin + row * step + petal.down, margin + column * step + petal.across
            outward, width = petal.ring / petals[-1].ring, widths[petal.ring]
            color = 1 - outward, petal.ring > 0, outward, 0
            tips = y + width * lengths * np.sin(angles), x + width * lengths * np.cos(angles)
            spokes = (draw.line_aa(y, x, *tip) for tip in np.transpose(tips).astype(int))
            for *pixels, opacity in (draw.circle_perimeter_aa(y, x, int(width)), *spokes):
                draw.set_color(canvas, pixels, color, opacity)
    return canvas
