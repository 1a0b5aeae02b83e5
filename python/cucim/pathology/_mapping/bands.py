"""Pictures that are computed a band of rows at a time, as arrays that the writer can slice."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from typing import IO

import numpy as np

from cucim._gpu.arrays import Array, cp, is_on_gpu
from cucim._pipeline import CallingThread

Index = slice | tuple[slice, slice]


class _Band:
    """Rows that a GPU may still be working on. Fetching them does not hold up its later work."""

    def __init__(self, pixels: Array) -> None:
        self._pixels = pixels
        self._finished = cp.cuda.get_current_stream().record() if is_on_gpu(pixels) else None

    def on_host(self, rows: slice) -> np.ndarray:
        pixels = self._pixels[rows]
        if self._finished is None:
            return pixels
        import cupyx

        with pixels.device, cp.cuda.Stream(non_blocking=True):
            self._finished.synchronize()
            return pixels.get(out=cupyx.empty_pinned(pixels.shape, pixels.dtype))


class ComputedRows:
    """To be sliced once, from the top down. The next band is computed while the writer encodes."""

    def __init__(
        self,
        shape: tuple[int, ...],
        band_rows: int,
        compute: Callable[[int, int], Array],
        thread: CallingThread,
    ) -> None:
        self.shape, self._compute, self._thread = shape, compute, thread
        self._tops = range(0, self.shape[0], band_rows)
        self._bands: dict[int, Future[_Band]] = {}

    def __getitem__(self, index: Index) -> np.ndarray:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        top, bottom, _ = rows.indices(self.shape[0])
        needed = self._tops[top // self._tops.step : -(-bottom // self._tops.step)]
        coming = self._tops[top // self._tops.step :][: len(needed) + 1]
        self._bands = {it: self._bands.get(it) or self._order(it) for it in coming}
        first, *others = (
            self._bands[it].result().on_host(slice(max(top - it, 0), bottom - it)) for it in needed
        )
        return (np.concatenate([first, *others]) if others else first)[:, columns]

    def _order(self, top: int) -> Future[_Band]:
        bottom = min(top + self._tops.step, self.shape[0])
        return self._thread.submit(lambda: _Band(self._compute(top, bottom)))


class SpooledRows:
    """Keeps the rows in a file, for formats that go over a picture once for each channel."""

    def __init__(self, rows: ComputedRows, dtype: np.dtype, file: IO[bytes]) -> None:
        self.shape, self._rows, self._dtype, self._file = rows.shape, rows, dtype, file
        self._row_bytes, self._kept = math.prod(self.shape[1:]) * dtype.itemsize, 0

    def __getitem__(self, index: Index) -> np.ndarray:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        top, bottom, _ = rows.indices(self.shape[0])
        if bottom > self._kept:
            self._file.seek(self._kept * self._row_bytes)
            self._file.write(np.ascontiguousarray(self._rows[self._kept : bottom]).data)
            self._kept = bottom
        self._file.seek(top * self._row_bytes)
        values = np.frombuffer(self._file.read((bottom - top) * self._row_bytes), self._dtype)
        return values.reshape(-1, *self.shape[1:])[:, columns]
