"""``write_pyramid``."""

import contextlib
import math
import operator
import os
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile

from cucim._files import atomic_path
from cucim.clara._arguments import as_count
from cucim.clara._description import Size
from cucim.clara._formats.slide import positive_number
from cucim.clara._image import CuImage
from cucim.clara._writing import compression as compressions
from cucim.clara._writing import levels
from cucim.clara._writing.picture import Picture, of_array, of_slide

_LARGEST_TILE = 8192
_MICRONS_IN_CENTIMETRE = 1e4
_OME_SUFFIXES = (".ome.tif", ".ome.tiff", ".ome.btf")


def write_pyramid(
    path: str | os.PathLike[str],
    image: Any,
    *,
    tile_size: int = 256,
    compression: str | None = "auto",
    quality: int = 90,
    labels: bool = False,
    mpp: float | tuple[float, float] | None = None,
    icc_profile: bytes | None = None,
    channel_names: Sequence[str] | None = None,
    num_workers: int = 0,
    progress: Callable[[float], object] | None = None,
    **plane: int,
) -> None:
    """Write an array or a slide as a tiled pyramid, holding only a few rows of tiles in memory.

    The file appears under its name only once it is complete.

    Parameters
    ----------
    path
        A name that ends in ``.ome.tif`` or ``.ome.tiff`` gives OME-TIFF; any other, plain BigTIFF.
    image
        A ``CuImage`` or its path; or an array of (height, width) or (height, width, channels)
        that can be sliced, such as NumPy's, CuPy's or Dask's.
    tile_size
        A multiple of 16. Levels halve until one would be smaller than a tile.
    compression, quality
        ``"jpeg"`` at `quality`, ``"deflate"``, ``"zstd"`` or None. ``"auto"`` is JPEG for 8-bit
        RGB, and Deflate for all else.
    labels
        Whether smaller levels pick the nearest pixel, instead of averaging. Booleans always do.
    mpp, icc_profile, channel_names
        The pixel size in micrometres, the colour profile and, for OME-TIFF, a name for each
        channel. A slide's own are kept unless these are given.
    num_workers
        The threads that encode. With 0, as many as the machine allows.
    progress
        Called now and then with the fraction that is done.
    **plane
        ``Z`` and ``T`` choose a focal plane and a time point of a slide.
    """
    if operator.index(tile_size) % 16 or not 0 < tile_size <= _LARGEST_TILE:
        raise ValueError(
            f"the tile size must be a multiple of 16 up to {_LARGEST_TILE}, not {tile_size}"
        )
    path, workers = Path(path), as_count("num_workers", num_workers)
    if isinstance(image, str | bytes | os.PathLike):
        image = CuImage(image)
    if isinstance(image, CuImage):
        if path.exists() and os.path.exists(image.path) and path.samefile(image.path):
            raise ValueError(f"{path} is the slide itself; choose another output")
        picture = of_slide(image, workers, plane)
    elif plane:
        raise ValueError(f"there is no argument {next(iter(plane))!r} for an array")
    else:
        picture, labels = of_array(image), labels or image.dtype == np.bool_
    picture = _overridden(picture, mpp, icc_profile, channel_names)
    encode, tags = compressions.choose(compression, picture, quality, labels)
    halve = levels.halve_by_picking if labels else levels.halve_by_averaging
    is_ome = path.name.lower().endswith(_OME_SUFFIXES)
    with (
        atomic_path(path) as draft,
        draft.open("wb") as file,
        ThreadPoolExecutor(workers or len(os.sched_getaffinity(0))) as pool,
    ):
        method = levels.Method(tile_size, encode, halve, pool)
        _write(file, picture, method, tags, is_ome, progress or (lambda fraction: None))
        file.flush()
        os.fsync(file.fileno())


def _overridden(
    picture: Picture, mpp: Any, icc_profile: bytes | None, names: Sequence[str] | None
) -> Picture:
    if mpp is not None:
        sides = [positive_number(side) or 0.0 for side in np.ravel(mpp)]
        if len(sides) not in (1, 2) or not all(sides):
            raise ValueError(f"mpp must be a positive number, or one for x and one for y: {mpp}")
        picture = replace(picture, pixel_size=(sides[0], sides[-1]))
    if names is not None:
        if len(names) != (count := len(picture.channel_names)):
            raise ValueError(f"there are {count} channel(s), but {len(names)} channel_names")
        picture = replace(picture, channel_names=tuple(names))
    return picture if icc_profile is None else replace(picture, icc_profile=icc_profile)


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
