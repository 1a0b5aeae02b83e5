"""Any other TIFF file: a pyramid, a single image, or a stack of pages as ImageJ writes them."""

import re

from cucim._native import Directory, Level
from cucim._slides.formats.tiff_tags import (
    Tag,
    describe_channels,
    describe_levels,
    size_of,
    text,
    tiff_slide,
)
from cucim._slides.slide import Slide, Stack, pixel_spacings
from cucim._slides.stores.opened_file import OpenedFile

_IMAGEJ_MICRONS = ("micron", "um", "\\u00B5m", "µm")


def recognises(file: OpenedFile) -> bool:
    return True


def _kind(page: Directory) -> tuple[object, ...]:
    tags = (Tag.SAMPLES_PER_PIXEL, Tag.BITS_PER_SAMPLE, Tag.SUBFILE_TYPE)
    return size_of(page), *(page.integer(tag) for tag in tags)


def _imagej_fields(base: Directory) -> dict[str, str]:
    description = text(base, Tag.DESCRIPTION)
    return (
        dict(re.findall(r"^(\w+)=(.*)$", description, re.M))
        if description.startswith("ImageJ=")
        else {}
    )


def _stack(pages: list[Directory], imagej: dict[str, str]) -> Stack:
    """Pages run through the channels, then the slices, then the frames."""
    counts = [imagej.get(name, "1") for name in ("channels", "slices", "frames")]
    channels, depth, duration = (int(it) if re.fullmatch(r"\d{1,9}", it) else 0 for it in counts)
    if channels * depth * duration != len(pages):
        channels, depth, duration = 1, len(pages), 1

    def levels_at(z: int, t: int) -> list[Level]:
        first = (t * depth + z) * channels
        return describe_channels([[page] for page in pages[first : first + channels]])

    return Stack(depth, duration, levels_at)


def open_slide(file: OpenedFile) -> Slide:
    layout = file.tiff.find_layout()
    base = layout.levels[0]
    imagej, kind = _imagej_fields(base), _kind(base)
    pages = [page for page in file.directories if _kind(page) == kind]
    stack = _stack(pages, imagej) if len(layout.levels) == 1 and len(pages) > 1 else None
    x, y = base.real(Tag.X_RESOLUTION), base.real(Tag.Y_RESOLUTION)
    is_calibrated = imagej.get("unit") in _IMAGEJ_MICRONS
    return tiff_slide(
        base,
        format=layout.format,
        levels=stack.levels_at(0, 0) if stack else describe_levels(layout.levels, layout.fill),
        stack=stack,
        spacings=pixel_spacings(1 / x, 1 / y) if is_calibrated and x and y else None,
    )
