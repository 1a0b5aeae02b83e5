"""Akoya (PerkinElmer) QPTIFF. Each page is one channel of one level, or a side image."""

import re
from functools import partial

from cucim._native import Directory
from cucim._slides.formats.safe_xml import parse_xml
from cucim._slides.formats.tiff_tags import BLACK, Tag, describe_channels, size_of, text, tiff_slide
from cucim._slides.slide import Slide, colour_of, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_SIDE_IMAGES = {"Thumbnail": "thumbnail", "Overview": "macro", "Label": "label"}


def _fields(page: Directory, file: OpenedFile) -> dict[str, str]:
    root = parse_xml(text(page, Tag.DESCRIPTION), file.name)
    fields = {field.tag: field.text or "" for field in root if len(field) == 0}
    nested = root.findtext("Biomarker/Name")  # as later software writes it
    return fields | ({"Biomarker": nested} if nested else {})


def open_slide(file: OpenedFile) -> Slide:
    by_size: dict[tuple[int, int], list[Directory]] = {}
    side_images = {}
    for page in file.directories:
        found = re.search(r"<ImageType>(\w+)<", text(page, Tag.DESCRIPTION))
        kind = found[1] if found else ""
        if kind in ("FullResolution", "ReducedResolution"):
            by_size.setdefault(size_of(page), []).append(page)
        elif name := _SIDE_IMAGES.get(kind):
            side_images[name] = partial(page.describe, name, BLACK)
    if not by_size:
        raise ValueError(f"{file.name}: the QPTIFF file holds no scan")
    levels = [by_size[size] for size in sorted(by_size, reverse=True)]
    whole_levels = [pages for pages in levels if len(pages) == len(levels[0])]
    channels = [_fields(page, file) for page in levels[0]]
    return tiff_slide(
        file,
        [pages[0] for pages in whole_levels],
        format="qptiff",
        levels=describe_channels(list(zip(*whole_levels, strict=True)), ignores_palette=True),
        associated_images=side_images,
        channel_names=[channel.get("Name") for channel in channels],
        channel_colours=[colour_of(channel.get("Color")) for channel in channels],
        channel_aliases=[channel.get("Biomarker") for channel in channels],
        magnification=positive_number(channels[0].get("Objective", "").lower().removesuffix("x")),
        sections={"qptiff": {"channels": channels}},
    )
