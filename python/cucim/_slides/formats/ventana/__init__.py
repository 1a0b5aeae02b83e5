"""Ventana (Roche) BIF, whose tiles overlap. What is not fully understood is left to OpenSlide."""

import re
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from cucim._native import Directory, Level
from cucim._slides.formats import openslide_bridge
from cucim._slides.formats.blame import blaming
from cucim._slides.formats.pieces import Pairs, with_pieces
from cucim._slides.formats.safe_xml import parse_xml
from cucim._slides.formats.tiff_tags import WHITE, Tag, describe_levels, size_of, text, tiff_slide
from cucim._slides.formats.ventana.confirming import confirmed_places, likeness_of_levels
from cucim._slides.formats.ventana.joints import (
    Area,
    areas_in,
    places_at_mean_overlap,
    places_by_each_joint,
)
from cucim._slides.slide import Slide, pixel_spacings, positive_number
from cucim._slides.stores.opened_file import OpenedFile
from cucim._warnings import warn

_SIDE_IMAGES = {"Label Image": "macro", "Label_Image": "macro", "Thumbnail": "thumbnail"}
_LACKS_TILES = "its joints are for tiles that it does not have"


def _cut_apart(stored: list[Level], areas: list[Area], places: Pairs) -> list[Level]:
    """Each level halves the one before, with its overlaps, and is cut into level 0's tiles."""
    cells = np.concatenate([it.first_cell + it.cells() for it in areas])
    order, tile = np.lexsort(cells.T), np.array(stored[0].tile_size)
    cells, places, levels = cells[order], places[order], []
    if (cells * tile >= stored[0].size).any():
        raise ValueError(_LACKS_TILES)
    if any(it.tile_size != stored[0].tile_size for it in stored):
        raise ValueError("its levels have tiles of different sizes")
    for number, level in enumerate(stored):
        joined, across = 2**number, -(-level.size[0] // tile[0])
        holders, within = np.divmod(cells, joined)
        width, height = np.ceil((places.max(axis=0) + tile) / joined).astype(int).tolist()
        levels.append(
            with_pieces(
                level,
                (width, height),
                holders @ (1, across),
                within * tile / joined,
                tile / joined,
                places / joined,
            )
        )
    return levels


def _confirmed_levels(file: OpenedFile, stored: list[Level], areas: list[Area]) -> list[Level]:
    places = [places_by_each_joint(it, stored[0].tile_size) for it in areas]
    shown = confirmed_places(stored[0], areas, places)
    cut = _cut_apart(stored, areas, np.concatenate([it.reshape(-1, 2) for it in places]))
    if len(stored) == 1:
        return cut
    # The scanner may have made the smaller levels from the tiles as they are stored, or as joined.
    joined = [
        cut[0],
        *(
            a.cropped(np.minimum(a.size, b.size).tolist())
            for a, b in zip(stored[1:], cut[1:], strict=True)
        ),
    ]
    scores = [likeness_of_levels(cut[0], it[1], shown) for it in (cut, joined)]
    if not any(scores):
        warn(f"{file.name}: its smaller levels do not match its joined tiles, and are left out")
        return cut[:1]
    return cut if scores[0] > scores[1] else joined


def _open(file: OpenedFile, pyramid: list[Directory]) -> Slide:
    stored = describe_levels(pyramid, WHITE)
    found = (re.search(r"mag=([\d.]+)", text(page, Tag.DESCRIPTION)) for page in pyramid)
    powers = [positive_number(it and it[1]) for it in found]
    stated = [powers[0] and it and powers[0] / it for it in powers]
    scan = next(parse_xml(text(file.directories[0], Tag.XMP), file.name).iter("iScan"), Element(""))
    slide = tiff_slide(
        file,
        pyramid,
        stated=stated,
        format="ventana",
        levels=stored,
        associated_images={
            name: partial(page.describe, name, WHITE)
            for page in file.directories
            if (name := _SIDE_IMAGES.get(text(page, Tag.DESCRIPTION)))
        },
        spacings=pixel_spacings(scan.get("ScanRes"), scan.get("ScanRes")),
        magnification=positive_number(scan.get("Magnification")),
        sections={"ventana": dict(scan.attrib)},
    )
    areas = areas_in(parse_xml(text(pyramid[0], Tag.XMP), file.name), stored[0].tile_size)
    joints = [it for area in areas for it in area.joints]
    is_usual = all(it.is_usual for it in joints)
    if not is_usual and not all(it.is_joined for it in areas):
        raise ValueError("the scanner could not join some of its tiles")
    if not is_usual and not any(it.overlap for it in joints):
        return slide
    # Magnifications are written to a few digits.
    if not all(it and abs(it / 2**n - 1) < 0.01 for n, it in enumerate(stated)):
        raise ValueError("its levels do not halve")
    levels = (
        _cut_apart(stored, areas, places_at_mean_overlap(areas, stored[0].tile_size))
        if is_usual
        else _confirmed_levels(file, stored, areas)
    )
    slide = replace(slide, levels=levels, downsamples=[2.0**n for n in range(len(levels))])
    return openslide_bridge.as_openslide_has_it(slide, {}) if is_usual else slide


def open_slide(file: OpenedFile) -> Slide:
    pages = (it for it in file.directories if it.text(Tag.DESCRIPTION).startswith(b"level="))
    try:
        with blaming(file.name, "Ventana"):
            return _open(file, sorted(pages, key=size_of, reverse=True))
    except ValueError as doubt:
        if str(doubt).endswith(_LACKS_TILES):
            raise  # OpenSlide would open it, and may crash on reading them
        return openslide_bridge.open_instead(file, doubt)
