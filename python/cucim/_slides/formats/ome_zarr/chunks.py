"""From the chunks of a Zarr array, loose or in shards, to the planes of a level."""

import contextlib
import functools
import math
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.formats.library_tiles import library_plane
from cucim._slides.formats.ome_zarr.array import Array, Shape
from cucim._slides.formats.ome_zarr.other_codecs import check_can_decode, decode_chunk
from cucim._slides.slide import MOST_CHANNELS
from cucim._slides.stores.folders import Extent, Folder, in_memory

_ABSENT = 2**64 - 1
_NEIGHBOURS = 8  # local chunks that are looked up together, so that the GIL is taken less often
_MATES = 16  # and so many, squared, of a shard


def _encoded(array: Array, samples: bytes) -> bytes:
    import imagecodecs

    options = {"header": True} if array.codec == "lz4" else {}
    stored = bytes(getattr(imagecodecs, f"{array.codec}_encode")(samples, **options))
    return stored + _native.crc32c(stored).to_bytes(4, "little") * array.has_crc32c


class Chunks:
    """`axes` names each axis of the array with one of the letters T, C, Z, Y and X."""

    def __init__(self, folder: Folder, array: Array, axes: str) -> None:
        self._folder, self.array, self._axes = folder, array, axes
        self._identity = uuid.uuid4().hex  # nothing tells whether any chunk has changed
        self._shards: dict[Shape, tuple[Extent, NDArray[Any]] | None] = {}
        self._decoded = functools.lru_cache(4)(self._decode)
        self.size, self._tile = (
            (it[axes.index("X")], it[axes.index("Y")]) for it in (array.shape, array.chunk_shape)
        )
        self._across, self._down = (-(-a // b) for a, b in zip(self.size, self._tile, strict=True))
        fill_bytes = set(np.array(array.fill_value).tobytes())
        self._is_fill_one_byte, self._fill = (
            len(fill_bytes) == 1,
            min(fill_bytes) * (len(fill_bytes) == 1),
        )
        is_interleaved = axes.endswith("YXC") and self.length("C") % array.chunk_shape[-1] == 0
        self._samples = array.chunk_shape[-1] if is_interleaved else 1
        self._is_for_core = array.codec is not None and (is_interleaved or axes.endswith("YX"))
        if not self._is_for_core:
            check_can_decode(array)

    def length(self, axis: str) -> int:
        return self.array.shape[self._axes.index(axis)] if axis in self._axes else 1

    def level(self, name: str, z: int, t: int) -> _native.Level:
        if self.length("C") > MOST_CHANNELS:
            raise ValueError(f"{name}: {self.length('C')} channels; the limit is {MOST_CHANNELS}")
        stores: dict[Shape, _native.TileStore] = {}
        planes = []
        for channel in range(0, self.length("C"), self._samples if self._is_for_core else 1):
            index = [{"T": t, "C": channel, "Z": z}.get(axis, 0) for axis in self._axes]
            first, within = zip(*map(divmod, index, self.array.chunk_shape), strict=True)
            if self._is_for_core:
                planes.append(
                    self._core_plane(
                        stores.get(first) or stores.setdefault(first, self._store(first)), within
                    )
                )
            else:
                planes.append(self._library_plane(first, within))
        return _native.Level(name, self.size, self._tile, self._fill, planes)

    def _core_plane(self, tiles: _native.TileStore, within: Shape) -> _native.Plane:
        array, outer = self.array, self._axes.index("Y")
        return _native.chunk_plane(
            tiles,
            array.dtype.str,
            self._samples,
            str(array.codec),
            has_crc32c=array.has_crc32c,
            slice=int(np.ravel_multi_index(within[:outer], array.chunk_shape[:outer])),
            slice_count=math.prod(array.chunk_shape[:outer]),
        )

    def _library_plane(self, first: Shape, within: Shape) -> _native.Plane:
        index = tuple(
            slice(None) if axis in "YX" else at for axis, at in zip(self._axes, within, strict=True)
        )
        is_transposed = self._axes.index("X") < self._axes.index("Y")

        def make(tile: int) -> NDArray[Any]:
            plane = self._decoded(self._coordinates(first, tile))[index]
            return plane.T if is_transposed else plane

        identity = f"{self._identity}/{first}/{within}"
        return library_plane(identity, self._tile, 1, self.array.dtype, make)

    def _decode(self, coordinates: Shape) -> NDArray[Any]:
        if self.array.shards:
            (extent,) = self._in_shards([coordinates])
        else:
            key = self.array.key(coordinates)
            extent = self._checked(self._folder.find([key])[0], key)
        if not extent:
            return np.broadcast_to(self.array.fill_value, self.array.chunk_shape)
        return decode_chunk(self.array, self._folder.read([extent])[0])

    def _coordinates(self, first: Shape, tile: int) -> Shape:
        cell = dict(zip("YX", divmod(tile, self._across), strict=True))
        return tuple(cell.get(axis, at) for axis, at in zip(self._axes, first, strict=True))

    def _store(self, first: Shape) -> _native.TileStore:
        count = self._across * self._down

        def locate(tiles: list[int]) -> dict[int, tuple[_native.Source, int, int | None] | None]:
            if self.array.shards:
                found = self._in_shards([self._coordinates(first, tile) for tile in tiles])
                return self._shard_mates(first, tiles[0]) | {
                    tile: it or self._blank for tile, it in zip(tiles, found, strict=True)
                }
            places: dict[int, Any] = {tile: self._loose(first, tile) for tile in tiles}
            if len(tiles) == 1 and not self._folder.is_remote:
                # A neighbour's fault is not this tile's.
                with contextlib.suppress(ValueError):
                    for tile in range(tiles[0] + 1, min(tiles[0] + _NEIGHBOURS, count)):
                        places[tile] = self._loose(first, tile)
            return places

        return _native.located_tiles(f"{self._identity}/{first}", count, self._folder.root, locate)

    def _shard_mates(self, first: Shape, tile: int) -> dict[int, Any]:
        """The sound chunks around one in its shard, so that each need not take the GIL."""
        assert self.array.shards
        at, lengths = self._coordinates(first, tile), self.array.shards.chunks
        shard, within = zip(*map(divmod, at, lengths), strict=True)
        if not (known := self._shards[shard]):
            return {}
        (source, start, size), index = known
        corner = {axis: it - it % _MATES for axis, it in zip(self._axes, within, strict=True)}
        near = index[
            tuple(
                slice(corner[axis], corner[axis] + _MATES) if axis in "YX" else it
                for axis, it in zip(self._axes, within, strict=True)
            )
        ]
        top, left = (at[n] - within[n] % _MATES for n in map(self._axes.index, "YX"))
        return {
            row * self._across + column: (source, start + offset, length)
            for row, line in enumerate(near.tolist(), top)
            for column, (offset, length) in enumerate(line[: self._across - left], left)
            if length and offset + length <= (size or 0)
        }

    def _loose(self, first: Shape, tile: int) -> Extent | None:
        key = self.array.key(self._coordinates(first, tile))
        return self._checked(self._folder.chunk(key, self._blank), key)

    def _checked(self, extent: Extent | None, key: str, chunks: int = 1) -> Extent | None:
        """A small member of a zip file may claim any size."""
        if extent and (extent.length or 0) > chunks * self.array.most_chunk_bytes:
            raise ValueError(
                f"{key} has {extent.length} bytes, far more than its pixels could need"
            )
        return extent

    @functools.cached_property
    def _blank(self) -> Extent | None:
        """A chunk of the fill value, if that is more than the one byte that the core fills with."""
        if self._is_fill_one_byte:
            return None
        array = self.array
        stored = _encoded(
            array, np.full(array.chunk_shape, array.fill_value, array.dtype).tobytes()
        )
        return in_memory(self._folder.name, len(stored), lambda: stored)

    def _in_shards(self, chunks: Sequence[Shape]) -> list[Extent | None]:
        assert self.array.shards
        places = [
            tuple(zip(*map(divmod, it, self.array.shards.chunks), strict=True)) for it in chunks
        ]
        self._read_indices(
            [it for it in dict.fromkeys(shard for shard, _ in places) if it not in self._shards]
        )
        found: list[Extent | None] = []
        for shard, within in places:
            extent, index = self._shards[shard] or (None, None)
            offset, length = (_ABSENT, _ABSENT) if index is None else index[within].tolist()
            if not extent or offset == length == _ABSENT:
                found.append(None)
            elif length and offset + length <= (extent.length or 0):
                found.append(Extent(extent.source, extent.offset + offset, length))
            else:
                raise ValueError(f"the shard {self.array.key(shard)} places a chunk outside itself")
        return found

    def _read_indices(self, shards: Sequence[Shape]) -> None:
        layout = self.array.shards
        assert layout
        extents = dict(zip(shards, self._folder.find([*map(self.array.key, shards)]), strict=True))
        present = {shard: extent for shard, extent in extents.items() if extent}
        parts = []
        for shard, (source, offset, length) in present.items():
            self._checked(present[shard], self.array.key(shard), math.prod(layout.chunks))
            if (length or 0) < layout.index_bytes:
                raise ValueError(f"the shard {self.array.key(shard)} is cut short")
            skipped = 0 if layout.is_index_first else (length or 0) - layout.index_bytes
            parts.append(Extent(source, offset + skipped, layout.index_bytes))
        for (shard, extent), stored in zip(present.items(), self._folder.read(parts), strict=True):
            index, checksum = (stored[:-4], stored[-4:]) if layout.has_crc32c else (stored, None)
            if checksum and _native.crc32c(index) != int.from_bytes(checksum, "little"):
                raise ValueError(f"the index of the shard {self.array.key(shard)} is damaged")
            self._shards[shard] = (
                extent,
                np.frombuffer(index, layout.index_type).reshape(*layout.chunks, 2),
            )
        self._shards |= dict.fromkeys(extents.keys() - present.keys())
