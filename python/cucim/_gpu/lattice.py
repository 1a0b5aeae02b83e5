"""Footprints and other small tables, in the forms that `lattice.cuh` reads."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .arrays import Array, cp, to_host
from .geometry import coordinates
from .launch import Kernel, Source, ceil_div, struct
from .pointwise import contiguous, packed_copy

WORD_BITS = Source(__file__, "bit_rows.cuh").constant("kWordBits")
_THREADS = 256
_MOST_BLOCKS = 1 << 22  # `Share` strides by the grid, so it must be launched in one part


def share(kernel: Kernel, count: int, *args: Any) -> None:
    """Enqueue a kernel that loops over `Share{count}`."""
    kernel(min(ceil_div(count, _THREADS), _MOST_BLOCKS), _THREADS, *args)


def tiling(shape: Sequence[int], rows: int, columns: int) -> tuple[int, np.ndarray]:
    """The number of tiles, and the `Planes` struct. It has at least one leading axis."""
    *stack, height, width = shape
    tiles = ceil_div(height, rows) * ceil_div(width, columns)
    return math.prod(stack) * tiles, coordinates([*(stack or [1]), height, width])


def as_rows(array: Array) -> Array:
    """`array` with at least two axes."""
    return array if array.ndim >= 2 else array.reshape(1, array.size)


def as_bool(array: Array) -> Array:
    """Whether each value is not zero, in C order."""
    return contiguous(array) if array.dtype == bool else packed_copy(array, bool)


def wrapped_scalar(value: float, dtype: np.dtype) -> np.generic:
    """`value` as SciPy casts a border constant: cut towards zero, and wrapped if out of range."""
    if dtype.kind == "f":
        return dtype.type(value)
    if not np.isfinite(float(value)):
        raise ValueError(f"cval={value} does not fit an image of {dtype}")
    return np.uint64(int(value) % 2**64).astype(dtype)


class Table:
    """A host table that is uploaded once for each stream that reads it."""

    def __init__(self, values: Any, dtype: Any = np.int32) -> None:
        self.host = np.ascontiguousarray(values, dtype)
        self._uploads: dict[tuple[int, int], Array] = {}

    def __len__(self) -> int:
        return len(self.host)

    @property
    def gpu(self) -> Array:
        """It lives as long as the table, since other threads may hold its address."""
        owner = cp.cuda.runtime.getDevice(), cp.cuda.get_current_stream().ptr
        if owner not in self._uploads:
            self._uploads.setdefault(owner, cp.asarray(self.host.reshape(-1).view(np.uint8)))
        return self._uploads[owner]

    def as_steps(self) -> np.ndarray:
        """A `Steps<N>`, for a table of N columns."""
        return struct(self.gpu, len(self))


class Footprint(NamedTuple):
    """A set of steps from a pixel to its neighbours. It hashes, so plans can be cached by it."""

    shape: tuple[int, ...]
    flags: bytes
    centre: tuple[int, ...]

    @classmethod
    def of(cls, array: Array, centre: Sequence[int] | None = None) -> Self:
        """The elements of `array` that are not zero, by default around element `shape // 2`."""
        flags = np.asarray(to_host(array), bool)
        if centre is None:
            centre = [size // 2 for size in flags.shape]
        return cls(flags.shape, flags.tobytes(), tuple(centre))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def population(self) -> int:
        return self.flags.count(1)

    def array(self) -> np.ndarray:
        return np.frombuffer(self.flags, bool).reshape(self.shape)

    def steps(self) -> np.ndarray:
        return np.argwhere(self.array()) - self.centre

    def mirrored(self) -> "Footprint":
        centre = tuple(size - 1 - at for size, at in zip(self.shape, self.centre, strict=True))
        return Footprint(self.shape, self.flags[::-1], centre)

    def as_rows(self) -> "Footprint":
        """The footprint for an image that went through `as_rows`."""
        missing = max(2 - self.ndim, 0)
        return Footprint((1,) * missing + self.shape, self.flags, (0,) * missing + self.centre)

    def runs(self, longest: int) -> list[tuple[tuple[int, ...], int, int]]:
        """The row's step, the first column and the length of each run along the last axis."""
        found: list[tuple[tuple[int, ...], int, int]] = []
        for *row, column in self.steps().tolist():
            if found:
                last_row, start, length = found[-1]
                if last_row == tuple(row) and start + length == column and length < longest:
                    found[-1] = last_row, start, length + 1
                    continue
            found.append((tuple(row), column, 1))
        return found


@functools.cache
def neighbours(ndim: int, connectivity: int) -> Footprint:
    """The pixel itself and those that differ from it by one along at most `connectivity` axes."""
    return Footprint.of(np.abs(np.indices((3,) * ndim) - 1).sum(axis=0) <= max(connectivity, 1))
