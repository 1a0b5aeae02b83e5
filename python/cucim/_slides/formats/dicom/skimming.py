"""The few elements by which a slide is opened, from a header that is written in the usual way.

pydicom takes a millisecond for each file, and a tenth of a second to import. It still reads all
other headers, and so it alone calls one damaged.
"""

import math
import struct
from collections.abc import Callable
from typing import Any

from cucim import _native
from cucim._slides.formats.dicom.frame_groups import ITEM, LONG_TYPES, PER_FRAME_GROUPS, UNDEFINED

FIRST_PIXEL_TAG = 0x7FE00008  # of floats; doubles and integers follow
ELEMENTS = {
    0x00020010: ("TransferSyntaxUID", b"UI"),
    0x00080008: ("ImageType", b"CS"),
    0x00080016: ("SOPClassUID", b"UI"),
    0x00080018: ("SOPInstanceUID", b"UI"),
    0x00080019: ("PyramidUID", b"UI"),
    0x0008103E: ("SeriesDescription", b"LO"),
    0x0020000E: ("SeriesInstanceUID", b"UI"),
    0x00204000: ("ImageComments", b"LT"),
    0x00209161: ("ConcatenationUID", b"UI"),
    0x00209162: ("InConcatenationNumber", b"US"),
    0x00209163: ("InConcatenationTotalNumber", b"US"),
    0x00209311: ("DimensionOrganizationType", b"CS"),
    0x00280002: ("SamplesPerPixel", b"US"),
    0x00280004: ("PhotometricInterpretation", b"CS"),
    0x00280006: ("PlanarConfiguration", b"US"),
    0x00280008: ("NumberOfFrames", b"IS"),
    0x00280010: ("Rows", b"US"),
    0x00280011: ("Columns", b"US"),
    0x00280030: ("PixelSpacing", b"DS"),
    0x00280100: ("BitsAllocated", b"US"),
    0x00280101: ("BitsStored", b"US"),
    0x00280103: ("PixelRepresentation", b"US"),
    0x00282000: ("ICCProfile", b"OB"),
    0x00289110: ("PixelMeasuresSequence", b"SQ"),
    0x0040072A: ("XOffsetInSlideCoordinateSystem", b"DS"),
    0x0040073A: ("YOffsetInSlideCoordinateSystem", b"DS"),
    0x0040074A: ("ZOffsetInSlideCoordinateSystem", b"DS"),
    0x00480006: ("TotalPixelMatrixColumns", b"UL"),
    0x00480007: ("TotalPixelMatrixRows", b"UL"),
    0x00480008: ("TotalPixelMatrixOriginSequence", b"SQ"),
    0x00480105: ("OpticalPathSequence", b"SQ"),
    0x00480106: ("OpticalPathIdentifier", b"SH"),
    0x00480112: ("ObjectiveLensPower", b"DS"),
    0x00480207: ("OpticalPathIdentificationSequence", b"SQ"),
    0x0048021A: ("PlanePositionSlideSequence", b"SQ"),
    0x00480302: ("NumberOfOpticalPaths", b"UL"),
    0x00480303: ("TotalPixelMatrixFocalPlanes", b"UL"),
    0x52009229: ("SharedFunctionalGroupsSequence", b"SQ"),
    0x7FE00001: ("ExtendedOffsetTable", b"OV"),
    0x7FE00002: ("ExtendedOffsetTableLengths", b"OV"),
}

_KEYWORDS = frozenset(keyword for keyword, _ in ELEMENTS.values())
_SHORT_TYPES = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_TEXT_TYPES = frozenset(b"CS LO LT SH UI".split())
_ITEM_END, _SEQUENCE_END = 0xFFFEE00D, 0xFFFEE0DD
_BLOCK_BYTES, _MOST_DEPTH = 16 << 10, 16

_unpack_element = struct.Struct("<HH2sHI").unpack_from
_unpack_item = struct.Struct("<HHI").unpack_from


class Unusual(ValueError):
    pass


class Skimmed:
    """Values by their keywords, as a pydicom dataset has them."""

    def get(self, keyword: str, default: Any = None) -> Any:
        assert keyword in _KEYWORDS, f"{keyword} must be listed in ELEMENTS"
        return vars(self).get(keyword, default)


