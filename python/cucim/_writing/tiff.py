"""A picture as a pyramid in BigTIFF or OME-TIFF."""

import contextlib
import math
import os
import re
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import tifffile

from cucim._files import atomic_path
from cucim._slides.description import Size
from cucim._writing import compression as compressions
from cucim._writing import levels
from cucim._writing.picture import Picture

_MICRONS_IN_CENTIMETRE = 1e4
_NOT_IN_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")
_OME_SUFFIXES = (".ome.tif", ".ome.tiff", ".ome.btf")


def write_tiff(
    path: Path,
    picture: Picture,
    tile_size: int,
    compression: str | None,
    quality: int,
    labels: bool,
    workers: int,
    progress: Callable[[float], object] | None,
) -> None:
    encode, tags = compressions.choose(compression, picture, quality, labels)
    halve = levels.halve_by_picking if labels else levels.halve_by_averaging
    is_ome = path.name.lower().endswith(_OME_SUFFIXES)
    if is_ome:
        _check_fits_ome(picture)
    with (
        atomic_path(path) as draft,
        draft.open("wb") as file,
        ThreadPoolExecutor(workers or len(os.sched_getaffinity(0))) as pool,
    ):
        method = levels.Method(tile_size, encode, halve, pool)
        _write(file, picture, method, tags, is_ome, progress or (lambda fraction: None))
        file.flush()
        os.fsync(file.fileno())


def _check_fits_ome(picture: Picture) -> None:
    if picture.dtype.name in ("float16", "int64", "uint64"):
        raise ValueError(
            f"OME-TIFF has no samples of {picture.dtype}; convert them, or write plain TIFF"
        )
    for name in picture.channel_names:
        if _NOT_IN_XML.search(name):
            raise ValueError(f"the channel name {name!r} has a character that XML cannot hold")


class _Spool:
    """Encoded tiles that wait on disk for their turn, since a TIFF is written level by level."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lengths: list[int] = []

    def extend(self, tiles: list[bytes]) -> None:
        self._file.writelines(tiles)
        self._lengths += map(len, tiles)

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        return map(self._file.read, self._lengths)


def _write(
    file: IO[bytes],
    picture: Picture,
    method: levels.Method,
    compression_tags: dict[str, Any],
    is_ome: bool,
    progress: Callable[[float], object],
) -> None:
    sizes = levels.level_sizes(picture.size, method.tile)
    count = len(picture.channel_names)
    # Viewers expect OME-TIFF to keep each channel but those of RGB in a page of its own.
    is_paged = is_ome and count > 1 and not picture.is_rgb
    passes: Sequence[int | None] = range(count) if is_paged else [None]

    def largest_level(spools: list[_Spool]) -> Generator[bytes]:
        done, rows = 0, len(passes) * math.ceil(picture.size[1] / method.tile)
        for channel in passes:
            tiler = levels.Tiler(sizes, method)
            for band in picture.bands(channel):
                # All that a band completes comes first: tifffile stops asking at its last tile.
                ready = []
                for level, tiles in tiler.add(band):
                    if level:
                        spools[level - 1].extend(tiles)
                    else:
                        ready += tiles
                        done += 1
                progress(done / rows)
                yield from ready

    with contextlib.ExitStack() as stack:
        folder = os.path.dirname(file.name)
        spools = [
            _Spool(stack.enter_context(tempfile.TemporaryFile(dir=folder))) for _ in sizes[1:]
        ]
        largest = stack.enter_context(contextlib.closing(largest_level(spools)))
        writer = stack.enter_context(tifffile.TiffWriter(file, bigtiff=True, ome=is_ome))
        for level, size in enumerate(sizes):
            tags = _level_tags(picture, level, size, is_paged) | compression_tags
            if is_ome and level == 0:
                tags |= {"subifds": len(spools), "metadata": _ome_metadata(picture, is_paged)}
            tiles = iter(spools[level - 1]) if level else largest
            writer.write(tiles, tile=(method.tile, method.tile), **tags)


def _level_tags(picture: Picture, level: int, size: Size, is_paged: bool) -> dict[str, Any]:
    count, shape = len(picture.channel_names), size[::-1]
    tags: dict[str, Any] = {
        "shape": shape,
        "dtype": picture.dtype,
        "photometric": "rgb" if picture.is_rgb else "minisblack",
        "subfiletype": int(level > 0),
        "software": "anyCIM",
        "metadata": None,
        "iccprofile": None if level else picture.icc_profile,
    }
    if is_paged:
        tags["shape"] = (count, *shape)
    elif count > 1:
        tags |= {"shape": (*shape, count), "planarconfig": "contig"}
    if picture.pixel_size:
        resolution = [_MICRONS_IN_CENTIMETRE / side / 2**level for side in picture.pixel_size]
        tags |= {"resolution": tuple(resolution), "resolutionunit": "centimeter"}
    return tags


def _ome_metadata(picture: Picture, is_paged: bool) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": "YXS" if picture.is_rgb else "CYX" if is_paged else "YX"}
    if not picture.is_rgb:
        metadata["Channel"] = {"Name": list(picture.channel_names)}
    if picture.pixel_size:
        metadata["PhysicalSizeX"], metadata["PhysicalSizeY"] = picture.pixel_size
    return metadata
