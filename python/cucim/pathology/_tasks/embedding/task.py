"""The embedding of one slide."""

import collections
import contextlib
import operator
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cucim._jobs.task import Assignment, Result, Task
from cucim._pipeline import ahead
from cucim.pathology._batches.assembly import MOST_PATCHES
from cucim.pathology._batches.runs import Run
from cucim.pathology._batches.tensors import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    device_of,
    scaling_for,
    tensor_of,
    torch,
)
from cucim.pathology._models.encoder import Encoder
from cucim.pathology._regions.patches import Patching
from cucim.pathology._regions.slides import Locations
from cucim.pathology._tasks.cutting import Plan, Selection, agreed_spec
from cucim.pathology._tasks.hdf5 import coords_attributes, describe, patch_file

from .migration import with_fingerprint

_PRECISIONS = ("auto", "float32", "float16", "bfloat16")
_BATCHES_QUEUED = 3  # on the GPU, which so has work while this thread writes
_ROWS_IN_CHUNK = 256

Batch = tuple[Locations, NDArray[np.float32]]


@dataclass(frozen=True)
class Encoding:
    mean: list[float] | None
    std: list[float] | None
    precision: str
    layout: str

    def __post_init__(self) -> None:
        if self.precision not in _PRECISIONS:
            raise ValueError(f"precision must be one of {_PRECISIONS}, not {self.precision!r}")
        if self.layout not in ("trident", "stamp"):
            raise ValueError(f"layout must be trident or stamp, not {self.layout!r}")


@dataclass(frozen=True)
class Embedding(Task):
    selection: Selection
    patching: Patching
    encoding: Encoding
    encoder: Encoder
    batch_size: int

    state_file = "embedding.json"
    result_folders = ("features", "pictures")
    unit = "patches"

    def __post_init__(self) -> None:
        if not 0 < operator.index(self.batch_size) <= MOST_PATCHES:
            raise ValueError(f"batch_size must be from 1 to {MOST_PATCHES}, not {self.batch_size}")

    def parameters(self) -> dict[str, Any]:
        model = {"model": self.encoder.model.name, "weights": self.encoder.model.fingerprint}
        return (
            model | asdict(self.encoding) | self.patching.parameters() | self.selection.parameters()
        )

    def continuing(self, earlier: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        return self, with_fingerprint(earlier, self.encoder.model)

    def prepare(self, assignment: Assignment) -> Callable[[], Result]:
        if assignment.gpu is not None and not torch.cuda.is_available():
            raise RuntimeError(
                "this PyTorch cannot use the GPU; install one that can, or give --device cpu"
            )
        spec = agreed_spec(self.patching, assignment, may_differ=False)
        survey = self.selection.survey(assignment.entry, assignment.slide, assignment.gpu)
        plan = Plan.of(assignment, spec, survey, self.selection.skips_damage)
        runs = plan.start_reading(self.batch_size)
        return lambda: self._write(plan, self._batches(plan, runs))

    def _batches(self, plan: Plan, runs: Iterator[Run]) -> Iterator[Batch]:
        gpu, kind, parameters = plan.assignment.gpu, plan.spec.kind, self.encoding
        scaling = scaling_for(
            kind, parameters.mean or IMAGENET_MEAN, parameters.std or IMAGENET_STD
        )
        precision = parameters.precision
        if precision == "auto":
            precision = "float32" if gpu is None else "float16"
        mixed = torch.autocast(
            device_of(gpu).type, getattr(torch, precision), enabled=precision != "float32"
        )
        queued: collections.deque[Callable[[], Batch]] = collections.deque()
        # Taking a batch may wait for the whole GPU, which the model's thread should never do.
        with contextlib.closing(ahead(runs, 2)) as coming:
            for run in coming:
                with torch.no_grad(), mixed:  # not across a yield, which may never return
                    features = self.encoder(tensor_of([run], kind, "float32", scaling))
                queued.append(_start_download(run.locations, features))
                if len(queued) > _BATCHES_QUEUED:
                    yield queued.popleft()()
        yield from (finish() for finish in queued)

    def _write(self, plan: Plan, batches: Iterator[Batch]) -> Result:
        work, is_stamp = plan.assignment, self.encoding.layout == "stamp"
        key, dtype = ("feats", np.float16) if is_stamp else ("features", np.float32)
        with patch_file(f"features/{work.name}.h5", plan, self.stored_parameters) as file:
            unit = self._describe_for_stamp(file, plan) if is_stamp else 1
            locations = [np.empty((0, 2), np.int64)]
            for own_locations, features in batches:
                _append(file, key, _checked(features, dtype))
                locations.append(own_locations)
            if key not in file:
                file.create_dataset(key, (0, 0), dtype)
            coords = file.create_dataset("coords", data=np.concatenate(locations) * unit)
            if not is_stamp:
                describe(coords, coords_attributes(plan))
                place = {"name": work.name, "savetodir": str(work.folder / "features")}
                describe(file[key], {**place, "encoder": self.encoder.model.name})
        return plan.finish()

    def _describe_for_stamp(self, file: Any, plan: Plan) -> NDArray[np.float64]:
        """Returns the micrometres in a level-0 pixel."""
        if not (mpp := plan.spec.frame.pixel_size):
            name = plan.assignment.slide.described.path
            raise ValueError(f"STAMP's layout needs the pixel size of {name}: --slide-mpp")
        attributes = {
            "extractor": self.encoder.model.name,
            "unit": "um",
            "tile_size_um": plan.spec.footprint[0] * mpp[0],
            "tile_size_px": plan.spec.size,
            "feat_type": "tile",
        }
        describe(file, attributes)
        return np.array(mpp)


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


def _checked(features: NDArray[np.float32], dtype: type[np.floating[Any]]) -> NDArray[Any]:
    if not (np.abs(features) <= np.finfo(dtype).max).all():
        raise ValueError(
            f"the model gave features that are not finite in {dtype.__name__}; "
            "if half precision overflowed, --precision bfloat16 or float32 helps"
        )
    return features.astype(dtype, copy=False)


def _append(file: Any, key: str, rows: NDArray[Any]) -> None:
    if key not in file:
        width = rows.shape[1]
        chunks = _ROWS_IN_CHUNK, width
        file.create_dataset(key, (0, width), rows.dtype, chunks=chunks, maxshape=(None, width))
    dataset = file[key]
    dataset.resize((first := len(dataset)) + len(rows), axis=0)
    dataset[first:] = rows
