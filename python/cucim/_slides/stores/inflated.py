"""A Deflate stream as a source, which never holds more than a few blocks of it in memory."""

import functools
import zlib
from collections.abc import Iterator
from typing import Any

from cucim import _native

_BLOCK_BYTES, _PIECE_BYTES = 4 << 20, 64 << 10


class _Inflater:
    def __init__(self, source: _native.Source, offset: int, state: Any) -> None:
        self._source, self._offset, self._state = source, offset, state

    def copy(self) -> "_Inflater":
        return _Inflater(self._source, self._offset, self._state.copy())

    def next_block(self) -> Iterator[bytes]:
        """In small pieces, since large ones between the saved states leave holes in the heap."""
        room = _BLOCK_BYTES
        while room and not self._state.eof:
            stored = self._source.read(self._offset, _PIECE_BYTES)
            piece = self._state.decompress(stored, min(room, _PIECE_BYTES))
            if not (stored or piece):
                raise ValueError("its Deflate stream ends too soon; is the file cut short?")
            self._offset += len(stored) - len(self._state.unconsumed_tail)
            room -= len(piece)
            yield piece


def inflated_source(
    name: str, prefix: bytes, source: _native.Source, offset: int
) -> _native.Source:
    """`prefix`, and then what the bare Deflate stream at `offset` holds.

    One pass checks the stream, and notes the decompressor's state at the start of each block.
    """
    inflater = _Inflater(source, offset, zlib.decompressobj(-zlib.MAX_WBITS))
    starts: list[_Inflater] = []
    size = 0
    while size == len(starts) * _BLOCK_BYTES:
        if size > _native.raster_limit():
            raise ValueError(f"{name}: it inflates to more than the limit (CUCIM_MAX_RASTER_BYTES)")
        starts.append(inflater.copy())
        size += sum(map(len, inflater.next_block()))

    @functools.lru_cache(4)
    def block(number: int) -> bytes:
        return b"".join(starts[number].copy().next_block())

    def read(start: int, count: int) -> bytes:
        pieces = [prefix[start : start + count]]
        start, end = max(0, start - len(prefix)), start + count - len(prefix)
        while start < end:
            number, skipped = divmod(start, _BLOCK_BYTES)
            pieces.append(block(number)[skipped : skipped + end - start])
            start = (number + 1) * _BLOCK_BYTES
        return b"".join(pieces)

    return _native.callback_source(name, len(prefix) + size, f"{source.identity}/inflated", read)
