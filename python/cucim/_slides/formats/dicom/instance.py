"""One DICOM file: its header, and where its frames lie."""

import io
import math
import struct
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.formats.dicom.fields import Fields
from cucim._slides.formats.dicom.frame_groups import PER_FRAME_GROUPS, Place, read_places
from cucim._slides.formats.dicom.skimming import FIRST_PIXEL_TAG, Skimmed, Unusual, skim
from cucim._slides.slide import positive_number
from cucim._slides.stores.inflated import inflated_source
from cucim._slides.stores.opened_file import OpenedFile, stream_of

JPEG_FAMILY = "1.2.840.10008.1.2.4."  # of transfer syntaxes

_WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_NATIVE = ("1.2.840.10008.1.2", "1.2.840.10008.1.2.1")
_DEFLATED = "1.2.840.10008.1.2.1.99"
_MOST_DEFLATED_HEADER_BYTES, _BYTES_TO_SERIES = 16 << 20, 16 << 10
_PREAMBLE_BYTES = 132
_NEEDED = ("Rows", "Columns", "BitsAllocated")
# Transfer syntaxes that the core decodes, as TIFF's compression numbers.
_COMPRESSIONS = {
    **dict.fromkeys(_NATIVE, 1),
    **{f"{JPEG_FAMILY}{n}": 7 for n in (50, 51, 57, 70)},
    **{f"{JPEG_FAMILY}{n}": 34712 for n in (90, 91, 201, 202, 203)},
    **{f"{JPEG_FAMILY}{n}": 50002 for n in (110, 111, 112)},
}


def may_hold_uid(source: _native.Source, uid: str) -> bool:
    """A quick look at a file's first bytes, which is wrong only by saying yes."""
    start = source.read(0, _BYTES_TO_SERIES)
    has_passed_it = b"\x20\0\x0e\0" in start and b"\x28\0\x10\0" in start  # the series, and Rows
    return uid.encode() in start or not has_passed_it


def first_item(holder: Any, sequence: str) -> Any:
    return (holder.get(sequence) or [{}])[0]


def sides_of(spacing: Any) -> tuple[float | None, float | None]:
    """Along x and then y. DICOM gives the distance between rows first."""
    values = [positive_number(it) for it in np.ravel(spacing)]
    return (values[-1], values[0]) if len(values) in (1, 2) else (None, None)


def _is_pixels(tag: int, *type_and_length: object) -> bool:
    return tag >= FIRST_PIXEL_TAG


def _without_deflate(file: OpenedFile) -> _native.Source:
    """A Deflated file as one in explicit little endian. pydicom would inflate it all at once."""
    from pydicom.filereader import read_dataset

    stream = file.stream()
    stream.seek(_PREAMBLE_BYTES)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != _DEFLATED:
        return file.source
    syntax = _NATIVE[1].ljust(len(_DEFLATED), "\0")
    prefix = file.source.read(0, stream.tell()).replace(_DEFLATED.encode(), syntax.encode())
    return inflated_source(file.name, prefix, file.source, stream.tell())


def _parse(elements: bytes) -> Any:
    from pydicom import dcmread

    return dcmread(io.BytesIO(b"DICM".rjust(_PREAMBLE_BYTES, b"\0") + elements))


