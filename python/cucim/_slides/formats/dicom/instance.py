"""One DICOM file: its header, and where its frames lie."""

import contextlib
import io
import math
import re
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.formats.dicom.frame_groups import PER_FRAME_GROUPS, Place, read_places
from cucim._slides.slide import positive_number
from cucim._slides.stores.inflated import inflated_source
from cucim._slides.stores.opened_file import OpenedFile, stream_of

_WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_PIXEL_DATA, _ITEM = b"\xe0\x7f\x10\x00", b"\xfe\xff\x00\xe0"
_NATIVE = ("1.2.840.10008.1.2", "1.2.840.10008.1.2.1")
_DEFLATED = "1.2.840.10008.1.2.1.99"
_FIRST_PIXEL_TAG = 0x7FE00008  # of floats; doubles and integers follow
_MOST_DEFLATED_HEADER_BYTES, _BYTES_TO_SERIES = 16 << 20, 16 << 10
_FAMILY = "1.2.840.10008.1.2.4."
# Transfer syntaxes that the core decodes, as TIFF's compression numbers.
_COMPRESSIONS = {
    **dict.fromkeys(_NATIVE, 1),
    **{f"{_FAMILY}{n}": 7 for n in (50, 51, 57, 70)},
    **{f"{_FAMILY}{n}": 34712 for n in (90, 91, 201, 202, 203)},
    **{f"{_FAMILY}{n}": 50002 for n in (110, 111, 112)},
}
_TEXT_AND_NUMBERS = frozenset(
    re.findall(r"\w+", "AE AS CS DA DS DT FD FL IS LO LT SH SL SS ST TM UI UL US")
)


def is_dicom(source: _native.Source) -> bool:
    return source.read(128, 4) == b"DICM"


