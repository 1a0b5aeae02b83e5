"""Philips TIFF. Levels are padded to whole tiles, and the XML says how large they really are."""

import base64
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

from cucim._native import Level
from cucim._slides.formats.blame import blaming
from cucim._slides.formats.library_tiles import level_of_picture
from cucim._slides.formats.safe_xml import parse_xml
from cucim._slides.formats.tiff_tags import WHITE, Tag, describe_levels, size_of, text, tiff_slide
from cucim._slides.slide import Slide, pixel_spacings, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_SIDE_IMAGES = {"LABELIMAGE": "label", "MACROIMAGE": "macro"}
_MOST_DEPTH = 16
_LEVELS = "Attribute[@Name='PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE']/Array/DataObject"


def _value(attribute: Element) -> Any:
    kind, content = attribute.get("PMSVR", ""), attribute.text or ""

    def scalar(item: str) -> Any:
        try:
            number = int(item) if "Int" in kind else float(item.replace(",", "."))
        except ValueError:
            return item
        return number if "String" not in kind and abs(number) < math.inf else item

    return (
        list(map(scalar, re.findall(r'"([^"]*)"', content)))
        if kind.endswith("Array")
        else scalar(content)
    )


def _attributes(holder: Element) -> dict[str, Any]:
    leaves = (it for it in holder.iterfind("Attribute") if it.get("PMSVR") != "IDataObjectArray")
    return {it.get("Name", ""): _value(it) for it in leaves}


def _all_fields(holder: Element, prefix: str = "philips.") -> dict[str, str]:
    fields: dict[str, str] = {}
    for attribute in holder.iterfind("Attribute"):
        name, items = attribute.get("Name", ""), attribute.findall("Array/DataObject")
        if name == "PIM_DP_SCANNED_IMAGES":
            for image in (it for it in items if _attributes(it).get("PIM_DP_IMAGE_TYPE") == "WSI"):
                fields |= _all_fields(image, prefix)
        elif items and prefix.count("[") < _MOST_DEPTH:
            for number, item in enumerate(items):
                fields |= _all_fields(item, f"{prefix}{name}[{number}].")
        elif attribute.text and not len(attribute):
            fields[prefix + name] = attribute.text
    return fields


def _spacing(holder: Element) -> tuple[float | None, float | None]:
    """In millimetres, along x and then y. DICOM gives the distance between rows first."""
    found = [it for it in holder.findall("Attribute") if it.get("Name") == "DICOM_PIXEL_SPACING"]
    values = _value(found[-1]) if found else None
    y, x = values if isinstance(values, list) and len(values) == 2 else (None, None)
    return positive_number(x), positive_number(y)


def _without_padding(levels: list[Level], wsi: Element) -> list[Level]:
    steps = [_spacing(level)[0] or 0.0 for level in wsi.iterfind(_LEVELS)]
    if len(steps) < len(levels) or not all(steps):
        return levels
    cropped = []
    for level, step in zip(levels, steps, strict=False):
        downsample = max(1, round(min(step / steps[0], 2**31)))
        sides = zip(levels[0].size, level.size, strict=True)
        width, height = (min(max(1, whole // downsample), own) for whole, own in sides)
        cropped.append(level.cropped((width, height)))
    return cropped


def _embedded_image(encoded: str, name: str) -> Level:
    with blaming(name, "Philips"):
        return level_of_picture(name, base64.b64decode(encoded))


def open_slide(file: OpenedFile) -> Slide:
    base = file.directories[0]
    xml = text(base, Tag.DESCRIPTION)
    root = parse_xml(xml, file.name)
    wsi = Element("DataObject")
    side_images: dict[str, Callable[[], Level]] = {}
    for image in root.iterfind(".//DataObject[@ObjectType='DPScannedImage']"):
        kind = image.findtext("Attribute[@Name='PIM_DP_IMAGE_TYPE']", "")
        encoded = image.findtext("Attribute[@Name='PIM_DP_IMAGE_DATA']")
        if kind == "WSI":
            wsi = image
        elif encoded and (name := _SIDE_IMAGES.get(kind)):
            side_images[name] = partial(_embedded_image, encoded, f"{file.name}, {name}")
    for page in file.directories[1:]:
        if (name := text(page, Tag.DESCRIPTION)[:5].lower()) in _SIDE_IMAGES.values():
            side_images[name] = partial(page.describe, name, WHITE)

    tiled = [page for page in file.directories if Tag.TILE_WIDTH in page] or [base]
    levels = describe_levels(sorted(tiled, key=size_of, reverse=True), WHITE)
    section = {**_attributes(root), **_attributes(wsi)}
    section.pop("PIM_DP_IMAGE_DATA", None)
    lens = re.search(
        r"sourceMagnification=([\d.]+)", str(section.get("DICOM_DERIVATION_DESCRIPTION"))
    )
    spacings = [
        pixel_spacings(*_spacing(it), scale=1000) for it in (*wsi.findall(_LEVELS)[:1], wsi)
    ]
    return tiff_slide(
        file,
        [base],
        format="philips",
        levels=_without_padding(levels, wsi),
        associated_images=side_images,
        spacings=spacings[0] or spacings[-1],
        magnification=positive_number(lens[1]) if lens else None,
        raw_metadata=xml,
        all_fields=partial(_all_fields, root),
        sections={"philips": section},
    )
