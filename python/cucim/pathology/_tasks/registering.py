"""``cucim register``: many moving slides, each onto its fixed one."""

import functools
import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cucim._jobs import Outcome, Running, run_task
from cucim._jobs.inputs import Entry, find_slides
from cucim._jobs.lists import absolute, read_pairs
from cucim._jobs.names import file_name
from cucim._jobs.task import Assignment, Result, Task
from cucim._slides.devices import best_gpu
from cucim._slides.point_map import PointMap
from cucim._slides.reader import SlideReader
from cucim._writing import write
from cucim._writing.containers import CONTAINERS
from cucim._writing.guard import refuse_to_replace
from cucim._writing.merging import merged
from cucim._writing.settings import Settings
from cucim._writing.slide_picture import of_slide
from cucim.pathology._display.registration import draw_overlays
from cucim.pathology._door import as_slide
from cucim.pathology._registration import registration_of
from cucim.pathology._registration.aligning import check_model
from cucim.pathology._registration.pictures import GLASS, Section

_PICTURE_SIDE = 768


@dataclass(frozen=True)
class Registering(Task):
    """An entry's slide is the moving one. Its fixed one takes the place of a mask."""

    model: str
    fixed_channel: int | str | None
    moving_channel: int | str | None
    write: str | None  # the format of the warped slides

    state_file = "registration.json"
    unit = "percent of the tissue agrees"
    needs_chosen_series = False  # the score tells whether the usual ones show the same tissue

    def __post_init__(self) -> None:
        check_model(self.model)

    @property
    def result_folders(self) -> tuple[str, ...]:
        return "registrations", "pictures", *["warped"] * bool(self.write)

    def parameters(self) -> dict[str, Any]:
        return asdict(self)

    def prepare(self, assignment: Assignment) -> Callable[[], Result]:
        fixed = Section.of(
            SlideReader.open(assignment.entry.mask), self.fixed_channel, assignment.gpu
        )
        moving = Section.of(assignment.slide, self.moving_channel, assignment.gpu)
        return functools.partial(self._register, assignment, fixed, moving)

    def run(self, slides: Sequence[str], output: Path, running: Running) -> list[Outcome]:
        """`slides` are a fixed one and the moving ones, or else one list of pairs."""
        return run_task(self, _entries(slides), output, running)

    def _register(self, work: Assignment, fixed: Section, moving: Section) -> Result:
        registration = registration_of(fixed, moving, self.model)
        saved = registration._as_file(work.folder / "registrations")
        saved.write(work.output(f"registrations/{work.name}.npz"))
        picture = _overlays(fixed, moving, saved.warp.transform)
        work.output(f"pictures/{work.name}.jpg").write_bytes(picture)
        if self.write:
            container = CONTAINERS[self.write]
            name = f"warped/{container.name_for(work.name)}"
            refuse_to_replace(fixed.full.slide.address, work.folder / name)
            write(
                work.output(name),
                of_slide(as_slide(registration.warped), work.threads, {}, container),
                container,
                Settings(gpu=work.gpu, workers=work.threads),
                work.show_share,
            )
        return Result(round(100 * registration.score), details={"score": registration.score})


def merge(
    slides: Sequence[str], outcomes: Sequence[Outcome], output: Path, format: str, device: str
) -> None:
    """For each fixed slide, its channels and those of its warped slides. None may have failed."""
    groups: dict[str, list[Outcome]] = {}
    for entry, outcome in zip(_entries(slides), outcomes, strict=True):
        groups.setdefault(entry.mask, []).append(outcome)
    container, stems = CONTAINERS[format], [file_name(Entry(it, "").stem) for it in groups]
    for stem, (fixed, group) in zip(stems, groups.items(), strict=True):
        if any(it.error for it in group):
            continue
        if stems.count(stem) > 1 or stem in (it.name for it in group):
            stem += "-" + hashlib.sha256(os.fsencode(Entry(fixed, "").identity)).hexdigest()[:12]
        path = output / "merged" / container.name_for(stem)
        places = {stem: fixed} | {it.name: str(it.files[0]) for it in group}
        opened = {name: SlideReader.open(it) for name, it in places.items()}
        for slide in opened.values():
            refuse_to_replace(slide.address, path)
        path.parent.mkdir(exist_ok=True)
        picture = merged({name: of_slide(it, 0, {}, container) for name, it in opened.items()})
        write(path, picture, container, Settings(gpu=best_gpu(device)), None)


def _entries(slides: Sequence[str]) -> list[Entry]:
    if len(slides) == 1:
        listed = read_pairs(Path(absolute(slides[0])))
        entries = [Entry(it.slide, it.mask, mpp=it.mpp) for it in listed]
    else:
        fixed = Entry(absolute(slides[0]), "")
        found = find_slides(slides[1:], fixed.path)
        entries = [
            it._replace(mask=fixed.path)
            for it in found
            if it.identity != fixed.identity or len(found) == 1
        ]
    fixed_of: dict[str, Entry] = {}
    for entry in entries:
        if fixed_of.setdefault(entry.identity, entry).mask != entry.mask:
            raise ValueError(
                f"{entry.identity} is paired with two fixed slides; use a folder for each"
            )
    return list(fixed_of.values())


def _overlays(fixed: Section, moving: Section, transform: PointMap) -> bytes:
    """Before, the two are only at one scale with their middles together."""
    extent = fixed.full.extent
    shift = (moving.full.extent - transform.scale * extent) / 2
    before = PointMap.of_affine(np.column_stack([transform.scale * np.eye(2), shift]), extent)
    scale = max(1, extent.max() / _PICTURE_SIDE)

    def shown(section: Section, laid: PointMap) -> Any:
        offsets = (laid.offsets / section.reduction).astype(np.float32)
        small = replace(laid, affine=laid.affine / section.reduction[:, None], offsets=offsets)
        return section.overview.seen_through(small, extent, scale).whole() - GLASS

    same = PointMap.of_affine(np.eye(2, 3), extent)
    return draw_overlays(shown(fixed, same), shown(moving, before), shown(moving, transform))
