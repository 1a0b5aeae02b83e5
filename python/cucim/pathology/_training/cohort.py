"""The patches of many slides: who reads which, and in what order. It needs no PyTorch."""

import itertools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cucim._slides.reader import SlideReader
from cucim._slides.stores.address import Address
from cucim._slides.stores.remote import FILE_OBJECT
from cucim.clara._image import CuImage, address_of, image_of, is_region
from cucim.pathology._batches.assembly import Restaining
from cucim.pathology._batches.runs import Run, read_runs, regroup
from cucim.pathology._regions.grid import Grid, Layout
from cucim.pathology._regions.slides import RGB, Locations, PixelKind, SlideLike, as_rgb_slide
from cucim.pathology._regions.tissue import overview, tissue_mask
from cucim.pathology._regions.tissue.colours import find_tissue

from .stains import StainTarget

_SLIDE_ERRORS = (OSError, RuntimeError, ValueError)
_MOST_THREADS_FEEDING_GPU = 8


class Skipped(NamedTuple):
    path: str
    location: tuple[int, int] | None  # None for a whole slide
    reason: str


class Share(NamedTuple):
    """A reader's part of an epoch: its first patch in the epoch's order, and its batches."""

    start: int
    sizes: list[int]


class Epoch(NamedTuple):
    """The number of patches of each slide, and where they lie."""

    counts: list[int]
    locations_of: Callable[[int], Locations]


