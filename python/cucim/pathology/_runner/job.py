"""The task for one slide, in this process or in a cluster's worker."""

import os
from dataclasses import dataclass
from typing import Any

from cucim._slides.devices import best_gpu

from .folder import Folder, Record
from .inputs import Entry
from .lists import BUILT_IN_MASKS
from .task import Assignment, ShowProgress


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
        # Results outlive a slide that was moved away.
        pairs = zip(self._sources(), record.sources, strict=True)
        return record if all(now is None or now == was for now, was in pairs) else None

    def run(self, threads: int = 0, show: ShowProgress = lambda done, total: None) -> Record:
        if record := self.finished():  # by a worker that died before it could say so
            return record
        try:
            record = self._do(threads, show)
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

    def _do(self, threads: int, show: ShowProgress) -> Record:
        sources, path, gpu = self._sources(), self.folder.path, best_gpu(self.device)
        result = self.folder.task.do(Assignment(self.entry, path, self.name, gpu, threads, show))
        sizes = {str(it.relative_to(path)): it.stat().st_size for it in result.files}
        return Record(sources, sizes, result.patches, result.skipped)


def _state_of(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]
