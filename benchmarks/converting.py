"""Times ``cucim convert`` on the rgb workload, and cuCIM's converter if it is given.

Each runs in a process of its own, start-up included, and its output is checked with OpenSlide.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import openslide
from PIL import Image

import workloads

COMMAND = "from cucim.clara.cli import main; main()"
TILE = 256
MOST_MEAN_ERROR = 0.5  # grey levels


def convert(python: str, path: str | None, slide: Path, folder: Path) -> tuple[float, ...]:
    """The seconds, the CPU seconds of it and its children, and the largest process's peak MiB."""
    environment = os.environ | ({"PYTHONPATH": path} if path else {})
    start = time.perf_counter()
    process = subprocess.Popen([python, "-c", COMMAND, "convert", slide, folder], env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the conversion failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def worst_error(source: Path, result: Path) -> float:
    """The largest mean error among seeded tiles of three levels, against Pillow's own JPEG."""
    original, converted = openslide.OpenSlide(source), openslide.OpenSlide(result)
    if converted.dimensions != original.dimensions:
        raise SystemExit(f"{result} is of the wrong size")
    rng, errors = np.random.default_rng(0), []
    for level in [0, 1, 2] * 16:
        side = TILE * 2**level
        corner = (rng.integers(np.array(original.dimensions) // side) * side).tolist()
        expected = original.read_region(corner, 0, (side, side)).convert("RGB")
        for _ in range(level):
            expected = expected.reduce(2)
        expected.save(stream := io.BytesIO(), "JPEG", quality=95, subsampling="4:2:0")
        got = converted.read_region(corner, level, (TILE, TILE)).convert("RGB")
        errors.append(np.abs(np.asarray(got, int) - np.asarray(Image.open(stream))).mean())
    return max(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="CMU-1-Small-Region.svs")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "workloads"))
    parser.add_argument("--tiles", type=int, default=workloads.TILES_ON_A_SIDE, help="on a side")
    parser.add_argument("--peer", metavar="DIR", help="the PYTHONPATH of cuCIM and OpenCV")
    parser.add_argument("--peer-python", default=sys.executable)
    options = parser.parse_args()
    is_usual = options.tiles == workloads.TILES_ON_A_SIDE
    workloads.TILES_ON_A_SIDE = options.tiles
    folder = options.folder if is_usual else options.folder / f"{options.tiles}-tiles"
    slide = workloads.build("rgb", options.source, folder)

    converters = {"anyCIM": (sys.executable, None)}
    if options.peer:
        converters["cuCIM"] = (options.peer_python, options.peer)
    print(f"{openslide.OpenSlide(slide).dimensions} px, {len(os.sched_getaffinity(0))} cores")
    for name, (python, path) in converters.items():
        with tempfile.TemporaryDirectory(dir=folder) as output:
            seconds, busy, memory = convert(python, path, slide, Path(output))
            error = worst_error(slide, Path(output, "image.tif"))
        cost = f"{seconds:7.1f} s {busy:7.1f} CPU s {memory:7.0f} MiB"
        print(f"{name:<7} {cost}   error {error:.2f}", flush=True)
        if error > MOST_MEAN_ERROR:
            raise SystemExit(f"the pixels of {name} are wrong")


if __name__ == "__main__":
    main()
