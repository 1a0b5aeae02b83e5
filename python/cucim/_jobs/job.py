"""The task for one slide, in this process or in a cluster's worker."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from cucim._slides.devices import best_gpu
from cucim._slides.stores.urls import without_secrets
from cucim._warnings import collecting_warnings

from .folder import OutputFolder
from .inputs import Entry, check_series_is_chosen
from .outputs import Drafts
from .records import Record
from .sources import Sources
from .task import Assignment, Result, ShowProgress


@dataclass(frozen=True)
class Job:
    folder: OutputFolder
    name: str
    entry: Entry
    device: str

    def finished(self) -> Record | None:
        """The record of results that need not be made again."""
        record = self.folder.record_of(self.name)
        if not (record and record.sources and self.folder.is_whole(record)):
            return None
        is_outdated = self.folder.task.is_outdated(self.entry, record)
        return record if not is_outdated and record.sources.are_those_of(self.entry) else None

    def run(self, threads: int = 0) -> Record:
        # A worker may have died before it could say that it was done.
        return self.finished() or self.prepare(threads, lambda done, total: None)()

    def prepare(self, threads: int, show: ShowProgress) -> Callable[[], Record]:
        """Open the slide, and do what the task can do ahead. Returns the rest of the job."""
        with collecting_warnings() as warnings:
            try:
                return self._prepare(threads, show, warnings)
            except Exception as error:
                return functools.partial(self.fail, _reason(error), warnings)

    def fail(self, reason: str, warnings: list[str] | None = None) -> Record:
        earlier = self.folder.record_of(self.name) or Record()
        record = Record(earlier.sources, earlier.files, earlier.written_at)
        record = replace(record, error=without_secrets(reason), warnings=warnings or [])
        record.save(self.folder.path, self.name)
        return record

    def _prepare(
        self, threads: int, show: ShowProgress, warnings: list[str]
    ) -> Callable[[], Record]:
        folder, slide, gpu = self.folder, self.entry.open(), best_gpu(self.device)
        if folder.task.needs_chosen_series:
            check_series_is_chosen(slide)
        earlier = (folder.record_of(self.name) or Record()).written
        drafts = Drafts(folder.path, folder.task.result_folders, earlier, slide.address)
        sources = Sources.of(self.entry, slide)
        place = slide, self.entry, sources, folder.path, self.name
        rest = folder.task.prepare(
            Assignment(*place, gpu, threads, show, drafts.path_for, folder.agreed)
        )
        return functools.partial(self._finish, rest, drafts, sources, warnings)

    def _finish(
        self, work: Callable[[], Result], drafts: Drafts, sources: Sources, earlier: list[str]
    ) -> Record:
        with collecting_warnings() as warnings:
            warnings += earlier
            try:
                result = work()
                files, time = drafts.stamped()
                counts = result.count, result.skipped
                record = Record(sources, files, time, *counts, result.details, "", warnings)
                with drafts.taking_their_places():
                    record.save(self.folder.path, self.name)
            except Exception as error:
                record = self.fail(drafts.without_draft_names(_reason(error)), warnings)
            finally:
                drafts.discard()
        return record


def _reason(error: Exception) -> str:
    if notes := getattr(error, "__notes__", None):  # from a user's function, whose kind matters
        return " ".join([f"{error!r}.", *notes])
    return str(error) or repr(error)
