"""Time every image function on real tissue, beside cuCIM and a plain copy, and check each result.

    python benchmarks/imaging.py CMU-1-Small-Region.svs --peer FOLDER_THAT_HOLDS_CUCIM

imaging_calls.toml has the calls. The expected results are this package's on NumPy arrays:
scikit-image's, SciPy's and Pillow's. Each library runs in processes of its own, since both are
called `cucim`. They compile and check side by side, and then time one after another.
"""

import argparse
import collections
import json
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cupy as cp
import numpy as np

from imaging_cases import Case, bind, moved, parts, read_cases, share_wrong
from imaging_inputs import read_tissue

MOST_REPEATS, LEAST_REPEATS, ENOUGH_SECONDS = 25, 2, 0.02
NEAR_A_COPY = 1.5

Figures = dict[str, Any]


def check(case: Case, root: Path) -> Figures:
    from cucim.skimage import float_precision

    result, on_host = _warm_up(case, root), bind(case, root, np)[0]
    with float_precision("single"):
        np.random.seed(0)
        start = time.process_time()
        expected = on_host()
        seconds = time.process_time() - start
    return {"host_ms": seconds * 1e3, "wrong": share_wrong(case, result, expected)}


def compile_peer(case: Case, root: Path) -> Figures:
    _warm_up(case, root)
    return {}


def _warm_up(case: Case, root: Path) -> Any:
    moved.cache_clear()  # many processes share the GPU's memory
    cp.get_default_memory_pool().free_all_blocks()
    np.random.seed(0)
    return bind(case, root, cp)[0]()


def time_ours(case: Case, root: Path) -> Figures:
    call, inputs = bind(case, root, cp)
    # A copy of this size moves as many bytes as the call reads and writes.
    size = sum(getattr(part, "nbytes", 0) for part in (*inputs, *parts(call()))) // 2 + 1
    source, target = cp.cuda.alloc(size), cp.cuda.alloc(size)
    copy_ms = _median_ms(lambda: target.copy_from_device_async(source, size))
    return {"ms": _median_ms(call), "copy_ms": copy_ms}


def time_peer(case: Case, root: Path) -> Figures:
    call, _ = bind(case, root, cp)
    call()
    return {"peer_ms": _median_ms(call)}


def time_first_call(case: Case, root: Path) -> Figures:
    os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUDA_CACHE_DISABLE="1")
    return {"first_s": _seconds(bind(case, root, cp)[0])}


def _seconds(call: Callable[[], object]) -> float:
    device = cp.cuda.Device()
    device.synchronize()
    start = time.perf_counter()
    call()
    device.synchronize()
    return time.perf_counter() - start


def _median_ms(call: Callable[[], object]) -> float:
    times = [_seconds(call) for _ in range(LEAST_REPEATS)]
    while len(times) < MOST_REPEATS and sum(times) < ENOUGH_SECONDS:
        times.append(_seconds(call))
    return statistics.median_low(times) * 1e3


def _prepare_process(peer: Path | None) -> None:
    warnings.simplefilter("ignore")
    sys.stdout = sys.stderr  # cuCIM prints, and the report must stay Markdown
    if peer:
        sys.path.insert(0, str(peer))


def _process(peer: Path | None = None) -> ProcessPoolExecutor:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__"])
    return ProcessPoolExecutor(1, context, _prepare_process, (peer,))


