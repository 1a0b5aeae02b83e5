"""An ETS file, which holds the tiles of one stack."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.codecs import BMP
from cucim._slides.description import Size
from cucim._slides.formats.pieces import unplaced_images, with_pieces
from cucim._slides.formats.tiff_tags import BLACK, WHITE
from cucim._slides.stores.opened_file import OpenedFile

_FILE_HEADER = struct.Struct("<4s8xIQ8xQI")
_IMAGE_HEADER = struct.Struct("<4s4xII4xI4xIII68x40si")
_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 9: "f4", 10: "f8"}
_RAW = 0
_IN_TIFF = {_RAW: 1, 2: 7, 3: 34712, 5: 7, 8: 34933, 9: BMP}
_MOST_AXES, _MOST_TILES, _MOST_LEVELS = 16, 1 << 25, 32


class Ets:
    """A tile has a column, a row, an index along each of the stack's `axes`, and then its level."""

    def __init__(self, file: OpenedFile, axes: Sequence[str]) -> None:
        self._file, source = file, file.source
        mark, axis_count, at, listing, count = _FILE_HEADER.unpack(
            source.read(0, _FILE_HEADER.size)
        )
        if (
            mark != b"SIS\0"
            or not 2 + len(axes) <= axis_count <= _MOST_AXES
            or not 0 < count <= _MOST_TILES
        ):
            raise ValueError("its header is damaged, or is not that of this stack")
        mark, type, self.samples, compression, *tile, depth, self._background, order = (
            _IMAGE_HEADER.unpack(source.read(at, _IMAGE_HEADER.size))
        )
        if mark != b"ETS\0" or type not in _TYPES or compression not in _IN_TIFF or depth != 1:
            raise ValueError(
                f"pixels of type {type} in compression {compression} are not supported"
            )
        self._tile, self._dtype = np.array(tile), np.dtype(_TYPES[type])
        self._compression = _IN_TIFF[compression]
        self._is_bgr = compression == _RAW and order == 1 and self.samples >= 3
        entry = np.dtype(
            [
                ("", "V4"),
                ("at", "<i4", (axis_count,)),
                ("offset", "<u8"),
                ("length", "<u4"),
                ("", "V4"),
            ]
        )
        if listing + count * entry.itemsize > source.size:
            raise ValueError("its list of tiles lies beyond its end; is the file cut short?")
        self._tiles = np.frombuffer(source.read(listing, count * entry.itemsize), entry)
        outer = self._tiles["at"][:, 2:]
        has_levels = outer.shape[1] > len(axes)
        self._levels = outer[:, -1] if has_levels else np.zeros(count, int)
        self._along = dict(zip(axes, outer.T, strict=False))
        if (
            self._tiles["at"].min() < 0
            or self._levels.max() >= _MOST_LEVELS
            or not self._tiles["length"].all()
        ):
            raise ValueError("its list of tiles is damaged")
        if outer[:, len(axes) : outer.shape[1] - has_levels].any() or self.length("?") > 1:
            raise ValueError("it has an axis that is none of C, Z and T")

    def length(self, axis: str) -> int:
        return int(self._along[axis].max()) + 1 if axis in self._along else 1

    def levels_at(self, z: int, t: int, size: Size, origin: Sequence[int]) -> list[_native.Level]:
        """`origin` is where level 0's first tile lies. Each level is half the one before."""
        is_here = np.ones(len(self._tiles), bool)
        for axis, index in (("Z", z), ("T", t)):
            is_here &= self._along.get(axis, 0) == index
        levels: list[_native.Level] = []
        while (chosen := is_here & (self._levels == len(levels))).any():
            levels.append(self._level(len(levels), np.flatnonzero(chosen), size, origin))
        if not levels:
            raise ValueError(f"{self._file.name} has no tiles at Z={z} and T={t}")
        return levels

    def _level(
        self, number: int, chosen: NDArray[Any], size: Size, origin: Sequence[int]
    ) -> _native.Level:
        tiles = self._tiles[chosen]
        cells, which = np.unique(tiles["at"][:, 1::-1], axis=0, return_inverse=True)
        channels = self._along["C"][chosen] if "C" in self._along else np.zeros(len(tiles), int)
        planes = []
        for channel in range(self.length("C")):
            offsets, lengths = np.zeros((2, len(cells)), np.uint64)
            own, places = tiles[channels == channel], which.ravel()[channels == channel]
            offsets[places], lengths[places] = own["offset"], own["length"]
            stored = _native.listed_tiles(self._file.source, offsets, lengths)
            planes.append(
                _native.Plane(
                    stored, self._dtype.str, self.samples, self._compression, is_bgr=self._is_bgr
                )
            )
        is_bright_field = self.samples >= 3 and self._background[self._dtype.itemsize - 1] > 127
        name, sizes = f"{self._file.name}, level {number}", np.tile(self._tile, (len(cells), 1))
        level = unplaced_images(name, sizes, WHITE if is_bright_field else BLACK, planes)
        width, height = (max(1, it >> number) for it in size)
        corners = cells[:, ::-1] * self._tile + np.trunc(np.divide(origin, 2**number))
        return with_pieces(level, (width, height), np.arange(len(cells)), 0, self._tile, corners)
