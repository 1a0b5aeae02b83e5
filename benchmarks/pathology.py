"""Times `PatchDataset`: alone, over ten times the slides, and feeding a ResNet-50 on four cores.

It reads 224 px patches of the rgb workload from the page cache. Samples of every timed pass are
compared with OpenSlide's pixels. SOURCE is as for `reading.py`. The model needs torchvision.
"""

import contextlib
import itertools
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import openslide
import shapely
import torch

import workloads
from cucim.pathology import Annotations, PatchDataset

SIZE, MODEL_CORES, BATCHES_TO_A_SAMPLE = 224, 4, 16
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# In 8-bit values: half a unit in the last place of the largest normalised value.
ROUNDING = {torch.float16: 0.06, torch.bfloat16: 0.46}


@cache
def outlines() -> Annotations:
    """900 wavy regions of 500 corners each, which cover half of the workload."""
    angles = np.linspace(0, 2 * np.pi, 500, endpoint=False)
    ring = (640 + 100 * np.sin(9 * angles))[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
    centres = np.indices((30, 30)).reshape(2, -1).T * 1600 + 800
    return Annotations(shapely.polygons(centres[:, None] + ring), np.full(900, "tumour", object))


WAYS: dict[str, dict[str, Any]] = {
    "in order": {},
    "in order, Macenko": {"stain": "macenko"},
    "shuffled": {"shuffle": True},
    "shuffled, Macenko": {"shuffle": True, "stain": "macenko"},
    "shuffled, 8 unequal slides": {"shuffle": True, "shares": [n / 36 for n in range(1, 9)]},
    "shuffled, preloaded": {"shuffle": True, "preload": True},
    "shuffled, with masks": {"shuffle": True, "annotations": lambda path: outlines()},
    "shuffled, with masks, moved and turned": {
        "shuffle": True,
        "annotations": lambda path: outlines(),
        "jitter": 32,
        "flips": True,
    },
}

Step = Callable[[Any], object]


def expected_mask(location: list[int]) -> Any:
    x, y = np.meshgrid(*(np.arange(SIZE) + 0.5 + it for it in location))
    square = shapely.box(*location, *np.add(location, SIZE))
    near = shapely.union_all(outlines().polygons[shapely.intersects(outlines().polygons, square)])
    return shapely.contains_xy(near, x, y)


@dataclass
class Bench:
    path: Path
    device: str
    batch_size: int
    share: float

    def patches(self, shares: Iterable[float] = (1,), **options: Any) -> PatchDataset:
        """The workload once for each of `shares`, with so much of it as tissue."""
        rows = np.broadcast_to(np.arange(1000)[:, None] / 1000, (1000, 1000))
        masks = [rows < share * self.share for share in shares]
        options = {"dtype": "float16", "device": self.device, "mask": masks, **options}
        return PatchDataset([self.path] * len(masks), SIZE, batch_size=self.batch_size, **options)

    def now(self) -> float:
        if self.device != "cpu":
            torch.cuda.synchronize()
        return time.perf_counter()

    def rate(self, dataset: PatchDataset, step: Step = id, steps: int | None = None) -> float:
        """Patches a second, from the start of an epoch to its end or for so many `steps`."""
        start, count, samples = self.now(), 0, []
        for number, batch in enumerate(itertools.islice(dataset, steps)):
            pixels, slides, locations = batch[:3]
            step(pixels)
            count += len(pixels)
            if number % BATCHES_TO_A_SAMPLE == 0:
                at = number * 7 % len(pixels)
                masks = getattr(batch, "masks", None)
                mask = None if masks is None else masks[at].clone()
                samples.append((pixels[at].clone(), mask, int(slides[at]), locations[at].tolist()))
        seconds = self.now() - start
        assert steps or count == sum(dataset.patch_counts), f"the epoch had {count} patches"
        assert samples, "there are no patches"
        oracle = openslide.OpenSlide(self.path)
        for patch, mask, slide, location in samples:
            expected = np.asarray(oracle.read_region(location, 0, (SIZE, SIZE)))[..., :3]
            tolerance = ROUNDING[patch.dtype]
            if restaining := dataset._cohort.members[slide].restaining:
                expected, tolerance = restaining.on_host(expected), tolerance + 1
            got = (patch.permute(1, 2, 0).float().cpu().numpy() * STD + MEAN) * 255
            if mask is not None:  # as a fourth channel, in which any difference is too much
                got = np.dstack([got, mask.cpu().numpy() * 255])
                expected = np.dstack([expected, expected_mask(location) * 255])
            ways = [np.rot90(it, n) for it in (expected, expected[::-1]) for n in range(4)]
            error = min(
                np.abs(got - it).max() for it in ways[: 8 if dataset._training.flips else 1]
            )
            assert error <= tolerance, f"the patch at {location} is off by {error}"
        return count / seconds

    def alone(self, way: str) -> Iterator[str]:
        dataset = self.patches(**WAYS[way])
        self.rate(dataset, steps=8)
        rate = statistics.median(self.rate(dataset) for _ in range(3))
        yield f"{rate:,.0f} float16 patches a second"

    def many_slides(self) -> Iterator[str]:
        def sample_memory(pixels: Any) -> None:
            pages.append(int(Path("/proc/self/statm").read_text().split()[1]))
            if self.device != "cpu" and len(pages) % BATCHES_TO_A_SAMPLE == 1:
                free, total = torch.cuda.mem_get_info()
                gpu_bytes.append(total - free)

        for slides in (2, 20):
            pages, gpu_bytes = [0], [0]
            dataset = self.patches([0.5] * slides, shuffle=True, open_slides=2)
            seconds = sum(dataset.patch_counts) / self.rate(dataset, sample_memory)
            host, gpu = max(pages) * os.sysconf("SC_PAGE_SIZE") >> 20, max(gpu_bytes) >> 20
            yield f"{slides} take {seconds:.2f} s, in {host:,} MiB of host and {gpu:,} of GPU"

    def model(self, trains: bool, steps: int, ways: list[str]) -> Iterator[str]:
        step = resnet(self.device, trains)
        shape = self.batch_size, 3, SIZE, SIZE
        synthetic = torch.randn(shape, device=self.device, dtype=torch.bfloat16)

        def synthetic_rate(count: int) -> float:
            start = self.now()
            for _ in range(count):
                step(synthetic)
            return count * self.batch_size / (self.now() - start)

        synthetic_rate(3)
        with only_cores(MODEL_CORES):
            for way in ways:
                dataset = self.patches(dtype="bfloat16", threads=MODEL_CORES, **WAYS[way])
                self.rate(dataset, steps=2)
                count = min(steps, len(dataset))
                # Before and after, because a GPU's clock drifts as it warms.
                before, fed = synthetic_rate(-(-count // 4)), self.rate(dataset, step, count)
                alone = statistics.harmonic_mean([before, synthetic_rate(-(-count // 4))])
                yield f"{way}, {fed:,.0f} a second: {fed / alone:.1%} of {alone:,.0f} on synthetic"


def resnet(device: str, trains: bool) -> Step:
    import torchvision

    model = torchvision.models.resnet50().train(trains).requires_grad_(trains)
    model = model.to(device, torch.bfloat16, memory_format=torch.channels_last)
    if not trains:
        return model
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)

    def train(pixels: Any) -> None:
        model(pixels).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return train


@contextlib.contextmanager
def only_cores(count: int) -> Iterator[None]:
    def confine(cores: list[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)

    every_core = sorted(os.sched_getaffinity(0))
    confine(every_core[:count])
    try:
        yield
    finally:
        confine(every_core)


JOBS: dict[str, Callable[[Bench], Iterator[str]]] = {
    **{way: partial(Bench.alone, way=way) for way in WAYS},
    "slides": Bench.many_slides,
    "inference": partial(
        Bench.model, trains=False, steps=80, ways=["in order", "shuffled", "shuffled, preloaded"]
    ),
    "inference with masks": partial(Bench.model, trains=False, steps=80, ways=[*WAYS][-2:]),
    "training": partial(Bench.model, trains=True, steps=24, ways=["shuffled", *[*WAYS][-2:]]),
}


@click.command(help=__doc__)
@click.argument(
    "source", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=False
)
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    default=Path(__file__).with_name("data"),
    help="For 1 GB of slide.",
)
@click.option("--job", "names", type=click.Choice(list(JOBS)), multiple=True)
@click.option("--device", default="cuda")
@click.option("--batch-size", default=256)
@click.option("--share", default=1.0, help="How much of the slide to read.")
def main(source: Path | None, data: Path, names: tuple[str, ...], **settings: Any) -> None:
    path = workloads.build("rgb", source or workloads.stand_in_source(data), data)
    with path.open("rb") as file:
        while file.read(1 << 24):  # into the page cache
            pass
    bench, start, has_failed = Bench(path, **settings), time.perf_counter(), False
    for name in names or JOBS:
        try:
            for figure in JOBS[name](bench):
                print(f"[{time.perf_counter() - start:4.1f} s] {name}: {figure}", flush=True)
        except Exception:
            print(f"{name} failed:\n{traceback.format_exc(-3)}", flush=True)
            has_failed = True
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
