"""Where each frame of a sparse slide lies.

A level may have 100,000 frames, each with nested sequences, of which pydicom would make millions of
objects. This walks the bytes once, and keeps four values.
"""

import math
import struct
from typing import NamedTuple

from cucim import _native

PER_FRAME_GROUPS = 0x52009230
ITEM, UNDEFINED = 0xFFFEE000, 0xFFFFFFFF
LONG_TYPES = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())

_DELIMITERS = 0xFFFE
_SEQUENCES = frozenset({PER_FRAME_GROUPS, 0x0048021A, 0x00480207})  # those that hold the values
_COLUMN, _ROW, _HEIGHT, _OPTICAL_PATH = _VALUES = 0x0048021E, 0x0048021F, 0x0040074A, 0x00480106
_LONG_TYPES = frozenset(int.from_bytes(it, "little") for it in LONG_TYPES)
_UNKNOWN_TYPE = int.from_bytes(b"UN", "little")
_BLOCK_BYTES, _MOST_BYTES_IN_STEP = 256 << 10, 256
_MOST_DEPTH, _MOST_BYTES_FOR_FRAME = 64, 16 << 10

_unpack_element = struct.Struct("<HHII").unpack_from


class Place(NamedTuple):
    """In the level's pixels, counted from 0, and in micrometres above the glass."""

    x: int | None
    y: int | None
    height: float | None
    optical_path: str | None


def _place(values: dict[int, bytes]) -> Place:
    x, y = (
        int.from_bytes(values[tag], "little", signed=True) - 1 if values.get(tag) else None
        for tag in (_COLUMN, _ROW)
    )
    height, path = (values.get(tag, b"").strip(b"\0 ") for tag in (_HEIGHT, _OPTICAL_PATH))
    return Place(x, y, float(height) if height else None, path.decode(errors="replace") or None)


def read_places(
    source: _native.Source, at: int, is_implicit: bool, frame_count: int
) -> tuple[list[Place], int]:
    """The frames' places from the sequence that begins `at`, and the offset at which it ends."""
    frames: list[dict[int, bytes]] = []
    limit = min(source.size, at + (frame_count + 64) * _MOST_BYTES_FOR_FRAME)
    ends: list[float] = []  # of the sequences and items that are open
    implicit_from = 0 if is_implicit else _MOST_DEPTH  # the depth from which elements have no type
    block, start, refill_at = b"", at, at
    while True:
        if at >= refill_at:
            if at >= limit or len(ends) >= _MOST_DEPTH or len(frames) > frame_count:
                raise ValueError("its list of frames has no end; is the file cut short?")
            block, start = source.read(at, _BLOCK_BYTES) + bytes(12), at
            refill_at = min(limit, at + _BLOCK_BYTES - _MOST_BYTES_IN_STEP)
        group, element, length, long_length = _unpack_element(block, at - start)
        tag, at = group << 16 | element, at + 8
        if tag == ITEM:
            if len(ends) == 1:
                frames.append({})
            ends.append(math.inf if length == UNDEFINED else at + length)
        elif group == _DELIMITERS:
            del ends[-1:]
            if len(ends) < implicit_from and not is_implicit:
                implicit_from = _MOST_DEPTH
        else:
            if len(ends) < implicit_from:
                kind, length = length & 0xFFFF, length >> 16
                if kind in _LONG_TYPES:
                    length, at = long_length, at + 4
                if kind == _UNKNOWN_TYPE and length == UNDEFINED:
                    implicit_from = len(ends) + 1
            if length == UNDEFINED or tag in _SEQUENCES:
                ends.append(math.inf if length == UNDEFINED else at + length)
            else:
                if tag in _VALUES and frames:
                    frames[-1][tag] = block[at - start : at - start + length]
                at += length
        while ends and ends[-1] <= at:
            ends.pop()
        if not ends:
            return list(map(_place, frames)), at
