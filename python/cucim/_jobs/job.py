"""The task for one slide, in this process or in a cluster's worker."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from cucim._slides.devices import best_gpu
from cucim._warnings import collecting_warnings
from cucim.clara._image import address_of

from .folder import Folder, Record
from .inputs import Entry
from .sources import are_unchanged, note_sources
from .task import Assignment, ShowProgress, StagedTask


@dataclass(frozen=True)
class Job:
    folder: Folder
    name: str
    entry: Entry
    device: str

    def finished(self) -> Record | None:
        """The record of results that need not be made again."""
        record = self.folder.record_of(self.name)
        if not (record and self.folder.is_whole(record)):
            return None
        is_current = are_unchanged(self.entry, record.sources, self.folder.record_path(self.name))
        return record if is_current else None

    def run(self, threads: int = 0, show: ShowProgress = lambda done, total: None) -> Record:
        return self.prepare(threads, show)()

    def prepare(self, threads: int, show: ShowProgress) -> Callable[[], Record]:
        """Open the slide, and do what the task can do ahead. Returns the rest of the job."""
        if record := self.finished():  # by a worker that died before it could say so
            return lambda: record
        with collecting_warnings() as warnings:
            try:
                work = self._prepare(threads, show)
            except Exception as error:
                work = functools.partial(_failure, error)
        return functools.partial(self._finish, work, warnings)

    def fail(self, reason: str) -> Record:
        self.folder.save(self.name, record := Record(error=reason))
        return record

    def _prepare(self, threads: int, show: ShowProgress) -> Callable[[], Record]:
        path, task, gpu = self.folder.path, self.folder.task, best_gpu(self.device)
        slide = self.entry.open()
        address = address_of(slide)
        assert address
        sources = note_sources(self.entry, address)
        assignment = Assignment(slide, self.entry, path, self.name, gpu, threads, show)
        rest = task.prepare(assignment) if isinstance(task, StagedTask) else None

        def work() -> Record:
            result = rest() if rest else task.do(assignment)
            sizes = {str(it.relative_to(path)): it.stat().st_size for it in result.files}
            return Record(sources, sizes, result.patches, result.skipped)

        return work

    def _finish(self, work: Callable[[], Record], earlier_warnings: list[str]) -> Record:
        with collecting_warnings() as warnings:
            try:
                record = work()
            except Exception as error:
                record = _failure(error)
        record = replace(record, warnings=list(dict.fromkeys(earlier_warnings + warnings)))
        self.folder.save(self.name, record)
        return record


def _failure(error: Exception) -> Record:
    return Record(error=str(error) or repr(error))
