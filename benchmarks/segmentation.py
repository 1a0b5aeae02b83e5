"""Time the segmentation functions that cuCIM lacks, and the detector of nuclei, beside the host.

    python benchmarks/segmentation.py CMU-1-Small-Region.svs

The host runs scikit-image, or for the geodesic distance this package's NumPy path. Each host job
runs once in a process of its own and is charged its CPU time. The GPU is timed afterwards.
"""

import argparse
import functools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy as cp
import numpy as np

from cucim.core.operations import morphology as distances
from cucim.pathology._tasks.cells.nuclei import NucleusDetector
from cucim.skimage import filters, measure, morphology, segmentation
from imaging_jobs import read_tissue

REPEATS = 7
ALL_TISSUE = {"seed_point": (512, 512), "tolerance": 0.45}


def _job(*inputs: str, of: Callable[..., Any], **options: Any) -> tuple[Callable[..., Any], tuple]:
    return functools.partial(of, **options), inputs


JOBS = {
    "nuclei": _job("rgb", of=NucleusDetector(mpp=0.5, channel=None, min_area=8, threshold=0.7)),
    "watershed": _job("relief", "seeds", of=segmentation.watershed),
    "watershed, lines": _job("relief", "seeds", of=segmentation.watershed, watershed_line=True),
    "watershed, compact": _job("relief", "seeds", of=segmentation.watershed, compactness=1e-3),
    "watershed, 16 markers": _job("relief", "few_seeds", of=segmentation.watershed),
    "slic": _job("rgb", of=segmentation.slic, n_segments=4000),
    "find_contours": _job("smooth", of=measure.find_contours, level=0.4),
    "skeletonize": _job("mask", of=morphology.skeletonize),
    "skeletonize, Lee": _job("mask", of=morphology.skeletonize, method="lee"),
    "flood": _job("smooth", of=morphology.flood, **ALL_TISSUE),
    "flood, small": _job("smooth", of=morphology.flood, seed_point=(0, 0), tolerance=0.4),
    "flood_fill": _job("smooth", of=morphology.flood_fill, new_value=1, **ALL_TISSUE),
    "morphology.label": _job("mask", of=morphology.label),
    "rank.otsu": _job("bytes", "disk", of=filters.rank.otsu),
    "geodesic_distance": _job("volume", "unseeded", of=distances.geodesic_distance, weight=0.9),
}

# The detector's distances tie, and scikit-image's queue breaks some ties its own way.
SHARE_ALLOWED = {"nuclei": 0.01}


def save_inputs(tissue: np.ndarray, side: int, folder: Path) -> None:
    """The tissue mirrored out to `side`. A trace of noise rids the watershed's relief of ties."""
    rgb = np.pad(tissue, ((0, side), (0, side), (0, 0)), "symmetric")[:side, :side]
    gray = cp.asarray(rgb).mean(axis=-1, dtype=np.float32) / 255
    smooth, random = filters.gaussian(gray, sigma=2), np.random.default_rng(0)
    arrays = {
        "rgb": rgb,
        "smooth": smooth,
        "mask": smooth < 0.4,
        "bytes": (gray * 255).astype(np.uint8),
        "disk": morphology.disk(5),
        "relief": filters.sobel(smooth).get() + 1e-6 * random.random(gray.shape),
        "volume": cp.stack(
            [gray[z : z + side // 16, z : z + side // 16] for z in range(side // 16)]
        ),
        "unseeded": random.random((side // 16,) * 3, np.float32) > 1e-5,
    }
    for name, count in ("seeds", side**2 // 1000), ("few_seeds", 16):
        arrays[name] = np.zeros(gray.shape, np.int32)
        arrays[name].flat[random.choice(gray.size, count, replace=False)] = np.arange(1, count + 1)
    for name, array in arrays.items():
        np.save(folder / name, cp.asnumpy(array))


def _bound(job: str, folder: Path, move: Callable[..., Any]) -> Callable[[], Any]:
    function, inputs = JOBS[job]
    return functools.partial(function, *(move(np.load(folder / f"{name}.npy")) for name in inputs))


def _as_one_array(result: Any) -> np.ndarray:
    if isinstance(result, list):
        return np.concatenate([[[len(line), 0] for line in result], *map(cp.asnumpy, result)])
    return cp.asnumpy(result)


def run_on_host(job: str, folder: Path) -> float:
    call, start = _bound(job, folder, np.asarray), time.process_time()
    result = call()
    seconds = time.process_time() - start
    np.save(folder / f"expected {job}.npy", _as_one_array(result))
    return seconds


def _seconds(call: Callable[[], Any]) -> float:
    cp.cuda.Device().synchronize()
    start = time.perf_counter()
    call()
    cp.cuda.Device().synchronize()
    return time.perf_counter() - start


def time_first_call(job: str, folder: Path) -> float:
    """In a new process, with no kernel cache: ours and CuPy's own are all compiled."""
    os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUDA_CACHE_DISABLE="1")
    return _seconds(_bound(job, folder, cp.asarray))


def run(slide: Path, side: int, jobs: list[str], folder: Path) -> bool:
    save_inputs(read_tissue(slide), side, folder)
    with multiprocessing.get_context("spawn").Pool(len(jobs)) as pool:
        pending = pool.starmap_async(run_on_host, [(job, folder) for job in jobs], chunksize=1)
        results = [_as_one_array(_bound(job, folder, cp.asarray)()) for job in jobs]
        on_host = pending.get()
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        first_calls = {job: pool.apply(time_first_call, (job, folder)) for job in jobs}
    print(f"| Job | ms | Host ms | Speed-up | First call, s | Share that differs |\n{'|---' * 6}|")
    all_right = True
    for job, result, theirs in zip(jobs, results, on_host, strict=True):
        call, expected = _bound(job, folder, cp.asarray), np.load(folder / f"expected {job}.npy")
        ours = statistics.median(_seconds(call) for _ in range(REPEATS))
        differs = (result != expected).mean() if result.shape == expected.shape else 1
        all_right &= differs <= SHARE_ALLOWED.get(job, 0)
        times = f"{ours * 1e3:.2f} | {theirs * 1e3:.0f} | {theirs / ours:.0f}"
        print(f"| {job} | {times} | {first_calls[job]:.2f} | {differs:.2g} |")
    return all_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("slide", type=Path, help="a slide, or a PNG picture of tissue")
    parser.add_argument("--side", type=int, default=4096, help="the volume's is a sixteenth of it")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS), metavar="JOB")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not run(options.slide, options.side, options.jobs, Path(folder)):
            sys.exit("some results were wrong")


if __name__ == "__main__":
    main()
