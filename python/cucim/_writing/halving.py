"""From the pixels of a level to those of the next. Both sides must be even."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._writing.picture import Rows

_LEAST_FLAT_SHARE = 0.6


@dataclass
class Flatness:
    """Whether most pixels, other than the background's, equal their neighbours, as labels do."""

    repeated: int = 0
    objects: int = 0

    @property
    def is_flat(self) -> bool:
        return self.repeated >= _LEAST_FLAT_SHARE * self.objects

    def count(self, rows: NDArray[Any]) -> "Flatness":
        values, counts = np.unique(rows, return_counts=True)
        is_object = rows[..., 1:] != values[counts.argmax()]
        self.repeated += int((rows[..., 1:] == rows[..., :-1])[is_object].sum())
        self.objects += int(is_object.sum())
        return self


def halve_by_picking(pixels: Rows) -> Rows:
    return pixels[::2, ::2]


def halve_by_averaging(pixels: Rows) -> Rows:
    """The mean of each 2 by 2 block. Integers are rounded half up, and never overflow."""
    if pixels.dtype == np.uint8:
        return _native.halve_bytes(pixels)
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
