"""The quality of one slide."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cucim._jobs.inputs import Entry
from cucim._jobs.manifest import Row
from cucim._jobs.records import Record
from cucim._jobs.task import Assignment, Result, Task
from cucim._slides.reader import SlideReader
from cucim._slides.slide import pixel_sides
from cucim._warnings import warn
from cucim.pathology._display.quality import draw_quality
from cucim.pathology._regions.focus import measure_focus
from cucim.pathology._regions.slides import scanned_origin
from cucim.pathology._regions.tissue.finding import find_tissue
from cucim.pathology._tasks.cutting import Selection

from .measures import measures_of
from .outlines import masks_as_geojson
from .report import page_and_table


@dataclass(frozen=True)
class Quality(Task):
    selection: Selection
    slide_mpp: float | None

    state_file = "qc.json"
    result_folders = ("masks", "pictures")
    summary_files = ("index.html", "qc.csv")
    unit = "pieces"

    def __post_init__(self) -> None:
        if self.slide_mpp is not None:
            pixel_sides(self.slide_mpp)

    def parameters(self) -> dict[str, Any]:
        return self.selection.parameters() | {"slide_mpp": self.slide_mpp}

    def is_outdated(self, entry: Entry, record: Record) -> bool:
        return bool(self.slide_mpp) and record.details["quality"]["mpp"] is None

    @property
    def may_run_side_by_side(self) -> bool:
        return True

    def summaries(self, rows: Sequence[Row]) -> Sequence[str]:
        return page_and_table(rows, self._max_blur)

    def prepare(self, assignment: Assignment) -> Callable[[], Result]:
        slide = assignment.slide
        if self.slide_mpp and not slide.described.pixel_size:
            described = slide.described.with_pixel_size(pixel_sides(self.slide_mpp))
            slide = replace(slide, described=described)
        return functools.partial(self._measure, assignment, slide)

    @property
    def _max_blur(self) -> float:
        assert self.selection.mask.max_blur
        return self.selection.mask.max_blur

    def _measure(self, work: Assignment, slide: SlideReader) -> Result:
        if not slide.described.pixel_size:
            warn(
                f"{slide.described.path} does not say how large its pixels are, so its area and "
                "focus are not known; give their size as --slide-mpp"
            )
        tissue = find_tissue(slide, work.gpu, past_damage=True)
        focus = measure_focus(
            slide, tissue.overview.pixels, tissue.present, work.gpu, work.threads, work.show
        )
        text = masks_as_geojson(tissue, focus, self._max_blur, scanned_origin(slide))
        work.output(f"masks/{work.name}.geojson").write_text(text, "ascii")
        picture = draw_quality(slide, work.gpu, tissue, focus, self._max_blur)
        work.output(f"pictures/{work.name}.jpg").write_bytes(picture)
        measures = measures_of(slide, tissue, focus, self._max_blur)
        return Result(measures.pieces, details={"quality": measures._asdict()})
