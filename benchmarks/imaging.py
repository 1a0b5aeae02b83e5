"""Time the image functions on real tissue beside cuCIM, and check each result.

    python benchmarks/imaging.py CMU-1-Small-Region.svs --peer FOLDER_THAT_HOLDS_CUCIM

The expected results are this package's on NumPy arrays: scikit-image's, SciPy's and Pillow's.
Functions that cuCIM lacks are timed beside scikit-image, by the CPU time of that one call.
Each library runs in processes of its own, since both are called `cucim`.
"""

import argparse
import contextlib
import multiprocessing
import os
import pkgutil
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cupy as cp
import numpy as np

from imaging_jobs import CUCIM_JOBS, JOBS, MAIN_WORKLOADS, WORKLOADS, bind, read_tissue, save_inputs

FLOAT_TOLERANCE = 1e-5  # of the greatest magnitude plus 0.1, as in the tests
REPEATS, LEAST_REPEATS, ENOUGH_SECONDS = 25, 3, 0.25
SLOWEST_ON_HOST = "iradon_sart", "tv_chambolle", "denoise_bilateral", "regionprops_table", "hog"
SLOWEST_TO_COMPILE = "frangi", "regionprops_table", "threshold_otsu", "canny", "peak_local_max"

# The host needs up to a minute for these, so a corner that holds all the tissue is checked.
CHECKED_IN_A_CORNER = "frangi", "median"
CORNER_SIDE, CORNER_MARGIN = 1152, 128

# Timed on a corner of 1024 px, where cuCIM already takes a third of a second. Its speed-up is
# eight times any other, so the mean is given without it too.
OUTLIER = "peak_local_max"

# Its last step rounds a float32 to a byte, and the host's exp is not the GPU's.
LEVELS_ALLOWED = {"normalize_colors_pca": 1}


Task = Callable[[Path, str], Any]


def save_expected(folder: Path, job: str) -> float:
    """Returns the CPU time that the host took, in milliseconds."""
    call = bind(JOBS[job], folder, lambda array: _checked_part(array, job, CORNER_MARGIN))
    if job not in CUCIM_JOBS:
        pkgutil.resolve_name(JOBS[job].function)  # so that the import is not timed
    np.random.seed(0)
    start = time.process_time()
    result = call()
    seconds = time.process_time() - start
    if job not in CUCIM_JOBS and seconds < ENOUGH_SECONDS:
        seconds = min(timeit.repeat(call, timer=time.process_time, number=1, repeat=LEAST_REPEATS))
    for i, array in enumerate(_arrays(result)):
        np.save(folder / f"expected_{job}_{i}", _checked_part(np.asarray(array), job))
    return seconds * 1e3


def _arrays(result: Any) -> list[Any]:
    return list(result.values()) if isinstance(result, dict) else [result]


def _checked_part(array: Any, job: str, margin: int = 0) -> Any:
    side = CORNER_SIDE + margin
    return array[:side, :side] if job in CHECKED_IN_A_CORNER else array


def fill_cache(folder: Path, job: str) -> None:
    for result in map(cp.asarray, _arrays(bind(JOBS[job], folder, cp.asarray)())):
        _share_wrong(result, result, job)  # compiles the check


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
        results = [cp.asarray(array) for array in _arrays(call())]
    # A copy of this size moves as many bytes as the job reads and writes.
    size = sum(array.nbytes for array in (call.args[0], *results)) // 2
    source, target = cp.cuda.alloc(size), cp.cuda.alloc(size)
    return {
        "ms": _median_milliseconds(call),
        "copy_ms": _median_milliseconds(lambda: target.copy_from_device_async(source, size)),
        "peak_mib": (peak.bytes - peak.before) / 2**20,
        "wrong": max(
            _share_wrong(
                _checked_part(result, job),
                cp.asarray(np.load(folder / f"expected_{job}_{i}.npy")),
                job,
            )
            for i, result in enumerate(results)
        ),
    }


def _seconds(call: Callable[[], object]) -> float:
    device = cp.cuda.Device()
    device.synchronize()
    start = time.perf_counter()
    call()
    device.synchronize()
    return time.perf_counter() - start


def _median_milliseconds(call: Callable[[], object]) -> float:
    times = [_seconds(call) for _ in range(LEAST_REPEATS)]
    while len(times) < REPEATS and sum(times) < ENOUGH_SECONDS:
        times.append(_seconds(call))
    return statistics.median(times) * 1e3


