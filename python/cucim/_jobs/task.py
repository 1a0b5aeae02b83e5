"""What a job over many slides must supply: the work for one slide."""

from collections.abc import Callable
from dataclasses import MISSING, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from cucim.clara import CuImage

from .inputs import Entry

FORMAT_VERSION = 1  # of an output folder, and of every file in it

ShowProgress = Callable[[int, int], None]  # given the patches that are done, and those in all


class Assignment(NamedTuple):
    """One slide, where its results go, and what may be used to make them."""

    slide: CuImage
    entry: Entry
    folder: Path
    name: str
    gpu: int | None
    threads: int  # 0 for one to a core
    show: ShowProgress


@dataclass(frozen=True)
class Result:
    files: list[Path]
    patches: int
    skipped: list[list[int]] = field(default_factory=list)  # the locations of damaged patches


class Task(Protocol):
    """It is pickled, to go to the workers of a cluster."""

    @property
    def state_file(self) -> str:
        """The name of the file that holds the parameters, and each slide's name."""

    @property
    def result_folders(self) -> tuple[str, ...]: ...

    def stored_parameters(self) -> dict[str, Any]:
        """All that the results depend on, fit for JSON."""

    def differences(self, earlier: dict[str, Any]) -> list[str]:
        """The earlier parameters that results would differ by, in words."""

    def do(self, assignment: Assignment) -> Result:
        """No file may get its name before it is whole."""


@runtime_checkable
class StagedTask(Protocol):
    """A task that can get the next slide ready while it works on this one."""

    def prepare(self, assignment: Assignment) -> Callable[[], Result]:
        """Writes nothing. It returns the rest of the work."""


def changed_options(parameters: Any, earlier: dict[str, Any]) -> list[str]:
    """`Task.differences` for a dataclass. A default stands for a field that `earlier` lacks."""
    defaults = {it.name: it.default for it in fields(parameters) if it.default is not MISSING}
    return [
        f"--{name.replace('_', '-')} {'not given' if was is None else was} (now {now})"
        for name, now in asdict(parameters).items()
        if (was := earlier.get(name, defaults.get(name))) != now
        # A slide that needs --slide-mpp has no results from a run without it.
        and (name, was) != ("slide_mpp", None)
    ]
