"""The output folder: what it was made with, which slides have which names, and what is done."""

import contextlib
import csv
import fcntl
import functools
import glob
import hashlib
import itertools
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cucim._files import atomic_path
from cucim._text import printable

from .inputs import Entry
from .recognition import is_url
from .sources import is_same_slide
from .task import FORMAT_VERSION, Task

_MANIFEST = "manifest.csv"
_MOST_BYTES_IN_NAME = 200


@dataclass(frozen=True)
class Record:
    """How a slide ended. It is written last, so a slide with a record is whole."""

    sources: list[Any] = field(default_factory=list)  # shows a change of the slide or its mask
    files: dict[str, int] = field(default_factory=dict)  # with their sizes
    patches: int = 0
    skipped: list[list[int]] = field(default_factory=list)
    error: str = ""
    format_version: int = FORMAT_VERSION
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Folder:
    path: Path
    task: Task

    @property
    def _parts(self) -> tuple[str, ...]:
        return (*self.task.result_folders, "records")

    @contextlib.contextmanager
    def opened(self, entries: Sequence[Entry]) -> Iterator[list[str]]:
        """Hold the folder for one run. Gives the names of `entries`."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RuntimeError(f"another run is writing to {self.path}") from None
            except OSError:
                pass  # some clusters' file systems have no locks
            names = self._earlier_names()
            self._follow_moves(names, entries)
            _add_names(names, entries)
            state = {"format_version": FORMAT_VERSION, "parameters": self.task.stored_parameters()}
            _write_json(self.path / self.task.state_file, {**state, "names": names})
            for part in self._parts:
                (self.path / part).mkdir(exist_ok=True)
            self._tidy(names)
            try:
                yield [names[entry.identity] for entry in entries]
            finally:
                self._tidy(names)

    def record_of(self, name: str) -> Record | None:
        try:
            return Record(**json.loads(self.record_path(name).read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            return None

    def is_whole(self, record: Record) -> bool:
        paths = {self.path / name: size for name, size in record.files.items()}
        return not record.error and all(
            path.is_file() and path.stat().st_size == size for path, size in paths.items()
        )

    def save(self, name: str, record: Record) -> None:
        _write_json(self.record_path(name), asdict(record))

    def record_path(self, name: str) -> Path:
        return self.path / "records" / f"{name}.json"

    def _earlier_names(self) -> dict[str, str]:
        path = self.path / self.task.state_file
        if not path.exists():
            if taken := [name for name in (*self._parts, _MANIFEST) if (self.path / name).exists()]:
                raise ValueError(
                    f"{self.path} holds {taken[0]} but no {self.task.state_file}, so the "
                    "parameters of what is there are unknown; choose another folder"
                )
            return {}
        try:
            state = json.loads(path.read_bytes())
            if state["format_version"] != FORMAT_VERSION:
                raise ValueError(f"its version is not {FORMAT_VERSION}; it needs a later anyCIM")
            differences, names = self.task.differences(state["parameters"]), dict(state["names"])
            if not all(name == _file_name(name) for name in names.values()):
                raise ValueError("one of its names is no simple file name")
        except (KeyError, RecursionError, TypeError, ValueError) as error:
            raise ValueError(f"{path} cannot be used: {error}") from None
        has_results = any(any(self.path.glob(f"{it}/[!.]*")) for it in self.task.result_folders)
        records = filter(None, map(self.record_of, names.values()))
        if differences and (has_results or any(map(self.is_whole, records))):
            raise ValueError(
                f"{self.path} holds results made with other parameters: "
                f"{'; '.join(differences)}. Use those, or another folder"
            )
        return names

    def _follow_moves(self, names: dict[str, str], entries: Sequence[Entry]) -> None:
        """A slide that is gone from its place hands its name to the same slide at another."""
        listed = {entry.identity for entry in entries}
        gone: dict[str, list[str]] = {}
        for path in names:
            if path not in listed and not os.path.exists(path):
                gone.setdefault(_last_part(path), []).append(path)
        for entry in (it for it in entries if it.identity not in names):
            candidates = gone.get(_last_part(entry.identity), [])
            # The one whose folders are most alike is the likeliest.
            candidates.sort(key=functools.partial(_shared_ending, entry.identity), reverse=True)
            if old := next((it for it in candidates if self._may_be(entry, names[it])), None):
                candidates.remove(old)
                names[entry.identity] = names.pop(old)

    def _may_be(self, entry: Entry, name: str) -> bool:
        record = self.record_of(name)
        if record and record.sources:
            return is_same_slide(entry, record.sources)
        # It has no results to lose, unless some are left from before a failure.
        pattern = f"{glob.escape(name)}[.-]*"
        return not any(any((self.path / it).glob(pattern)) for it in self.task.result_folders)

    def _tidy(self, names: dict[str, str]) -> None:
        """Remove what a kill left half-written, and bring the manifest up to date."""
        # A task with no folders of its own puts its results at the top.
        for part in (*(self.task.result_folders or (".",)), "records"):
            for draft in (self.path / part).glob(".*.partial"):
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)
        with (
            atomic_path(self.path / _MANIFEST) as draft,
            draft.open("w", encoding="utf-8", newline="") as file,
        ):
            table = csv.writer(file)
            table.writerow(
                [
                    "name",
                    "slide",
                    "status",
                    "patches",
                    "skipped",
                    "error",
                    "format_version",
                    "warnings",
                ]
            )
            for slide, name in names.items():
                record = self.record_of(name)
                cells: list[object] = [name, slide, "pending", "", "", "", FORMAT_VERSION, ""]
                if record and record.error:
                    cells[2], cells[5] = "failed", record.error
                elif record and self.is_whole(record):
                    cells[2:5] = "done", record.patches, len(record.skipped)
                    cells[-1] = "; ".join(record.warnings)
                table.writerow(map(_as_text, cells))


def _shared_ending(one: str, other: str) -> int:
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _last_part(path: str) -> str:
    return os.path.basename(path.partition("?")[0].rstrip("/") if is_url(path) else path)


def _add_names(names: dict[str, str], entries: Sequence[Entry]) -> None:
    """A slide keeps its name for good. It is its file's, with a code added if that is shared."""
    new = {it.identity: _file_name(it.stem) for it in entries if it.identity not in names}
    uses = Counter(name.casefold() for name in [*names.values(), *new.values()])
    for identity, name in new.items():
        code = hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]
        names[identity] = name if uses[name.casefold()] == 1 else f"{_shortened(name, 13)}-{code}"


def _file_name(stem: str) -> str:
    """Not hidden, not a path, and not a formula to a spreadsheet."""
    safe = "".join(char if char.isprintable() and char not in "/\\" else "_" for char in stem)
    return _shortened(safe.lstrip(" .=+-@")) or "slide"


def _shortened(name: str, room: int = 0) -> str:
    return name.encode()[: _MOST_BYTES_IN_NAME - room].decode(errors="ignore")


def _as_text(cell: object) -> str:
    text = printable(str(cell))
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text


def _write_json(path: Path, content: dict[str, Any]) -> None:
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(content, indent=1) + "\n", "ascii")
