"""Aperio SVS. The core finds its levels; this reads its description."""

from functools import partial

from cucim._slides.formats.tiff_tags import Tag, describe_levels, size_of, text, tiff_slide
from cucim._slides.slide import Slide, Stack, pixel_spacings, positive_number
from cucim._slides.stores.opened_file import OpenedFile


def recognises(file: OpenedFile) -> bool:
    return file.directories[0].text(Tag.DESCRIPTION).startswith(b"Aperio")


def _fields(description: str) -> dict[str, str]:
    header, *pairs = description.split("|")
    fields = {"Header": header}
    for key, equals, value in (pair.partition("=") for pair in pairs):
        if equals:
            fields.setdefault(key.strip(), value.strip())
    for key in fields.keys() & {"MPP", "AppMag"}:  # MONAI and others hand these to float()
        if positive_number(fields[key]):
            fields[key] = fields[key].replace(",", ".")
    return fields


def open_slide(file: OpenedFile) -> Slide:
    layout = file.tiff.find_layout()
    fields = _fields(text(layout.levels[0], Tag.DESCRIPTION))
    # A scan of several focal planes has each level once for each.
    tiled = [page for page in file.directories if Tag.TILE_WIDTH in page]
    copies = [[page for page in tiled if size_of(page) == size_of(it)] for it in layout.levels]
    depth = min(map(len, copies))
    stack = Stack(depth, 1, lambda z, t: describe_levels([it[z] for it in copies], layout.fill))
    return tiff_slide(
        layout.levels[0],
        format="aperio",
        levels=describe_levels(layout.levels, layout.fill),
        stack=stack if depth > 1 else None,
        associated_images={
            name: partial(page.describe, name, layout.fill)
            for name, page in layout.associated_images.items()
        },
        spacings=pixel_spacings(fields.get("MPP"), fields.get("MPP")),
        magnification=positive_number(fields.get("AppMag")),
        sections={"aperio": fields},
    )
