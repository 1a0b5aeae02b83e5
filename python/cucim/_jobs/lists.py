"""Lists of slides, as spreadsheets save them."""

import csv
import functools
import io
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cucim._slides.slide import positive_number
from cucim._slides.stores.urls import is_url, without_secrets

from .recognition import SLIDE_SUFFIXES, has_slide_suffix, is_dicom_file, is_slide_folder

BUILT_IN_MASKS = ("tissue", "none")
LIST_SUFFIXES = (".csv", ".tsv", ".txt")

_MOST_BYTES = 64 << 20
_SEPARATORS = ",;\t|"
# The likeliest to hold a path comes first.
_PATH_HEADINGS = ("slidepath", "path", "filepath")
_NAME_HEADINGS = ("filename", "file", "slide", "image", "wsi")
_SLIDE_HEADINGS = (*_PATH_HEADINGS, *_NAME_HEADINGS)
_FOLDER_HEADINGS = ("folder", "directory", "dir", "dirname")
_MPP_HEADINGS = ("overridempp", "mpp")
_MASK_HEADINGS = ("maskpath", "mask")
_MOVING_HEADINGS = ("moving", "movingslide", "movingpath", "movingimage")
_FIXED_HEADINGS = ("fixed", "fixedslide", "fixedpath", "fixedimage")


_Headings = tuple[str, ...]
_Locate = Callable[[str], str]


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


class Listed(NamedTuple):
    slide: str
    mask: str = ""
    mpp: float | None = None


def absolute(path: str, folder: Path = Path()) -> str:
    return path if is_url(path) else os.path.abspath(folder / os.path.expanduser(path))


def read_pairs(path: Path) -> list[Listed]:
    """Each moving slide, with its fixed one as the mask."""
    is_list = path.suffix.lower() in LIST_SUFFIXES
    pairs = read_list(path, _MOVING_HEADINGS, _FIXED_HEADINGS) if is_list else []
    if not pairs or any(it.mask in ("", *BUILT_IN_MASKS) for it in pairs):
        raise ValueError(
            "give a fixed slide and the moving ones, or a CSV list in which every row has both, "
            "in columns headed 'fixed' and 'moving'"
        )
    return pairs


def read_list(
    path: Path, slides: _Headings = _SLIDE_HEADINGS, masks: _Headings = _MASK_HEADINGS
) -> list[Listed]:
    try:
        return _read_list(path, slides, masks)
    except ValueError as error:  # which may quote a cell
        raise ValueError(without_secrets(str(error))) from None


