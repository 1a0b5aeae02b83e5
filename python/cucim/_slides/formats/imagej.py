"""ImageJ's TIFF files, whose description says how the pages form channels, slices and frames."""

import functools
import re

from cucim._native import Directory, Level
from cucim._slides.description import Spacing
from cucim._slides.formats.tiff_tags import (
    Layout,
    Tag,
    describe_levels,
    is_one_colour,
    palette_of,
    pyramid_of_plane,
    text,
)
from cucim._slides.slide import MOST_CHANNELS, Stack, pixel_spacings, positive_number
from cucim._slides.stores.opened_file import OpenedFile
from cucim._warnings import warn

_MICRONS_IN_UNIT = {"nm": 1e-3, "nanometer": 1e-3, "mm": 1e3, "millimeter": 1e3}
_MICRONS_IN_UNIT |= dict.fromkeys(["micron", "micrometer", "micrometre", "um", "\\u00b5m"], 1)
_MICRONS_IN_UNIT |= dict.fromkeys(["µm", "μm", "\ufffdm"], 1)


def fields_of(base: Directory) -> dict[str, str]:
    """Empty for a file that is not ImageJ's."""
    description = text(base, Tag.DESCRIPTION)
    pairs = re.findall(r"^(\w+)=(.*)$", description, re.M)
    return {key: value.strip() for key, value in pairs} if description.startswith("ImageJ=") else {}


def spacings_of(base: Directory, fields: dict[str, str]) -> dict[str, Spacing]:
    def microns_in(key: str) -> float | None:
        return _MICRONS_IN_UNIT.get(
            fields.get(key, fields.get("unit", "")).lower().removesuffix("s")
        )

    x, y = (positive_number(base.real(tag)) for tag in (Tag.X_RESOLUTION, Tag.Y_RESOLUTION))
    across, down, deep = map(microns_in, ("unit", "yunit", "zunit"))
    if not (x and y and across and down):
        return {}
    spacings = pixel_spacings(across / x, down / y)
    if deep and (step := positive_number(fields.get("spacing"))):
        spacings["Z"] = Spacing(step * deep, "micrometer")
    return spacings


def has_channels(fields: dict[str, str]) -> bool:
    return fields.get("channels", "1") != "1"


def stack_of(
    file: OpenedFile, layout: Layout, fields: dict[str, str], ignores_palette: bool
) -> Stack:
    """Planes run through the channels, then the slices, then the frames."""
    counts = [fields.get(name, "1") for name in ("images", "channels", "slices", "frames")]
    images, channels, depth, duration = (
        int(it) if re.fullmatch(r"\d{1,9}", it) else 0 for it in counts
    )
    pages = len(layout.planes[0])
    # A stack of over 4 GB lists only its first plane, and the others follow that.
    is_one_run = pages == 1 and images > 1
    planes = images if is_one_run else pages
    if channels * depth * duration != planes:
        if channels * depth * duration != 1:
            warn(
                f"{file.name}: its {planes} planes do not make the channels, slices and frames "
                "that ImageJ's description gives, so all are taken as Z; is the file cut short?"
            )
        channels, depth, duration = 1, planes, 1
    if channels > MOST_CHANNELS:
        raise ValueError(f"{file.name}: {channels} channels; the limit is {MOST_CHANNELS}")
    is_display_colour = (
        ignores_palette or channels > 1 or is_one_colour(palette_of(layout.levels[0]))
    )

    def plane(number: int) -> list[Level]:
        page, within = (0, number) if is_one_run else (number, 0)
        pyramid = pyramid_of_plane(file, layout, page)[: 1 if within else None]
        return describe_levels(
            pyramid, layout.fill, slice=within, ignores_palette=is_display_colour
        )

    @functools.lru_cache(64)
    def levels_at(z: int, t: int) -> list[Level]:
        first = (t * depth + z) * channels
        levels = zip(*map(plane, range(first, first + channels)), strict=False)
        return [Level.join_channels(parts) for parts in levels]

    return Stack(depth, duration, levels_at)