class Run:
    """Gathers the figures of each case, and logs them so that a run cut short leaves them."""

    def __init__(self, root: Path, peer: Path | None, log: Any) -> None:
        self.figures: dict[Case, Figures] = collections.defaultdict(dict)
        self._root, self._peer, self._log = root, peer, log

    def measure(self, cases: list[Case], lanes: int) -> None:
        waiting = collections.deque(sorted(cases, key=lambda case: case.workload == "patch"))
        with ThreadPoolExecutor(lanes) as threads:
            warmed = list(threads.map(self._warm, [waiting] * lanes))
        for process, task, its_cases in (one for lane in warmed for one in lane):
            with process:
                for case in its_cases:
                    self._do(process, task, case)

    def measure_first_calls(self, cases: list[Case], lanes: int) -> None:
        def in_new_process(case: Case) -> None:
            with _process() as process:
                self._do(process, time_first_call, case)

        one_of_each = {case.call.partition("(")[0]: case for case in cases}
        with ThreadPoolExecutor(lanes) as threads:
            list(threads.map(in_new_process, one_of_each.values()))

    def _warm(self, waiting: collections.deque[Case]) -> list[tuple[Any, Any, list[Case]]]:
        """A process of each library, what times its cases, and those that it has compiled."""
        ours, theirs = _process(), _process(self._peer)
        checked, compiled = [], []
        for case in iter(lambda: waiting.popleft() if waiting else None, None):
            if self._do(ours, check, case):
                checked.append(case)
            if self._peer and self._do(theirs, compile_peer, case):
                compiled.append(case)
        return [(ours, time_ours, checked), (theirs, time_peer, compiled)]

    def _do(self, process: ProcessPoolExecutor, task: Callable[..., Figures], case: Case) -> bool:
        start = time.perf_counter()
        try:
            figures = process.submit(task, case, self._root).result()
        except Exception as error:
            figures = {f"{task.__name__} failed": repr(error)}
        self.figures[case] |= figures
        spent = {f"{task.__name__} took": time.perf_counter() - start}
        print(json.dumps({"case": str(case), **figures, **spent}), file=self._log, flush=True)
        return f"{task.__name__} failed" not in figures


def report(figures: dict[Case, Figures]) -> bool:
    """Prints Markdown, the worst ratios last, and says whether all our results were right."""
    right = {case: its for case, its in figures.items() if its.get("wrong", 1) <= case.ties}
    timed = {case: its for case, its in right.items() if "ms" in its}
    ratios = {case: its["peer_ms"] / its["ms"] for case, its in timed.items() if "peer_ms" in its}
    print(f"| Call | ms | Copies | First call, s | Host ms | cuCIM ms | Speed-up |\n{'|---' * 7}|")
    for case in sorted(timed, key=lambda case: -ratios.get(case, np.inf)):
        its = collections.defaultdict(lambda: np.nan, timed[case])
        print(
            f"| {case} | {its['ms']:.3f} | {its['ms'] / its['copy_ms']:.1f} | {its['first_s']:.2f} "
            f"| {its['host_ms']:.0f} | {its['peer_ms']:.3f} | {ratios.get(case, np.nan):.1f} |"
        )
    print(f"\n| | Calls | Median | Slower | Under twice | Of those, near a copy |\n{'|---' * 6}|")
    for workload in [*dict.fromkeys(case.workload for case in ratios), "all"] if ratios else ():
        its_ratios = {case: r for case, r in ratios.items() if workload in (case.workload, "all")}
        short = [timed[case] for case, ratio in its_ratios.items() if ratio < 2]
        print(
            f"| {workload} | {len(its_ratios)} | {statistics.median(its_ratios.values()):.1f} "
            f"| {sum(ratio < 1 for ratio in its_ratios.values())} | {len(short)} "
            f"| {sum(its['ms'] <= NEAR_A_COPY * its['copy_ms'] for its in short)} |"
        )
    for case in figures.keys() - timed.keys():
        print(f"Wrong or missing: {case}: {figures[case]}", file=sys.stderr)
    return len(timed) == len(figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("slide", type=Path, help="CMU-1-Small-Region.svs, or a slide like it")
    parser.add_argument("--peer", type=Path, help="the folder in which cuCIM is installed")
    parser.add_argument("--only", default="", help="a pattern, such as 'median.*on patch'")
    parser.add_argument("--first-calls", action="store_true", help="time them too, with no cache")
    parser.add_argument("--log", default=os.devnull, help="a file for all figures, as JSON lines")
    parser.add_argument("--processes", type=int, default=os.cpu_count(), help="for untimed work")
    options = parser.parse_args()
    cases = [case for case in read_cases() if re.search(options.only, str(case))]
    with tempfile.TemporaryDirectory() as root, open(options.log, "w", encoding="utf-8") as log:
        np.save(Path(root, "tissue"), read_tissue(options.slide))
        run = Run(Path(root), options.peer, log)
        run.measure(cases, options.processes)
        if options.first_calls:
            run.measure_first_calls(cases, max(options.processes // 2, 1))
    if not report(run.figures):
        sys.exit("some results were wrong or missing")


if __name__ == "__main__":
    main()
