"""From bands of rows to the encoded tiles of every level, in one pass."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from cucim import _native
from cucim._slides.description import Size
from cucim._slides.exchange import to_numpy
from cucim._writing.picture import Rows

Made = Iterator[tuple[int, Iterable[bytes]]]  # rows of tiles, each with the number of its level

_JOB_COLUMNS = 2048  # few enough to stay in the processor's cache


@dataclass(frozen=True)
class HostMethod:
    tile: Size  # with even sides
    encode: Callable[[Rows], list[bytes]]  # a tile, as one stream or one for each channel
    halve: Callable[[Rows], Rows]
    pool: Executor


class HostTiler:
    """Cuts one level into tiles, and hands its rows, halved, to the next.

    `sizes` has every level from this one on. One that is copied is only halved.
    """

    def __init__(
        self, sizes: Sequence[Size], method: HostMethod, level: int, is_copied: bool = False
    ) -> None:
        self._method, self._level, self._is_copied = method, level, is_copied
        self._width, self._rows_to_come = sizes[0]
        self._next = HostTiler(sizes[1:], method, level + 1) if sizes[1:] else None
        self._waiting: list[Rows] = []

    def add(self, band: _native.Pixels) -> Made:
        """The tiles that `band` completes, here and further on. They may still be in the making."""
        return self._add_rows(to_numpy(band)[0])

    def _add_rows(self, band: Rows) -> Made:
        band = band[: self._rows_to_come, : self._width]
        while len(band):
            room = self._method.tile[1] - sum(map(len, self._waiting))
            taken, band = band[:room], band[room:]
            self._waiting.append(taken)
            self._rows_to_come -= len(taken)
            if len(taken) == room or self._rows_to_come == 0:
                yield from self._finish_row()

    def _finish_row(self) -> Made:
        parts, self._waiting, method = self._waiting, [], self._method
        tile_width, tile_height = method.tile
        across = -(-self._width // tile_width) * tile_width
        half = np.empty((tile_height // 2, across // 2, parts[0].shape[2]), parts[0].dtype)
        step = tile_width * max(1, _JOB_COLUMNS // tile_width)

        def cut(left: int) -> Rows:
            first, *others = (part[:, left : left + step] for part in parts)
            block = np.concatenate([first, *others]) if others else first
            below, beside = tile_height - len(block), -block.shape[1] % tile_width
            if below or beside:  # repeating the edge keeps JPEG from ringing there
                block = np.pad(block, ((0, below), (0, beside), (0, 0)), "edge")
            if self._next:
                half[:, left // 2 : (left + step) // 2] = method.halve(block)
            return block

        def encode(block: Rows) -> list[bytes]:
            tiles = (block[:, x : x + tile_width] for x in range(0, block.shape[1], tile_width))
            return [stream for it in tiles for stream in method.encode(it)]

        blocks = list(method.pool.map(cut, range(0, self._width, step)))
        if not self._is_copied:
            yield self._level, itertools.chain.from_iterable(method.pool.map(encode, blocks))
        if self._next:
            yield from self._next._add_rows(half)


class GpuTiler:
    """The same for 8-bit pixels that stay on a GPU.

    Every band but the last has `band_rows`, which is a multiple of the tiles' height.
    """

    def __init__(
        self,
        sizes: Sequence[Size],
        encode: Callable[[_native.Pixels], list[bytes]],
        level: int,
        band_rows: int,
        is_copied: bool = False,
    ) -> None:
        self._encode, self._level, self._is_copied = encode, level, is_copied
        self._band_rows = band_rows
        self._width, self._rows_to_come = sizes[0]
        self._next = GpuTiler(sizes[1:], encode, level + 1, band_rows) if sizes[1:] else None
        self._band: _native.Pixels | None = None
        self._filled = 0

    def add(self, band: _native.Pixels) -> Made:
        if not self._is_copied:
            yield self._level, self._encode(band)
        if self._next:
            yield from self._next._add_halved(band)

    def _add_halved(self, larger: _native.Pixels) -> Made:
        rows, (_, larger_rows, _, channels) = min(self._band_rows, self._rows_to_come), larger.shape
        if rows == 0:  # an odd last row that the rounding of this level's height left out
            return
        shape = (1, rows, self._width, channels)
        band = self._band or _native.Pixels.allocate(shape, "|u1", larger.device)
        _native.halve(larger, band, self._filled)
        self._band, self._filled = band, self._filled + (larger_rows + 1) // 2
        if self._filled >= rows:
            self._band, self._filled, self._rows_to_come = None, 0, self._rows_to_come - rows
            yield from self.add(band)
