"""The segments of a CZI file: its directory of images, its XML and its attachments."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.formats.signs import CZI_SIGNATURE

_SEGMENT_HEADER = struct.Struct("<16sqq")
_FILE_HEADER = struct.Struct("<48xiqqiq")
_ATTACHMENT = struct.Struct("<12xq20x8s80s")
_ENTRY = np.dtype(
    [
        ("mark", "S2"),
        ("pixel_type", "<i4"),
        ("offset", "<i8"),
        ("part", "<i4"),
        ("compression", "<i4"),
        ("spare", "V6"),
        ("axis_count", "<i4"),
    ]
)
_AXIS = np.dtype(
    [("name", "S4"), ("start", "<i4"), ("size", "<i4"), ("spare", "V4"), ("stored", "<i4")]
)
_AXES = "CZTSMBHIRV"  # besides X and Y
_MOST_AXES, _MOST_LISTED_BYTES = 40, 1 << 30

SUB_BLOCK = np.dtype(
    [
        *((it, "i8") for it in ("offset", "pixel_type", "compression", "entry_bytes", *_AXES)),
        *((it, "i8", 2) for it in ("place", "size", "stored")),  # (x, y), and (width, height)
    ]
)


class Attachment(NamedTuple):
    name: str
    type: str
    offset: int  # of its content
    length: int


class Container:
    """`start` is where it begins in `source`: a label is a CZI file inside another."""

    def __init__(self, source: _native.Source, start: int = 0) -> None:
        self.source, self._start = source, start
        header = self._segment(0, CZI_SIGNATURE, _FILE_HEADER.size)
        part, self._directory, self._metadata, is_unfinished, self._attachments = (
            _FILE_HEADER.unpack(header)
        )
        if is_unfinished or part:
            raise ValueError(
                "it is one of several parts" if part else "its writing was not finished"
            )

    def _read(self, offset: int, count: int) -> bytes:
        if offset < 0 or not 0 <= count <= self.source.size - self._start - offset:
            raise ValueError("a part of it lies beyond its end; is the file cut short?")
        return self.source.read(self._start + offset, count)

    def _segment(self, offset: int, name: bytes, count: int | None = None) -> bytes:
        """Its first `count` bytes, or else all."""
        found, allocated, used = _SEGMENT_HEADER.unpack(self._read(offset, _SEGMENT_HEADER.size))
        if not found.startswith(name):
            raise ValueError(f"its segment at byte {offset} is damaged")
        if (count := count or used or allocated) > _MOST_LISTED_BYTES:
            raise ValueError(f"a segment exceeds the limit of {_MOST_LISTED_BYTES} bytes")
        return self._read(offset + _SEGMENT_HEADER.size, count)

    @cached_property
    def sub_blocks(self) -> NDArray[Any]:
        """Of the type SUB_BLOCK, in the directory's order."""
        listing = self._segment(self._directory, b"ZISRAWDIRECTORY")
        starts, stored = np.array(list(_entry_starts(listing)), int), np.frombuffer(listing, "u1")
        if not len(starts):
            raise ValueError("it holds no image")

        def records(at: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
            return np.lib.stride_tricks.sliding_window_view(stored, dtype.itemsize)[at].view(dtype)[
                :, 0
            ]

        entries, blocks = records(starts, _ENTRY), np.zeros(len(starts), SUB_BLOCK)
        if (entries["mark"] != b"DV").any() or entries["part"].any():
            raise ValueError("its directory is damaged, or lists images in other files")
        for field in ("offset", "pixel_type", "compression"):
            blocks[field] = entries[field]
        blocks["entry_bytes"] = _ENTRY.itemsize + _AXIS.itemsize * entries["axis_count"]
        for number in range(entries["axis_count"].max()):
            (rows,) = np.nonzero(entries["axis_count"] > number)
            _note_axes(
                blocks,
                rows,
                records(starts[rows] + _ENTRY.itemsize + number * _AXIS.itemsize, _AXIS),
            )
        if min(blocks["size"].min(), blocks["stored"].min()) < 1:
            raise ValueError("an image in its directory has no size")
        return blocks

    def extent_of(self, block: Any) -> tuple[int, int]:
        """The offset and the length of a sub-block's pixels, in the source."""
        offset = int(block["offset"])
        text_bytes, _, length = struct.unpack("<IIQ", self._segment(offset, b"ZISRAWSUBBLOCK", 16))
        offset += (
            self._start
            + _SEGMENT_HEADER.size
            + max(256, 16 + int(block["entry_bytes"]))
            + text_bytes
        )
        if not 0 < length <= min(self.source.size - offset, _native.tile_limit()):
            raise ValueError("the tile lies beyond the end; is the file cut short?")
        return offset, length

    def xml(self) -> bytes:
        if not self._metadata:
            return b""
        content = self._segment(self._metadata, b"ZISRAWMETADATA")
        return content[256 : 256 + int.from_bytes(content[:4], "little")].rstrip(b"\0")

    def attachments(self) -> Iterator[Attachment]:
        listing = self._segment(self._attachments, b"ZISRAWATTDIR") if self._attachments else b""
        entries = listing[256 : 256 + int.from_bytes(listing[:4], "little") * _ATTACHMENT.size]
        for offset, *texts in _ATTACHMENT.iter_unpack(entries):
            type, name = (it.partition(b"\0")[0].decode(errors="replace") for it in texts)
            if type in ("CZI", "JPG"):
                length = int.from_bytes(self._segment(offset, b"ZISRAWATTACH", 4), "little")
                yield Attachment(
                    name, type, self._start + offset + _SEGMENT_HEADER.size + 256, length
                )


def _entry_starts(listing: bytes) -> Iterator[int]:
    at = 128
    for _ in range(int.from_bytes(listing[:4], "little")):
        axes = int.from_bytes(listing[at + _ENTRY.itemsize - 4 : at + _ENTRY.itemsize], "little")
        start, at = at, at + _ENTRY.itemsize + axes * _AXIS.itemsize
        if axes > _MOST_AXES or at > len(listing):
            raise ValueError("its directory is damaged")
        yield start


def _note_axes(blocks: NDArray[Any], rows: NDArray[Any], axes: NDArray[Any]) -> None:
    for stored_name in np.unique(axes["name"]):
        name, is_it = stored_name.decode(errors="replace"), axes["name"] == stored_name
        own, found = rows[is_it], axes[is_it]
        if name in ("X", "Y"):
            for field, value in (("place", "start"), ("size", "size"), ("stored", "stored")):
                blocks[field][own, "XY".index(name)] = found[value]
        elif name not in list(_AXES) or (name != "M" and (found["size"] > 1).any()):
            raise ValueError(f"images that span the axis {name!r} are not supported")
        else:
            blocks[name][own] = found["start"]