def may_hold_uid(source: _native.Source, uid: str) -> bool:
    """A quick look at a file's first bytes, which is wrong only by saying yes."""
    start = source.read(0, _BYTES_TO_SERIES)
    has_passed_it = b"\x20\0\x0e\0" in start and b"\x28\0\x10\0" in start  # the series, and Rows
    return uid.encode() in start or not has_passed_it


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """pydicom parses elements when they are used, and raises all kinds of error for bad ones."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, ValueError) and name in str(error):
            raise
        raise ValueError(f"{name}: the DICOM header cannot be used: {error}") from error


def first_item(holder: Any, sequence: str) -> Any:
    return (holder.get(sequence) or [{}])[0]


def sides_of(spacing: Any) -> tuple[float | None, float | None]:
    """Along x and then y. DICOM gives the distance between rows first."""
    values = [positive_number(it) for it in np.ravel(spacing)]
    return (values[-1], values[0]) if len(values) in (1, 2) else (None, None)


def _flattened(holder: Any) -> Iterator[tuple[str, str]]:
    for element in (it for it in holder if it.keyword and not isinstance(it.value, bytes)):
        name, value = element.keyword, element.value
        if element.VR == "SQ":
            for n, item in enumerate(value):
                yield from ((f"{name}[{n}].{key}", it) for key, it in _flattened(item))
        elif element.VR == "AT" and element.VM == 1:
            yield from ((f"{name}[{n}]", str(it)) for n, it in enumerate(divmod(value, 1 << 16)))
        elif element.VM > 1:
            yield from ((f"{name}[{n}]", str(it)) for n, it in enumerate(value))
        elif element.VM or element.VR in _TEXT_AND_NUMBERS | {"PN"}:
            yield name, "" if element.is_empty else str(value)


def _is_pixels(tag: int, *type_and_length: object) -> bool:
    return tag >= _FIRST_PIXEL_TAG


def _without_deflate(file: OpenedFile) -> _native.Source:
    """A Deflated file as one in explicit little endian. pydicom would inflate it all at once."""
    from pydicom.filereader import read_dataset

    stream = file.stream()
    stream.seek(132)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != _DEFLATED:
        return file.source
    syntax = _NATIVE[1].ljust(len(_DEFLATED), "\0")
    prefix = file.source.read(0, stream.tell()).replace(_DEFLATED.encode(), syntax.encode())
    return inflated_source(file.name, prefix, file.source, stream.tell())


class Instance:
    def __init__(self, file: OpenedFile) -> None:
        self.file, self.source = file, _without_deflate(file)
        self.places: list[Place] = []  # empty unless the header lists them
        self._element_start = self._read_header()
        self._pixels_start = self._element_start + (8 if self.syntax == _NATIVE[0] else 12)
        self.pixel_element = self.source.read(self._element_start, 6)
        kind = self.header.get("SOPClassUID") or self.header.file_meta.get(
            "MediaStorageSOPClassUID"
        )
        self.is_whole_slide: bool = kind == _WHOLE_SLIDE
        if self.is_whole_slide and not self.pixel_element.startswith(_PIXEL_DATA):
            raise ValueError(f"{file.name}: the file has no pixel data; is it cut short?")

    def _read_header(self) -> int:
        """Returns the offset at which the pixels' element begins."""
        from pydicom.filereader import read_dataset, read_partial

        stream, _ = self._header_stream(0)
        self.header: Any = read_partial(
            stream, lambda tag, *_: tag == PER_FRAME_GROUPS or _is_pixels(tag)
        )
        self.syntax = self.header.file_meta.TransferSyntaxUID
        if self.source is not self.file.source and stream.tell() >= _MOST_DEFLATED_HEADER_BYTES:
            raise ValueError(
                f"it inflates to more than the limit of {_MOST_DEFLATED_HEADER_BYTES} bytes"
            )
        is_implicit, is_little = self.header.original_encoding
        if self.source.read(stream.tell(), 4) == struct.pack(
            "<HH", *divmod(PER_FRAME_GROUPS, 1 << 16)
        ):
            self.places, end = read_places(
                self.source, stream.tell(), is_implicit, self.frame_count
            )
        else:
            end = stream.tell()
        stream, start = self._header_stream(end)
        self.header.update(read_dataset(stream, is_implicit, is_little, stop_when=_is_pixels))
        return start + stream.tell()

    def _header_stream(self, offset: int) -> tuple[Any, int]:
        """A stream at `offset`, and where it starts. That of a Deflated file is bounded."""
        if self.source is not self.file.source:
            return io.BytesIO(self.source.read(offset, _MOST_DEFLATED_HEADER_BYTES)), offset
        stream = stream_of(self.source)
        stream.seek(offset)
        return stream, 0

    @property
    def kind(self) -> str:
        """VOLUME for a level; otherwise LABEL, OVERVIEW, THUMBNAIL, LOCALIZER or the like."""
        flavours: Any = self.header.get("ImageType") or []
        return (
            flavours[2].strip().upper()
            if not isinstance(flavours, str) and len(flavours) > 2
            else "VOLUME"
        )

    @property
    def samples(self) -> int:
        is_grey = self.header.get("PhotometricInterpretation", "M")[:1] in "MP"
        return int(self.header.get("SamplesPerPixel") or (1 if is_grey else 3))

    @property
    def photometric(self) -> str:
        return self.header.get("PhotometricInterpretation") or (
            "RGB" if self.samples == 3 else "MONOCHROME2"
        )

    @cached_property
    def frame_count(self) -> int:
        count = int(self.header.get("NumberOfFrames") or 1)
        if not 0 < count <= self.source.size:
            raise ValueError(f"{self.file.name}: the file cannot hold {count} frames")
        return count

    @property
    def frame_size(self) -> tuple[int, int]:
        return int(self.header.Columns), int(self.header.Rows)

    @property
    def dtype(self) -> np.dtype[Any]:
        kind = "i" if self.header.get("PixelRepresentation") else "u"
        kind = "f" if self.pixel_element[2:4] in (b"\x08\0", b"\x09\0") else kind
        return np.dtype(f"{kind}{max(1, self.header.BitsAllocated // 8)}")

    @property
    def compression(self) -> int | None:
        """None if the frames are for `decode_frame`."""
        is_planar = self.header.get("PlanarConfiguration") == 1
        is_unusual = self.header.BitsAllocated % 8 or self.dtype.kind != "u" or is_planar
        return None if self.syntax in _NATIVE and is_unusual else _COMPRESSIONS.get(self.syntax)

    def measures(self) -> Any:
        """Whatever holds PixelSpacing: the header itself, or its shared functional group."""
        shared = first_item(self.header, "SharedFunctionalGroupsSequence")
        return (shared.get("PixelMeasuresSequence") or [self.header])[0]

    def section(self) -> dict[str, Any]:
        """The header's strings and numbers, as text. People's names are left out."""
        simple = (
            it for it in self.header.elements() if it.VR in _TEXT_AND_NUMBERS or it.VR is None
        )
        parsed = (self.header[it.tag] for it in simple if not it.tag.is_private)
        return {
            it.keyword: list(map(str, it.value))
            if it.VM > 1
            else ""
            if it.is_empty
            else str(it.value)
            for it in parsed
            if it.keyword and it.VR in _TEXT_AND_NUMBERS
        }

    def all_fields(self) -> dict[str, str]:
        return {
            f"dicom.{key}": it
            for holder in (self.header.file_meta, self.header)
            for key, it in _flattened(holder)
        }

    def pixel_stream(self) -> io.BufferedReader:
        """It stands at the value of the pixels' element."""
        stream = stream_of(self.source)
        stream.seek(self._pixels_start)
        return stream

    @cached_property
    def fragments(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """Each fragment's offset and length, and each frame's first fragment and then the end."""
        source, each_own = self.source, np.arange(self.frame_count + 1)
        if source.read(self._element_start, 4) != _PIXEL_DATA:
            raise ValueError("the file has no pixel data; is it cut short?")
        if self.syntax in _NATIVE:
            is_halved = self.photometric == "YBR_FULL_422"
            samples = 2 if is_halved else self.samples
            length = math.prod(self.frame_size) * samples * self.dtype.itemsize
            return (
                self._pixels_start + each_own[:-1] * length,
                np.full(self.frame_count, length),
                each_own,
            )

        (table_bytes,) = struct.unpack("<4xI", source.read(self._pixels_start, 8))
        first = self._pixels_start + 8 + table_bytes
        if self.header.get("ExtendedOffsetTable"):
            offsets = np.frombuffer(self.header.ExtendedOffsetTable, "<i8") + first + 8
            return offsets, np.frombuffer(self.header.ExtendedOffsetTableLengths, "<i8"), each_own
        offsets, lengths = self._walk_items(first)
        if table_bytes:
            table = np.frombuffer(source.read(self._pixels_start + 8, table_bytes), "<u4")
            return (
                offsets,
                lengths,
                np.append(np.searchsorted(offsets, table.astype(int) + first), len(offsets)),
            )
        if len(offsets) <= self.frame_count:
            return offsets, lengths, each_own[: len(offsets) + 1]
        # With no table, a frame is known by the marker that JPEG and JPEG 2000 begin with.
        starts = [
            n for n, at in enumerate(offsets) if source.read(at, 2) in (b"\xff\xd8", b"\xff\x4f")
        ]
        return offsets, lengths, np.array([*starts, len(offsets)])

    def _walk_items(self, at: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        offsets, lengths = [], []
        while len(item := self.source.read(at, 8)) == 8 and item.startswith(_ITEM):
            offsets.append(at + 8)
            lengths.append(int.from_bytes(item[4:], "little"))
            at += 8 + lengths[-1]
        return np.array(offsets, np.int64), np.array(lengths, np.int64)

    def pieces_of(self, frame: int) -> list[tuple[int, int]]:
        """The offset and length of each fragment of a frame."""
        offsets, lengths, firsts = self.fragments
        if frame + 1 >= len(firsts) or firsts[frame] == firsts[frame + 1]:
            raise ValueError(f"frame {frame} is missing; is the file cut short?")
        span = slice(firsts[frame], firsts[frame + 1])
        return list(zip(offsets[span].tolist(), lengths[span].tolist(), strict=True))
