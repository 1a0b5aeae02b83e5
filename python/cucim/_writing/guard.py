"""Keeps an output from replacing the files that it is made from."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cucim import _native
from cucim._slides.stores.address import Address, watching_reads
from cucim._writing.picture import Picture


def refuse_to_replace(slide: Address | None, output: Path) -> None:
    if not slide:
        return
    slide.refuse_as_output(output)
    for path in filter(None, [*(it.path for it in slide.files), *slide.others]):
        if output.resolve() in Path(path).resolve().parents:
            raise ValueError(f"{output} holds the slide itself; choose another output")


def _file_behind(array: Any) -> object:
    """The name of the file of a memory map or an HDF5 dataset."""
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    return getattr(getattr(array, "file", array), "filename", None)


def guarding(output: Path, array: Any, picture: Picture) -> Picture:
    """The same picture, which raises if reading it reads the file at `output`."""
    if not output.exists():
        return picture
    name = _file_behind(array)
    if isinstance(name, str | os.PathLike) and os.path.exists(name) and output.samefile(name):
        raise ValueError(f"{output} is the file that the array reads; choose another output")
    if hasattr(array, "__dlpack__"):  # it is in memory
        return picture

    def read(*arguments: Any) -> _native.Pixels:
        with watching_reads() as slides:
            rows = picture.read(*arguments)
        for slide in slides.copy():
            refuse_to_replace(slide, output)
        return rows

    return replace(picture, read=read)
