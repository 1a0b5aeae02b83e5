"""The embedding of one slide."""

import collections
import contextlib
import functools
import itertools
import math
import operator
import threading
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from cucim._jobs.task import Assignment, Result, Task
from cucim._pipeline import ahead
from cucim.pathology._batches.assembly import MOST_PATCHES
from cucim.pathology._batches.runs import Run
from cucim.pathology._batches.tensors import torch
from cucim.pathology._models.encoder import Encoder
from cucim.pathology._models.model import is_exported
from cucim.pathology._models.spec import BY_PROCESSOR, IMAGENET
from cucim.pathology._models.ways import COMPILED, PRECISIONS, WAYS, Runner
from cucim.pathology._regions.patches import Patching, PatchSpec
from cucim.pathology._regions.slides import RGB, Locations
from cucim.pathology._tasks.choosing_ways import chosen_runner
from cucim.pathology._tasks.cutting import Plan, Selection, agreed_spec
from cucim.pathology._tasks.surveys import EarlySurveys

from . import migration
from .layouts import FOLDERS, Batch, write_features

_BATCHES_QUEUED = 8  # on the GPU, which so has work while other threads hold the GIL
_PATCHES_CHECKED = 32  # of each of the first two batches
# A first compilation takes 10 seconds, which is what it saves an H100 on so much work.
_LEAST_WORK_TO_COMPILE = 8e9  # patches times the square root of the number of weights

_TURNS: dict[int | None, threading.Lock] = {}  # held by the slide whose turn it is on a device


@dataclass(frozen=True)
class Embedding(Task):
    selection: Selection
    patching: Patching
    encoder: Encoder
    precision: str
    layout: str
    batch_size: int
    slide_count: int
    is_mpp_given: bool
    surveys: EarlySurveys = field(compare=False)

    state_file = "embedding.json"
    unit = "patches"

    def __post_init__(self) -> None:
        if not 0 < operator.index(self.batch_size) <= MOST_PATCHES:
            raise ValueError(f"batch_size must be from 1 to {MOST_PATCHES}, not {self.batch_size}")
        if self.precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {PRECISIONS}, not {self.precision!r}")
        if self.layout not in FOLDERS:
            raise ValueError(f"layout must be one of {', '.join(FOLDERS)}, not {self.layout!r}")

    @property
    def result_folders(self) -> tuple[str, ...]:
        return (*FOLDERS[self.layout], "pictures")

    @property
    def may_run_side_by_side(self) -> bool:
        """They take turns at the model, which so never waits for a mask or a file."""
        network = self.encoder.model.network
        is_module = isinstance(network, torch.nn.Module) or is_exported(network)
        return is_module and not callable(self.selection.mask.source)

    def parameters(self) -> dict[str, Any]:
        spec = asdict(self.encoder.spec)
        own = {it: spec[it] for it in ("resize", "crop", "interpolation", "mean", "std", "pool")}
        own |= {"precision": self.precision, "layout": self.layout}
        cutting = self.patching.parameters() | self.selection.parameters()
        return self.encoder.model.parameters() | own | cutting

    def continuing(self, earlier: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        model, spec, patching = self.encoder.model, self.encoder.spec, self.patching
        earlier = model.as_known_in(migration.upgraded(earlier, model, spec))
        if earlier["mpp"] is None and not self.is_mpp_given:  # which no option could say
            patching = replace(patching, sampling=replace(patching.sampling, mpp=None))
        spec = replace(migration.as_begun(spec, earlier), mpp=patching.sampling.mpp)
        return replace(self, patching=patching, encoder=Encoder(model, spec)), earlier

    def introduction(self) -> str:
        return f"{self.encoder.model.name} gets {self.encoder.spec.described()}"

    def prepare(self, assignment: Assignment) -> Callable[[], Result]:
        if assignment.gpu is not None and not torch.cuda.is_available():
            raise RuntimeError(
                "this PyTorch cannot use the GPU; install one that can, or give --device cpu"
            )
        spec = agreed_spec(self.patching, assignment, may_differ=False)
        if self.may_run_side_by_side:
            return lambda: self._embed(*self._begin(assignment, spec))
        return functools.partial(self._embed, *self._begin(assignment, spec))

    def _begin(self, work: Assignment, spec: PatchSpec) -> tuple[Plan, Iterator[Run]]:
        plan = Plan.of(
            work, spec, self.surveys.of(work, self.selection), self.selection.skips_damage
        )
        return plan, plan.start_reading(self.batch_size)

    def _embed(self, plan: Plan, runs: Iterator[Run]) -> Result:
        facts, recipe = dict(self.stored_parameters), self.encoder.model.described().recipe
        if plan.spec.kind == RGB and self.encoder.spec.interpolation != BY_PROCESSOR:
            facts |= {it: facts[it] or IMAGENET[n] for n, it in enumerate(("mean", "std"))}
        names = recipe.stamp_names if recipe and self.layout == "stamp" else {}
        name = names.get(self.encoder.spec.pool, self.encoder.model.name)
        # Taking a batch may wait for the whole GPU, which the model's thread should never do.
        with contextlib.closing(ahead(runs, 2)) as coming, contextlib.ExitStack() as stack:
            batches: Iterator[Batch] = iter(())
            if first := list(itertools.islice(coming, 2)):
                runner = self._runner(plan, first)
                begun = self._batches(plan, runner, itertools.chain(first, coming))
                batches = stack.enter_context(contextlib.closing(begun))
                facts["way"] = runner.way
            write_features(plan, batches, facts, name)
        return plan.finish()

    def _runner(self, plan: Plan, first: list[Run]) -> Runner:
        samples = [run.part(0, _PATCHES_CHECKED) for run in first]
        compiles = _is_worth_compiling(
            self.encoder.model.network, len(plan.locations) * self.slide_count
        )
        return chosen_runner(
            plan.assignment,
            self.encoder.model,
            self.precision,
            [it for it in WAYS if it != COMPILED or compiles],
            lambda way: self.encoder.runner(way, plan.assignment.gpu),
            lambda runner: self.encoder.features(runner, samples, plan.spec.kind),
        )

    def _batches(
        self, plan: Plan, runner: Runner, runs: Iterator[Run]
    ) -> Generator[Batch, None, None]:
        queued: collections.deque[Callable[[], Batch]] = collections.deque()
        with _TURNS.setdefault(plan.assignment.gpu, threading.Lock()):
            for run in runs:
                features = self.encoder.features(runner, [run], plan.spec.kind)
                queued.append(_start_download(run.locations, features))
                if len(queued) > _BATCHES_QUEUED:
                    yield queued.popleft()()
        yield from (finish() for finish in queued)


def _is_worth_compiling(network: Any, patches: int) -> bool:
    if not hasattr(network, "modules"):
        return False
    weights = sum(it.numel() for it in network.parameters())
    return patches * math.sqrt(weights) >= _LEAST_WORK_TO_COMPILE


def _start_download(locations: Locations, features: torch.Tensor) -> Callable[[], Batch]:
    if not features.is_cuda:
        copy = features.numpy().copy()  # a model may use its output again
        return lambda: (locations, copy)
    on_host, arrived = features.to("cpu", non_blocking=True), torch.cuda.Event()
    arrived.record(torch.cuda.current_stream(features.device))

    def finish() -> Batch:
        arrived.synchronize()
        return locations, on_host.numpy()

    return finish
