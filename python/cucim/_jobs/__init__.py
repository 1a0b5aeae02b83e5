"""Running a task over many slides: finding and naming them, resuming, the manifest, and Dask."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cucim._pipeline import ahead
from cucim._slides.devices import Device, best_gpu

from .cluster import run_on_cluster
from .folder import Folder, Record
from .inputs import Entry
from .job import Job
from .progress import Progress
from .task import ShowProgress, StagedTask, Task


class Outcome(NamedTuple):
    """How one slide ended. `error` is empty if its `files` are whole."""

    slide: str
    name: str
    files: list[Path]
    patches: int
    error: str


def run_task(
    task: Task,
    entries: Sequence[Entry],
    output: Path,
    device: str,
    workers: int | None,
    scheduler: str | None,
    shows_progress: bool,
    unit: str = "patches",
) -> list[Outcome]:
    """Do what `output` still lacks. A slide that fails does not stop the others."""
    if workers and scheduler:
        raise ValueError("give either workers or a scheduler")
    if device != "auto":
        Device(device)  # a misspelling would fail every slide
    folder = Folder(output.resolve(), task)
    with folder.opened(entries) as names:
        jobs = [Job(folder, *pair, device) for pair in zip(names, entries, strict=True)]
        records = {job.name: record for job in jobs if (record := job.finished())}
        left = [job for job in jobs if job.name not in records]
        with Progress(len(jobs), len(left), shows_progress, unit) as progress:
            if left and (workers or scheduler):
                ended = run_on_cluster(left, workers, scheduler, progress.say)
            else:
                ended = _run_here(left, progress.show_patches)
            for job, record in ended:
                progress.show_slide(job.name, record)
                records[job.name] = record
    return [
        Outcome(
            job.entry.path,
            job.name,
            [folder.path / file for file in it.files],
            it.patches,
            it.error,
        )
        for job, it in ((job, records[job.name]) for job in jobs)
    ]


def _run_here(jobs: Sequence[Job], show: ShowProgress) -> Iterator[tuple[Job, Record]]:
    if not (jobs and isinstance(jobs[0].folder.task, StagedTask)):
        return ((job, job.run(show=show)) for job in jobs)
    gpu = best_gpu(jobs[0].device)  # each thread has its own current GPU
    device = "cpu" if gpu is None else f"cuda:{gpu}"
    prepared = ahead((job, replace(job, device=device).prepare(0, show)) for job in jobs)
    return ((job, finish()) for job, finish in prepared)
