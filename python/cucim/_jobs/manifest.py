"""The files that speak of a whole folder, and are written again at each run."""

import csv
import hashlib
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from cucim._files import atomic_path
from cucim._text import printable

from .records import FORMAT_VERSION, RECORDS, Record

MANIFEST = "manifest.csv"

Row = tuple[str, str, Record | None]  # a slide's name, its path, and its record unless pending

_COLUMNS = "name,slide,status,patches,skipped,error,format_version,warnings,unit"


def manifest_text(rows: Iterable[Row], unit: str) -> str:
    table: list[Sequence[object]] = [_COLUMNS.split(",")]
    for name, slide, record in rows:
        cells: list[object] = ["pending", "", "", "", FORMAT_VERSION, ""]
        if record and record.error:
            cells[0], cells[3] = "failed", record.error
        elif record:
            cells[:3] = "done", record.patches, len(record.skipped)
            cells[-1] = "; ".join(record.warnings)
        table.append([name, slide, *cells, unit])
    return csv_text(table)


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """In which no text is a formula to a spreadsheet."""

    def as_text(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        text = printable(cell)
        return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text

    csv.writer(stream := io.StringIO()).writerows(map(as_text, row) for row in rows)
    return stream.getvalue()


def check_summary(folder: Path, name: str) -> None:
    """Raises if the file is not as we left it: people add columns of their own to a table."""
    path, note = folder / name, _note_of(folder, name)
    if not (path.exists() and (content := path.read_bytes())):
        return
    if note.exists():
        is_ours = _digest(content) in note.read_text().split()
    else:  # version 1 kept no note, and had fewer columns
        is_ours = name == MANIFEST and _COLUMNS.encode().startswith(content.splitlines()[0])
    if not is_ours:
        raise FileExistsError(
            f"{path} is not as a run left it, and each run writes it again; give it another name"
        )


def write_summary(folder: Path, name: str, text: str) -> None:
    check_summary(folder, name)
    path, content = folder / name, text.encode()
    # Both, so that either is known after a kill.
    known = [_digest(it) for it in (content, path.read_bytes() if path.exists() else b"")]
    with atomic_path(_note_of(folder, name)) as draft:
        draft.write_text(" ".join(known))
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def _note_of(folder: Path, name: str) -> Path:
    return folder / RECORDS / f".{name}.sha256"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
