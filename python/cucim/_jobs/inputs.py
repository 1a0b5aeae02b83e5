"""From files, folders and lists to slides, each with its mask."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cucim._slides.formats.ome_zarr import is_zarr_folder
from cucim._slides.reader import SlideReader
from cucim._slides.stores.urls import is_url, without_secrets
from cucim._warnings import warn

from .lists import LIST_SUFFIXES, Listed, absolute, read_list
from .recognition import SLIDE_SUFFIXES, has_slide_suffix, is_dicom_file, is_slide_folder


class Entry(NamedTuple):
    path: str
    mask: str  # a word, or an absolute path
    series: int | str | None = None
    mpp: float | None = None  # in place of the file's
    kind: str | None = None  # likewise

    def open(self) -> SlideReader:
        return SlideReader.open(self.path, self.series, self.mpp, self.kind)

    @property
    def identity(self) -> str:
        """The same for every link to a file, and for every signed URL of an object."""
        return without_secrets(self.path) if is_url(self.path) else os.path.realpath(self.path)

    @property
    def file_name(self) -> str:
        if not is_url(self.path):
            return Path(self.path).name
        links = without_secrets(self.path).partition("?")[0].split("::")
        return Path(next((it for it in links if "://" in it), links[-1])).name

    @property
    def stem(self) -> str:
        has_suffix = not os.path.isdir(self.path) or self.path.lower().endswith(".zarr")
        return Path(self.file_name).stem if has_suffix else self.file_name


def check_series_is_chosen(slide: SlideReader) -> None:
    """In a cohort, nobody would see that a slide's other scenes had been left out."""
    if others := slide.slide.other_series:
        raise ValueError(
            f"{slide.described.path} has other series too, such as {others[0]!r}; choose each in "
            "turn with --series, series= or CuImage(path, series=...)"
        )


def holds_slides(path: str) -> bool:
    """Whether it is a local folder or list of slides, as opposed to one slide."""
    return not is_slide_folder(path) if os.path.isdir(path) else _is_list(path)


def _is_list(path: str) -> bool:
    return path.lower().endswith(LIST_SUFFIXES) and not is_url(path)


def find_slides(
    arguments: Iterable[str],
    mask: str,
    series: int | str | None = None,
    mpp: float | None = None,
    kind: str | None = None,
) -> list[Entry]:
    """Each slide once. One that is missing stays in, to fail when its turn comes."""
    entries: dict[str, Entry] = {}
    for argument in map(absolute, arguments):
        listed = read_list(Path(argument)) if _is_list(argument) else [Listed(argument)]
        for path, own_mask, own_mpp in listed:
            for slide in _slides_at(path):
                entry = Entry(slide, own_mask or mask, series, own_mpp or mpp, kind)
                if entries.setdefault(entry.identity, entry)[1:] != entry[1:]:
                    raise ValueError(
                        f"{entry.identity} is listed twice, with different masks or pixel sizes"
                    )
    return list(entries.values())


def _slides_at(path: str) -> list[str]:
    is_remote_folder = is_url(path) and path.endswith("/") and not has_slide_suffix(path)
    if not (is_remote_folder or os.path.isdir(path)):
        return [path]
    if slides := _search_remote(path) if is_remote_folder else list(_search(path)):
        return slides
    raise ValueError(
        f"{without_secrets(path)} holds no file that ends in {', '.join(SLIDE_SUFFIXES)}"
    )


def _search(top: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for folder, folders, files in os.walk(top, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        if is_zarr_folder(folder):
            folders.clear()
            yield folder
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = [os.path.join(folder, name) for name in files if not name.startswith(".")]
        slides = {it for it in paths if has_slide_suffix(it) and not it.lower().endswith(".dcm")}
        yield from sorted(slides | ({folder} if any(map(is_dicom_file, paths)) else set()))


def _search_remote(top: str) -> list[str]:
    """By names alone."""
    try:
        import fsspec
    except ImportError:
        raise RuntimeError("URLs need the extra `remote`: pip install '.[remote]'") from None
    system, root = fsspec.url_to_fs(top)
    slides = []
    for folder, folders, files in system.walk(root):
        names = [it for it in [*folders, *files] if has_slide_suffix(it) and not it.startswith(".")]
        slides += [system.unstrip_protocol(f"{folder.rstrip('/')}/{name}") for name in names]
        folders[:] = [name for name in folders if name not in names]
    if any(it.lower().endswith(".dcm") for it in slides):
        warn(f"{top} holds DICOM files, which are left out: their folders must be local")
    return sorted(it for it in slides if not it.lower().endswith(".dcm"))
