"""The output folder: what it was made with, which slides have which names, and what is done."""

import contextlib
import fcntl
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cucim._warnings import warn

from . import migration
from .inputs import Entry
from .manifest import MANIFEST, check_summary, manifest_text, write_summary
from .names import Names, add_names, follow_moves
from .outputs import DRAFTS
from .records import FORMAT_VERSION, RECORDS, Record, storable, write_json
from .state import read_record, read_state
from .task import Task

_AGREED = ".agreed"
# What a folder that is silent on an option was made with, where that is not "nothing".
_IMPLIED = {"resample": "bilinear"}


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    task: Task

    @classmethod
    @contextlib.contextmanager
    def opened(
        cls, path: Path, task: Task, entries: Sequence[Entry]
    ) -> Iterator[tuple["OutputFolder", list[str]]]:
        """Hold the folder for one run. Gives it, and the names of `entries`."""
        path.mkdir(parents=True, exist_ok=True)
        with _locked(path):
            folder, names = cls(path, task)._continued(entries)
            follow_moves(names, entries, folder.record_of)
            add_names(names, entries)
            state = {"format_version": FORMAT_VERSION, "parameters": folder.task.stored_parameters}
            write_json(path / task.state_file, {**state, "names": names})
            for part in folder._parts:
                (path / part).mkdir(exist_ok=True)
            folder._tidy(names)
            try:
                yield folder, [names[entry.identity] for entry in entries]
            finally:
                try:
                    folder._tidy(names)
                except FileExistsError as error:  # it was edited during the run
                    warn(str(error))

    @property
    def scratch(self) -> Path:
        """A folder that is emptied as each run starts and ends."""
        (path := self.path / RECORDS / DRAFTS).mkdir(exist_ok=True)
        return path

    def record_of(self, name: str) -> Record | None:
        return read_record(self.path, name)

    def is_whole(self, record: Record) -> bool:
        return not record.error and record.written.is_whole(self.path)

    def agreed(self, question: str, answer: Any) -> Any:
        """The first `answer` that any slide gave, on whichever machine. None only asks."""
        final = self.path / RECORDS / _AGREED / question
        if not final.exists():
            if answer is None:
                return None
            final.parent.mkdir(exist_ok=True)
            draft = Path(tempfile.mkdtemp(dir=self.scratch), question)
            draft.mkdir()
            write_json(draft / "answer.json", answer)
            with contextlib.suppress(OSError):  # a folder replaces none that holds a file
                draft.rename(final)
        return json.loads((final / "answer.json").read_bytes())

    @property
    def _parts(self) -> tuple[str, ...]:
        return (*self.task.result_folders, RECORDS)

    @property
    def _summaries(self) -> tuple[str, ...]:
        return (MANIFEST, *self.task.summary_files)

    def _continued(self, entries: Sequence[Entry]) -> tuple["OutputFolder", Names]:
        """Checks that the task may go on here, and only then changes anything."""
        state_path = self.path / self.task.state_file
        if not state_path.exists():
            if taken := [
                name for name in (*self._parts, *self._summaries) if (self.path / name).exists()
            ]:
                raise ValueError(
                    f"{self.path} holds {taken[0]} but no {self.task.state_file}, so the "
                    "parameters of what is there are unknown; choose another folder"
                )
            return self, {}
        earlier, names, version = read_state(state_path)
        for name in self._summaries:
            check_summary(self.path, name)
        records = {name: it for name in names.values() if (it := self.record_of(name))}
        folder = self
        if self._has_results(records):
            task, earlier = self.task.continuing(earlier)
            folder = replace(self, task=task)
            if differences := _differences(task.stored_parameters, storable(earlier)):
                raise ValueError(
                    f"{self.path} holds results made with other parameters: "
                    f"{'; '.join(differences)}. Use those, or another folder"
                )
        else:
            shutil.rmtree(self.path / RECORDS / _AGREED, ignore_errors=True)
        if version == 1:
            names = migration.upgrade(self.path, names, records, entries)
        return folder, names

    def _has_results(self, records: dict[str, Record]) -> bool:
        recorded = (self.path / file for it in records.values() for file in it.files)
        others = (file for it in self.task.result_folders for file in self.path.glob(f"{it}/[!.]*"))
        return any(map(Path.exists, recorded)) or any(others)

    def _tidy(self, names: Names) -> None:
        """Remove what a kill left half-written, and bring the summaries up to date."""
        for part in (".", *self._parts):
            shutil.rmtree(self.path / part / DRAFTS, ignore_errors=True)
        rows = []
        for slide, name in names.items():
            record = self.record_of(name)
            has_ended = record and (record.error or self.is_whole(record))
            rows.append((name, slide, record if has_ended else None))
        texts = manifest_text(rows, self.task.unit), *self.task.summaries(rows)
        for name, text in zip(self._summaries, texts, strict=True):
            write_summary(self.path, name, text)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with (folder / ".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RuntimeError(f"another run is writing to {folder}") from None
        except OSError:
            pass  # some clusters' file systems have no locks
        yield


def _differences(parameters: dict[str, Any], earlier: dict[str, Any]) -> list[str]:
    found = []
    for name, now in parameters.items():
        was = earlier.get(name, _IMPLIED.get(name))
        is_same = was == now or (name not in earlier and not (was or now))
        # A slide that needs --slide-mpp has no results from a run without it.
        if not is_same and (name, was) != ("slide_mpp", None):
            was, now = ("not given" if it is None else it for it in (was, now))
            found.append(f"--{name.replace('_', '-')} {was} (now {now})")
    return found
