"""Aperio SVS and generic TIFF. The core finds their levels; this reads their text."""

import enum
from functools import partial
from typing import Any

from cucim._native import Directory, TiffFile
from cucim.clara._description import Spacing
from cucim.clara._formats.slide import Slide, micron_spacings, positive_number


class Tag(enum.IntEnum):
    DESCRIPTION = 270
    MODEL = 272
    X_RESOLUTION = 282
    Y_RESOLUTION = 283
    RESOLUTION_UNIT = 296
    SOFTWARE = 305


_UNIT_NAMES: dict[int | None, str] = {2: "inch", 3: "centimeter"}
_MICRONS_IN_UNIT = {"inch": 25400.0, "centimeter": 10000.0}


def text(directory: Directory, tag: int) -> str:
    return directory.text(tag).decode(errors="replace")


def tiff_section(directory: Directory) -> dict[str, Any]:
    return {
        "model": text(directory, Tag.MODEL),
        "software": text(directory, Tag.SOFTWARE),
        "resolution_unit": _UNIT_NAMES.get(directory.integer(Tag.RESOLUTION_UNIT), ""),
        "x_resolution": positive_number(directory.real(Tag.X_RESOLUTION)) or 1.0,
        "y_resolution": positive_number(directory.real(Tag.Y_RESOLUTION)) or 1.0,
    }


def resolution_spacings(directory: Directory) -> dict[str, Spacing]:
    microns = _MICRONS_IN_UNIT.get(_UNIT_NAMES.get(directory.integer(Tag.RESOLUTION_UNIT), ""))
    x, y = (positive_number(directory.real(tag)) for tag in (Tag.X_RESOLUTION, Tag.Y_RESOLUTION))
    return micron_spacings(microns / x, microns / y) if microns and x and y else {}


def _aperio_section(description: str) -> dict[str, str]:
    header, *fields = description.split("|")
    section = {"Header": header}
    for key, equals, value in (field.partition("=") for field in fields):
        if equals:
            section.setdefault(key.strip(), value.strip())
    return section


def open_tiff(file: TiffFile) -> Slide:
    layout = file.find_layout()
    base = layout.levels[0]
    description = text(base, Tag.DESCRIPTION)
    sections = {"tiff": tiff_section(base)}
    spacings = resolution_spacings(base)
    if layout.format == "aperio":
        sections["aperio"] = _aperio_section(description)
        microns = positive_number(sections["aperio"].get("MPP"))
        spacings = micron_spacings(microns, microns) or spacings
    return Slide(
        format=layout.format,
        levels=[page.describe(f"level {n}", layout.fill) for n, page in enumerate(layout.levels)],
        associated_images={
            name: partial(page.describe, name, layout.fill)
            for name, page in layout.associated_images.items()
        },
        spacings=spacings,
        raw_metadata=description,
        sections=sections,
    )
