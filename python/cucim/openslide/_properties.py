"""A slide's metadata under OpenSlide's keys."""

import contextlib
from collections.abc import Iterator

from cucim._native import Directory
from cucim._slides.formats.tiff_tags import Tag, size_of, text
from cucim._slides.reader import SlideReader
from cucim.openslide._levels import GENERIC_FORMATS, Level

PROPERTY_NAME_BACKGROUND_COLOR = "openslide.background-color"
PROPERTY_NAME_BARCODE = "openslide.barcode"
PROPERTY_NAME_BOUNDS_HEIGHT = "openslide.bounds-height"
PROPERTY_NAME_BOUNDS_WIDTH = "openslide.bounds-width"
PROPERTY_NAME_BOUNDS_X = "openslide.bounds-x"
PROPERTY_NAME_BOUNDS_Y = "openslide.bounds-y"
PROPERTY_NAME_COMMENT = "openslide.comment"
PROPERTY_NAME_MPP_X = "openslide.mpp-x"
PROPERTY_NAME_MPP_Y = "openslide.mpp-y"
PROPERTY_NAME_OBJECTIVE_POWER = "openslide.objective-power"
PROPERTY_NAME_QUICKHASH1 = "openslide.quickhash-1"
PROPERTY_NAME_VENDOR = "openslide.vendor"

_TEXT_TAGS = {269: "DocumentName", 271: "Make", 272: "Model", 305: "Software", 306: "DateTime"}
_TEXT_TAGS |= {315: "Artist", 316: "HostComputer", 33432: "Copyright"}
_NUMBER_TAGS = {282: "XResolution", 283: "YResolution", 286: "XPosition", 287: "YPosition"}
_BARCODE_KEYS = ("dicom.BarcodeValue", "leica.barcode", "ventana.Barcode1D", "ventana.Barcode2D")
_UNITS = {1: "none", 2: "inch", 3: "centimeter"}
_WITHOUT_COMMENT = ("leica", "philips", "huron")  # whose description is in the vendor's keys


def vendor_of(reader: SlideReader) -> str:
    format = reader.described.format
    return "generic-tiff" if format in GENERIC_FORMATS else format


def profile_of_side_image(reader: SlideReader, name: str) -> bytes | None:
    """Aperio's thumbnail is made from the scan, and so has its colours."""
    if (reader.described.format, name) == ("aperio", "thumbnail"):
        return reader.slide.icc_profile()
    return reader.slide.side_profile(name)


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _of_tags(base: Directory, vendor: str) -> Iterator[tuple[str, str]]:
    yield from (
        (f"tiff.{name}", text(base, tag)) for tag, name in _TEXT_TAGS.items() if tag in base
    )
    for tag, name in _NUMBER_TAGS.items():
        if (value := base.real(tag)) is not None:
            yield f"tiff.{name}", _number(value)
    yield "tiff.ResolutionUnit", _UNITS.get(base.integer(Tag.RESOLUTION_UNIT) or 2, "unknown")
    if Tag.DESCRIPTION in base and vendor not in _WITHOUT_COMMENT:
        yield "tiff.ImageDescription", text(base, Tag.DESCRIPTION)
        yield PROPERTY_NAME_COMMENT, text(base, Tag.DESCRIPTION)


def _of_levels(levels: list[Level]) -> Iterator[tuple[str, str]]:
    yield "openslide.level-count", str(len(levels))
    for number, level in enumerate(levels):
        facts = {"width": level.size[0], "height": level.size[1], "downsample": level.downsample}
        if all(tile := level.stored.tile_size):
            facts |= {
                "tile-width": tile[0] / level.stored.intervals_in_tile / level.reduction,
                "tile-height": tile[1] / level.reduction,
            }
        yield from ((f"openslide.level[{number}].{key}", _number(it)) for key, it in facts.items())


def usual_properties(reader: SlideReader) -> dict[str, str]:
    """Most programs ask only for these, which cost nothing."""
    described, found = reader.described, {PROPERTY_NAME_VENDOR: vendor_of(reader)}
    # Like OpenSlide, this passes on a resolution that is only a printer's.
    if "X" in described.spacings:
        found[PROPERTY_NAME_MPP_X], found[PROPERTY_NAME_MPP_Y] = (
            _number(described.spacing(it).step) for it in "XY"
        )
    if described.magnification:
        found[PROPERTY_NAME_OBJECTIVE_POWER] = _number(described.magnification)
    return found


def list_properties(reader: SlideReader, levels: list[Level]) -> dict[str, str]:
    described, directories, vendor = reader.described, reader.slide.directories, vendor_of(reader)
    found = dict(reader.slide.all_fields())
    for section in (vendor, "openslide") if not found else ():
        found |= {
            f"{section}.{key}": str(it) for key, it in described.sections.get(section, {}).items()
        }
    if tiled := [it for it in directories if Tag.TILE_WIDTH in it] or directories:
        found |= _of_tags(max(tiled, key=size_of), vendor)
    found |= _of_levels(levels)
    found |= usual_properties(reader)
    if barcode := next(filter(None, map(found.get, _BARCODE_KEYS)), None):
        found[PROPERTY_NAME_BARCODE] = barcode
    if profile := reader.slide.icc_profile():
        found["openslide.icc-size"] = str(len(profile))
    for name in described.associated_images:
        if profile := profile_of_side_image(reader, name):
            found[f"openslide.associated.{name}.icc-size"] = str(len(profile))
        with contextlib.suppress(RuntimeError, ValueError):  # it raises when it is read
            width, height = reader.side_image(name).described.level_sizes[0]
            found |= {
                f"openslide.associated.{name}.width": str(width),
                f"openslide.associated.{name}.height": str(height),
            }
    return dict(sorted(found.items()))
