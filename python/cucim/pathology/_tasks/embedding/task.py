"""The embedding of one slide."""

import collections
import contextlib
import operator
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._jobs.task import Assignment, Result, changed_options
from cucim._pipeline import ahead
from cucim.clara._image import description_of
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
from cucim.pathology._regions.slides import Locations, PixelKind
from cucim.pathology._tasks.cutting import Cutting, Plan
from cucim.pathology._tasks.hdf5 import coords_attributes, describe, patch_file

_PRECISIONS = ("auto", "float32", "float16", "bfloat16")
_BATCHES_QUEUED = 3  # on the GPU, which so has work while this thread writes
_ROWS_IN_CHUNK = 256

Batch = tuple[Locations, NDArray[np.float32]]


@dataclass(frozen=True, kw_only=True)
class Parameters(Cutting):
    model: str
    weights: str | None
    mean: list[float] | None
    std: list[float] | None
    precision: str
    layout: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.precision not in _PRECISIONS:
            raise ValueError(f"precision must be one of {_PRECISIONS}, not {self.precision!r}")
        if self.layout not in ("trident", "stamp"):
            raise ValueError(f"layout must be trident or stamp, not {self.layout!r}")


@dataclass(frozen=True)
class Embedding:
    parameters: Parameters
    encoder: Callable[[torch.Tensor], torch.Tensor]
    batch_size: int
    skips_damage: bool

    state_file = "embedding.json"
    result_folders = ("features", "pictures")

    def __post_init__(self) -> None:
        if not 0 < operator.index(self.batch_size) <= MOST_PATCHES:
            raise ValueError(f"batch_size must be from 1 to {MOST_PATCHES}, not {self.batch_size}")

    def stored_parameters(self) -> dict[str, Any]:
        return asdict(self.parameters)

    def differences(self, earlier: dict[str, Any]) -> list[str]:
        return changed_options(self.parameters, earlier)

    def do(self, assignment: Assignment) -> Result:
        return self.prepare(assignment)()

    def prepare(self, assignment: Assignment) -> Callable[[], Result]:
        if assignment.gpu is not None and not torch.cuda.is_available():
            raise RuntimeError(
                "this PyTorch cannot use the GPU; install one that can, or give --device cpu"
            )
        plan = self.parameters.plan(assignment, self.skips_damage)
        runs = plan.start_reading(self.batch_size)
        return lambda: plan.finish([self._write(plan, self._batches(assignment, runs))])

    def _batches(self, assignment: Assignment, runs: Iterator[Run]) -> Iterator[Batch]:
        gpu, kind, parameters = assignment.gpu, PixelKind.of(assignment.slide), self.parameters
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
        with contextlib.closing(ahead(runs, 2)) as coming, torch.no_grad(), mixed:
            for run in coming:
                features = self.encoder(tensor_of([run], kind, "float32", scaling))
                queued.append(_start_download(run.locations, features))
                if len(queued) > _BATCHES_QUEUED:
                    yield queued.popleft()()
        yield from (finish() for finish in queued)

    def _write(self, plan: Plan, batches: Iterator[Batch]) -> Path:
        assignment, is_stamp = plan.assignment, self.parameters.layout == "stamp"
        path = assignment.folder / "features" / f"{assignment.name}.h5"
        key, dtype = ("feats", np.float16) if is_stamp else ("features", np.float32)
        with patch_file(path, self.parameters, assignment) as file:
            unit = self._describe_for_stamp(file, plan) if is_stamp else 1
            locations = [np.empty((0, 2), np.int64)]
            for own_locations, features in batches:
                _append(file, key, _checked(features, dtype))
                locations.append(own_locations)
            if key not in file:
                file.create_dataset(key, (0, 0), dtype)
            coords = file.create_dataset("coords", data=np.concatenate(locations) * unit)
            if not is_stamp:
                describe(coords, coords_attributes(self.parameters, assignment))
                place = {"name": assignment.name, "savetodir": str(path.parent)}
                describe(file[key], {**place, "encoder": self.parameters.model})
        return path

    def _describe_for_stamp(self, file: Any, plan: Plan) -> NDArray[np.float64]:
        """Returns the micrometres in a level-0 pixel."""
        slide = plan.assignment.slide
        if not (mpp := description_of(slide).pixel_size or self.parameters.slide_mpp):
            raise ValueError(f"STAMP's layout needs the pixel size of {slide.path}: --slide-mpp")
        micrometres = np.broadcast_to(mpp, 2).astype(float)
        attributes = {
            "extractor": self.parameters.model,
            "unit": "um",
            "tile_size_um": plan.sampling.footprint(slide)[0] * micrometres[0],
            "tile_size_px": self.parameters.size,
            "feat_type": "tile",
        }
        describe(file, attributes)
        return micrometres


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