class Instance:
    def __init__(self, file: OpenedFile) -> None:
        self.file, self.source = file, file.source
        self.header: Any  # pydicom's dataset, or one that is `Skimmed`
        self.places: list[Place] = []  # empty unless the header lists them
        try:
            self._element_start = self._skim_header()
        except Unusual:
            self._element_start = self._read_header()
        self._pixels_start = self._element_start + (8 if self.syntax == _NATIVE[0] else 12)
        self.pixel_element = self.source.read(self._element_start, 6)
        kind = self.header.get("SOPClassUID") or self.header.file_meta.get(
            "MediaStorageSOPClassUID"
        )
        self.is_whole_slide: bool = kind == _WHOLE_SLIDE
        if self.is_whole_slide and not self.pixel_element.startswith(_PIXEL_DATA):
            raise ValueError(f"{file.name}: the file has no pixel data; is it cut short?")

    def _skim_header(self) -> int:
        """Returns the offset at which the pixels' element begins."""
        header = self.header = Skimmed()
        front = skim(self.source, _PREAMBLE_BYTES, header)
        self.syntax = str(header.get("TransferSyntaxUID"))
        is_explicit = self.syntax == _NATIVE[1] or self.syntax.startswith(JPEG_FAMILY)
        is_slide = header.get("SOPClassUID") == _WHOLE_SLIDE
        if not (is_explicit and is_slide and all(map(header.get, _NEEDED))):
            raise Unusual
        end = self._pass_frame_groups(_PREAMBLE_BYTES + len(front), is_implicit=False)
        rest = skim(self.source, end, header)
        self.fields = Fields(self.file.name, partial(_parse, front + rest))
        return end + len(rest)

    def _read_header(self) -> int:
        """The same for any header."""
        from pydicom.filereader import read_dataset, read_partial

        self.source = _without_deflate(self.file)
        stream = self._header_stream(0)
        header = self.header = read_partial(
            stream, lambda tag, *_: tag == PER_FRAME_GROUPS or _is_pixels(tag)
        )
        self.syntax = self.header.file_meta.TransferSyntaxUID
        if self.source is not self.file.source and stream.tell() >= _MOST_DEFLATED_HEADER_BYTES:
            raise ValueError(
                f"it inflates to more than the limit of {_MOST_DEFLATED_HEADER_BYTES} bytes"
            )
        is_implicit, is_little = self.header.original_encoding
        stream = self._header_stream(self._pass_frame_groups(stream.tell(), is_implicit))
        self.header.update(read_dataset(stream, is_implicit, is_little, stop_when=_is_pixels))
        self.fields = Fields(self.file.name, lambda: header)
        return int(stream.tell())

    def _pass_frame_groups(self, at: int, is_implicit: bool) -> int:
        if self.source.read(at, 4) == struct.pack("<HH", *divmod(PER_FRAME_GROUPS, 1 << 16)):
            self.places, at = read_places(self.source, at, is_implicit, self.frame_count)
        return at

    def _header_stream(self, offset: int) -> Any:
        """A stream at `offset`. That of a Deflated file is bounded."""
        is_deflated = self.source is not self.file.source
        end = offset + _MOST_DEFLATED_HEADER_BYTES if is_deflated else None
        stream = stream_of(self.source, end)
        stream.seek(offset)
        return stream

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

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        kind = "i" if self.header.get("PixelRepresentation") else "u"
        kind = "f" if self.pixel_element[2:4] in (b"\x08\0", b"\x09\0") else kind
        return np.dtype(f"{kind}{max(1, self.header.BitsAllocated // 8)}")

    @cached_property
    def compression(self) -> int | None:
        """None if the frames are for `decode_frame`."""
        is_planar = self.header.get("PlanarConfiguration") == 1
        is_unusual = self.header.BitsAllocated % 8 or self.dtype.kind != "u" or is_planar
        return None if self.syntax in _NATIVE and is_unusual else _COMPRESSIONS.get(self.syntax)

    def measures(self) -> Any:
        """Whatever holds PixelSpacing: the header itself, or its shared functional group."""
        shared = first_item(self.header, "SharedFunctionalGroupsSequence")
        return (shared.get("PixelMeasuresSequence") or [self.header])[0]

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
        offsets, lengths = _native.dicom_items(source, first)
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

    def pieces_of(self, frame: int) -> list[tuple[int, int]]:
        """The offset and length of each fragment of a frame."""
        offsets, lengths, firsts = self.fragments
        if frame + 1 >= len(firsts) or firsts[frame] == firsts[frame + 1]:
            raise ValueError(f"frame {frame} is missing; is the file cut short?")
        span = slice(firsts[frame], firsts[frame + 1])
        return list(zip(offsets[span].tolist(), lengths[span].tolist(), strict=True))
