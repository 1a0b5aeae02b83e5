"""Jobs on a Dask cluster, which gives those of a lost worker to the others."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from cucim import _native

from .folder import Record
from .job import Job


def run_on_cluster(
    jobs: Sequence[Job], workers: int | None, scheduler: str | None, say: Callable[[str], None]
) -> Iterator[tuple[Job, Record]]:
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
        futures = client.map(_run_in_worker, jobs, local_workers=workers, pure=False)
        waiting = dict(zip(futures, jobs, strict=True))
        for future in distributed.as_completed(futures):
            job = waiting[future]
            try:
                record = future.result()
            except Exception as error:  # such as a slide that kills one worker after another
                record = job.finished() or job.fail(f"the cluster could not do it: {error!r}")
            yield job, record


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


def _run_in_worker(job: Job, local_workers: int | None) -> Record:
    """Local workers are named by numbers, and share out this machine's cores and GPUs."""
    from distributed import get_worker

    if not local_workers:
        return job.run()
    if job.device in ("auto", "cuda"):
        with contextlib.suppress(RuntimeError):
            gpus = len(_native.describe_machine().device_names)
            job = replace(job, device=f"cuda:{get_worker().name % gpus}") if gpus else job
    return job.run(threads=max(1, len(os.sched_getaffinity(0)) // local_workers))
