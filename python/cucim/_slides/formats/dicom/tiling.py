"""From the frames of the files that make one level of a DICOM slide, to planes of tiles."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.formats.dicom.instance import Instance
from cucim._slides.formats.library_tiles import library_plane

_ABSENT = -1
_COLOURS = {
    "MONOCHROME1": _native.Colour.INVERTED,
    "YBR_FULL": _native.Colour.YCBCR,
    "YBR_FULL_422": _native.Colour.YCBCR,
    **dict.fromkeys(["MONOCHROME2", "RGB", "YBR_ICT", "YBR_RCT", "XYB"], _native.Colour.PLAIN),
}


class Tiling:
    """One instance, or the several that a concatenation splits it into."""

    def __init__(self, parts: list[Instance]) -> None:
        self._parts = sorted(parts, key=lambda it: it.header.get("InConcatenationNumber") or 0)
        self.first = self._parts[0]
        header = self.first.header
        if len(parts) < (header.get("InConcatenationTotalNumber") or 1):
            raise ValueError(
                f"{self.first.file.name}: its level has other files too; open their folder"
            )
        self.size = int(header.TotalPixelMatrixColumns), int(header.TotalPixelMatrixRows)
        self.depth = int(header.get("TotalPixelMatrixFocalPlanes") or 1)
        self.paths = [
            it.get("OpticalPathIdentifier") for it in header.get("OpticalPathSequence") or [{}]
        ]
        self._across, self._down = (
            -(-a // b) for a, b in zip(self.size, self.first.frame_size, strict=True)
        )
        self._ends = np.cumsum([part.frame_count for part in self._parts])
        self._is_full = (
            header.get("DimensionOrganizationType") == "TILED_FULL"
            or "PerFrameFunctionalGroupsSequence" not in header
        )
        needed = self._across * self._down * self.depth * len(self.paths)
        if self._is_full and self._ends[-1] < needed:
            raise ValueError(
                f"{self.first.file.name}: it needs {needed} frames, and has {self._ends[-1]}"
            )

    @functools.cached_property
    def _places(self) -> NDArray[np.int64]:
        """The optical path, focal plane and tile of each frame, where the header lists them."""
        places = []
        for group in (
            it for part in self._parts for it in part.header.PerFrameFunctionalGroupsSequence
        ):
            position = group.PlanePositionSlideSequence[0]
            column, x_left = divmod(
                position.ColumnPositionInTotalImagePixelMatrix - 1, self.first.frame_size[0]
            )
            row, y_left = divmod(
                position.RowPositionInTotalImagePixelMatrix - 1, self.first.frame_size[1]
            )
            if x_left or y_left:
                raise ValueError("frames that do not lie on one grid are not supported")
            named = (group.get("OpticalPathIdentificationSequence") or [{}])[0]
            path = (
                self.paths.index(named.get("OpticalPathIdentifier")) if len(self.paths) > 1 else 0
            )
            height = float(position.ZOffsetInSlideCoordinateSystem) if self.depth > 1 else 0.0
            is_inside = 0 <= column < self._across and 0 <= row < self._down
            places.append((path if is_inside else _ABSENT, height, row * self._across + column))
        paths, heights, tiles = np.array(places).T
        return np.array([paths, np.unique(heights, return_inverse=True)[1], tiles], np.int64)

    def _frames(self, path: int, z: int) -> NDArray[np.int64]:
        """The frame of each tile."""
        count = self._across * self._down
        if self._is_full:
            return (path * self.depth + z) * count + np.arange(count)
        frames = np.full(count, _ABSENT)
        paths, planes, tiles = self._places
        (chosen,) = np.nonzero((paths == path) & (planes == z))
        frames[tiles[chosen]] = chosen
        return frames

    def _find(self, frame: int) -> tuple[Instance, int]:
        part = int(np.searchsorted(self._ends, frame, "right"))
        return self._parts[part], int(frame - self._ends[part] + self._parts[part].frame_count)

    def _stored_tiles(self, path: int, z: int) -> _native.TileStore:
        frames, source = self._frames(path, z), self.first.file.source
        offsets, lengths, firsts = self.first.fragments
        if len(self._parts) == 1 and (np.diff(firsts) == 1).all():
            # A frame that the file lacks is placed beyond its end, where reading it raises.
            known = np.minimum(frames, len(offsets))
            counts = np.where(frames == _ABSENT, 0, np.append(lengths, 1)[known])
            return _native.listed_tiles(source, np.append(offsets, source.size)[known], counts)

        def pieces(tile: int) -> list[tuple[_native.Source, int, int]]:
            if frames[tile] == _ABSENT:
                return []
            instance, frame = self._find(frames[tile])
            return [(instance.file.source, *piece) for piece in instance.pieces_of(frame)]

        return _native.callback_tiles(
            "",
            lambda tile: sum(length for _, _, length in pieces(tile)),
            lambda tile: b"".join(it.read(at, length) for it, at, length in pieces(tile)),
        )

    def _decoded_plane(self, identity: str, path: int, z: int, fill: int) -> _native.Plane:
        size, samples = self.first.frame_size, self.first.header.SamplesPerPixel
        frames = functools.cache(lambda: self._frames(path, z))

        def decode(tile: int) -> NDArray[Any]:
            if frames()[tile] == _ABSENT:
                return np.full((*size, samples), fill)
            instance, frame = self._find(frames()[tile])
            return instance.decode_frame(frame)

        return library_plane(identity, size, samples, self.first.dtype, decode)

    def plane(self, path: int, z: int, fill: int) -> _native.Plane:
        first, photometric = self.first, self.first.header.PhotometricInterpretation
        if photometric not in _COLOURS:
            raise ValueError(f"{first.file.name}: the colour space {photometric} is not supported")
        identity = f"{[part.file.source.identity for part in self._parts]}/{path}.{z}"
        if first.compression is None:
            return self._decoded_plane(identity, path, z, fill)
        is_halved = first.compression == 1 and photometric == "YBR_FULL_422"
        return _native.Plane(
            _native.later_tiles(identity, lambda: self._stored_tiles(path, z)),
            first.dtype.str,
            first.header.SamplesPerPixel,
            first.compression,
            _COLOURS[photometric],
            chroma_block=(2 if is_halved else 1, 1),
        )
