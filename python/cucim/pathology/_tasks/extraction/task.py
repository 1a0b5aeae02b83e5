"""The extraction of one slide."""

import functools
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from cucim._jobs.task import Assignment, Result, Task
from cucim.pathology._regions.patches import Patching, PatchSpec
from cucim.pathology._regions.slides import RGB
from cucim.pathology._tasks.cutting import Plan, Selection, agreed_spec

from .writers import Packing, write_coords, write_hdf5, write_shards

_BYTES_IN_BATCH = 16 << 20


@dataclass(frozen=True)
class Extraction(Task):
    selection: Selection
    patching: Patching
    packing: Packing

    state_file = "extraction.json"
    result_folders = ("patches", "pictures")
    unit = "patches"

    def parameters(self) -> dict[str, Any]:
        return self.patching.parameters() | self.selection.parameters() | asdict(self.packing)

    @property
    def may_run_side_by_side(self) -> bool:
        return not callable(self.selection.mask.source)

    def prepare(self, assignment: Assignment) -> Callable[[], Result]:
        spec = agreed_spec(self.patching, assignment, may_differ=True)
        if self.packing.jpeg_quality and spec.kind != RGB:
            name = assignment.slide.described.path
            raise ValueError(f"{name} has {spec.kind}, which JPEG cannot hold")
        return functools.partial(self._write, assignment, spec)

    def _write(self, work: Assignment, spec: PatchSpec) -> Result:
        survey = self.selection.survey(work.entry, work.slide, work.gpu)
        plan = Plan.of(work, spec, survey, self.selection.skips_damage)
        dtype, channels, _ = plan.spec.kind
        batch_size = max(1, _BYTES_IN_BATCH // (channels * dtype.itemsize * plan.spec.size**2))
        if self.packing.format == "coords":
            write_coords(plan, self.stored_parameters)
        elif self.packing.format == "hdf5":
            write_hdf5(plan, self.stored_parameters, plan.start_reading(batch_size))
        else:
            write_shards(plan, self.packing, plan.start_reading(batch_size))
        return plan.finish()
