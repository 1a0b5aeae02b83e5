"""File formats. Each only describes a file; the core reads the pixels.

A format is a module with ``open_slide(file)``, and a row in `signs`. It is imported when needed.
"""

import importlib
import operator
import os
import re
from dataclasses import replace

from cucim import _native
from cucim._slides.formats.signs import format_of
from cucim._slides.slide import Scenes, Slide
from cucim._slides.stores.opened_file import FileSet, OpenedFile
from cucim._slides.stores.remote import FILE_OBJECT
from cucim._warnings import warn

_MOST_NAMES_SHOWN = 8


class UnknownFormat(ValueError):
    pass


def open_slide(files: FileSet, series: int | str | None) -> tuple[Slide, tuple[str, ...]]:
    """A slide, whose format is found from its content, and the names of its file's scenes."""
    try:
        found = _open(files)
        scenes = found if isinstance(found, Scenes) else Scenes([""], lambda number: found)
        names = tuple(name or f"Image {number}" for number, name in enumerate(scenes.names))
        return _choose(scenes, names, series, files.name), names
    except _native.FetchError as error:
        raise ValueError(str(error)) from None
    finally:
        # Formats pass over damage, such as a level that cannot be read. A lost reply is not that.
        if files.server and files.remote_versions and files.server.last_failure:
            raise ValueError(files.server.last_failure)


def _open(files: FileSet) -> Slide | Scenes:
    if files.server:
        return _open_remote(files, files.server.path)
    if not os.path.isdir(files.location):
        return _open_file(files.open(files.location, files.name))
    from cucim._slides.formats import dicom, ome_zarr

    return (ome_zarr if ome_zarr.is_zarr_folder(files.location) else dicom).open_folder(files)


def _open_remote(files: FileSet, path: str) -> Slide | Scenes:
    """Only asking tells a file from a store. The name says which to ask for first."""
    from cucim._slides.formats import ome_zarr

    is_url = files.location != FILE_OBJECT
    is_named_as_store = re.search(r"\.zarr(/|$)", path.partition("?")[0], re.IGNORECASE)
    if is_named_as_store and (store := ome_zarr.open_url(files)):
        return store
    try:
        assert files.server
        files.server.forget_failure()
        file = files.open(path, files.name)
    except ValueError:
        if is_url and not is_named_as_store and (store := ome_zarr.open_url(files)):
            return store
        raise
    return _open_file(file)


def _open_file(file: OpenedFile) -> Slide | Scenes:
    if file.source.size == 0:
        raise UnknownFormat(f"{file.name}: the file is empty")
    if name := format_of(file):
        found: Slide | Scenes = importlib.import_module(f"{__name__}.{name}").open_slide(file)
        return found
    from cucim._slides.formats import openslide_bridge

    raise UnknownFormat(
        f"{file.name}: not a slide or an image of a known format{openslide_bridge.hint()}"
    )


def _choose(scenes: Scenes, names: tuple[str, ...], series: int | str | None, path: str) -> Slide:
    listed = ", ".join(map(repr, names[:_MOST_NAMES_SHOWN]))
    listed += ", ..." if len(names) > _MOST_NAMES_SHOWN else ""
    if series is None:
        if callable(scenes.usual):
            return scenes.usual()
        if not (others := names[: scenes.usual] + names[scenes.usual + 1 :]):
            return scenes.open(scenes.usual)
        warn(
            f"{path} holds {len(names)} series ({listed}), and only number {scenes.usual} is "
            "read; choose one with CuImage(path, series=n) or --series"
        )
        return replace(scenes.open(scenes.usual), other_series=others)
    if isinstance(series, str):
        if names.count(series) != 1:
            raise ValueError(f"{path} has {names.count(series)} series called {series!r}: {listed}")
        return scenes.open(names.index(series))
    if not 0 <= operator.index(series) < len(names):
        raise ValueError(f"series must be from 0 to {len(names) - 1} for {path}, not {series}")
    return scenes.open(operator.index(series))
