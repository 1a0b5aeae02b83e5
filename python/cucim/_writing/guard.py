"""Keeps an output from replacing the files that it is made from."""

import collections
import gc
import os
import types
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cucim import _native
from cucim._slides.stores.address import Address, watching_reads
from cucim._writing.picture import Picture

_PATH_ATTRIBUTES = {"numpy": "filename", "h5py": "filename", "zarr": "root", "tifffile": "path"}
_LEADS_EVERYWHERE = (
    type,
    types.ModuleType,
    types.FunctionType,
    types.FrameType,
    types.GeneratorType,
)
_MOST_OBJECTS = 1 << 18


def refuse_to_replace(slide: Address | None, output: Path) -> None:
    if not slide:
        return
    slide.refuse_as_output(output)
    for path in filter(None, [*(it.path for it in slide.files), *slide.others]):
        if output.resolve() in Path(path).resolve().parents:
            raise ValueError(f"{output} holds the slide itself; choose another output")


def _paths_behind(array: Any) -> Iterator[str]:
    """Of the memory maps, HDF5 files and Zarr stores that an array holds, however it wraps them."""
    seen, waiting = {id(array)}, collections.deque([array])
    while waiting and len(seen) < _MOST_OBJECTS:
        held = waiting.popleft()
        library = type(held).__module__.partition(".")[0]
        if library == "h5py":
            held = getattr(held, "file", held)
        if library in _PATH_ATTRIBUTES:
            path = getattr(held, _PATH_ATTRIBUTES[library], None)
            yield from [os.fspath(path)] if isinstance(path, str | os.PathLike) else []
        inner = [held.base] if isinstance(held, np.ndarray) else gc.get_referents(held)
        for it in inner:
            if id(it) not in seen and not isinstance(it, _LEADS_EVERYWHERE):
                seen.add(id(it))
                waiting.append(it)


def guarding(output: Path, array: Any, picture: Picture) -> Picture:
    """The same picture, which raises if reading it reads what is at `output`."""
    if not output.exists():
        return picture
    for path in (Path(it).resolve() for it in _paths_behind(array) if os.path.exists(it)):
        if output.samefile(path) or output.resolve() in path.parents:
            raise ValueError(f"{output} is what the array is read from; choose another output")
    if hasattr(array, "__dlpack__"):  # it is in memory
        return picture

    def read(*arguments: Any) -> _native.Pixels:
        with watching_reads() as slides:
            rows = picture.read(*arguments)
        for slide in slides.copy():
            refuse_to_replace(slide, output)
        return rows

    return replace(picture, read=read)