def _text(stored: bytes) -> str:
    if b"\x1b" in stored:
        raise Unusual("it changes its character set")
    return stored.decode("ascii").rstrip("\0 ")


def _each(convert: Callable[[str], Any]) -> Callable[[bytes], Any]:
    def values(stored: bytes) -> Any:
        found = [*map(convert, _text(stored).split("\\"))]
        return found if len(found) > 1 else found[0]

    return values


_CONVERSIONS: dict[bytes, Callable[[bytes], Any]] = {
    **dict.fromkeys([b"CS", b"LO", b"SH"], _each(str)),
    **dict.fromkeys([b"OB", b"OV"], bytes),
    b"UI": _each(str.strip),
    b"DS": _each(float),
    b"IS": _each(int),
    b"LT": _text,
    b"UL": lambda stored: struct.unpack("<I", stored)[0],
    b"US": lambda stored: struct.unpack("<H", stored)[0],
}


def skim(source: _native.Source, start: int, into: Skimmed) -> bytes:
    """Reads elements in explicit little endian, up to the frames' groups or the pixels.

    Returns their bytes. Raises `Unusual`.
    """
    walk = _Walk(source, start)
    try:
        end = walk.elements(0, math.inf, 0, into)
    except (ValueError, struct.error) as error:
        raise Unusual(str(error)) from None
    return bytes(walk.stored[:end])


class _Walk:
    """Its methods return the offset at which they ended."""

    def __init__(self, source: _native.Source, start: int) -> None:
        self._source, self._start, self.stored = source, start, bytearray()

    def _reach(self, end: int) -> None:
        if self._start + end > self._source.size:
            raise Unusual("it is cut short")
        if (lacking := end - len(self.stored)) > 0:
            at = self._start + len(self.stored)
            self.stored += self._source.read(at, lacking + _BLOCK_BYTES)

    def elements(self, at: int, end: float, depth: int, into: Skimmed) -> int:
        stored, values = self.stored, vars(into)
        while at < end:
            if at + 12 > len(stored):
                self._reach(at + 12)
            group, element, kind, length, long_length = _unpack_element(stored, at)
            tag = group << 16 | element
            if not depth and (tag == PER_FRAME_GROUPS or tag >= FIRST_PIXEL_TAG):
                return at
            if tag == _ITEM_END and end == math.inf:
                return at + 8
            if kind in _SHORT_TYPES:
                at += 8
            elif kind in LONG_TYPES:
                at, length = at + 12, long_length
            else:
                raise Unusual("an element has no type")
            keyword, usual_kind = ELEMENTS.get(tag, (None, kind))
            if kind != usual_kind or (length == UNDEFINED and kind != b"SQ"):
                raise Unusual("an element is of another type")
            if kind == b"SQ" and (keyword or length == UNDEFINED):
                items = values[keyword or ""] = []
                at = self._items(at, _end_of(at, length), depth + 1, items)
                continue
            at += length
            if keyword and not length:
                values[keyword] = "" if kind in _TEXT_TYPES else None
            elif keyword:
                if at > len(stored):
                    self._reach(at)
                values[keyword] = _CONVERSIONS[kind](bytes(stored[at - length : at]))
        return _checked(at, end)

    def _items(self, at: int, end: float, depth: int, items: list[Skimmed]) -> int:
        while at < end:
            self._reach(at + 8)
            group, element, length = _unpack_item(self.stored, at)
            tag, at = group << 16 | element, at + 8
            if tag == _SEQUENCE_END and end == math.inf:
                return at
            if tag != ITEM or depth > _MOST_DEPTH:
                raise Unusual("a sequence holds no item")
            items.append(Skimmed())
            at = self.elements(at, _end_of(at, length), depth, items[-1])
        return _checked(at, end)


def _end_of(at: int, length: int) -> float:
    return math.inf if length == UNDEFINED else at + length


def _checked(at: int, end: float) -> int:
    if at != end:
        raise Unusual("an element is longer than what holds it")
    return at
