"""From files, folders and lists to slides, each with its mask."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .lists import LIST_SUFFIXES, SLIDE_SUFFIXES, absolute, is_url, read_list


class Entry(NamedTuple):
    path: str
    mask: str  # a built-in mask, or a GeoJSON file

    @property
    def identity(self) -> str:
        return self.path if is_url(self.path) else os.path.realpath(self.path)

    @property
    def stem(self) -> str:
        if is_url(self.path):
            return Path(self.path.partition("?")[0]).stem
        return Path(self.path).name if os.path.isdir(self.path) else Path(self.path).stem


def find_slides(arguments: Iterable[str], mask: str) -> list[Entry]:
    """Each slide once. One that is missing stays in, to fail when its turn comes."""
    entries: dict[str, Entry] = {}
    owners: dict[str, str] = {}
    is_mask_folder = os.path.isabs(mask) and os.path.isdir(mask)
    for argument in map(absolute, arguments):
        is_list = argument.lower().endswith(LIST_SUFFIXES)
        for path, own_mask in read_list(Path(argument)) if is_list else [(argument, "")]:
            for slide in _slides_at(path):
                entry = Entry(slide, own_mask or mask)
                if is_mask_folder and not own_mask:
                    entry = Entry(slide, os.path.join(mask, f"{entry.stem}.geojson"))
                    if owners.setdefault(entry.mask, entry.identity) != entry.identity:
                        raise ValueError(
                            f"{entry.mask} could be for {owners[entry.mask]} or {slide}; "
                            "give a CSV list with the columns slide and mask"
                        )
                if entries.setdefault(entry.identity, entry).mask != entry.mask:
                    raise ValueError(f"{slide} is listed twice, with different masks")
    return list(entries.values())


def _slides_at(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    if slides := list(_search(path)):
        return slides
    raise ValueError(f"{path} holds no file that ends in {', '.join(SLIDE_SUFFIXES)}")


def _search(top: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for folder, folders, files in os.walk(top, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        slides = {
            folder if name.lower().endswith(".dcm") else os.path.join(folder, name)
            for name in files
            if name.lower().endswith(SLIDE_SUFFIXES) and not name.startswith(".")
        }
        yield from sorted(slides)
