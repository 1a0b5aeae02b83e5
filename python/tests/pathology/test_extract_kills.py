"""``cucim extract`` on Dask clusters on loopback, and with processes killed as they write."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from cucim import _native
from cucim._jobs.cluster import _with_a_share_of_the_machine
from cucim._jobs.job import Job
from support.extraction import assert_holds, extract, manifest, times_of

# Once, in the middle of the third slide.
KILLER = """
import os, signal
from cucim.pathology._tasks.extraction import task, writers

def until_killed(runs, folder):
    yield next(runs)
    (folder / "killed").write_text(str(os.getpid()))
    os.kill(os.getpid(), signal.SIGKILL)

def write(plan, parameters, runs):
    work = plan.assignment
    is_due = work.name == "2" and not (work.folder / "killed").exists()
    writers.write_hdf5(plan, parameters, until_killed(runs, work.folder) if is_due else runs)

task.write_hdf5 = write
"""


def test_it_resumes_after_a_kill(cohort, tmp_path):
    in_turn = "import cucim._jobs.local; cucim._jobs.local._MOST_AT_ONCE = 1"
    program = f"{KILLER}\n{in_turn}\nfrom cucim.clara.cli import main\nmain()"
    arguments = *cohort, "-o", tmp_path, "--size=32", "--device=cpu"
    killed = subprocess.run([sys.executable, "-c", program, "extract", *arguments], timeout=120)
    assert killed.returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob("patches/.*/**/2.h5"))) == 1
    before = times_of(tmp_path)
    assert sorted(it.name for it in before) == ["0.h5", "1.h5"]

    assert "2 of 5 slides were done before" in extract(*arguments).stderr
    assert times_of(tmp_path).items() > before.items()
    assert_holds(tmp_path, cohort)


def test_a_killed_worker_loses_no_slide(cohort, tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as cluster,
        cluster.get_client() as client,
    ):
        client.run(exec, KILLER, {})
        workers = client.run(os.getpid).values()
        extract(*cohort, "-o", tmp_path, "--scheduler", cluster.scheduler_address)
    assert int((tmp_path / "killed").read_text()) in workers
    assert_holds(tmp_path, cohort)


def test_local_workers_go_on_past_a_bad_slide(cohort, tmp_path):
    pytest.importorskip("distributed")
    arguments = tmp_path / "missing.svs", *cohort, "-o", tmp_path, "--workers=2"
    assert "missing.svs" in extract(*arguments, status=1).stderr.partition("1 failed")[2]
    assert manifest(tmp_path, "status") == [("failed",)] + [("done",)] * 5


def test_each_local_worker_has_its_own_gpu(monkeypatch):
    distributed = pytest.importorskip("distributed")
    machine, devices = SimpleNamespace(device_names=["one", "other"]), []
    monkeypatch.setattr(_native, "describe_machine", lambda: machine)
    monkeypatch.setattr(Job, "run", lambda job, threads: devices.append(job.device))
    for name, device in enumerate(["auto", "cuda", "auto", "cpu"]):
        monkeypatch.setattr(distributed, "get_worker", lambda name=name: SimpleNamespace(name=name))
        _with_a_share_of_the_machine(Job(None, "a", None, device), local_workers=4)
    assert devices == ["cuda:0", "cuda:1", "cuda:0", "cpu"]


POISON = """
import os, time
from cucim.pathology._tasks.extraction import task, writers

def write(plan, *rest):
    time.sleep(0.2)
    if plan.assignment.name == "0":
        os._exit(9)
    writers.write_hdf5(plan, *rest)

task.write_hdf5 = write
"""


@contextlib.contextmanager
def poisoned_cluster(tmp_path, threads):
    """One worker, which is started again when it dies."""
    distributed = pytest.importorskip("distributed")
    (tmp_path / "poison.py").write_text(POISON)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=threads, preload=[str(tmp_path / "poison.py")], **settings
    ) as cluster:
        yield cluster


@pytest.mark.parametrize("threads", [1, 3])
def test_a_slide_that_kills_its_worker_fails_alone(cohort, tmp_path, threads):
    with poisoned_cluster(tmp_path, threads) as cluster:
        arguments = *cohort, "-o", tmp_path, "--mask=none", "--device=cpu"
        said = extract(*arguments, "--scheduler", cluster.scheduler_address, status=1).stderr
    assert "its worker died 2 times" in said
    assert manifest(tmp_path, "status") == [("failed",)] + [("done",)] * 4


def test_a_job_with_no_workers_left_ends(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("cucim._jobs.cluster._SECONDS_WITHOUT_WORKERS", 1)
    with poisoned_cluster(tmp_path, 1) as cluster:
        monkeypatch.setattr(cluster.workers[0], "instantiate", lambda: asyncio.sleep(0))
        arguments = *cohort, "-o", tmp_path, "--mask=none", "--device=cpu"
        said = extract(*arguments, "--scheduler", cluster.scheduler_address, status=1).stderr
    assert "has had no worker" in said
    assert ("pending",) in manifest(tmp_path, "status")