def _share_wrong(result: Any, expected: Any, job: str) -> float:
    if result.shape != expected.shape:
        return 1
    is_float = expected.dtype.kind == "f"
    result, expected = (cp.ascontiguousarray(one, float).ravel() for one in (result, expected))
    peak = float(abs(expected).max()) if expected.size else 0
    allowed = FLOAT_TOLERANCE * (peak + 0.1) if is_float else float(LEVELS_ALLOWED.get(job, 0))
    return int((~(abs(result - expected) <= allowed)).sum()) / max(expected.size, 1)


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
            with _precision_of(workload) if not peer else contextlib.nullcontext():
                outcomes[name] = task(root / workload, job)
            if outcomes[name] is not None:  # a run that is cut short still leaves its figures
                print(task.__name__, peer or "", name, outcomes[name], file=sys.stderr, flush=True)
        except Exception as error:
            print(f"{task.__name__} {name}: {error!r}", file=sys.stderr)
    return outcomes


def _precision_of(workload: str) -> contextlib.AbstractContextManager:
    from cucim.skimage import float_precision

    return float_precision("single" if WORKLOADS[workload].is_single else "double")


def _in_children(processes: int, orders: list[tuple]) -> dict[str, Any]:
    start = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(processes, maxtasksperchild=1) as pool:
        parts = pool.starmap(_work, orders, chunksize=1)
    print(f"That step took {time.perf_counter() - start:.0f} s.", file=sys.stderr)
    return {
        name: outcome for part in parts for name, outcome in part.items() if outcome is not None
    }


def _report(names: list[str], ours: dict, theirs: dict, first_calls: dict) -> bool:
    """Prints a Markdown table for each workload, and says whether all our results were right."""
    for workload in dict.fromkeys(name.split("/")[0] for name in names):
        peer = "cuCIM" if WORKLOADS[workload].jobs[0] in CUCIM_JOBS else "scikit-image"
        times = f"ms | {peer} ms | Speed-up | Times a copy | First call, s"
        print(
            f"\n| {workload} | {times} | MiB | {peer} MiB | Wrong | {peer} wrong |\n{'|---' * 10}|"
        )
        ratios = {}
        for name in (name for name in names if name.startswith(f"{workload}/")):
            missing = dict.fromkeys(("ms", "copy_ms", "peak_mib", "wrong"), np.nan)
            we, they = ours.get(name, missing), missing | theirs.get(name, {})
            job = name.split("/")[1]
            ratios[job] = they["ms"] / we["ms"] if we["wrong"] == 0 else np.nan
            print(
                f"| {job} | {we['ms']:.3f} | {they['ms']:.3f} | {ratios[job]:.1f} "
                f"| {we['ms'] / we['copy_ms']:.2f} | {first_calls.get(name, np.nan):.2f} "
                f"| {we['peak_mib']:.1f} | {they['peak_mib']:.1f} "
                f"| {we['wrong']:.2g} | {they['wrong']:.2g} |".replace("nan", "-")
            )
        if counted := {job: ratio for job, ratio in ratios.items() if ratio > 0}:
            mean = statistics.geometric_mean(counted.values())
            print(f"\nGeometric mean of {len(counted)} speed-ups of {len(ratios)}: {mean:.1f}")
            if counted.pop(OUTLIER, None) and counted:
                print(f"Without {OUTLIER}: {statistics.geometric_mean(counted.values()):.1f}")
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

    shared = [name for name in names if name.split("/")[1] in CUCIM_JOBS and options.peer]

    # Filling the peer's kernel cache, and ours, would take minutes in one process.
    untimed: list[tuple] = [
        (fill_cache, root, group, options.peer, False)
        for group in by_job.values()
        if group[0] in shared
    ]
    untimed += [(save_expected, root, [name], None, False) for name in names]
    untimed.sort(
        key=lambda order: (
            not order[2][0].endswith(SLOWEST_TO_COMPILE if order[3] else SLOWEST_ON_HOST)
        )
    )
    untimed[:0] = [(fill_cache, root, names[i::3], None, False) for i in range(3)]
    on_host = _in_children(options.processes, untimed)
    ours = _in_children(1, [(measure, root, names, None, False)])
    theirs = _in_children(1, [(measure, root, shared, options.peer, False)])
    theirs |= {
        name: {"ms": ms} for name, ms in on_host.items() if name.split("/")[1] not in CUCIM_JOBS
    }
    cold = [
        (time_first_call, root, group[:1], None, True)
        for job, group in by_job.items()
        if job in CUCIM_JOBS
    ]
    first_calls = _in_children(max(options.processes // 2, 1), cold)
    return _report(names, ours, theirs, first_calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("slide", type=Path, help="a slide, or a PNG picture of tissue")
    parser.add_argument("--peer", type=Path, help="the folder in which cuCIM is installed")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument(
        "--no-neighbours",
        action="store_const",
        dest="workloads",
        const=list(MAIN_WORKLOADS),
        help="leave out the other sizes and types",
    )
    parser.add_argument("--processes", type=int, default=os.cpu_count(), help="for untimed work")
    with tempfile.TemporaryDirectory() as root:
        if not run(parser.parse_args(), Path(root)):
            sys.exit("some results were wrong or missing")


if __name__ == "__main__":
    main()
