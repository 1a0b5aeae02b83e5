"""Times whichever `cucim` is on the path, on one slide. `reading.py` runs it for each library.

Every job's last result is compared with OpenSlide's pixels.
"""

import json
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import openslide

from cucim import CuImage

CORES = len(os.sched_getaffinity(0))
PATCH, PATCHES, SQUARE = 256, 4096, 8192
SECONDS_FOR_A_JOB = 0.6


class Bench:
    def __init__(self, path: str, device: str) -> None:
        self.slide, self.oracle = CuImage(path), openslide.OpenSlide(path)
        self.device = device
        self.rng = np.random.default_rng(5)
        if device == "cuda":
            import cupy

            self.as_array, self.to_host = cupy.asarray, cupy.asnumpy
            self.synchronize = cupy.cuda.Device().synchronize
        else:
            self.as_array, self.to_host, self.synchronize = np.asarray, np.asarray, lambda: None

    def locations(self, count: int, side: int) -> list[tuple[int, int]]:
        corners = self.rng.integers(0, self.oracle.dimensions[0] - side, (count, 2))
        return [(x, y) for x, y in corners.tolist()]

    def error(self, patch: Any, location: tuple[int, int]) -> int:
        expected = np.asarray(self.oracle.read_region(location, 0, (PATCH, PATCH)))[..., :3]
        return int(np.abs(self.to_host(patch).astype(int) - expected).max())

    def time(self, read: Callable[[Any], Any], count: int, side: int) -> tuple[float, Any, Any]:
        """The median seconds after a first call, and the last locations and pixels."""
        seconds: list[float] = []
        while len(seconds) < 4 or sum(seconds[1:]) < SECONDS_FOR_A_JOB:
            locations, pixels = self.locations(count, side), None
            start = time.perf_counter()
            pixels = read(locations)
            self.synchronize()
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds[1:]), locations, pixels

    def patches(
        self, batch_size: int, workers: int = CORES, reopen: bool = False
    ) -> dict[str, Any]:
        def read(locations: list[tuple[int, int]]) -> Any:
            slide = CuImage(self.slide.path) if reopen else self.slide
            for batch in slide.read_region(
                locations,
                (PATCH, PATCH),
                num_workers=workers,
                batch_size=batch_size,
                device=self.device,
            ):
                pixels = self.as_array(batch)
            return pixels

        seconds, locations, last = self.time(read, PATCHES, PATCH)
        checked = range(-1, -batch_size - 1, -max(1, batch_size // 32))
        error = max(self.error(last[i], locations[i]) for i in checked)
        return {"value": PATCHES / seconds, "unit": "patches/s", "error": error}

    def region(self, side: int, workers: int) -> dict[str, Any]:
        def read(locations: list[tuple[int, int]]) -> Any:
            region = self.slide.read_region(
                locations[0], (side, side), num_workers=workers, device=self.device
            )
            return self.as_array(next(region) if hasattr(region, "__next__") else region)

        seconds, ((left, top),), pixels = self.time(read, 1, side)
        diagonal = range(0, side, PATCH)
        error = max(
            self.error(pixels[at : at + PATCH, at : at + PATCH], (left + at, top + at))
            for at in diagonal
        )
        return {"value": seconds * 1e3, "unit": "ms", "error": error}

    def memory(self) -> dict[str, Any]:
        """All that the process has gained on either side, results in flight included."""
        import cupy

        def used() -> np.ndarray:
            free, total = cupy.cuda.runtime.memGetInfo()
            return np.array(
                [resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10, total - free]
            )

        locations = self.locations(102_400, PATCH)
        before = most = used()
        for batch in self.slide.read_region(
            locations, (PATCH, PATCH), batch_size=256, device="cuda"
        ):
            most, last = np.maximum(most, used()), self.as_array(batch)
        host, gpu = (most - before) >> 20
        error = self.error(last[-1], locations[-1])
        return {"value": f"{host} host, {gpu} GPU", "unit": "MiB", "error": error}


JOBS: dict[str, tuple[str, Callable[[Bench], dict[str, Any]]]] = {
    "memory": ("cuda", Bench.memory),
    "batch 256": ("cuda", partial(Bench.patches, batch_size=256)),
    "batch 64": ("cuda", partial(Bench.patches, batch_size=64)),
    "batch 256, 2 threads": ("cuda", partial(Bench.patches, batch_size=256, workers=2)),
    "8192 px square": ("cuda", partial(Bench.region, side=SQUARE, workers=CORES)),
    "one patch": ("cuda", partial(Bench.region, side=PATCH, workers=0)),
    "CPU, batch 64": ("cpu", partial(Bench.patches, batch_size=64)),
    "CPU, batch 64, slide reopened": ("cpu", partial(Bench.patches, batch_size=64, reopen=True)),
}


def main(path: str, *names: str) -> None:
    for name in names:
        device, job = JOBS[name]
        print(json.dumps({"job": name, **job(Bench(path, device))}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
