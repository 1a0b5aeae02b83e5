"""Running a task over many slides: finding and naming them, resuming, the manifest, and Dask."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cucim._slides.devices import Device

from .cluster import run_on_cluster
from .folder import OutputFolder
from .inputs import Entry
from .job import Job
from .local import run_here
from .progress import Progress
from .records import Record
from .task import Task


class Outcome(NamedTuple):
    """How one slide ended. `error` is empty if its `files` are whole."""

    slide: str
    name: str
    files: list[Path]
    patches: int
    error: str


@dataclass(frozen=True)
class Running:
    """Where a job runs, and what it shows. No result depends on these."""

    device: str = "auto"
    workers: int | None = None
    scheduler: str | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.workers and self.scheduler:
            raise ValueError("give either workers or a scheduler")
        if self.device != "auto":
            Device(str(self.device))  # a misspelling would fail every slide


def run_task(task: Task, entries: Sequence[Entry], output: Path, running: Running) -> list[Outcome]:
    """Do what `output` still lacks. A slide that fails does not stop the others."""
    with OutputFolder.opened(output.resolve(), task, entries) as (folder, names):
        jobs = [Job(folder, *it, str(running.device)) for it in zip(names, entries, strict=True)]
        records = {job.name: record for job in jobs if (record := job.finished())}
        left = [job for job in jobs if job.name not in records]
        with Progress(len(jobs), len(left), running.progress, task.unit) as progress:
            if introduction := folder.task.introduction():
                progress.say(introduction)
            if left and (running.workers or running.scheduler):
                ended = run_on_cluster(left, running.workers, running.scheduler, progress.say)
            else:
                ended = run_here(left, progress.show_patches)
            with contextlib.closing(ended):  # no work may outlast the hold on the folder
                for job, record in ended:
                    progress.show_slide(job.name, record)
                    records[job.name] = record
    return [_outcome(job, records[job.name]) for job in jobs]


def _outcome(job: Job, record: Record) -> Outcome:
    files = [] if record.error else [job.folder.path / name for name in record.files]
    return Outcome(job.entry.path, job.name, files, record.patches, record.error)
