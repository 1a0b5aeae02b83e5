"""One DICOM file: its header, and where its frames lie."""

import math
import struct
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.stores.opened_file import OpenedFile

_WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_PIXEL_DATA, _ITEM = b"\xe0\x7f\x10\x00", b"\xfe\xff\x00\xe0"
_NATIVE = ("1.2.840.10008.1.2", "1.2.840.10008.1.2.1")
_FAMILY = "1.2.840.10008.1.2.4."
# Transfer syntaxes that the core decodes, as TIFF's compression numbers.
_COMPRESSIONS = {
    **dict.fromkeys(_NATIVE, 1),
    **{f"{_FAMILY}{n}": 7 for n in (50, 51, 57, 70)},
    **{f"{_FAMILY}{n}": 34712 for n in (90, 91, 201, 202, 203)},
    **{f"{_FAMILY}{n}": 50002 for n in (110, 111, 112)},
}
_TEXT_AND_NUMBERS = {
    "AE",
    "AS",
    "CS",
    "DA",
    "DS",
    "DT",
    "FD",
    "FL",
    "IS",
    "LO",
    "LT",
    "SH",
    "SL",
    "SS",
    "ST",
    "TM",
    "UI",
    "UL",
    "US",
}


class Instance:
    def __init__(self, file: OpenedFile) -> None:
        import pydicom

        self.file = file
        stream = file.stream()
        self.header: Any = pydicom.dcmread(stream, stop_before_pixels=True)
        self._syntax = self.header.file_meta.TransferSyntaxUID
        self._element_start = stream.tell()
        self._pixels_start = self._element_start + (8 if self._syntax == _NATIVE[0] else 12)
        self.is_whole_slide: bool = self.header.get("SOPClassUID") == _WHOLE_SLIDE

    @cached_property
    def frame_count(self) -> int:
        count = int(self.header.get("NumberOfFrames") or 1)
        if not 0 < count <= self.file.source.size:
            raise ValueError(f"{self.file.name}: the file cannot hold {count} frames")
        return count

    @property
    def frame_size(self) -> tuple[int, int]:
        return int(self.header.Columns), int(self.header.Rows)

    @property
    def dtype(self) -> np.dtype[Any]:
        kind = "i" if self.header.get("PixelRepresentation") else "u"
        kind = kind if "PixelRepresentation" in self.header else "f"
        return np.dtype(f"{kind}{max(1, self.header.BitsAllocated // 8)}")

    @property
    def compression(self) -> int | None:
        """None if the frames are for pydicom to decode."""
        is_planar = self.header.get("PlanarConfiguration") == 1
        is_unusual = self.header.BitsAllocated % 8 or self.dtype.kind != "u" or is_planar
        return None if self._syntax in _NATIVE and is_unusual else _COMPRESSIONS.get(self._syntax)

    def measures(self) -> Any:
        """Whatever holds PixelSpacing: the header itself, or its shared functional group."""
        shared = (self.header.get("SharedFunctionalGroupsSequence") or [{}])[0]
        return (shared.get("PixelMeasuresSequence") or [self.header])[0]

    def section(self) -> dict[str, Any]:
        """The header's strings and numbers, as text. People's names are left out."""
        simple = (
            it for it in self.header.elements() if it.VR in _TEXT_AND_NUMBERS or it.VR is None
        )
        parsed = (self.header[it.tag] for it in simple if not it.tag.is_private)
        return {
            it.keyword: list(map(str, it.value)) if it.VM > 1 else str(it.value or "")
            for it in parsed
            if it.keyword and it.VR in _TEXT_AND_NUMBERS
        }

    def decode_frame(self, frame: int) -> NDArray[Any]:
        from pydicom.pixels import pixel_array

        return pixel_array(self.file.stream(), index=frame)

    @cached_property
    def fragments(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """Each fragment's offset and length, and each frame's first fragment and then the end."""
        source, each_own = self.file.source, np.arange(self.frame_count + 1)
        if source.read(self._element_start, 4) != _PIXEL_DATA:
            raise ValueError("the file has no pixel data; is it cut short?")
        if self._syntax in _NATIVE:
            is_halved = self.header.PhotometricInterpretation == "YBR_FULL_422"
            samples = 2 if is_halved else self.header.SamplesPerPixel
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
        while len(item := self.file.source.read(at, 8)) == 8 and item.startswith(_ITEM):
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
