"""The decoded tiles that a slide keeps."""

import collections
import ctypes
import os

from cucim._native import TileCache

USUAL_BYTES = 32 << 20

_NEAR = 1536  # in a level's pixels
_PLACES_REMEMBERED = 32


class OpenSlideCache:
    """Room for `capacity` bytes of decoded tiles, which slides share through `set_cache`."""

    def __init__(self, capacity: int) -> None:
        if not isinstance(capacity, int) or capacity < 0:
            raise ctypes.ArgumentError(f"a cache's capacity must be 0 or more, not {capacity!r}")
        self._capacity = capacity
        self._made: tuple[int, TileCache] | None = None

    def _tiles(self) -> TileCache:
        """A forked process gets its own, since a thread that it lacks may have held the lock."""
        made = self._made
        if not made or made[0] != os.getpid():
            made = self._made = os.getpid(), TileCache(self._capacity)
        return made[1]

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return type(self), (self._capacity,)


class Visits:
    """Where a slide was read lately.

    A tile that is kept must be decoded whole, which is a waste for random patches of a large slide.
    """

    def __init__(self) -> None:
        self._places = collections.deque[complex](maxlen=_PLACES_REMEMBERED)

    def is_a_return(self, location: tuple[int, int], downsample: float) -> bool:
        place, earlier = complex(*location), tuple(self._places)
        self._places.appendleft(place)
        return any(abs(it - place) < _NEAR * downsample for it in earlier)
