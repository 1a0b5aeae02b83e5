"""DICOM: whole-slide images, as one file or a folder of them, and ordinary images."""

import contextlib
import os
from collections.abc import Iterator

from cucim._slides.formats.dicom.instance import Instance
from cucim._slides.formats.dicom.ordinary import open_ordinary
from cucim._slides.formats.dicom.whole_slide import open_whole_slide
from cucim._slides.slide import Slide
from cucim._slides.stores.opened_file import OpenedFile

_MOST_FILES = 4096


def recognises(file: OpenedFile) -> bool:
    return file.source.read(128, 4) == b"DICM"


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    """pydicom parses elements when they are used, and raises all kinds of error for bad ones."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, ValueError) and name in str(error):
            raise
        raise ValueError(f"{name}: the DICOM header cannot be used: {error}") from error


def open_slide(file: OpenedFile) -> Slide:
    with _blaming(file.name):
        instance = Instance(file)
        return open_whole_slide([instance]) if instance.is_whole_slide else open_ordinary(instance)


def open_folder(path: str) -> Slide:
    try:
        names = sorted(entry.path for entry in os.scandir(path) if entry.is_file())
    except OSError as error:
        raise ValueError(f"cannot open {path}: {error.strerror}") from None
    if len(names) > _MOST_FILES:
        raise ValueError(f"{path}: a slide's folder may hold {_MOST_FILES} files at most")
    slides = []
    for file in filter(recognises, map(OpenedFile, names)):
        with _blaming(file.name):
            if (instance := Instance(file)).is_whole_slide:
                slides.append(instance)
    series = {instance.header.get("SeriesInstanceUID") for instance in slides}
    if len(series) != 1:
        raise ValueError(
            f"cannot open {path}: a folder must hold one DICOM slide, not {len(series)}"
        )
    with _blaming(path):
        return open_whole_slide(slides)
