"""The names by which people know a slide, and the files that they name after it."""

import os
from collections.abc import Sequence

from cucim._jobs.inputs import Entry
from cucim._slides.formats.ome_zarr import is_zarr_folder
from cucim._warnings import warn

from .annotations import ANNOTATION_SUFFIXES

_PICTURES = ".tif", ".tiff", ".ome.tif", ".ome.tiff", ".ome.zarr", ".zarr", ".png"
_MOST_NAMES_SHOWN = 5


def names_of(slide: str) -> list[str]:
    """The fullest first: b.ome.tif is also b.ome, and b."""
    entry = Entry(slide, "")
    names = [entry.file_name, entry.stem]
    for inner in (".zarr", ".ome"):
        if names[-1].lower().endswith(inner):
            names.append(names[-1][: -len(inner)])
    return list(dict.fromkeys(names))


def is_folder_of_files(given: object) -> bool:
    if not isinstance(given, str | os.PathLike):
        return False
    return os.path.isdir(given) and not is_zarr_folder(os.fspath(given))


def files_named_after(slides: Sequence[str], folder: str) -> list[str | None]:
    """Each slide's annotations or label image. Some slides may have none, but not all."""
    present = sorted(os.listdir(folder))
    by_name = {it.casefold(): it for it in present} | {it: it for it in present}
    identities = [Entry(it, "").identity for it in slides]
    are_slides, owners, found = set(identities), dict[str, tuple[str, str]](), []
    for slide, identity in zip(slides, identities, strict=True):
        names = [a + b for b in (*ANNOTATION_SUFFIXES, *_PICTURES) for a in names_of(slide)]
        names += [it.casefold() for it in names]
        paths = (os.path.join(folder, by_name[it]) for it in names if it in by_name)
        found.append(
            path := next((it for it in paths if os.path.realpath(it) not in are_slides), None)
        )
        if path and owners.setdefault(path, (identity, slide))[0] != identity:
            raise ValueError(
                f"{path} could be for {owners[path][0]} or {identity}; give a list that pairs "
                "each slide with its file, such as a CSV with the columns slide and mask"
            )
    lacking = [names_of(slide)[-1] for slide, it in zip(slides, found, strict=True) if not it]
    if lacking and not any(found):
        raise FileNotFoundError(f"{folder} has no file for any slide, such as {lacking[0]}.geojson")
    if lacking:
        warn(f"{folder} has no file for {some_of(lacking)}, so nothing counts as drawn there")
    return found


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
