"""Any other TIFF file: pyramids, single images, and stacks of pages."""

import functools
import os
from dataclasses import replace

from cucim._native import Directory, Level
from cucim._slides.formats import imagej
from cucim._slides.formats.own_note import note_in, with_note
from cucim._slides.formats.tiff_tags import (
    OWN_SOFTWARE,
    Layout,
    Tag,
    find_layouts,
    palette_of,
    plane_levels,
    side_images,
    stacked_depth,
    text,
    tiff_slide,
)
from cucim._slides.kinds import Kind
from cucim._slides.slide import Scenes, Slide, Stack
from cucim._slides.stores.opened_file import OpenedFile
from cucim._warnings import warn

_PAGE_NAME, _OLYMPUS_TAG = 285, 33560
_DEFLATE, _ZSTD = 8, 50000


def _check_is_no_preview(file: OpenedFile) -> None:
    """An Olympus VSI is a TIFF of small previews, and the scan lies in a folder beside it."""
    first = file.directories[0]
    stem, suffix = os.path.splitext(os.path.basename(file.path.partition("?")[0]))
    is_vsi = suffix.lower() == ".vsi"
    if not (is_vsi or _OLYMPUS_TAG in first):
        return
    if is_vsi or (not file.is_remote and os.path.isdir(file.sibling_path(f"_{stem}_"))):
        raise ValueError(
            f"{file.name}: an Olympus VSI holds only previews, and this one does not describe "
            f"its scan in the folder _{stem}_; convert it to OME-TIFF, for example with "
            "Bio-Formats"
        )
    if Tag.TILE_WIDTH not in first:
        warn(f"{file.name} is from Olympus; if it is a VSI, this is its preview and not the scan")


def _are_early_labels(page: Directory, level: Level) -> bool:
    """Release 0.1 wrote no kind, but gave these types a predictor unless they were labels."""
    return (
        text(page, Tag.SOFTWARE) == OWN_SOFTWARE
        and level.typestr in ("|u1", "<u2")
        and page.integer(Tag.COMPRESSION) in (_DEFLATE, _ZSTD)
        and Tag.PREDICTOR not in page
    )


def _open_image(file: OpenedFile, layout: Layout, ignores_palette: bool = False) -> Slide:
    base = layout.levels[0]
    note, palette = note_in(text(base, Tag.DESCRIPTION)), palette_of(base)
    ignores_palette |= note.get("kind") == Kind.LABELS and bool(note.get("is_kind_certain", True))
    if fields := imagej.fields_of(base):
        stack = imagej.stack_of(file, layout, fields, ignores_palette)
    else:
        is_rgb = b"Bio-Formats" in file.directories[0].text(Tag.SOFTWARE)
        levels_at = functools.lru_cache(64)(
            lambda z, t: plane_levels(
                file, layout, z, has_rgb_under_33003=is_rgb, ignores_palette=ignores_palette
            )
        )
        stack = Stack(len(layout.planes[0]) * stacked_depth(base), 1, levels_at)
    slide = tiff_slide(
        file,
        layout.levels,
        format=layout.format,
        levels=stack.levels_at(0, 0),
        stack=stack if stack.lengths() else None,
        associated_images=side_images(layout),
        spacings=imagej.spacings_of(base, fields),
        kind=Kind.CHANNELS if imagej.has_channels(fields) else None,
    )
    if palette and slide.kind is Kind.RGB:
        slide = replace(slide, indexed=lambda: _open_image(file, layout, ignores_palette=True))
        return with_note(slide, {"magnification": note.get("magnification")})
    if (palette and ignores_palette) or _are_early_labels(base, slide.levels[0]):
        slide = replace(slide, kind=Kind.LABELS, is_kind_certain=not palette, palette=palette)
    return with_note(slide, note)


def open_slide(file: OpenedFile) -> Scenes:
    _check_is_no_preview(file)
    layouts = find_layouts(file)
    names = [text(layout.levels[0], _PAGE_NAME) for layout in layouts]
    return Scenes(names, lambda number: _open_image(file, layouts[number]))
