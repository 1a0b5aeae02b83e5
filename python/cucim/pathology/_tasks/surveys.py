"""Making the first slides' masks while PyTorch and the model load."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cucim._jobs import Running
from cucim._jobs.inputs import Entry
from cucim._jobs.names import file_name
from cucim._jobs.state import read_record
from cucim._jobs.task import Assignment
from cucim._slides.devices import best_gpu
from cucim._slides.stores.address import Address
from cucim._warnings import collecting_warnings, warn

from .cutting import Selection, Survey

_MOST_SLIDES = 200  # of a few megabytes each


class EarlySurveys:
    def __init__(self) -> None:
        self._made: dict[Entry, tuple[Address, Survey, list[str]]] = {}

    @contextlib.contextmanager
    def being_made(
        self, selection: Selection, entries: Sequence[Entry], output: Path, running: Running
    ) -> Iterator[None]:
        """For as long as the block takes."""
        stop, gpu = threading.Event(), best_gpu(running.device)

        def make() -> None:
            left = (it for it in entries if not read_record(output, file_name(it.stem)))
            while (
                len(self._made) < _MOST_SLIDES and not stop.is_set() and (entry := next(left, None))
            ):
                # A slide that fails here fails again, in its turn.
                with contextlib.suppress(Exception), collecting_warnings() as warnings:
                    slide = entry.open()
                    assert slide.address
                    self._made[entry] = slide.address, selection.survey(entry, slide, gpu), warnings

        thread = threading.Thread(target=make)
        # A mask in a file holds that open, and may be edited meanwhile.
        if not (running.workers or running.scheduler) and all(
            it.mask == "tissue" for it in entries
        ):
            thread.start()
        try:
            yield
        finally:
            stop.set()
            if thread.is_alive():
                thread.join()

    def of(self, work: Assignment, selection: Selection) -> Survey:
        """The one that was made early, if the slide is as it was then; or else a new one."""
        address, survey, warnings = self._made.pop(work.entry, (None, None, []))
        now = work.slide.address
        if not (survey and address and now and _is_untouched(address, now)):
            return selection.survey(work.entry, work.slide, work.gpu)
        for warning in warnings:
            warn(warning)
        return survey

    def __reduce__(self) -> tuple[Any, ...]:
        return EarlySurveys, ()


def _is_untouched(was: Address, now: Address) -> bool:
    return (was.files, was.remote_version) == (now.files, now.remote_version)
