"""The iterator that a read of many regions gives."""

from collections.abc import Callable
from typing import Generic, Self, TypeVar

from cucim import _native

Item = TypeVar("Item")


class Batches(Generic[Item]):
    """Batches in order, read ahead by background threads. Each owns its pixels.

    A batch that touches a damaged tile raises, and the iterator then goes on with the next.
    """

    def __init__(
        self, reader: _native.Reader, count: int, wrap: Callable[[_native.Pixels], Item]
    ) -> None:
        self._reader: _native.Reader | None = reader
        self._count = count
        self._wrap = wrap

    def __len__(self) -> int:
        """The number of batches in all, however many have been taken."""
        return self._count

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        reader = self._reader
        pixels = reader.next() if reader else None
        if pixels is None:
            self._reader = None  # it keeps the file open
            raise StopIteration
        return self._wrap(pixels)
