"""``write_pyramid``."""

import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cucim._slides.arguments import as_count
from cucim._slides.slide import pixel_sides
from cucim._writing.guard import guarding
from cucim._writing.picture import Picture, of_array, of_slide
from cucim._writing.tiff import write_tiff
from cucim.clara._image import CuImage, address_of, reader_of

_LARGEST_TILE = 8192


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
        if address := address_of(image):
            address.refuse_as_output(path)
        picture = of_slide(reader_of(image), workers, plane)
    elif plane:
        raise ValueError(f"there is no argument {next(iter(plane))!r} for an array")
    else:
        picture = guarding(path, image, of_array(image))
        labels = labels or picture.is_boolean
    picture = _overridden(picture, mpp, icc_profile, channel_names)
    write_tiff(path, picture, tile_size, compression, quality, labels, workers, progress)


def _overridden(
    picture: Picture, mpp: Any, icc_profile: bytes | None, names: Sequence[str] | None
) -> Picture:
    if mpp is not None:
        picture = replace(picture, pixel_size=pixel_sides(mpp))
    if names is not None:
        if len(names) != (count := len(picture.channel_names)):
            raise ValueError(f"there are {count} channel(s), but {len(names)} channel_names")
        picture = replace(picture, channel_names=tuple(names))
    return picture if icc_profile is None else replace(picture, icc_profile=icc_profile)
