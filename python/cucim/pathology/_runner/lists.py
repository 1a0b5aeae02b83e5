"""Lists of slides, as spreadsheets save them."""

import csv
import io
import os
import re
from pathlib import Path
from typing import NamedTuple

BUILT_IN_MASKS = ("tissue", "none")
LIST_SUFFIXES = (".csv", ".tsv", ".txt")
SLIDE_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".ndpi", ".qptiff", ".dcm"),
    *(".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi"),
)

_MOST_BYTES = 64 << 20
_SEPARATORS = ",;\t|"
# The likeliest to hold a path comes first.
_SLIDE_HEADINGS = ("slidepath", "path", "filepath", "filename", "file", "slide", "image", "wsi")
_MASK_HEADINGS = ("maskpath", "mask")


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def headings(self) -> list[str]:
        return [re.sub(r"[\s_-]", "", cell).lower() for cell in self.cells]

    def column_of(self, wanted: tuple[str, ...]) -> int | None:
        own = self.headings()
        return next((own.index(heading) for heading in wanted if heading in own), None)


class _Table(NamedTuple):
    header: _Row
    rows: list[_Row]
    column: int


def is_url(path: str) -> bool:
    return "://" in path


def absolute(path: str, folder: Path = Path()) -> str:
    return path if is_url(path) else os.path.abspath(folder / os.path.expanduser(path))


def read_list(path: Path) -> list[tuple[str, str]]:
    """Each row's slide, and its mask or nothing."""
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path} is larger than the limit of {_MOST_BYTES >> 20} MiB for a list")
    text = path.read_text("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    try:
        readings = [_rows(text, separator) for separator in _SEPARATORS]
    except csv.Error as error:
        raise ValueError(f"{path}: {error}") from None

    def locate(cell: str) -> str:
        as_written = absolute(cell, path.parent)
        is_usable = os.path.exists(as_written)
        return as_written if is_usable else absolute(cell.replace("\\", "/"), path.parent)

    def fitness(table: _Table) -> tuple[int, int]:
        found = sum(os.path.exists(locate(row.cell(table.column))) for row in table.rows[:100])
        return found, len(table.header.cells)

    # The right separator is the one that gives paths of files.
    headed = [table for rows in readings if (table := _by_heading(rows))]
    guessed = [_by_look(rows) for rows in readings]
    tables = headed or [table for columns in guessed for table in columns]
    if not tables or (not headed and max(map(len, guessed)) > 1):
        raise ValueError(f"{path}: cannot tell which column has the slides; head it 'slide'")
    header, rows, column = max(tables, key=fitness)
    mask_column, listed = header.column_of(_MASK_HEADINGS), []
    for heading in filter(None, map(header.cell, (column, mask_column))):
        if [cell.lower() for cell in header.cells].count(heading.lower()) > 1:
            raise ValueError(f"{path} has two columns headed {heading}")
    for row in rows:
        if any(_looks_like_swallowed_rows(cell) for cell in row.cells):
            raise ValueError(f"{path}: a quote before line {row.line} is not closed")
        if row.cells == header.cells:  # where two lists were joined
            continue
        if not row.cell(column):
            raise ValueError(f"{path}, line {row.line}: there is no slide in column {column + 1}")
        mask = row.cell(mask_column)
        mask = mask.lower() if mask.lower() in ("", *BUILT_IN_MASKS) else locate(mask)
        listed.append((locate(row.cell(column)), mask))
    if not listed:
        raise ValueError(f"{path} lists no slide")
    return listed


def _rows(text: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = (_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [row for row in rows if any(cell.strip(_SEPARATORS) for cell in row.cells)]


def _by_heading(rows: list[_Row]) -> _Table | None:
    for number, row in enumerate(rows):
        if (column := row.column_of(_SLIDE_HEADINGS)) is not None:
            return _Table(row, rows[number + 1 :], column)
        if _columns_like_slides(row):
            break
    return None


def _by_look(rows: list[_Row]) -> list[_Table]:
    """With no heading that we know, each column whose cells end as slides do."""
    for number, row in enumerate(rows):
        if columns := _columns_like_slides(row):
            header = rows[number - 1] if number else _Row(0, [])
            return [_Table(header, rows[number:], column) for column in columns]
    return []


def _looks_like_swallowed_rows(cell: str) -> bool:
    later_lines = cell.partition("\n")[2].lower()
    return any(suffix in later_lines for suffix in SLIDE_SUFFIXES)


def _columns_like_slides(row: _Row) -> list[int]:
    return [n for n, cell in enumerate(row.cells) if cell.lower().endswith(SLIDE_SUFFIXES)]
