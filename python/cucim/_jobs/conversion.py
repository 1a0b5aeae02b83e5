"""Converting many slides to another format, each under its own name."""

import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cucim._writing import write
from cucim._writing.containers import CONTAINERS
from cucim._writing.settings import Settings
from cucim._writing.slide_picture import of_slide

from . import Outcome, Running, run_task
from .inputs import find_slides
from .state import read_record, read_state
from .task import Assignment, Result, Task


@dataclass(frozen=True)
class Conversion(Task):
    format: str
    tile_size: int
    compression: str
    quality: int
    keep_associated: bool
    dicom_fields: dict[str, str]
    series: int | str | None
    override_mpp: float | None
    kind: str | None
    plane: dict[str, int]

    state_file = "conversion.json"
    result_folders = ()
    unit = "tiles"

    def parameters(self) -> dict[str, Any]:
        return asdict(self)

    def prepare(self, assignment: Assignment) -> Callable[[], Result]:
        return functools.partial(self._convert, assignment)

    def _convert(self, assignment: Assignment) -> Result:
        container = CONTAINERS[self.format]
        path = assignment.output(container.name_for(assignment.name))
        settings = Settings(
            self.tile_size,
            self.compression,
            self.quality,
            keeps_associated=self.keep_associated,
            dicom_fields=self.dicom_fields,
            gpu=assignment.gpu,
            workers=assignment.threads,
        )
        picture = of_slide(assignment.slide, assignment.threads, self.plane, container)
        return Result(write(path, picture, container, settings, assignment.show_share))

    def run(self, slides: Iterable[str], output: Path, running: Running) -> list[Outcome]:
        # The output may be the slides' own folder.
        own = self._earlier_outputs(output)
        entries = find_slides(slides, "none", self.series, self.override_mpp, self.kind)
        return run_task(self, [it for it in entries if it.identity not in own], output, running)

    def _earlier_outputs(self, folder: Path) -> set[str]:
        state = folder / self.state_file
        names = read_state(state).names.values() if state.exists() else ()
        records = filter(None, (read_record(folder, name) for name in names))
        return {
            os.path.realpath(folder / name) for it in records for name in it.written.outputs(())
        }
