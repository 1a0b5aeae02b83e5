"""From a score for each patch back to a picture of the slide."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._slides import Sampling, SlideLike, as_rgb_slide, as_slide, on_host, thumbnail_sides

_LONGEST_SIDE = 16384
_BLUE_TO_RED = np.array([(40, 60, 170), (70, 190, 220), (250, 225, 70), (200, 20, 30)])


def heat_map(
    slide: SlideLike,
    locations: Any,
    scores: Any,
    size: int,
    *,
    mpp: float | None = None,
    slide_mpp: float | None = None,
    map_size: int = 1024,
) -> NDArray[np.float32]:
    """The mean score of the patches over each pixel of ``slide.thumbnail(map_size)``.

    It is NaN where no patch has a finite score. `locations` and `scores` may come from NumPy,
    CuPy or PyTorch. `size`, `mpp` and `slide_mpp` are those that the patches were made with.
    """
    slide, locations, scores = as_slide(slide), on_host(locations), on_host(scores).astype(float)
    if locations.shape != (scores.size, 2) or scores.shape[:1] != (scores.size,):
        raise ValueError(
            f"expected N locations (x, y) and N scores, not {locations.shape} and {scores.shape}"
        )
    if not 0 < operator.index(map_size) <= _LONGEST_SIDE:
        raise ValueError(f"map_size must be from 1 to {_LONGEST_SIDE}, not {map_size}")
    extent, footprint = np.array(slide.size("XY")), Sampling(size, mpp, slide_mpp).footprint(slide)
    sides = thumbnail_sides(slide, map_size)

    scores = scores.ravel()
    kept = np.isfinite(scores) & ((locations < extent) & (locations + footprint > 0)).all(axis=1)
    starts = np.rint(locations[kept] / extent * sides).clip(0, sides - 1).astype(int)
    ends = np.rint((locations[kept] + footprint) / extent * sides).astype(int).clip(starts + 1)
    totals, counts = np.zeros(sides[::-1]), np.zeros(sides[::-1], np.int32)
    for (left, top), (right, bottom), score in zip(starts, ends, scores[kept], strict=True):
        totals[top:bottom, left:right] += score
        counts[top:bottom, left:right] += 1
    return np.where(counts, totals / counts.clip(1), np.nan).astype(np.float32)


def heat_map_overlay(
    slide: SlideLike, heat: Any, *, limits: tuple[float, float] | None = None, opacity: float = 0.5
) -> NDArray[np.uint8]:
    """An RGB picture of the slide under a `heat_map`, which runs from blue to red.

    `limits` are the scores of those two colours; by default the lowest and the highest.
    """
    slide, heat = as_rgb_slide(slide), on_host(heat).astype(float)
    if heat.ndim != 2 or not heat.size:
        raise ValueError(f"a heat map must be a 2-D array, and this has shape {heat.shape}")
    if not 0 <= opacity <= 1:
        raise ValueError(f"opacity must be from 0 to 1, not {opacity}")
    if limits is not None and not limits[0] < limits[1]:
        raise ValueError(f"limits must be a lower and a higher score, not {limits}")
    picture = np.array(slide.thumbnail(max(heat.shape)))[..., :3].copy()
    if picture.shape[:2] != heat.shape:
        raise ValueError(f"a heat map of shape {heat.shape} does not span {slide.path}")
    known = np.isfinite(heat)
    if known.any():
        scores = heat[known]
        low, high = (scores.min(), scores.max()) if limits is None else limits
        shares = (scores - low) / (high - low) if high > low else np.full_like(scores, 0.5)
        stops = np.linspace(0, 1, len(_BLUE_TO_RED))
        colours = np.column_stack([np.interp(shares, stops, ramp) for ramp in _BLUE_TO_RED.T])
        picture[known] = np.rint(picture[known] * (1 - opacity) + colours * opacity)
    return picture
