"""The iterator that a read of many regions gives."""

from collections.abc import Callable
from typing import Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from cucim import _native

Item = TypeVar("Item")


class Batches(Generic[Item]):
    """Batches in order, read ahead by background threads. Each owns its pixels.

    A batch that touches a damaged tile raises, and the iterator then goes on with the next.
    """

    def __init__(
        self,
        reader: _native.Reader,
        locations: NDArray[np.int64],
        batch_size: int,
        wrap: Callable[[_native.Pixels, NDArray[np.int64]], Item],
    ) -> None:
        self._reader: _native.Reader | None = reader
        self._locations = locations
        self._batch_size = batch_size
        self._wrap = wrap

    def __len__(self) -> int:
        """The number of batches in all, however many have been taken."""
        return -(-len(self._locations) // self._batch_size)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        reader = self._reader
        batch = reader.next_with_failures() if reader else None
        if batch is None:
            self._reader = None  # it keeps the file open
            raise StopIteration
        pixels, first, failures = batch
        if failures:
            raise RuntimeError(failures[min(failures)])
        return self._wrap(pixels, self._locations[first : first + self._batch_size])
