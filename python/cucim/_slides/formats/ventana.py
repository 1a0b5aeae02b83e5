"""Ventana BIF files whose joints OpenSlide refuses. It reads the others for us."""

import re
from functools import partial
from xml.etree.ElementTree import Element

from cucim._native import Directory
from cucim._slides.formats.safe_xml import parse_xml
from cucim._slides.formats.tiff_tags import WHITE, Tag, describe_levels, size_of, text, tiff_slide
from cucim._slides.slide import Slide, pixel_spacings, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_SIDE_IMAGES = {"Label Image": "macro", "Label_Image": "macro", "Thumbnail": "thumbnail"}


def _levels(file: OpenedFile) -> list[Directory]:
    pages = (it for it in file.directories if it.text(Tag.DESCRIPTION).startswith(b"level="))
    return sorted(pages, key=size_of, reverse=True)


def recognises(file: OpenedFile) -> bool:
    if b"<iScan" not in file.directories[0].text(Tag.XMP):
        return False
    stitching = b"".join(page.text(Tag.XMP) for page in _levels(file)[:1])
    return bool(re.search(rb"""Direction\s*=\s*["'](LEFT|DOWN)""", stitching))


def _doubt(stitching: Element, tile: tuple[int, int]) -> str:
    """Why the stored tiles may not be the picture, or nothing."""

    def number(element: Element, name: str) -> float:
        try:
            return float(element.get(name, ""))
        except ValueError:
            return float("nan")

    areas = [it for it in stitching.iter("ImageInfo") if it.get("AOIScanned") != "0"]
    joints = [joint for area in areas for joint in area.iter("TileJointInfo")]
    if any(number(joint, name) != 0 for joint in joints for name in ("OverlapX", "OverlapY")):
        return "its tiles overlap, and where LEFT joints put overlapping tiles is not certain"
    if any(joint.get("FlagJoined") == "0" for joint in joints):
        return "the scanner could not join some of its tiles"
    if any((number(area, "Width"), number(area, "Height")) != tile for area in areas):
        return "its joints are for tiles of another size than those that it stores"
    origins = [it for group in stitching.iter("AoiOrigin") for it in group]
    if any(number(it, "OriginX") % tile[0] or number(it, "OriginY") % tile[1] for it in origins):
        return "a scanned area does not begin at the corner of a tile"
    return ""


def open_slide(file: OpenedFile) -> Slide:
    pyramid = _levels(file)
    levels = describe_levels(pyramid, WHITE)
    if doubt := _doubt(parse_xml(text(pyramid[0], Tag.XMP), file.name), levels[0].tile_size):
        raise ValueError(f"{file.name}: this Ventana slide cannot be put together: {doubt}")
    scan = next(parse_xml(text(file.directories[0], Tag.XMP), file.name).iter("iScan"), Element(""))
    found = (re.search(r"mag=([\d.]+)", text(page, Tag.DESCRIPTION)) for page in pyramid)
    powers = [positive_number(it and it[1]) for it in found]
    return tiff_slide(
        file,
        pyramid,
        stated=[powers[0] and it and powers[0] / it for it in powers],
        format="ventana",
        levels=levels,
        associated_images={
            name: partial(page.describe, name, WHITE)
            for page in file.directories
            if (name := _SIDE_IMAGES.get(text(page, Tag.DESCRIPTION)))
        },
        spacings=pixel_spacings(scan.get("ScanRes"), scan.get("ScanRes")),
        magnification=positive_number(scan.get("Magnification")),
        sections={"ventana": dict(scan.attrib)},
    )
