"""Times whichever `cucim` is on the path, on one slide. `reading.py` runs it for each library.

Every job's last result is compared with OpenSlide's pixels of the SVS file of the same name.
"""

import json
import os
import resource
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import openslide
from PIL import Image

import cucim
from cucim import CuImage

CORES = len(os.sched_getaffinity(0))
PATCH, PATCHES, SQUARE = 256, 4096, 8192
SECONDS_FOR_A_JOB = 0.6
SLOW_PATCHES_A_SECOND = 1000  # such readers are given an eighth of the patches


class Bench:
    def __init__(self, path: str, device: str) -> None:
        self.slide, self.oracle = CuImage(path), openslide.OpenSlide(Path(path).with_suffix(".svs"))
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
        self, batch_size: int, workers: int = CORES, reopen: bool = False, count: int = PATCHES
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

        one_batch = partial(read, self.locations(batch_size, PATCH))
        if batch_size / min(timeit.repeat(one_batch, repeat=2, number=1)) < SLOW_PATCHES_A_SECOND:
            count //= 8
        seconds, locations, last = self.time(read, count, PATCH)
        checked = range(-1, -batch_size - 1, -max(1, batch_size // 32))
        error = max(self.error(last[i], locations[i]) for i in checked)
        return {"value": count / seconds, "unit": "patches/s", "error": error}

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

    def patch_decoded_on_cpu(self) -> dict[str, Any]:
        with mock.patch.dict(os.environ, CUCIM_JPEG_DECODER="cpu", CUCIM_JPEG2000_DECODER="cpu"):
            return self.region(PATCH, workers=0)

    def preloaded(self) -> dict[str, Any]:
        self.slide.preload()
        return self.patches(1024, count=16 * PATCHES)

    def whole_slide(self, is_cold: bool) -> dict[str, Any]:
        """Every patch in grid order; if cold, as a share of the disk's sequential rate."""
        corners = np.arange(0, self.oracle.dimensions[0] - PATCH + 1, PATCH)
        grid = np.stack(np.meshgrid(corners, corners), axis=-1).reshape(-1, 2)

        def read_grid() -> Any:
            for batch in self.slide.read_region(
                grid, (PATCH, PATCH), batch_size=256, device="cuda"
            ):
                last = batch
            return self.as_array(last)[-1]

        def read_file() -> None:
            with open(self.slide.path, "rb", buffering=0) as file:
                piece = bytearray(8 << 20)
                while file.readinto(piece):
                    pass

        def seconds_of(read: Callable[[], Any]) -> float:
            if is_cold:
                cucim.clara.filesystem.discard_page_cache(self.slide.path)
            return timeit.timeit(read, number=1)

        error = self.error(read_grid(), tuple(grid[-1]))
        if not is_cold:
            return {
                "value": 1e3 * statistics.median(seconds_of(read_grid) for _ in range(5)),
                "unit": "ms",
                "error": error,
            }
        ours, disk = seconds_of(read_grid), seconds_of(read_file)
        unit = f"% of {os.path.getsize(self.slide.path) / disk / 1e9:.2f} GB/s"
        return {"value": 100 * disk / ours, "unit": unit, "error": error}

    def resampled(self) -> dict[str, Any]:
        """Tiles a second at twice the pixel size, as a share of a plain read's."""

        def tile_rate(**options: Any) -> tuple[float, Any, Any]:
            totals = [sum(cucim.clara.decoder_counts().values())]

            def read(locations: list[tuple[int, int]]) -> Any:
                for batch in self.slide.read_region(
                    locations, (PATCH, PATCH), batch_size=256, device="cuda", **options
                ):
                    last = batch
                totals.append(sum(cucim.clara.decoder_counts().values()))
                return self.as_array(last)[-1]

            seconds, locations, patch = self.time(read, PATCHES, 3 * PATCH)
            return float(np.diff(totals).mean()) / seconds, locations[-1], patch

        (plain, _, _), (rate, (x, y), patch) = tile_rate(), tile_rate(mpp=0.998)
        around = self.oracle.read_region((x - 4, y - 4), 0, (2 * PATCH + 8,) * 2).convert("RGB")
        expected = around.resize(
            (PATCH, PATCH), Image.Resampling.BILINEAR, (4, 4, 2 * PATCH + 4, 2 * PATCH + 4)
        )
        error = int(np.abs(self.to_host(patch) - np.asarray(expected, int)).max())
        return {"value": 100 * rate / plain, "unit": "%", "error": error}

    def first_read(self) -> dict[str, Any]:
        self.synchronize()  # makes the context
        start = time.perf_counter()
        region = self.slide.read_region((1000, 1000), (PATCH, PATCH), device="cuda")
        seconds = time.perf_counter() - start
        return {
            "value": seconds * 1e3,
            "unit": "ms",
            "error": self.error(self.as_array(region), (1000, 1000)),
        }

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
    "one patch, decoded on the CPU": ("cuda", Bench.patch_decoded_on_cpu),
    "preloaded, batch 1024": ("cuda", Bench.preloaded),
    "every patch": ("cuda", partial(Bench.whole_slide, is_cold=False)),
    "every patch, from the disk": ("cuda", partial(Bench.whole_slide, is_cold=True)),
    "tile rate with mpp": ("cuda", Bench.resampled),
    "first read": ("cuda", Bench.first_read),
    "CPU, batch 64": ("cpu", partial(Bench.patches, batch_size=64)),
    "CPU, batch 64, slide reopened": ("cpu", partial(Bench.patches, batch_size=64, reopen=True)),
}


def main(path: str, *names: str) -> None:
    for name in names:
        device, job = JOBS[name]
        print(json.dumps({"job": name, **job(Bench(path, device))}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
