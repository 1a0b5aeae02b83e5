"""What every format that is built on TIFF takes from its tags."""

import enum
from collections.abc import Sequence
from functools import partial
from typing import Any

from cucim._native import Directory, Level
from cucim._slides.description import Spacing
from cucim._slides.slide import Slide, pixel_spacings, positive_number


class Tag(enum.IntEnum):
    SUBFILE_TYPE = 254
    WIDTH = 256
    HEIGHT = 257
    BITS_PER_SAMPLE = 258
    DESCRIPTION = 270
    MODEL = 272
    SAMPLES_PER_PIXEL = 277
    X_RESOLUTION = 282
    Y_RESOLUTION = 283
    RESOLUTION_UNIT = 296
    SOFTWARE = 305
    TILE_WIDTH = 322
    XMP = 700
    ICC_PROFILE = 34675


WHITE, BLACK = 255, 0

_UNIT_NAMES: dict[int | None, str] = {2: "inch", 3: "centimeter"}
_MICRONS_IN_UNIT = {"inch": 25400.0, "centimeter": 10000.0}
# Programs that know no pixel size write 72 or 300 dots an inch. No microscope is that coarse.
_LEAST_PRINT_MICRONS = 50


def text(directory: Directory, tag: int) -> str:
    return directory.text(tag).decode(errors="replace")


def size_of(directory: Directory) -> tuple[int, int]:
    return directory.integer(Tag.WIDTH) or 0, directory.integer(Tag.HEIGHT) or 0


def describe_levels(pyramid: Sequence[Directory], fill: int) -> list[Level]:
    return [page.describe(f"level {number}", fill) for number, page in enumerate(pyramid)]


def describe_channels(pyramids: Sequence[Sequence[Directory]]) -> list[Level]:
    """The levels of an image that has one pyramid for each channel, or for each group of them."""
    levels = zip(*(describe_levels(pyramid, BLACK) for pyramid in pyramids), strict=False)
    return [Level.join_channels(parts) for parts in levels]


def tiff_slide(
    base: Directory,
    *,
    spacings: dict[str, Spacing] | None = None,
    sections: dict[str, dict[str, Any]] | None = None,
    **fields: Any,
) -> Slide:
    """A slide with what the tags of `base` say, and what the format knows better."""
    unit = _UNIT_NAMES.get(base.integer(Tag.RESOLUTION_UNIT), "")
    x, y = (positive_number(base.real(tag)) for tag in (Tag.X_RESOLUTION, Tag.Y_RESOLUTION))
    tagged = pixel_spacings(1 / x, 1 / y, scale=_MICRONS_IN_UNIT[unit]) if unit and x and y else {}
    is_measured = "X" in (spacings or {}) or all(
        it.step < _LEAST_PRINT_MICRONS for it in tagged.values()
    )
    section = {
        "model": text(base, Tag.MODEL),
        "software": text(base, Tag.SOFTWARE),
        "resolution_unit": unit,
        "x_resolution": x or 1.0,
        "y_resolution": y or 1.0,
    }
    return Slide(
        spacings={**tagged, **(spacings or {})},
        is_spacing_measured=is_measured,
        icc_profile=partial(_icc_profile, base),
        raw_metadata=text(base, Tag.DESCRIPTION),
        sections={"tiff": section, **(sections or {})},
        **fields,
    )


def _icc_profile(directory: Directory) -> bytes | None:
    return directory.content(Tag.ICC_PROFILE) or None
