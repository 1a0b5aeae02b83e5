"""Converting many slides to another format, each under its own name."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cucim._jobs import Outcome, run_task
from cucim._writing import write
from cucim._writing.containers import CONTAINERS
from cucim._writing.guard import refuse_to_replace
from cucim._writing.picture import of_slide
from cucim._writing.settings import Settings
from cucim.clara._image import address_of, reader_of

from .inputs import find_slides
from .task import Assignment, Result

_STEPS = 1000
_CLAIM = ".claimed"  # its file says that an output of that name is ours, to be made or replaced


@dataclass(frozen=True)
class Conversion:
    format: str
    tile_size: int
    compression: str
    quality: int
    keep_associated: bool
    dicom_fields: dict[str, str]
    series: int | str | None
    override_mpp: float | None

    state_file = "conversion.json"
    result_folders = ()

    def stored_parameters(self) -> dict[str, Any]:
        return asdict(self)

    def differences(self, earlier: dict[str, Any]) -> list[str]:
        changed = (name for name, value in asdict(self).items() if earlier[name] != value)
        return [f"{name.replace('_', '-')} was {earlier[name]}" for name in changed]

    def do(self, assignment: Assignment) -> Result:
        slide, container = assignment.slide, CONTAINERS[self.format]
        path = assignment.folder / (assignment.name + "".join(container.suffixes[:1]))
        refuse_to_replace(address_of(slide), path)
        claim = assignment.folder / "records" / (path.name + _CLAIM)
        if path.exists() and not claim.exists():
            raise ValueError(f"{path} is there already, and no earlier run wrote it")
        claim.touch()
        settings = Settings(
            self.tile_size,
            self.compression,
            self.quality,
            keeps_associated=self.keep_associated,
            dicom_fields=self.dicom_fields,
            gpu=assignment.gpu,
            workers=assignment.threads,
        )
        picture = of_slide(reader_of(slide), assignment.threads, {}, container.axes)
        tiles = write(
            path,
            picture,
            container,
            settings,
            lambda done: assignment.show(int(done * _STEPS), _STEPS),
        )
        # Of a folder, which may hold a million files, those near its top stand for the whole.
        return Result(
            [it for it in [path, *path.glob("*"), *path.glob("*/*")] if it.is_file()], tiles
        )

    def run(
        self,
        slides: Iterable[str],
        output: Path,
        device: str,
        workers: int | None,
        scheduler: str | None,
    ) -> list[Outcome]:
        # The output may be the slides' own folder.
        claims = (output / "records").glob(f"*{_CLAIM}")
        own = {str((output / it.stem).resolve()) for it in claims}
        entries = find_slides(slides, "none", self.series, self.override_mpp)
        others = [it for it in entries if it.identity not in own]
        return run_task(self, others, output, device, workers, scheduler, True, unit="tiles")
