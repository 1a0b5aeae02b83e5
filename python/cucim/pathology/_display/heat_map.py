"""From a score for each patch back to a picture of the slide."""

import json
import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._files import atomic_path
from cucim.pathology._regions.qupath import collection_start, origin_for
from cucim.pathology._regions.slides import thumbnail_sides

from .scored import ScoredPatches

_LONGEST_SIDE = 16384
_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])


def heat_map(
    slide: Any,
    locations: Any = None,
    scores: Any = None,
    size: int | None = None,
    *,
    mpp: float | None = None,
    slide_mpp: float | None = None,
    mpp_tolerance: float | None = None,
    map_size: int = 1024,
) -> NDArray[np.float32]:
    """The mean score of the patches over each pixel of ``slide.thumbnail(map_size)``.

    It is NaN where no patch has a finite score. Several classes give the shape (height, width, C).
    What `embed` or `extract` saved knows its patches, so ``heat_map(outcome, scores)`` is enough.

    Parameters
    ----------
    slide
        An outcome of `embed` or `extract`, or its HDF5 file. For other patches, their slide.
    locations
        The level-0 ``(x, y)`` of N patches, from NumPy, CuPy or PyTorch.
    scores
        One number for each patch, or C of them with the shape (N, C) or (C, N). Axes of length 1
        do not matter, so attention may be given as a model shapes it.
    size, mpp, slide_mpp, mpp_tolerance
        Those that other patches were made with. Without `mpp_tolerance`, the spacing of the
        locations tells whether a level was used as it is.

    Examples
    --------
    >>> heat = heat_map("embeddings/features/slide.h5", attention)
    """
    if not 0 < operator.index(map_size) <= _LONGEST_SIDE:
        raise ValueError(f"map_size must be from 1 to {_LONGEST_SIDE}, not {map_size}")
    spec, locations, scores = ScoredPatches.of(
        slide, locations, scores, size, mpp, slide_mpp, mpp_tolerance
    )
    extent, footprint = np.array(spec.frame.extent), spec.footprint
    sides = thumbnail_sides(extent, map_size)
    if sides.prod() * scores.shape[1] > _LONGEST_SIDE**2:
        raise ValueError(f"a heat map holds up to {_LONGEST_SIDE**2:,} values; lower map_size")

    inside = ((locations < extent) & (locations + footprint > 0)).all(axis=1)
    starts = np.rint(locations[inside] / extent * sides).clip(0, sides - 1).astype(int)
    ends = np.rint((locations[inside] + footprint) / extent * sides).astype(int).clip(starts + 1)
    maps = [_means(np.hstack([starts, ends]), column, sides) for column in scores[inside].T]
    return maps[0] if len(maps) == 1 else np.stack(maps, axis=-1)


def _means(boxes: NDArray[Any], scores: NDArray[Any], sides: NDArray[Any]) -> NDArray[np.float32]:
    totals, counts = np.zeros(sides[::-1]), np.zeros(sides[::-1], np.int32)
    known = np.isfinite(scores)
    for (left, top, right, bottom), score in zip(boxes[known], scores[known], strict=True):
        totals[top:bottom, left:right] += score
        counts[top:bottom, left:right] += 1
    return np.where(counts, totals / counts.clip(1), np.nan).astype(np.float32)


def save_scores(
    path: str | os.PathLike[str],
    slide: Any,
    locations: Any = None,
    scores: Any = None,
    size: int | None = None,
    *,
    mpp: float | None = None,
    slide_mpp: float | None = None,
    mpp_tolerance: float | None = None,
    names: Sequence[str] | None = None,
    origin: str = "bounds",
) -> None:
    """Save patches and their scores as GeoJSON, which QuPath shows as tiles with measurements.

    The parameters that are not listed here are those of `heat_map`.

    Parameters
    ----------
    names
        The name of each score. Where there are several, a tile is classed by its highest.
    origin
        ``"bounds"`` counts from the corner of the scanned area, as QuPath does, and ``"slide"``
        from that of level 0. They differ only on slides such as MRXS and SCN.

    Examples
    --------
    >>> save_scores("attention.geojson", "embeddings/features/slide.h5", attention)
    """
    spec, locations, scores = ScoredPatches.of(
        slide, locations, scores, size, mpp, slide_mpp, mpp_tolerance
    )
    count = scores.shape[1]
    names = names or (["score"] if count == 1 else [f"score {n}" for n in range(count)])
    if len(names) != count or len(set(names)) != count:
        raise ValueError(f"expected {count} different names, not {names}")
    start = origin_for(spec.frame, origin)
    square, corners = _SQUARE * spec.footprint, locations - start

    def feature(corner: NDArray[Any], row: list[float]) -> dict[str, Any]:
        known = {name: it for name, it in zip(names, row, strict=True) if np.isfinite(it)}
        properties: dict[str, Any] = {"objectType": "tile", "measurements": known}
        if count > 1 and known:
            properties["classification"] = {"name": max(known, key=known.__getitem__)}
        geometry = {"type": "Polygon", "coordinates": [(corner + square).round(2).tolist()]}
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    features = ",\n".join(map(json.dumps, map(feature, corners, scores.tolist())))
    with atomic_path(path) as draft:
        draft.write_text(f"{collection_start(start)}\n{features}\n]}}\n", "ascii")
