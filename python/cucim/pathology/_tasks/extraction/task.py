"""The extraction of one slide."""

from dataclasses import asdict, dataclass
from typing import Any

from cucim._jobs.task import Assignment, Result, changed_options
from cucim.pathology._regions.slides import RGB, PixelKind

from .parameters import Parameters
from .writers import write_coords, write_hdf5, write_shards

_BYTES_IN_BATCH = 16 << 20


@dataclass(frozen=True)
class Extraction:
    parameters: Parameters
    skips_damage: bool

    state_file = "extraction.json"
    result_folders = ("patches", "pictures")

    def stored_parameters(self) -> dict[str, Any]:
        return asdict(self.parameters)

    def differences(self, earlier: dict[str, Any]) -> list[str]:
        return changed_options(self.parameters, earlier)

    def do(self, assignment: Assignment) -> Result:
        parameters, kind = self.parameters, PixelKind.of(assignment.slide)
        if parameters.jpeg_quality and kind != RGB:
            raise ValueError(f"{assignment.slide.path} has {kind}, which JPEG cannot hold")
        plan = parameters.plan(assignment, self.skips_damage)
        if parameters.format == "coords":
            return plan.finish(write_coords(assignment, parameters, plan.locations))
        patch_bytes = kind.channels * kind.dtype.itemsize * parameters.size**2
        runs = plan.start_reading(max(1, _BYTES_IN_BATCH // patch_bytes))
        write = write_hdf5 if parameters.format == "hdf5" else write_shards
        return plan.finish(write(assignment, parameters, runs))
