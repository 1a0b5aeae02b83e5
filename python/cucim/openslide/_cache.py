"""The decoded tiles that a slide keeps."""

import collections
import ctypes
import math
import os

from cucim._native import TileCache
from cucim._slides.description import Size
from cucim.openslide._levels import Level

USUAL_BYTES = 32 << 20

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

    A JPEG tile that is kept must be decoded whole: a waste for random patches of a large slide.
    """

    def __init__(self) -> None:
        self._places = collections.deque[tuple[int, int]](maxlen=_PLACES_REMEMBERED)

    def pays_to_keep(self, level: Level, place: tuple[int, int], size: Size, room: int) -> bool:
        """Whether the tiles of this read are likely to be wanted again, or cost little to keep."""
        stored, earlier = level.stored, tuple(self._places)
        self._places.appendleft(place)
        if stored.is_jpeg2000 or (earlier and math.prod(stored.size) * 3 <= room):
            return True
        (x, y), (width, height) = place, stored.decoded_size
        across = (size[0] + width / level.reduction) * level.downsample
        down = (size[1] + height / level.reduction) * level.downsample
        return any(abs(left - x) < across and abs(top - y) < down for left, top in earlier)
