"""The patches of many slides: who reads which, and in what order. It needs no PyTorch."""

import functools
import itertools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cucim._native import FetchError
from cucim._slides.reader import SlideReader
from cucim.pathology._batches.runs import Run, read_runs, regroup
from cucim.pathology._regions.slides import RGB, Locations, PixelKind

from .members import SLIDE_ERRORS, Member, Planner, Request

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


@dataclass
class Cohort:
    paths: Sequence[str]
    gpu: int | None
    open_slides: int
    threads: int
    preloads: bool
    skips: bool
    members: dict[int, Member] = field(default_factory=dict)  # but for slides that are skipped
    skipped: list[Skipped] = field(default_factory=list)
    _preloaded: dict[int, SlideReader] = field(default_factory=dict)

    def plan(self, planner: Planner, requests: Sequence[Request]) -> None:
        threads = min(self.open_slides, self._thread_count())
        for number, member in enumerate(planner.members(requests, threads)):
            if isinstance(member, Member):
                self.members[number] = member
            else:
                self._report([Skipped(self.paths[number], None, str(member))])

    @functools.cached_property
    def counts(self) -> list[int]:
        members = self.members
        return [len(members[n].patches) if n in members else 0 for n in range(len(self.paths))]

    @property
    def kind(self) -> PixelKind:
        return next((it.spec.kind for it in self.members.values()), RGB)

    def locations(self, number: int) -> Locations:
        return self.members[number].locations

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_preloaded": {}}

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
        member = self.members[number]
        try:
            slide = self._preloaded.get(number) or member.slide.open()
        except SLIDE_ERRORS as error:
            if isinstance(error.__cause__, FetchError):  # an outage is no damage
                raise
            return iter([Run(number, locations, damage=str(error))])
        if self.preloads and self.gpu is not None and slide.address:
            slide.preload(self.gpu, member.spec.frame.level)
            self._preloaded[number] = slide
        reader = member.spec.reader(slide, locations, self.gpu, step, threads)
        return read_runs(reader, number, locations, member.restaining)

    def _thread_count(self) -> int:
        cpus = len(os.sched_getaffinity(0))
        return self.threads or (cpus if self.gpu is None else min(cpus, _MOST_THREADS_FEEDING_GPU))

    def _report(self, entries: list[Skipped]) -> None:
        self.skipped += entries
        _, location, reason = entries[0]
        what = f"{len(entries)} patch(es) from {location}" if location else "a slide"
        warnings.warn(f"skipped {what}: {reason}", RuntimeWarning, stacklevel=2)