def share_of(
    total: int, batch_size: int, rank: int, ranks: int, worker: int = 0, workers: int = 1
) -> Share:
    start, end = total * rank // ranks, total * (rank + 1) // ranks
    # Ranks that take unequal numbers of steps would wait for each other for ever.
    steps = min(-(-total // (ranks * batch_size)), end - start)
    edges = [min(start + n * batch_size, end - (steps - n)) for n in range(steps + 1)]
    own = edges[steps * worker // workers : steps * (worker + 1) // workers + 1]
    return Share(own[0], np.diff(own).tolist())


def source_of(slide: CuImage) -> Address | CuImage:
    """A slide's address, which holds no file open. What has none is kept as it is."""
    address = address_of(slide)
    if is_region(slide) or not address or address.location == FILE_OBJECT:
        return slide
    return address.pinned()


def opened(source: Address | CuImage) -> CuImage:
    return source if isinstance(source, CuImage) else image_of(SlideReader.reopen(source))


def _opened_anew(slide: SlideLike) -> CuImage:
    """The user may have closed it."""
    return opened(source_of(slide)) if isinstance(slide, CuImage) else CuImage(slide)


def _listed(patches: Grid | Locations) -> Locations:
    return patches.locations() if isinstance(patches, Grid) else patches


@dataclass
class Cohort:
    paths: Sequence[str]
    layout: Layout
    stain: StainTarget | None
    gpu: int | None
    open_slides: int
    threads: int
    preloads: bool
    skips: bool
    skipped: list[Skipped] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    kind: PixelKind = RGB
    _plans: dict[int, tuple[Grid | Locations, Restaining | None]] = field(default_factory=dict)
    _preloaded: dict[int, CuImage] = field(default_factory=dict)

    # What each plan was made from. Those that release 0.1 pickled have only their paths.
    _sources: dict[int, Address | CuImage] | None = None

    def plan(
        self, slides: Sequence[SlideLike], masks: Sequence[Any], given: Sequence[Locations] = ()
    ) -> None:
        """Lay out each slide's patches, unless they are `given`, and fit its stains."""
        sources: dict[int, Address | CuImage] = {}
        self._sources = sources
        kinds: dict[int, PixelKind] = {}

        def plan_one(number: int) -> Exception | None:
            try:
                sources[number] = source_of(slide := _opened_anew(slides[number]))
                kinds[number] = PixelKind.of(as_rgb_slide(slide) if self.stain else slide)
                self.layout.sampling.scale(slide)  # so that a missing pixel size shows at once
                patches = given[number] if given else self._grid(slide, masks[number])
                restaining = None
                if self.stain and len(patches):
                    restaining = self.stain.fit_slide(slide, self.layout.sampling, _listed(patches))
            except _SLIDE_ERRORS as error:
                if not self.skips:
                    raise
                return error.with_traceback(None)
            self._plans[number] = patches, restaining
            return None

        numbers = range(len(self.paths))
        with ThreadPoolExecutor(min(self.open_slides, self._thread_count())) as pool:
            for path, error in zip(self.paths, pool.map(plan_one, numbers), strict=True):
                if error:
                    self._report([Skipped(path, None, str(error))])
        self.kind = kinds[min(self._plans)] if self._plans else RGB
        for number in self._plans:
            if kinds[number] != self.kind:
                raise ValueError(
                    f"{self.paths[number]} has {kinds[number]}, and the first slide {self.kind}"
                )
        self.counts = [len(self._plans[n][0]) if n in self._plans else 0 for n in numbers]

    def _grid(self, slide: CuImage, mask: Any) -> Grid:
        if self.skips and mask is tissue_mask:
            mask = find_tissue(overview(as_rgb_slide(slide), past_damage=True))
        return self.layout.grid(slide, mask)

    def locations(self, number: int) -> Locations:
        return _listed(self._plans[number][0])

    def batches(
        self, share: Share, seed: tuple[int, int] | None, epoch: Epoch | None = None
    ) -> Iterator[list[Run]]:
        """Sound patches, shuffled if there is a `seed`. A skipped patch leaves its batch short."""
        self.skipped[:] = [entry for entry in self.skipped if entry.location is None]
        epoch = epoch or Epoch(self.counts, self.locations)
        for batch in regroup(self._runs(share, seed, epoch), share.sizes):
            for run in batch:
                if run.damage and not self.skips:
                    raise RuntimeError(run.damage)
                if run.damage:
                    path, places = self.paths[run.slide], run.locations.tolist()
                    self._report([Skipped(path, (x, y), run.damage) for x, y in places])
            if sound := [run for run in batch if not run.damage]:
                yield sound

    def _runs(self, share: Share, seed: tuple[int, int] | None, epoch: Epoch) -> Iterator[Run]:
        parts = list(self._parts(share, seed, epoch.counts))
        # Groups of like size, so that the last is not left with a single slide.
        groups = -(-len(parts) // (self.open_slides if seed else 1))
        for n in range(groups):
            group = dict(parts[len(parts) * n // groups : len(parts) * (n + 1) // groups])
            for number in list(self._preloaded):
                if number not in group and len(self._preloaded | group) > self.open_slides:
                    del self._preloaded[number]
            yield from self._mix(group, share.sizes[0], seed, epoch)

    def _mix(
        self, group: dict[int, range], batch_size: int, seed: tuple[int, int] | None, epoch: Epoch
    ) -> Iterator[Run]:
        """Each slide has its share of every batch, so that all run out together."""
        total, threads = sum(map(len, group.values())), -(-self._thread_count() // len(group))
        turns, streams = np.arange(0, total + batch_size, batch_size).clip(0, total), []
        for number, part in group.items():
            locations = epoch.locations_of(number)
            if seed:
                order = np.random.default_rng([*seed, number + 1]).permutation(len(locations))
                locations = locations.take(order, axis=0)
            # Reads of one size can take over each other's GPU memory.
            read_size = -(-batch_size // len(group))
            runs = self._read(number, locations[part.start : part.stop], read_size, threads)
            streams.append(regroup(runs, np.diff(turns * len(part) // total).tolist()))
        for turn in zip(*streams, strict=True):
            yield from itertools.chain(*turn)

    def _parts(
        self, share: Share, seed: tuple[int, int] | None, counts: list[int]
    ) -> Iterator[tuple[int, range]]:
        """The slides in a share, and which of their patches."""
        order = np.arange(len(self.paths))
        if seed:
            np.random.default_rng(seed).shuffle(order)
        start, end = share.start, share.start + sum(share.sizes)
        for number in order.tolist():
            count = counts[number]
            if part := range(max(start, 0), min(end, count)):
                yield number, part
            start, end = start - count, end - count

    def _read(self, number: int, locations: Locations, step: int, threads: int) -> Iterator[Run]:
        sampling = self.layout.sampling
        try:
            slide = self._preloaded.get(number) or self.open(number)
        except _SLIDE_ERRORS as error:
            return iter([Run(number, locations, damage=str(error))])
        if self.preloads and not is_region(slide):
            slide.preload(f"cuda:{self.gpu}", sampling.level(slide))
            self._preloaded[number] = slide
        reader = sampling.reader(slide, locations, self.gpu, step, threads)
        return read_runs(reader, number, locations, self._plans[number][1])

    def open(self, number: int) -> CuImage:
        if self._sources is None:
            return as_rgb_slide(self.paths[number])
        return opened(self._sources[number])

    def _thread_count(self) -> int:
        cpus = len(os.sched_getaffinity(0))
        return self.threads or (cpus if self.gpu is None else min(cpus, _MOST_THREADS_FEEDING_GPU))

    def _report(self, entries: list[Skipped]) -> None:
        self.skipped += entries
        _, location, reason = entries[0]
        what = f"{len(entries)} patch(es) from {location}" if location else "a slide"
        warnings.warn(f"skipped {what}: {reason}", RuntimeWarning, stacklevel=2)