def _read_list(path: Path, slides: _Headings, masks: _Headings) -> list[Listed]:
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path} is larger than the limit of {_MOST_BYTES >> 20} MiB for a list")
    text = path.read_text("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    try:
        readings = [_rows(text, separator) for separator in _SEPARATORS]
    except csv.Error as error:
        raise ValueError(f"{path}: {error}") from None

    locate = functools.partial(_locate, path.parent)

    def fitness(table: _Table) -> tuple[int, int]:
        found = sum(os.path.exists(locate(row.cell(table.column))) for row in table.rows[:100])
        return found, len(table.header.cells)

    # The right separator is the one that gives paths of files.
    headed = [table for rows in readings if (table := _by_heading(rows, locate, slides))]
    guessed = [_by_look(rows, locate) for rows in readings]
    tables = headed or [table for columns in guessed for table in columns]
    if not tables or (not headed and max(map(len, guessed)) > 1):
        heading = "slide" if slides is _SLIDE_HEADINGS else slides[0]
        raise ValueError(f"{path}: cannot tell which column has the slides; head it {heading!r}")
    header, rows, column = max(tables, key=fitness)
    mask_column, listed = header.column_of(masks), []
    if header.cell(column) and is_slide_folder(locate(header.cell(column))):
        raise ValueError(
            f"{path}: {header.cell(column)!r} may be a heading or the slide of that name; "
            "head the list 'slide path'"
        )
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
        mpp = row.cell(header.column_of(_MPP_HEADINGS))
        if mpp and not positive_number(mpp):
            raise ValueError(f"{path}, line {row.line}: {mpp!r} is no pixel size in micrometres")
        listed.append(Listed(_slide_in(row, header, column, locate), mask, positive_number(mpp)))
    if not listed:
        raise ValueError(f"{path} lists no slide")
    return listed


def _locate(folder: Path, cell: str) -> str:
    as_written = absolute(cell, folder)
    return as_written if os.path.exists(as_written) else absolute(cell.replace("\\", "/"), folder)


def _slide_in(row: _Row, header: _Row, column: int, locate: _Locate) -> str:
    """A row may give a folder in one column, and the file's name in another."""
    cell = row.cell(column)
    if column != header.column_of(_PATH_HEADINGS):
        folder = row.cell(header.column_of(_FOLDER_HEADINGS))
        is_whole = not folder or is_url(cell) or os.path.isabs(cell)
        return locate(cell if is_whole else os.path.join(folder, cell))
    name_column = header.column_of(_NAME_HEADINGS)
    name, slide = row.cell(name_column), locate(cell)
    if not name or os.path.isfile(slide) or has_slide_suffix(cell):
        return slide
    joined = locate(os.path.join(cell, name))
    if os.path.exists(joined) or has_slide_suffix(name):
        # One file of a DICOM slide stands for them all.
        return slide if is_slide_folder(slide) and is_dicom_file(joined) else joined
    if is_slide_folder(slide) or not os.path.isdir(slide):
        return slide
    raise ValueError(
        f"line {row.line} of the list gives the folder {cell!r} and the name {name!r}, "
        "which is not in it; give each slide's whole path in one column"
    )


def _rows(text: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = (_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [row for row in rows if any(cell.strip(_SEPARATORS) for cell in row.cells)]


def _by_heading(rows: list[_Row], locate: _Locate, headings: _Headings) -> _Table | None:
    for number, row in enumerate(rows):
        if any(map(has_slide_suffix, row.cells)):
            break
        if (column := row.column_of(headings)) is not None:
            return _Table(row, rows[number + 1 :], column)
        if any(_names_slides(cell, locate) for cell in row.cells):
            break
    return None


def _by_look(rows: list[_Row], locate: _Locate) -> list[_Table]:
    """With no heading that we know, each column whose cells end as slides do, or else name some."""
    for is_slide in (has_slide_suffix, lambda cell: _names_slides(cell, locate)):
        for number, row in enumerate(rows):
            if columns := [n for n, cell in enumerate(row.cells) if is_slide(cell)]:
                return [_from_first_slide(rows, number, column, locate) for column in columns]
    return []


def _from_first_slide(rows: list[_Row], known: int, column: int, locate: _Locate) -> _Table:
    """Rows above the first that is `known` for a slide are titles only if they name none."""
    inside = locate(rows[known].cell(column))

    def is_slide(cell: str) -> bool:
        # A heading such as "slides" is often the name of the folder that they are in.
        is_their_folder = inside.startswith(locate(cell) + os.sep) and "/" not in cell
        return _names_slides(cell, locate) and not is_their_folder

    first = next((n for n in range(known) if is_slide(rows[n].cell(column))), known)
    return _Table(rows[first - 1] if first else _Row(0, []), rows[first:], column)


def _names_slides(cell: str, locate: _Locate) -> bool:
    """Whether it is there, or is written as a path and so must fail if it is not."""
    is_path = re.fullmatch(r"\S*[/\\]\S*", cell) and not re.fullmatch(
        r"[\d/]+|n/a|#.*", cell.lower()
    )
    return bool(cell.strip(".")) and bool(is_path or os.path.exists(locate(cell)))


def _looks_like_swallowed_rows(cell: str) -> bool:
    later_lines = cell.partition("\n")[2].lower()
    return any(suffix in later_lines for suffix in SLIDE_SUFFIXES)
