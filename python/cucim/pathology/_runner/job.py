"""The task for one slide, in this process or in a cluster's worker."""

from dataclasses import dataclass, replace

from cucim._slides.devices import best_gpu
from cucim._warnings import collecting_warnings
from cucim.clara._image import address_of

from .folder import Folder, Record
from .inputs import Entry
from .sources import are_unchanged, note_sources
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
        is_current = are_unchanged(self.entry, record.sources, self.folder.record_path(self.name))
        return record if is_current else None

    def run(self, threads: int = 0, show: ShowProgress = lambda done, total: None) -> Record:
        if record := self.finished():  # by a worker that died before it could say so
            return record
        with collecting_warnings() as warnings:
            try:
                record = self._do(threads, show)
            except Exception as error:
                record = Record(error=str(error) or repr(error))
        record = replace(record, warnings=warnings)
        self.folder.save(self.name, record)
        return record

    def fail(self, reason: str) -> Record:
        self.folder.save(self.name, record := Record(error=reason))
        return record

    def _do(self, threads: int, show: ShowProgress) -> Record:
        path, gpu = self.folder.path, best_gpu(self.device)
        slide = self.entry.open()
        address = address_of(slide)
        assert address
        sources = note_sources(self.entry, address)
        result = self.folder.task.do(
            Assignment(slide, self.entry, path, self.name, gpu, threads, show)
        )
        sizes = {str(it.relative_to(path)): it.stat().st_size for it in result.files}
        return Record(sources, sizes, result.patches, result.skipped)
