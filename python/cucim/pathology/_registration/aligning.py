"""From a search, through an affine fit, to a field: each step on windows finer than the last's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._slides.point_map import PointMap, Points, between_nodes
from cucim._warnings import warn

from .fitting import SIMILAR, affine_between, with_better_affine, with_better_field
from .matching import WINDOW, FixedWindows, Matches
from .pictures import Section, SignalReader
from .search import Bounds, box_of, likely_poses, tissue_in
from .threads import in_threads

_MODELS = "rigid", "affine", "elastic"

_SPANS = 128, 256, 384, 512  # how many of the windows' pixels span the tissue
_NEAR, _FAR = 6, 12  # how far a window is looked for
_LEAST_OVERLAP = 0.2  # of the smaller tissue
_LEAST_SCORE, _LEAST_SCORE_TO_REFINE, _LUCK = 0.13, 0.2, 1.3
_OTHER_RATIOS = 1, 2, 1 / 2, 1.4, 1 / 1.4, 4, 1 / 4  # of pixel sizes
_FEWEST_WINDOWS, _FEW_WINDOWS, _MANY_WINDOWS, _MOST_WINDOWS = 120, 600, 1000, 2500
_CELLS, _MOST_CELLS = 128, 320  # of the field, along the fixed slide
_LARGEST_STEP, _FINE_ENOUGH = 4, 1.3  # from one scale to the next; of the finest scale


class RegistrationError(RuntimeError):
    """The two slides could not be registered."""


class Alignment(NamedTuple):
    transform: PointMap
    score: float
    agreement: NDArray[np.float32]


class _Pose(NamedTuple):
    transform: PointMap
    score: float
    is_good: bool


@dataclass(frozen=True)
class _Aligning:
    """Of the overviews, in their own pixels."""

    fixed: SignalReader
    moving: SignalReader
    tissue: NDArray[np.bool_]
    boxes: tuple[Bounds, Bounds]
    model: str

    def searched(self, ratio: float) -> _Pose:
        windows = self.windows(_SPANS[0], ratio, _FEWEST_WINDOWS)

        def tried(affine: NDArray[Any]) -> tuple[float, PointMap]:
            transform = self._fitted(PointMap.of_affine(affine, self.fixed.extent), windows)
            return windows.matched(self.moving, transform, _NEAR).weights.sum(), transform

        poses = in_threads(tried, likely_poses(self.fixed, self.moving, self.boxes, ratio))
        return self.judged(max(poses, key=lambda it: it[0])[1].affine)

    def judged(self, affine: NDArray[Any]) -> _Pose:
        """It is judged as an affine map, which cannot bend to fit what agrees by chance."""
        transform = PointMap.of_affine(affine, self.fixed.extent, _CELLS)
        for span in _SPANS[:2]:
            windows = self.windows(span, transform.scale, _FEW_WINDOWS)
            transform = self._fitted(transform, windows)
        matches = windows.matched(self.moving, transform, _FAR)
        area = np.isfinite(matches.agrees).sum() * matches.step**2
        least = _LEAST_OVERLAP * min(self.boxes[0].area, self.boxes[1].area / transform.scale**2)
        # The fewer separate windows there are, the more of them can agree by luck.
        separate = max(1, area / (matches.scale * WINDOW / 2) ** 2)
        needed = max(_LEAST_SCORE, _LUCK / math.sqrt(separate))
        return _Pose(transform, matches.score, bool(area >= least and matches.score >= needed))

    def windows(self, span: int, ratio: float, most: int) -> FixedWindows:
        scale = min(self.boxes[0].side, self.boxes[1].side / ratio) / span
        return FixedWindows(self.fixed, self.tissue, max(scale, 1, 1 / ratio), most)

    def _fitted(self, transform: PointMap, windows: FixedWindows) -> PointMap:
        for reach in _FAR, _NEAR:
            matches = windows.matched(self.moving, transform, reach)
            transform = with_better_affine(transform, matches, self.model)
        return transform


def check_model(model: str) -> None:
    if model not in _MODELS:
        raise ValueError(f"model must be one of {', '.join(_MODELS)}, not {model!r}")


def align(
    fixed: Section, moving: Section, model: str, landmarks: tuple[Points, Points] | None
) -> Alignment:
    """In level-0 pixels. Raises RegistrationError."""
    boxes, tissue = (_box(fixed), _box(moving)), tissue_in(fixed.overview)[0]
    if model == "rigid" and not all(it.full.slide.described.pixel_size for it in (fixed, moving)):
        model = SIMILAR
    aligning = _Aligning(fixed.overview, moving.overview, tissue, boxes, model)
    if landmarks:
        small = landmarks[0] / fixed.reduction, landmarks[1] / moving.reduction
        transform, score, is_good = aligning.judged(_through(*small, model))
        if not is_good:
            warn(f"{moving.name} hardly agrees with {fixed.name}, so only the landmarks are used")
            given = PointMap.of_affine(_through(*landmarks, model), fixed.full.extent)
            return Alignment(given, score, np.full((1, 1), np.nan, np.float32))
    else:
        transform, score, _ = _first_good(aligning, _ratios(fixed, moving, boxes), fixed, moving)
    for span in _SPANS if model == "elastic" else _SPANS[2:]:
        windows = aligning.windows(span, transform.scale, _MANY_WINDOWS)
        transform, matches = _improved(transform, windows, moving.overview, model)
    agreement = matches.agreement(fixed.overview.extent)
    transform, scale = _refined(
        transform, fixed.overview, moving.overview, tissue, matches.scale, model
    )
    has_agreed_throughout = scale <= _FINE_ENOUGH * max(1, 1 / transform.scale)
    transform = _at_level_0(transform, fixed, moving, model)
    if has_agreed_throughout:
        scale *= fixed.reduction.max()
        transform, _ = _refined(transform, fixed.full, moving.full, tissue, scale, model)
    return Alignment(transform, score, agreement)


def _improved(
    transform: PointMap,
    windows: FixedWindows,
    moving: SignalReader,
    model: str,
    least_score: float = 0,
) -> tuple[PointMap, Matches]:
    """Twice, since a window sees less than the whole of its shift."""
    for _ in range(2):
        if (matches := windows.matched(moving, transform, _NEAR)).score < least_score:
            break
        if model == "elastic":
            transform = with_better_field(transform, matches)
        else:
            transform = with_better_affine(transform, matches, model)
    return transform, matches


def _box(section: Section) -> Bounds:
    if not (box := box_of(section.overview)):
        raise RegistrationError(f"{section.name} shows no tissue to register by")
    return box


def _ratios(fixed: Section, moving: Section, boxes: tuple[Bounds, Bounds]) -> Iterator[float]:
    """Of the overviews' pixel sizes, the likeliest first. A file's own word may be wrong."""
    sizes = [it.full.slide.described.pixel_size for it in (fixed, moving)]
    at_level_0 = (
        [math.sqrt(math.prod(sizes[0]) / math.prod(sizes[1]))] if sizes[0] and sizes[1] else []
    )
    shrink = float(fixed.reduction.max() / moving.reduction.max())
    first, *others = (it * shrink for it in (*at_level_0, *_OTHER_RATIOS))
    tried: list[float] = []
    for ratio in first, math.sqrt(boxes[1].area / boxes[0].area), *others:
        is_comparable = 1 / 16 < boxes[1].side / ratio / boxes[0].side < 16
        if is_comparable and all(abs(math.log(ratio / it)) > 0.05 for it in tried):
            tried.append(ratio)
            yield ratio


def _first_good(
    aligning: _Aligning, ratios: Iterator[float], fixed: Section, moving: Section
) -> _Pose:
    for ratio in ratios:
        if (found := aligning.searched(ratio)).is_good:
            return found
    raise RegistrationError(
        f"{moving.name} does not seem to show the tissue of {fixed.name}: no more of it agrees "
        "than might by chance. If it does show it, give landmarks to cucim.pathology.register"
    )


def _through(sources: Points, targets: Points, model: str) -> NDArray[np.float64]:
    weights = np.ones(len(sources))
    affine = affine_between(sources, targets, weights)
    if model not in ("rigid", SIMILAR):
        return affine
    determinant = np.linalg.det(affine[:, :2])
    like = np.eye(2, 3) * [[np.sign(determinant)], [1]] * abs(determinant) ** 0.5
    return affine_between(sources, targets, weights, like, may_scale=True)


def _refined(
    transform: PointMap,
    fixed: SignalReader,
    moving: SignalReader,
    tissue: NDArray[np.bool_],
    scale: float,
    model: str,
) -> tuple[PointMap, float]:
    """At finer scales than `scale` for as long as the two agree, and the last at which they did.

    Serial sections soon stop agreeing. The same section agrees down to its cells.
    """
    finest = max(1, 1 / transform.scale)
    steps = math.ceil(math.log(scale / finest / _FINE_ENOUGH, _LARGEST_STEP))
    for finer in np.geomspace(scale, finest, max(steps, 0) + 1)[1:].tolist():
        windows = FixedWindows(fixed, tissue, finer, _MOST_WINDOWS)
        transform, matches = _improved(transform, windows, moving, model, _LEAST_SCORE_TO_REFINE)
        if matches.score < _LEAST_SCORE_TO_REFINE:
            break
        scale = finer
    return transform, scale


def _at_level_0(transform: PointMap, fixed: Section, moving: Section, model: str) -> PointMap:
    extent, cells = fixed.full.extent, _CELLS if fixed.reduction.max() == 1 else _MOST_CELLS
    affine = moving.reduction[:, None] * transform.affine / [*fixed.reduction, 1]
    if model != "elastic":
        return PointMap.of_affine(affine, extent)
    full = PointMap.of_affine(affine, extent, cells)
    offsets = between_nodes(transform.offsets, full.nodes() / fixed.reduction / transform.spacing)
    return replace(full, offsets=(offsets * moving.reduction).astype(np.float32))
