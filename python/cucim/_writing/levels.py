"""From bands of rows to the encoded tiles of every level, in one pass."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from cucim._slides.description import Size
from cucim._writing.picture import Rows

_JOB_COLUMNS = 2048  # few enough to stay in the processor's cache


def level_sizes(size: Size, tile: int) -> list[Size]:
    """Each is half the one before, until one would be smaller than a tile."""
    half = max(1, round(size[0] / 2)), max(1, round(size[1] / 2))
    return [size, *(level_sizes(half, tile) if max(half) >= tile else ())]


def halve_by_picking(pixels: Rows) -> Rows:
    return pixels[::2, ::2]


def halve_by_averaging(pixels: Rows) -> Rows:
    """The mean of each 2 by 2 block. Integers are rounded half up, and never overflow."""
    kind, width = pixels.dtype.kind, pixels.dtype.itemsize
    if kind == "f":
        return _block_sums(pixels * np.float64(0.25), np.dtype(np.float64))
    if width == 8:
        remainders = halve_by_averaging((pixels & 3).astype(np.uint8))
        return _block_sums(pixels >> 2, pixels.dtype) + remainders
    sums = _block_sums(pixels, np.dtype(f"{kind}{2 * width}"))
    sums += 2
    sums >>= 2
    return sums


def _block_sums(pixels: Rows, dtype: np.dtype) -> Rows:
    rows = np.add(pixels[::2], pixels[1::2], dtype=dtype)
    sums = np.empty_like(rows[:, ::2])
    for channel in range(rows.shape[2]):  # NumPy is slow over a short innermost axis
        np.add(rows[:, ::2, channel], rows[:, 1::2, channel], out=sums[..., channel])
    return sums


@dataclass(frozen=True)
class Method:
    tile: int
    encode: Callable[[Rows], bytes]
    halve: Callable[[Rows], Rows]
    pool: Executor


class Tiler:
    """Cuts one level into tiles, and hands its rows, halved, to the next."""

    def __init__(self, sizes: Sequence[Size], method: Method, level: int = 0) -> None:
        self._method, self._level = method, level
        self._width, self._rows_to_come = sizes[level]
        self._next = Tiler(sizes, method, level + 1) if level + 1 < len(sizes) else None
        self._waiting: list[Rows] = []

    def add(self, band: Rows) -> Iterator[tuple[int, list[bytes]]]:
        """The rows of tiles that `band` completes, here and further on, each with its level."""
        band = band[: self._rows_to_come, : self._width]
        while len(band):
            room = self._method.tile - sum(map(len, self._waiting))
            taken, band = band[:room], band[room:]
            self._waiting.append(taken)
            self._rows_to_come -= len(taken)
            if len(taken) == room or self._rows_to_come == 0:
                yield from self._finish_row()

    def _finish_row(self) -> Iterator[tuple[int, list[bytes]]]:
        parts, self._waiting, tile = self._waiting, [], self._method.tile
        across = -(-self._width // tile) * tile
        half = np.empty((tile // 2, across // 2, parts[0].shape[2]), parts[0].dtype)
        step = tile * max(1, _JOB_COLUMNS // tile)

        def cut(left: int) -> list[bytes]:
            block = np.concatenate([part[:, left : left + step] for part in parts])
            height, width = block.shape[:2]
            if height < tile or width % tile:  # repeating the edge keeps JPEG from ringing there
                block = np.pad(block, ((0, tile - height), (0, -width % tile), (0, 0)), "edge")
            if self._next:
                half[:, left // 2 : (left + step) // 2] = self._method.halve(block)
            return [self._method.encode(block[:, x : x + tile]) for x in range(0, width, tile)]

        jobs = self._method.pool.map(cut, range(0, self._width, step))
        yield self._level, [encoded for job in jobs for encoded in job]
        if self._next:
            yield from self._next.add(half)
