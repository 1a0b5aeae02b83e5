"""From the frames of the files that make one level of a DICOM slide, to planes of tiles."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.formats.dicom.decoding import decode_frame
from cucim._slides.formats.dicom.frame_groups import Place
from cucim._slides.formats.dicom.instance import Instance, first_item
from cucim._slides.formats.library_tiles import library_plane

_ABSENT = -1
_COLOURS = {
    "MONOCHROME1": _native.Colour.INVERTED,
    "YBR_FULL": _native.Colour.YCBCR,
    "YBR_FULL_422": _native.Colour.YCBCR,
    **dict.fromkeys(["MONOCHROME2", "RGB", "YBR_ICT", "YBR_RCT", "XYB"], _native.Colour.AS_STORED),
}


def _in_order(parts: list[Instance]) -> list[Instance]:
    """The parts of a concatenation, which must all be there. Of copies, the longest is taken."""
    by_length = sorted(parts, key=lambda it: it.file.source.size)
    numbered = {int(it.header.get("InConcatenationNumber") or 1): it for it in by_length}
    first = numbered[min(numbered)]
    is_split = bool(first.header.get("ConcatenationUID"))
    is_sparse = first.header.get("DimensionOrganizationType") != "TILED_FULL" and first.places
    # A concatenation has two parts at least. In a full tiling, the count of frames tells more.
    least = int(
        first.header.get("InConcatenationTotalNumber") or 1 + (is_split and bool(is_sparse))
    )
    if len(numbered) < least or sorted(numbered) != list(range(1, len(numbered) + 1)):
        missing = min(set(range(1, len(numbered) + 2)) - numbered.keys())
        raise ValueError(
            f"{first.file.name}: its level has other files too, and part {missing} is missing; "
            "open their folder, once it is whole"
        )
    return [numbered[n] for n in sorted(numbered)]


def _path_names(header: Any) -> list[str | None]:
    """A header may list the paths of the whole slide, and name the one that its file has."""
    shared = first_item(header, "SharedFunctionalGroupsSequence")
    named = first_item(shared, "OpticalPathIdentificationSequence").get("OpticalPathIdentifier")
    listed = [it.get("OpticalPathIdentifier") for it in header.get("OpticalPathSequence") or [{}]]
    has_all = int(header.get("NumberOfOpticalPaths") or 1) == len(listed)
    return [named] if named and not has_all else listed


def _ranks_in_groups(groups: NDArray[Any], values: NDArray[Any]) -> NDArray[np.int64]:
    order = np.lexsort((values, groups))
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _focal_planes(
    spots: NDArray[Any], heights: NDArray[Any], stated_depth: int
) -> NDArray[np.int64]:
    """The plane of each frame. Frames share a spot if they have the same tile and optical path."""
    distinct, by_height = np.unique(heights, return_inverse=True)
    counts = np.unique(spots, return_counts=True)[1]
    most = int(counts.max(initial=1))
    is_unique = len(np.unique(spots * len(distinct) + by_height)) == len(spots)
    if is_unique and len(distinct) <= max(most, stated_depth):
        return by_height
    # The heights follow a focus map, so only their order at each spot counts.
    if most == 1 and stated_depth <= 1:
        return np.zeros(len(spots), np.int64)
    if (counts == most).all() and (most == stated_depth or (is_unique and not stated_depth)):
        return _ranks_in_groups(spots, heights)
    raise ValueError("the heights of its frames do not tell which focal plane each belongs to")


class Tiling:
    """One instance, or the several that a concatenation splits it into."""

    def __init__(self, parts: list[Instance]) -> None:
        self._parts = _in_order(parts)
        self.first = self._parts[0]
        header, frame_size = self.first.header, self.first.frame_size
        self._ends = np.cumsum([part.frame_count for part in self._parts])
        self.byte_count = sum(part.file.source.size for part in self._parts)
        sides = (header.get(f"TotalPixelMatrix{it}") for it in ("Columns", "Rows"))
        width, height = (
            it or own * (self._ends[-1] == 1) for it, own in zip(sides, frame_size, strict=True)
        )
        self.size = int(width), int(height)
        if min(*self.size, *frame_size) < 1:
            raise ValueError("it does not give the size of its image and of its frames")
        self._across, self._down = (-(-a // b) for a, b in zip(self.size, frame_size, strict=True))
        self.paths = _path_names(header)
        places = [place for part in self._parts for place in part.places]
        is_full = header.get("DimensionOrganizationType") == "TILED_FULL"
        self._is_full = is_full or all(place.x is None for place in places)
        stated = int(header.get("TotalPixelMatrixFocalPlanes") or 0)
        # Of each focal plane, in micrometres, where the header says.
        self.heights = (
            self._lay_out_fully(stated) if self._is_full else self._lay_out(places, stated)
        )

    def _lay_out_fully(self, stated_depth: int) -> list[float | None]:
        header, in_plane = self.first.header, self._across * self._down * len(self.paths)
        depth = stated_depth or max(1, int(self._ends[-1]) // in_plane)
        if (
            header.get("DimensionOrganizationType") == "TILED_SPARSE"
            and self._ends[-1] != depth * in_plane
        ):
            raise ValueError("its tiling is sparse, but it does not say where its frames lie")
        if self._ends[-1] < depth * in_plane:
            raise ValueError(
                f"{self.first.file.name}: it needs {depth * in_plane} frames, "
                f"and has {self._ends[-1]}"
            )
        shared = first_item(header, "SharedFunctionalGroupsSequence")
        holders = (
            first_item(header, "TotalPixelMatrixOriginSequence"),
            first_item(shared, "PlanePositionSlideSequence"),
        )
        said = [it.get("ZOffsetInSlideCoordinateSystem") for it in holders]
        said += [place.height for place in self.first.places[:1]]
        return [next((float(it) for it in said if it is not None), None), *[None] * (depth - 1)]

    def _lay_out(self, places: list[Place], stated_depth: int) -> list[float | None]:
        """Finds the optical path, focal plane and tile of each frame that the header places."""
        if len(places) != self._ends[-1] or any(it.x is None or it.y is None for it in places):
            raise ValueError("it does not say where each of its frames lies")
        cells, offsets = np.divmod(np.array([(it.x, it.y) for it in places]), self.first.frame_size)
        if offsets.any():
            raise ValueError("frames that do not lie on one grid are not supported")
        if named := {it.optical_path for it in places} - {None}:
            self.paths = (
                [it for it in self.paths if it in named] if len(self.paths) > 1 else self.paths
            )
        numbers = {name: n for n, name in enumerate(self.paths)}
        paths = np.array([numbers[it.optical_path] if len(numbers) > 1 else 0 for it in places])
        (frames,) = np.nonzero(((cells >= 0) & (cells < (self._across, self._down))).all(axis=1))
        paths, tiles = paths[frames], cells[frames] @ (1, self._across)
        heights = np.array([it.height or 0.0 for it in places])[frames]
        planes = _focal_planes(tiles * len(self.paths) + paths, heights, stated_depth)
        self._places = frames, paths, planes, tiles
        has_heights = places[0].height is not None
        depth = int(planes.max(initial=0)) + 1
        medians = (float(np.median(heights[planes == z])) for z in range(depth))
        return list(medians) if has_heights and len(frames) else [None] * depth

    @property
    def depth(self) -> int:
        return len(self.heights)

    def _frames(self, path: int, z: int) -> NDArray[np.int64]:
        """The frame of each tile."""
        count = self._across * self._down
        if self._is_full:
            return (path * self.depth + z) * count + np.arange(count)
        frames = np.full(count, _ABSENT)
        placed, paths, planes, tiles = self._places
        chosen = (paths == path) & (planes == z)
        frames[tiles[chosen]] = placed[chosen]
        return frames

    def _find(self, frame: int) -> tuple[Instance, int]:
        part = int(np.searchsorted(self._ends, frame, "right"))
        return self._parts[part], int(frame - self._ends[part] + self._parts[part].frame_count)

    def _stored_tiles(self, path: int, z: int) -> _native.TileStore:
        frames, source = self._frames(path, z), self.first.source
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
            return [(instance.source, *piece) for piece in instance.pieces_of(frame)]

        return _native.callback_tiles(
            "",
            lambda tile: sum(length for _, _, length in pieces(tile)),
            lambda tile: b"".join(it.read(at, length) for it, at, length in pieces(tile)),
        )

    def _decoded_plane(self, identity: str, path: int, z: int, fill: int) -> _native.Plane:
        size, samples = self.first.frame_size, self.first.samples
        is_inverted = self.first.photometric == "MONOCHROME1" and self.first.dtype.kind == "u"
        blank = np.iinfo(self.first.dtype).max if is_inverted else 0  # so that it comes out as fill
        frames = functools.cache(lambda: self._frames(path, z))

        def decode(tile: int) -> NDArray[Any]:
            if frames()[tile] == _ABSENT:
                return np.full((*size, samples), fill ^ blank)
            instance, frame = self._find(frames()[tile])
            return decode_frame(instance, frame)

        colour = _native.Colour.INVERTED if is_inverted else _native.Colour.AS_STORED
        return library_plane(identity, size, samples, self.first.dtype, decode, colour)

    def plane(self, path: int, z: int, fill: int) -> _native.Plane:
        first, photometric = self.first, self.first.photometric
        if photometric not in _COLOURS:
            raise ValueError(f"{first.file.name}: the colour space {photometric} is not supported")
        identity = f"{[part.file.source.identity for part in self._parts]}/{path}.{z}"
        if first.compression is None:
            return self._decoded_plane(identity, path, z, fill)
        is_halved = first.compression == 1 and photometric == "YBR_FULL_422"
        return _native.Plane(
            _native.later_tiles(identity, lambda: self._stored_tiles(path, z)),
            first.dtype.str,
            first.samples,
            first.compression,
            _COLOURS[photometric],
            chroma_block=(2 if is_halved else 1, 1),
        )
