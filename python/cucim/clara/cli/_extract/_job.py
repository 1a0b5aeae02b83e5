"""The extraction of one slide, in this process or in a cluster's worker."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cucim import _native
from cucim.clara._arguments import gpu_ordinal
from cucim.pathology._grid import mask_array
from cucim.pathology._runs import Run, read_runs
from cucim.pathology._slides import as_rgb_slide
from cucim.pathology._tissue import find_tissue, overview

from ._folder import Folder, Record
from ._inputs import Entry
from ._parameters import BUILT_IN_MASKS, Parameters
from ._picture import write_picture
from ._writers import WRITERS, Cut

_BYTES_IN_BATCH = 16 << 20

ShowPatches = Callable[[int, int], None]  # done, and in all


@dataclass(frozen=True)
class Job:
    folder: Folder
    name: str
    entry: Entry
    parameters: Parameters
    skips_damage: bool
    device: str

    def finished(self) -> Record | None:
        """The record of results that need not be made again."""
        record = self.folder.record_of(self.name)
        if not (record and self.folder.is_whole(record)):
            return None
        # Results outlive a slide that was moved away.
        pairs = zip(self._sources(), record.sources, strict=True)
        return record if all(now is None or now == was for now, was in pairs) else None

    def run(self, threads: int = 0, show: ShowPatches = lambda done, total: None) -> Record:
        if record := self.finished():  # by a worker that died before it could say so
            return record
        try:
            record = self._extract(threads, show)
        except Exception as error:
            return self.fail(str(error) or repr(error))
        self.folder.save(self.name, record)
        return record

    def fail(self, reason: str) -> Record:
        self.folder.save(self.name, record := Record(error=reason))
        return record

    def _sources(self) -> list[Any]:
        path, mask = self.entry
        return [_state_of(path), mask, None if mask in BUILT_IN_MASKS else _state_of(mask)]

    def _extract(self, threads: int, show: ShowPatches) -> Record:
        sources, slide = self._sources(), as_rgb_slide(self.entry.path)
        layout, gpu = self.parameters.layout(), self._gpu()
        footprint = layout.sampling.footprint(slide)
        thumbnail = overview(slide, past_damage=self.skips_damage)
        mask: Any = None if self.entry.mask == "none" else self.entry.mask
        mask = find_tissue(thumbnail) if mask == "tissue" else mask_array(mask, slide, footprint)
        locations = layout.grid(slide, mask).locations()
        skipped: list[list[int]] = []

        def sound_runs() -> Iterator[Run]:
            batch_size, done = max(1, _BYTES_IN_BATCH // (3 * self.parameters.size**2)), 0
            reader = layout.sampling.reader(slide, locations, gpu, batch_size, threads)
            for run in read_runs(reader, 0, locations, None):
                if not run.damage:
                    yield run
                elif self.skips_damage:
                    skipped.extend(run.locations.tolist())
                else:
                    raise RuntimeError(f"{run.damage}; --skip-damaged leaves such patches out")
                show(done := done + len(run), len(locations))

        write = WRITERS[self.parameters.format]
        cut = Cut(slide, self.name, self.entry.mask, self.parameters, threads)
        files = write(self.folder.path / "patches", cut, sound_runs())
        files.append(self.folder.path / "pictures" / f"{self.name}.jpg")
        write_picture(
            files[-1], thumbnail, mask, locations / slide.size("XY"), footprint / slide.size("XY")
        )
        sizes = {str(it.relative_to(self.folder.path)): it.stat().st_size for it in files}
        return Record(sources, sizes, len(locations) - len(skipped), skipped)

    def _gpu(self) -> int | None:
        if self.device != "auto":
            return gpu_ordinal(self.device)
        try:
            return _native.current_device()
        except RuntimeError:
            return None


def run_here(jobs: Iterable[Job], show: ShowPatches) -> Iterator[tuple[Job, Record]]:
    return ((job, job.run(show=show)) for job in jobs)


def _state_of(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]
