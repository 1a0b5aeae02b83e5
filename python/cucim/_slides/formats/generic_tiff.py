"""Any other TIFF file: pyramids, single images, and stacks of pages."""

import functools
import os

from cucim._slides.formats import imagej
from cucim._slides.formats.tiff_tags import (
    Layout,
    Tag,
    find_layouts,
    plane_levels,
    side_images,
    stacked_depth,
    text,
    tiff_slide,
)
from cucim._slides.slide import Scenes, Slide, Stack, positive_number
from cucim._slides.stores.opened_file import OpenedFile
from cucim._warnings import warn

_PAGE_NAME, _OLYMPUS_TAG = 285, 33560
_OWN_DESCRIPTION = "anyCIM description 1\nmagnification="  # TIFF has no tag for it


def recognises(file: OpenedFile) -> bool:
    return True


def description_with(magnification: float) -> str:
    return f"{_OWN_DESCRIPTION}{magnification:g}"


def _check_is_no_preview(file: OpenedFile) -> None:
    """An Olympus VSI is a TIFF of small previews, and the scan lies in a folder beside it."""
    first = file.directories[0]
    stem, suffix = os.path.splitext(os.path.basename(file.path.partition("?")[0]))
    is_vsi = suffix.lower() == ".vsi" or file.source.read(8, 4) == b"\x18\0IS"
    if not (is_vsi or _OLYMPUS_TAG in first):
        return
    if is_vsi or (not file.is_remote and os.path.isdir(file.sibling_path(f"_{stem}_"))):
        raise ValueError(
            f"{file.name}: an Olympus VSI holds only previews, and its scan, in the folder "
            f"_{stem}_, cannot be read; convert it to OME-TIFF, for example with Bio-Formats"
        )
    if Tag.TILE_WIDTH not in first:
        warn(f"{file.name} is from Olympus; if it is a VSI, this is its preview and not the scan")


def _open_image(file: OpenedFile, layout: Layout) -> Slide:
    base = layout.levels[0]
    if fields := imagej.fields_of(base):
        stack = imagej.stack_of(file, layout, fields)
    else:
        is_rgb = b"Bio-Formats" in file.directories[0].text(Tag.SOFTWARE)
        levels_at = functools.lru_cache(64)(
            lambda z, t: plane_levels(file, layout, z, has_rgb_under_33003=is_rgb)
        )
        stack = Stack(len(layout.planes[0]) * stacked_depth(base), 1, levels_at)
    return tiff_slide(
        file,
        layout.levels,
        format=layout.format,
        levels=stack.levels_at(0, 0),
        stack=stack if stack.lengths() else None,
        associated_images=side_images(layout),
        spacings=imagej.spacings_of(base, fields),
        magnification=positive_number(text(base, Tag.DESCRIPTION).partition(_OWN_DESCRIPTION)[2]),
    )


def open_slide(file: OpenedFile) -> Scenes:
    _check_is_no_preview(file)
    layouts = find_layouts(file)
    names = [text(layout.levels[0], _PAGE_NAME) for layout in layouts]
    return Scenes(names, lambda number: _open_image(file, layouts[number]))
