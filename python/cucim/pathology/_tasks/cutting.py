"""The choices that every job over patches shares, and their outcome for one slide."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cucim._files import atomic_path
from cucim._jobs.inputs import Entry, find_slides
from cucim._jobs.lists import BUILT_IN_MASKS
from cucim._jobs.task import Assignment, Result
from cucim._slides.display import displayable
from cucim._slides.slide import pixel_sides
from cucim.clara._image import description_of
from cucim.pathology._batches.runs import Run, read_runs
from cucim.pathology._display.picture import draw_picture
from cucim.pathology._regions.annotations import are_annotations, read_annotations
from cucim.pathology._regions.grid import Layout
from cucim.pathology._regions.masks import mask_array
from cucim.pathology._regions.slides import Locations, Sampling, as_rgb_slide
from cucim.pathology._regions.tissue import overview, thumbnail_of
from cucim.pathology._regions.tissue.colours import find_tissue

Named = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Cutting:
    """A default is what a folder that does not name the choice was made with."""

    size: int
    mpp: float | None
    slide_mpp: float | None
    overlap: int
    mask: str
    min_tissue: float
    series: int | str | None = None
    override_mpp: float | None = None
    mpp_tolerance: float = 0
    resample: str = "bilinear"
    pad: bool = False
    keep_pen: bool = False
    mask_classes: list[str] | None = None
    mask_origin: str | None = None

    def __post_init__(self) -> None:
        if self.override_mpp is not None:
            pixel_sides(self.override_mpp)
        if self.mask_origin not in (None, "slide", "bounds"):
            raise ValueError(f"mask_origin must be slide or bounds, not {self.mask_origin!r}")
        self.patch_layout()  # checks the numbers

    def patch_layout(self) -> Layout:
        sampling = Sampling(self.size, self.mpp, self.slide_mpp, self.mpp_tolerance, self.resample)
        return Layout(sampling, self.overlap, self.min_tissue, self.pad)

    def entries(self, slides: Iterable[Named] | Named) -> list[Entry]:
        listed = [slides] if isinstance(slides, str | os.PathLike) else slides
        paths = (os.fspath(it) for it in listed)
        return find_slides(paths, self.mask, self.series, self.override_mpp)

    def plan(self, assignment: Assignment, skips_damage: bool) -> "Plan":
        slide, named, layout = assignment.slide, assignment.entry.mask, self.patch_layout()
        footprint, extent = layout.sampling.footprint(slide), slide.size("XY")
        device = "cpu" if assignment.gpu is None else f"cuda:{assignment.gpu}"
        if named == "tissue":
            thumbnail = overview(as_rgb_slide(slide), device=device, past_damage=skips_damage)
        else:
            small = thumbnail_of(slide, device=device, past_damage=skips_damage)
            thumbnail = displayable(small, description_of(slide))
        mask = self._given_mask(named)
        if named == "tissue":
            mask = find_tissue(thumbnail, self.keep_pen)
        mask = mask_array(mask, slide, footprint)
        locations = layout.grid(slide, mask).locations()
        picture = draw_picture(thumbnail, mask, locations / extent, footprint / extent)
        return Plan(assignment, layout.sampling, locations, picture, skips_damage)

    def _given_mask(self, named: str) -> Any:
        if named not in BUILT_IN_MASKS and are_annotations(named):
            return read_annotations(named, classes=self.mask_classes, origin=self.mask_origin)
        if self.mask_classes:
            raise ValueError(f"--mask-class needs annotations as the mask, and that is {named}")
        return None if named in BUILT_IN_MASKS else named


def mask_choice(mask: Named) -> str:
    if (text := os.fspath(mask)).lower() in BUILT_IN_MASKS:
        return text.lower()
    if not os.path.exists(path := os.path.abspath(text)):
        raise ValueError(f"--mask must be tissue, none, a file or a folder; there is no {path}")
    return path


def class_choice(classes: Iterable[str] | str | None) -> list[str] | None:
    return [classes] if isinstance(classes, str) else sorted(classes or ()) or None


@dataclass(frozen=True)
class Plan:
    """The patches of one slide."""

    assignment: Assignment
    sampling: Sampling
    locations: Locations
    picture: bytes
    skips_damage: bool
    skipped: list[list[int]] = field(default_factory=list)

    def start_reading(self, batch_size: int) -> Iterator[Run]:
        """The sound patches."""
        if not len(self.locations):
            return iter(())
        slide, gpu, threads = self.assignment.slide, self.assignment.gpu, self.assignment.threads
        reader = self.sampling.reader(slide, self.locations, gpu, batch_size, threads)
        return self._sound(read_runs(reader, 0, self.locations, None))

    def finish(self, files: list[Path]) -> Result:
        path = self.assignment.folder / "pictures" / f"{self.assignment.name}.jpg"
        with atomic_path(path) as draft:
            draft.write_bytes(self.picture)
        return Result([*files, path], len(self.locations) - len(self.skipped), self.skipped)

    def _sound(self, runs: Iterator[Run]) -> Iterator[Run]:
        done = 0
        for run in runs:
            if not run.damage:
                yield run
            elif self.skips_damage:
                self.skipped.extend(run.locations.tolist())
            else:
                raise RuntimeError(f"{run.damage}; --skip-damaged leaves such patches out")
            self.assignment.show(done := done + len(run), len(self.locations))
