"""Patches with scores, from the arguments of the functions that show them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._slides.reader import SlideReader
from cucim.pathology._door import as_slide
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.patches import Patching, PatchSpec
from cucim.pathology._regions.slides import on_host
from cucim.pathology._saved import SavedPatches, is_saved

_TOLERANCE_OF_JOBS = 0.05
_LEAST_STRIDE = 1 / 8  # of a patch: any locations lie on a grid that is fine enough


class ScoredPatches(NamedTuple):
    spec: PatchSpec
    locations: NDArray[Any]
    scores: NDArray[np.float64]  # a row for each patch

    @classmethod
    def of(
        cls,
        slide: Any,
        locations: Any,
        scores: Any,
        size: int | None,
        mpp: float | None,
        slide_mpp: float | None,
        mpp_tolerance: float | None,
    ) -> "ScoredPatches":
        if is_saved(slide):
            saved = SavedPatches.of(slide)
            saved.check_options(size=size, mpp=mpp, mpp_tolerance=mpp_tolerance)
            if scores is None:
                locations, scores = None, locations
            if scores is None:
                raise TypeError("the scores are missing")
            return cls(
                saved.spec, *_as_table(saved.locations if locations is None else locations, scores)
            )
        if locations is None or scores is None or size is None:
            raise TypeError("give what embed or extract saved, or else locations, scores and size")
        locations, scores = _as_table(locations, scores)
        patching, reader = (
            Patching(size, Sampling(mpp, slide_mpp, mpp_tolerance or 0)),
            as_slide(slide),
        )
        spec = (
            patching.on(reader)
            if mpp_tolerance is not None
            else _spec_of(locations, patching, reader)
        )
        return cls(spec, locations, scores)


def _spec_of(locations: NDArray[Any], patching: Patching, slide: SlideReader) -> PatchSpec:
    """The pixel size is exactly as it was given, unless the grid is that of a level near it."""
    near = replace(patching.sampling, mpp_tolerance=_TOLERANCE_OF_JOBS)
    exact, of_level = patching.on(slide), replace(patching, sampling=near).on(slide)
    if exact.frame.scale == of_level.frame.scale:
        return exact
    return of_level if _stride_of(locations, of_level) > _stride_of(locations, exact) else exact


def _stride_of(locations: NDArray[Any], spec: PatchSpec) -> int:
    """Of the widest grid of such patches that has all the locations, in its pixels; or else 0."""
    axes = [np.unique(it) for it in locations.T]
    for stride in range(spec.size, int(spec.size * _LEAST_STRIDE), -1):
        steps = stride * np.array(spec.frame.scale)
        pairs = zip(axes, steps, strict=True)
        if all((np.floor(np.rint(it / step) * step) == it).all() for it, step in pairs):
            return stride
    return 0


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
