"""Running a task in this process."""

import collections
import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from cucim._pipeline import ahead
from cucim._slides.devices import best_gpu

from .job import Job
from .records import Record
from .task import ShowProgress

Ended = Generator[tuple[Job, Record], None, None]

_MOST_AT_ONCE = 4


class _Abandoned(BaseException):
    """Ends a slide's work without failing the slide."""


def run_here(jobs: Sequence[Job], show: ShowProgress) -> Ended:
    """In order. The next slide is prepared while this one is worked on."""
    if not jobs:
        return
    gpu = best_gpu(jobs[0].device)  # each thread has its own current GPU
    jobs = [replace(job, device="cpu" if gpu is None else f"cuda:{gpu}") for job in jobs]
    if len(jobs) > 1 and jobs[0].folder.task.may_run_side_by_side:
        yield from _side_by_side(jobs, show)
    else:
        for job, finish in ahead((job, job.prepare(0, show)) for job in jobs):
            yield job, finish()


def _side_by_side(jobs: Sequence[Job], show: ShowProgress) -> Ended:
    """A small slide keeps neither the cores nor a GPU busy."""
    at_once = min(max(2, len(os.sched_getaffinity(0)) // 2), _MOST_AT_ONCE)
    running = collections.deque[tuple[Job, Future[Record]]]()
    has_stopped, ended = threading.Event(), 0

    def progress_of(number: int) -> Callable[[int, int], None]:
        def report(done: int, total: int) -> None:
            if has_stopped.is_set():
                raise _Abandoned
            if number == ended:
                show(done, total)

        return report

    with ThreadPoolExecutor(at_once) as pool:
        try:
            for number, job in enumerate(jobs):
                running.append((job, pool.submit(job.prepare(0, progress_of(number)))))
                while len(running) > (at_once if job is not jobs[-1] else 0):
                    oldest, work = running.popleft()
                    yield oldest, work.result()
                    ended += 1
        finally:
            has_stopped.set()
            pool.shutdown(cancel_futures=True)
