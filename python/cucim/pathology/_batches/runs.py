"""Patches as they come from a slide, on their way into a batch."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from cucim import _native
from cucim._slides.exchange import to_numpy
from cucim.pathology._regions.slides import Locations

from .assembly import GpuRun, Restaining


@dataclass(frozen=True)
class Run:
    """Patches of one slide that follow each other in `pixels`, or that are missing together."""

    slide: int
    locations: Locations
    pixels: _native.Pixels | None = None
    start: int = 0
    restaining: Restaining | None = None
    damage: str = ""

    def __len__(self) -> int:
        return len(self.locations)

    def part(self, start: int, end: int) -> "Run":
        locations, first = self.locations[start:end], self.start + start
        return Run(self.slide, locations, self.pixels, first, self.restaining, self.damage)

    def on_gpu(self) -> GpuRun:
        assert self.pixels
        _, height, width, samples = self.pixels.shape
        address = self.pixels.address + self.start * height * width * samples
        return GpuRun(address, samples, len(self), self.restaining)

    def capsule(self) -> Any:
        """All of `pixels`, for DLPack."""
        assert self.pixels
        return self.pixels.dlpack(self.pixels.shape, is_versioned=False)

    def on_host(self, channels: int = 3) -> NDArray[Any]:
        assert self.pixels
        rgb = to_numpy(self.pixels)[self.start : self.start + len(self), ..., :channels]
        return self.restaining.on_host(rgb) if self.restaining else rgb


def read_runs(
    reader: _native.Reader, slide: int, locations: Locations, restaining: Restaining | None
) -> Iterator[Run]:
    """Each of the reader's batches, cut at its damaged patches."""
    while batch := reader.next_with_failures():
        pixels, first, failures = batch
        whole = Run(slide, locations[first : first + pixels.shape[0]], pixels, 0, restaining)
        cuts = sorted({0, len(whole), *failures, *(n + 1 for n in failures)})
        for start, end in itertools.pairwise(cuts):
            if start in failures:
                yield Run(slide, whole.locations[start:end], damage=failures[start])
            else:
                yield whole.part(start, end)


def regroup(runs: Iterator[Run], sizes: Sequence[int]) -> Iterator[list[Run]]:
    """The runs, cut and gathered into batches of `sizes` patches."""
    rest = None
    for room in sizes:
        batch = []
        while room:
            run = rest or next(runs)
            batch.append(run.part(0, room))
            rest = run.part(room, len(run))
            room -= len(batch[-1])
        yield batch
