"""From a score for each patch back to a picture of the slide."""

import json
import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._files import atomic_path
from cucim.pathology._regions.slides import (
    Sampling,
    SlideLike,
    as_rgb_slide,
    as_slide,
    on_host,
    scanned_origin,
    thumbnail_sides,
)

_LONGEST_SIDE = 16384
_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
_BLUE_TO_RED = np.array([(40, 60, 170), (70, 190, 220), (250, 225, 70), (200, 20, 30)])


def heat_map(
    slide: SlideLike,
    locations: Any,
    scores: Any,
    size: int,
    *,
    mpp: float | None = None,
    slide_mpp: float | None = None,
    mpp_tolerance: float = 0,
    map_size: int = 1024,
) -> NDArray[np.float32]:
    """The mean score of the patches over each pixel of ``slide.thumbnail(map_size)``.

    It is NaN where no patch has a finite score. Several classes give the shape (height, width, C).

    Parameters
    ----------
    locations
        The level-0 ``(x, y)`` of N patches, from NumPy, CuPy or PyTorch.
    scores
        One number for each patch, or C of them with the shape (N, C) or (C, N). Axes of length 1
        do not matter, so attention may be given as a model shapes it.
    size, mpp, slide_mpp, mpp_tolerance
        Those that the patches were made with.

    Examples
    --------
    >>> heat = heat_map("slide.svs", locations, attention, 224, mpp=0.5)
    """
    slide, (locations, scores) = as_slide(slide), _as_table(locations, scores)
    if not 0 < operator.index(map_size) <= _LONGEST_SIDE:
        raise ValueError(f"map_size must be from 1 to {_LONGEST_SIDE}, not {map_size}")
    footprint = Sampling(size, mpp, slide_mpp, mpp_tolerance).footprint(slide)
    extent, sides = np.array(slide.size("XY")), thumbnail_sides(slide, map_size)
    if sides.prod() * scores.shape[1] > _LONGEST_SIDE**2:
        raise ValueError(f"a heat map holds up to {_LONGEST_SIDE**2:,} values; lower map_size")

    inside = ((locations < extent) & (locations + footprint > 0)).all(axis=1)
    starts = np.rint(locations[inside] / extent * sides).clip(0, sides - 1).astype(int)
    ends = np.rint((locations[inside] + footprint) / extent * sides).astype(int).clip(starts + 1)
    maps = [_means(np.hstack([starts, ends]), column, sides) for column in scores[inside].T]
    return maps[0] if len(maps) == 1 else np.stack(maps, axis=-1)


def _as_table(locations: Any, scores: Any) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """The scores get a row for each patch."""
    locations, scores = on_host(locations), on_host(scores).astype(float)
    if locations.ndim == 2 and locations.shape[1] == 2:
        count, table = len(locations), np.atleast_2d(scores.squeeze())
        for rows in (table, table.T) if scores.ndim > 1 else (table.T,):
            if rows.ndim == 2 and len(rows) == count and rows.shape[1]:
                return locations, rows
    raise ValueError(
        f"expected N locations (x, y) and N scores, or N for each class, not {locations.shape} "
        f"and {scores.shape}"
    )


def _means(boxes: NDArray[Any], scores: NDArray[Any], sides: NDArray[Any]) -> NDArray[np.float32]:
    totals, counts = np.zeros(sides[::-1]), np.zeros(sides[::-1], np.int32)
    known = np.isfinite(scores)
    for (left, top, right, bottom), score in zip(boxes[known], scores[known], strict=True):
        totals[top:bottom, left:right] += score
        counts[top:bottom, left:right] += 1
    return np.where(counts, totals / counts.clip(1), np.nan).astype(np.float32)


def save_scores(
    path: str | os.PathLike[str],
    slide: SlideLike,
    locations: Any,
    scores: Any,
    size: int,
    *,
    mpp: float | None = None,
    slide_mpp: float | None = None,
    mpp_tolerance: float = 0.05,
    names: Sequence[str] | None = None,
    origin: str = "bounds",
) -> None:
    """Save patches and their scores as GeoJSON, which QuPath shows as tiles with measurements.

    The parameters that are not listed here are those of `heat_map`. The default of `mpp_tolerance`
    is that of `embed`; give 0 for patches that were made without one.

    Parameters
    ----------
    names
        The name of each score. Where there are several, a tile is classed by its highest.
    origin
        ``"bounds"`` counts from the corner of the scanned area, as QuPath does, and ``"slide"``
        from that of level 0. They differ only on slides such as MRXS and SCN.

    Examples
    --------
    >>> save_scores("attention.geojson", "slide.svs", locations, attention, 224, mpp=0.5)
    """
    slide, (locations, scores) = as_slide(slide), _as_table(locations, scores)
    count = scores.shape[1]
    names = names or (["score"] if count == 1 else [f"score {n}" for n in range(count)])
    if len(names) != count or len(set(names)) != count:
        raise ValueError(f"expected {count} different names, not {names}")
    if origin not in ("bounds", "slide"):
        raise ValueError(f"origin must be 'bounds' or 'slide', not {origin!r}")
    square = _SQUARE * Sampling(size, mpp, slide_mpp, mpp_tolerance).footprint(slide)
    corners = locations - (scanned_origin(slide) if origin == "bounds" else np.zeros(2))

    def feature(corner: NDArray[Any], row: list[float]) -> dict[str, Any]:
        known = {name: it for name, it in zip(names, row, strict=True) if np.isfinite(it)}
        properties: dict[str, Any] = {"objectType": "tile", "measurements": known}
        if count > 1 and known:
            properties["classification"] = {"name": max(known, key=known.__getitem__)}
        geometry = {"type": "Polygon", "coordinates": [(corner + square).round(2).tolist()]}
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    features = [*map(feature, corners, scores.tolist())]
    with atomic_path(Path(path)) as draft:
        draft.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "ascii")


def heat_map_overlay(
    slide: SlideLike, heat: Any, *, limits: tuple[float, float] | None = None, opacity: float = 0.5
) -> NDArray[np.uint8]:
    """An RGB picture of the slide under a `heat_map`, which runs from blue to red.

    Parameters
    ----------
    heat
        One map from `heat_map`. Of the maps of several classes, choose one as ``heat[..., n]``.
    limits
        The scores that are drawn blue and red. The default is the lowest and the highest.
    opacity
        How much the colours cover the slide, from 0 to 1.

    Examples
    --------
    >>> Image.fromarray(heat_map_overlay("slide.svs", heat, limits=(0, 1))).save("heat.jpg")
    """
    slide, heat = as_rgb_slide(slide), on_host(heat).astype(float)
    if heat.ndim != 2 or not heat.size:
        raise ValueError(
            f"a heat map must be a 2-D array, and this has shape {heat.shape}; "
            "of several classes, choose one as heat[..., n]"
        )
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
