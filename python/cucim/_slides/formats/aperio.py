"""Aperio SVS, and other makers' files in its layout. The core finds the levels."""

import functools
import re

from cucim._slides.formats.tiff_tags import (
    Tag,
    find_layouts,
    plane_levels,
    side_images,
    stacked_depth,
    text,
    tiff_slide,
)
from cucim._slides.slide import Slide, Stack, pixel_spacings, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_MAGNIFICATION_KEYS = ("appmag", "magnification", "objective", "objective magnification")


def _pairs(description: str) -> tuple[str | None, list[tuple[str, str]]]:
    """Aperio separates its fields with bars, after a header; Huron puts each on a line."""
    has_header = "|" in description or description.startswith("Aperio")
    header, *parts = description.split("|") if has_header else ["", *description.splitlines()]
    pairs = (part.partition("=") for part in parts)
    return header if has_header else None, [
        (key.strip(), it.strip()) for key, equals, it in pairs if equals
    ]


def _fields(description: str) -> dict[str, str]:
    """Of a repeated key cuCIM keeps the first value, and OpenSlide the last."""
    header, pairs = _pairs(description)
    fields = {} if header is None else {"Header": header}
    for key, value in pairs:
        fields.setdefault(key, value)
    for key in fields.keys() & {"MPP", "AppMag"}:  # MONAI and others hand these to float()
        if positive_number(fields[key]):
            fields[key] = fields[key].replace(",", ".")
    return fields


def _pixel_size(fields: dict[str, str]) -> str | None:
    with_unit = re.fullmatch(r"([\d.,]+) *(?:[uµμ\ufffd]m|microns?)", fields.get("resolution", ""))
    return fields.get("mpp") or (with_unit[1] if with_unit else None)


def open_slide(file: OpenedFile) -> Slide:
    (layout,) = find_layouts(file)
    fields = _fields(description := text(layout.levels[0], Tag.DESCRIPTION))
    by_key = {key.lower(): value for key, value in reversed(fields.items())}
    powers = (by_key.get(key, "").lower().removesuffix("x") for key in _MAGNIFICATION_KEYS)
    depth = len(layout.planes[0]) * stacked_depth(layout.levels[0])
    stack = Stack(depth, 1, functools.lru_cache(64)(lambda z, t: plane_levels(file, layout, z)))
    return tiff_slide(
        file,
        layout.levels,
        format=layout.format,
        levels=stack.levels_at(0, 0),
        stack=stack if depth > 1 else None,
        associated_images=side_images(layout),
        spacings=pixel_spacings(_pixel_size(by_key), _pixel_size(by_key)),
        magnification=next(filter(None, map(positive_number, powers)), None),
        all_fields=lambda: {f"{layout.format}.{key}": it for key, it in _pairs(description)[1]},
        sections={layout.format: fields},
    )
