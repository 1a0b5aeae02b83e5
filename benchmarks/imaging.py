"""Time the image functions on real tissue beside cuCIM, and check each result.

    python benchmarks/imaging.py CMU-1-Small-Region.svs --peer FOLDER_THAT_HOLDS_CUCIM

The expected results are this package's on NumPy arrays: scikit-image's, SciPy's and Pillow's.
Each library runs in processes of its own, since both are called `cucim`.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cupy as cp
import numpy as np
import scipy.ndimage  # noqa: F401 (imported once, and not by each child)

from imaging_jobs import JOBS, WORKLOADS, bind, read_tissue, save_inputs

FLOAT_TOLERANCE = 1e-5  # of the greatest magnitude plus 0.1, as in the tests
REPEATS = 25
SLOW_TO_PREPARE = ("frangi", "threshold_otsu", "median")

# Its last step rounds a float32 to a byte, and the host's exp is not the GPU's.
LEVELS_ALLOWED = {"normalize_colors_pca": 1}


Task = Callable[[Path, str], Any]


def save_expected(folder: Path, job: str) -> None:
    np.random.seed(0)
    np.save(folder / f"expected_{job}", bind(JOBS[job], folder, np.asarray)())


def time_first_call(folder: Path, job: str) -> float:
    return _seconds(bind(JOBS[job], folder, cp.asarray))


def measure(folder: Path, job: str) -> dict[str, Any]:
    call, pool = bind(JOBS[job], folder, cp.asarray), cp.get_default_memory_pool()

    class Peak(cp.cuda.MemoryHook):
        bytes = before = pool.used_bytes()

        def malloc_postprocess(self, **_: Any) -> None:
            self.bytes = max(self.bytes, pool.used_bytes())

    np.random.seed(0)
    with Peak() as peak:
        result = cp.asarray(call())
    size = (call.args[0].nbytes + result.nbytes) // 2  # a copy of it moves as many bytes
    source, target = cp.cuda.alloc(size), cp.cuda.alloc(size)
    return {
        "ms": _median_milliseconds(call),
        "copy_ms": _median_milliseconds(lambda: target.copy_from_device_async(source, size)),
        "peak_mib": (peak.bytes - peak.before) / 2**20,
        "wrong": _share_wrong(result, cp.asarray(np.load(folder / f"expected_{job}.npy")), job),
    }


def _seconds(call: Callable[[], object]) -> float:
    device = cp.cuda.Device()
    device.synchronize()
    start = time.perf_counter()
    call()
    device.synchronize()
    return time.perf_counter() - start


def _median_milliseconds(call: Callable[[], object]) -> float:
    return statistics.median(_seconds(call) for _ in range(REPEATS)) * 1e3


def _share_wrong(result: Any, expected: Any, job: str) -> float:
    if result.shape != expected.shape:
        return 1
    is_float = expected.dtype.kind == "f"
    result, expected = result.astype(float), expected.astype(float)
    allowed = (
        FLOAT_TOLERANCE * (abs(expected).max() + 0.1) if is_float else LEVELS_ALLOWED.get(job, 0)
    )
    return 1 - int((abs(result - expected) <= allowed).sum()) / expected.size


def _work(
    task: Task, root: Path, names: list[str], peer: Path | None, cold: bool
) -> dict[str, Any]:
    """Does one task for each "workload/job", in a process that has not imported `cucim` yet."""
    if peer:
        sys.path.insert(0, str(peer))
    if cold:
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUDA_CACHE_DISABLE="1")
    outcomes = {}
    for name in names:
        workload, job = name.split("/")
        try:
            outcomes[name] = task(root / workload, job)
        except Exception as error:
            print(f"{task.__name__} {name}: {error!r}", file=sys.stderr)
    return outcomes


def _in_children(processes: int, orders: list[tuple]) -> dict[str, Any]:
    start = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(processes, maxtasksperchild=1) as pool:
        parts = pool.starmap(_work, orders, chunksize=1)
    print(f"{orders[0][0].__name__}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return {name: outcome for part in parts for name, outcome in part.items()}


def _report(names: list[str], ours: dict, theirs: dict, first_calls: dict) -> bool:
    """Prints a Markdown table for each workload, and says whether all our results were right."""
    columns = "ms", "cuCIM ms", "Speed-up", "Times a copy", "First call, s", "MiB", "cuCIM MiB"
    for workload in dict.fromkeys(name.split("/")[0] for name in names):
        print(f"\n| {workload} | {' | '.join(columns)} | Wrong | cuCIM wrong |\n{'|---' * 10}|")
        ratios = []
        for name in (name for name in names if name.startswith(f"{workload}/")):
            missing = dict.fromkeys(("ms", "copy_ms", "peak_mib", "wrong"), np.nan)
            we, they = ours.get(name, missing), theirs.get(name, missing)
            ratios.append(they["ms"] / we["ms"] if we["wrong"] == 0 else np.nan)
            print(
                f"| {name.split('/')[1]} | {we['ms']:.3f} | {they['ms']:.3f} | {ratios[-1]:.1f} "
                f"| {we['ms'] / we['copy_ms']:.2f} | {first_calls.get(name, np.nan):.2f} "
                f"| {we['peak_mib']:.1f} | {they['peak_mib']:.1f} "
                f"| {we['wrong']:.2g} | {they['wrong']:.2g} |".replace("nan", "-")
            )
        if counted := [ratio for ratio in ratios if ratio > 0]:
            mean = statistics.geometric_mean(counted)
            print(f"\nGeometric mean of {len(counted)} speed-ups of {len(ratios)}: {mean:.1f}")
    return all(name in ours and ours[name]["wrong"] == 0 for name in names)


def run(options: argparse.Namespace, root: Path) -> bool:
    tissue = read_tissue(options.slide)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda w: save_inputs(tissue, WORKLOADS[w], root / w), options.workloads))
    by_job = {
        job: [f"{w}/{job}" for w in options.workloads if job in WORKLOADS[w].jobs]
        for job in options.jobs
    }
    by_job = {job: group for job, group in by_job.items() if group}
    names = [name for group in by_job.values() for name in group]

    # Filling the kernel caches would take minutes in one process.
    libraries = [options.peer, None] if options.peer else [None]
    untimed = [(save_expected, root, [name], None, False) for name in names]
    untimed += [
        (time_first_call, root, group, library, False)
        for library in libraries
        for group in by_job.values()
    ]
    untimed.sort(key=lambda order: not order[2][0].endswith(SLOW_TO_PREPARE))
    _in_children(options.processes, untimed)
    cold = [(time_first_call, root, group[:1], None, True) for group in by_job.values()]
    first_calls = _in_children(max(options.processes // 2, 1), cold)
    ours = _in_children(1, [(measure, root, names, None, False)])
    theirs = _in_children(1, [(measure, root, names, options.peer, False)]) if options.peer else {}
    return _report(names, ours, theirs, first_calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("slide", type=Path, help="a slide, or a PNG picture of tissue")
    parser.add_argument("--peer", type=Path, help="the folder in which cuCIM is installed")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--processes", type=int, default=os.cpu_count(), help="for untimed work")
    with tempfile.TemporaryDirectory() as root:
        if not run(parser.parse_args(), Path(root)):
            sys.exit("some results were wrong or missing")


if __name__ == "__main__":
    main()
