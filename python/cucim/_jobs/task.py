"""What a job over many slides must supply: the work for one slide."""

import abc
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from cucim._slides.reader import SlideReader

from .inputs import Entry
from .manifest import Row
from .records import Record, storable
from .sources import Sources

ShowProgress = Callable[[int, int], None]  # given the patches that are done, and those in all

_STEPS = 1000


class Assignment(NamedTuple):
    """One slide, where its results go, and what may be used to make them."""

    slide: SlideReader
    entry: Entry
    sources: Sources
    folder: Path
    name: str
    gpu: int | None
    threads: int  # 0 for one to a core
    show: ShowProgress
    # Where to write the file or folder of some name, such as "patches/a.h5". The runner gives it
    # that name once the slide is done. The first to be asked for is the main result.
    output: Callable[[str], Path]
    # Given a question and this slide's answer, the answer of the folder's first slide.
    agreed: Callable[[str, Any], Any]

    def show_share(self, done: float) -> None:
        self.show(int(done * _STEPS), _STEPS)


@dataclass(frozen=True)
class Result:
    count: int  # of the task's unit
    skipped: list[list[int]] = field(default_factory=list)  # the locations of damaged patches
    details: dict[str, Any] = field(default_factory=dict)  # for the slide's record


class Task(abc.ABC):
    """It is pickled, to go to the workers of a cluster."""

    state_file: ClassVar[str]  # holds the parameters, and each slide's name
    summary_files: ClassVar[tuple[str, ...]] = ()  # of the whole folder, beside the manifest
    unit: ClassVar[str]  # what a result counts
    needs_chosen_series: ClassVar[bool] = True  # of a file that has several

    @property
    @abc.abstractmethod
    def result_folders(self) -> tuple[str, ...]:
        """With none, results lie at the top."""

    @abc.abstractmethod
    def parameters(self) -> dict[str, Any]:
        """All that the results depend on, by the names of the options, fit for JSON."""

    @functools.cached_property
    def stored_parameters(self) -> dict[str, Any]:
        """Taken once, since a fingerprint may change as its function is used."""
        stored: dict[str, Any] = storable(self.parameters())
        return stored

    @abc.abstractmethod
    def prepare(self, assignment: Assignment) -> Callable[[], Result]:
        """Do what can be done during the slide before, on another thread. Returns the rest."""

    @property
    def may_run_side_by_side(self) -> bool:
        """Whether several slides may be worked on in threads. A user's code may not expect it."""
        return False

    def summaries(self, rows: Sequence[Row]) -> Sequence[str]:
        """The text of each of `summary_files`."""
        return ()

    def continuing(self, earlier: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The task for a folder with results of `earlier` parameters, and those in today's form."""
        return self, earlier

    def introduction(self) -> str:
        """What to tell the user as the job starts, if anything."""
        return ""

    def is_outdated(self, entry: Entry, record: Record) -> bool:
        """Whether results are to be made again, though their slide has not changed."""
        return False
