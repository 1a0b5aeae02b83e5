"""How each slide ended: what its results were made from, and which files they are."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cucim._files import atomic_path
from cucim._slides.stores.urls import without_secrets

from .outputs import Stamp, Written
from .sources import Source, Sources

FORMAT_VERSION = 2  # of a folder's state, records and manifest
RECORDS = "records"


@dataclass(frozen=True)
class Record:
    """One with an error still lists the files that an earlier run left, since they are ours."""

    sources: Sources | None = None
    files: dict[str, Stamp] = field(default_factory=dict)
    written_at: int = 0  # in nanoseconds, by the clock of the folder's file system
    patches: int = 0
    skipped: list[list[int]] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    warnings: list[str] = field(default_factory=list)

    @property
    def written(self) -> Written:
        return Written(self.files, self.written_at)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Record":
        fields = {key: it for key, it in stored.items() if key != "format_version"}
        fields["files"] = {name: Stamp(*it) for name, it in stored["files"].items()}
        if sources := stored["sources"]:
            both = {it: sources[it] and Source(**sources[it]) for it in ("slide", "mask")}
            fields["sources"] = Sources(**sources | both)
        record = cls(**fields)
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in record.files):
            raise ValueError("it names a file outside its folder")
        return record

    def save(self, folder: Path, name: str) -> None:
        write_json(record_path(folder, name), {"format_version": FORMAT_VERSION, **asdict(self)})


def record_path(folder: Path, name: str) -> Path:
    return folder / RECORDS / f"{name}.json"


def storable(value: Any) -> Any:
    """As JSON will give it back, and with no secret in any URL."""
    if isinstance(value, Mapping):
        return {storable(key): storable(it) for key, it in value.items()}
    if isinstance(value, list | tuple):
        return [*map(storable, value)]
    if hasattr(value, "dtype"):
        return value.tolist()
    return without_secrets(value) if isinstance(value, str) else value


def write_json(path: Path, content: Any) -> None:
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(storable(content), indent=1) + "\n", "ascii")
