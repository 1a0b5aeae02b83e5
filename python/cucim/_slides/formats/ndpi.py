"""Hamamatsu NDPI. Each level is one JPEG, whose restart intervals serve as tiles."""

import functools

from cucim._native import Directory, Level
from cucim._slides.formats.tiff_tags import WHITE, size_of, text, tiff_slide
from cucim._slides.slide import Slide, Stack, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_LENS, _REFERENCE, _PROPERTIES = 65421, 65427, 65449
_OFFSETS = {"X": 65422, "Y": 65423, "Z": 65424}
_MACRO_LENS = -1


def _signed(page: Directory, tag: int) -> int:
    return ((page.integer(tag) or 0) + 2**31) % 2**32 - 2**31


def _tag_fields(base: Directory) -> dict[str, str]:
    """Under the names that OpenSlide's users know."""
    numbers = {"SourceLens": base.real(_LENS)}
    numbers |= {
        f"{axis}OffsetFromSlideCentre": _signed(base, tag)
        for axis, tag in _OFFSETS.items()
        if tag in base
    }
    fields = {key: f"{value:.17g}" for key, value in numbers.items()}
    return fields | ({"Reference": text(base, _REFERENCE)} if _REFERENCE in base else {})


def open_slide(file: OpenedFile) -> Slide:
    pyramids: dict[int, list[Directory]] = {}
    side_images = {}
    for page in sorted(file.directories, key=size_of, reverse=True):
        lens = page.real(_LENS) or 0
        if lens > 0:
            pyramids.setdefault(_signed(page, _OFFSETS["Z"]), []).append(page)
        elif lens == _MACRO_LENS:
            side_images["macro"] = functools.partial(page.describe, "macro", WHITE)
    if not pyramids:
        raise ValueError(f"{file.name}: the NDPI file holds no scan")
    offsets = sorted(pyramids)
    in_focus = offsets.index(min(offsets, key=abs))

    @functools.cache
    def levels_at(z: int, t: int) -> list[Level]:
        pages = enumerate(pyramids[offsets[z]])
        return [page.describe_by_restart_intervals(f"level {n}", WHITE) for n, page in pages]

    base = pyramids[offsets[in_focus]][0]
    lines = (line.partition("=") for line in text(base, _PROPERTIES).splitlines())
    return tiff_slide(
        file,
        pyramids[offsets[in_focus]],
        format="hamamatsu",
        levels=levels_at(in_focus, 0),
        stack=Stack(len(offsets), 1, levels_at, in_focus) if len(offsets) > 1 else None,
        associated_images=side_images,
        magnification=positive_number(base.real(_LENS)),
        sections={
            "hamamatsu": {
                **_tag_fields(base),
                **{key: value for key, equals, value in lines if equals},
            }
        },
    )
