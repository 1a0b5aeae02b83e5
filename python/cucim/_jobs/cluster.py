"""Jobs on a Dask cluster, which gives those of a lost worker to the others."""

import contextlib
import functools
import logging
import os
import pickle
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cucim import _native

from .folder import OutputFolder
from .inputs import Entry
from .job import Job
from .records import Record

_MOST_DEATHS = 2  # of workers, while they work on one slide
_MOST_RESUBMISSIONS = 3
_SECONDS_BETWEEN_LOOKS, _SECONDS_WITHOUT_WORKERS = 1, 60


def run_on_cluster(
    jobs: Sequence[Job], workers: int | None, scheduler: str | None, say: Callable[[str], None]
) -> Generator[tuple[Job, Record], None, None]:
    """Each job as it ends, on `workers` new local workers or else on `scheduler`'s."""
    try:
        import distributed
    except ImportError:
        raise RuntimeError("--workers and --scheduler need Dask: install the extra dask") from None

    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(_local_cluster(workers)) if workers else scheduler
        client = stack.enter_context(distributed.Client(cluster))
        if not client.nthreads():
            say("The cluster has no workers yet; waiting for one")
        watch = _Watch(client, jobs[0].folder, workers)
        resubmissions, failures = Counter[str](), 0
        watch.submit(jobs)
        for job, future in watch.ended():
            try:
                record = future.result()
            except Exception as error:
                # Dask blames every job that waits at a dying worker. Each job knows its own share.
                resubmissions[job.name] += 1
                is_blamed = isinstance(error, distributed.KilledWorker)
                if is_blamed and resubmissions[job.name] <= _MOST_RESUBMISSIONS + failures:
                    watch.submit([job])
                    continue
                record = job.finished() or job.fail(f"the cluster could not do it: {error!r}")
            failures += bool(record.error)
            yield job, record


class _Watch:
    """Waits for jobs, but not for ever once the cluster has lost all of its workers."""

    def __init__(self, client: Any, folder: OutputFolder, local_workers: int | None) -> None:
        import cloudpickle

        # Dask would unpickle it on the loop that keeps a worker in touch, where an error is fatal.
        self._shared = {"folder": cloudpickle.dumps(folder), "local_workers": local_workers}
        self._client = client
        self._waiting: dict[Any, Job] = {}
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._last_worker_seen = time.monotonic() if client.nthreads() else None

    def submit(self, jobs: Sequence[Job]) -> None:
        parts = [_Parcel(job.name, job.entry, job.device) for job in jobs]
        futures = self._client.map(_run_in_worker, parts, pure=False, **self._shared)
        for future, job in zip(futures, jobs, strict=True):
            self._waiting[future] = job
            future.add_done_callback(self._done.put)

    def ended(self) -> Iterator[tuple[Job, Any]]:
        while self._waiting:
            try:
                future = self._done.get(timeout=_SECONDS_BETWEEN_LOOKS)
            except queue.Empty:
                self._check_for_workers()
                continue
            self._last_worker_seen = time.monotonic()
            if future.status in ("lost", "pending"):  # with its worker, so it is being done again
                time.sleep(_SECONDS_BETWEEN_LOOKS / 10)
                self._wait_again(future)
            else:
                yield self._waiting.pop(future), future

    def _wait_again(self, future: Any) -> None:
        job = self._waiting.pop(future)
        future.cancel()
        self.submit([job])

    def _check_for_workers(self) -> None:
        now = time.monotonic()
        if self._client.nthreads():
            self._last_worker_seen = now
        elif self._last_worker_seen and now - self._last_worker_seen > _SECONDS_WITHOUT_WORKERS:
            raise RuntimeError(
                f"the cluster has had no worker for {_SECONDS_WITHOUT_WORKERS} seconds, and "
                f"{len(self._waiting)} slide(s) are left; start workers, and run the job again"
            )


def _local_cluster(workers: int) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=None,
        silence_logs=logging.ERROR,
    )


@dataclass(frozen=True)
class _Parcel:
    """A job, less its folder."""

    name: str
    entry: Entry = field(repr=False)  # Dask logs arguments, and it may hold a password
    device: str


_unpickled = functools.lru_cache(1)(pickle.loads)  # so that a worker keeps its model ready


def _run_in_worker(parcel: _Parcel, folder: bytes, local_workers: int | None) -> Record:
    """A note of each attempt stays behind if the worker dies."""
    job = Job(_unpickled(folder), parcel.name, parcel.entry, parcel.device)
    note = job.folder.scratch / f"{job.name}.deaths"
    deaths = note.stat().st_size if note.exists() else 0
    if deaths >= _MOST_DEATHS:
        return job.finished() or job.fail(
            f"its worker died {deaths} times; it may need more memory than the worker has"
        )
    # Its neighbour on another thread may have been at fault, so a second attempt is made alone.
    with _TURNS.taken(is_alone=deaths > 0):
        note.write_bytes(b"x" * (deaths + 1))
        try:
            return _with_a_share_of_the_machine(job, local_workers)
        finally:
            note.unlink(missing_ok=True)


def _with_a_share_of_the_machine(job: Job, local_workers: int | None) -> Record:
    """Local workers are named by numbers, and share out this machine's cores and GPUs."""
    from distributed import get_worker

    if not local_workers:
        return job.run()
    if job.device in ("auto", "cuda"):
        with contextlib.suppress(RuntimeError):
            gpus = len(_native.describe_machine().device_names)
            job = replace(job, device=f"cuda:{get_worker().name % gpus}") if gpus else job
    return job.run(threads=max(1, len(os.sched_getaffinity(0)) // local_workers))


class _Turns:
    """Lets a worker's threads run their jobs side by side, or one of them alone."""

    def __init__(self) -> None:
        self._door, self._changed, self._running = threading.Lock(), threading.Condition(), 0

    @contextlib.contextmanager
    def taken(self, is_alone: bool) -> Iterator[None]:
        with self._door:
            if is_alone:
                with self._changed:
                    self._changed.wait_for(lambda: not self._running)
                yield
                return
            self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._changed:
            self._running += change
            self._changed.notify_all()


_TURNS = _Turns()
