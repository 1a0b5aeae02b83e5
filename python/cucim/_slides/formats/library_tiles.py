"""Levels whose pixels another library makes."""

import functools
import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.description import Size
from cucim._slides.slide import Stack
from cucim._slides.stores.opened_file import OpenedFile


def painted_plane(
    identity: str,
    tile: Size,
    samples: int,
    dtype: np.dtype[Any],
    paint: Callable[[int, int, int, int, int], NDArray[Any]],
    colour: _native.Colour = _native.Colour.AS_STORED,
) -> _native.Plane:
    """A plane of whose tile number n any part is ``paint(n, x, y, width, height)``."""
    dtype = dtype.newbyteorder("=")
    tiles = _native.painted_tiles(
        identity,
        tile,
        samples * dtype.itemsize,
        lambda *part: paint(*part).astype(dtype, copy=False).tobytes(),
    )
    return _native.Plane(tiles, dtype.str, samples, colour=colour)


def library_plane(
    identity: str,
    tile: Size,
    samples: int,
    dtype: np.dtype[Any],
    make: Callable[[int], NDArray[Any]],
    colour: _native.Colour = _native.Colour.AS_STORED,
) -> _native.Plane:
    """A plane whose tile number n is ``make(n)``."""

    def paint(number: int, x: int, y: int, width: int, height: int) -> NDArray[Any]:
        if (whole := make(number)).size != math.prod(tile) * samples:
            raise ValueError("it is not of the size that the file says")
        return whole.reshape(*tile[::-1], samples)[y : y + height, x : x + width]

    return painted_plane(identity, tile, samples, dtype, paint, colour)


def level_of_picture(name: str, stored: bytes) -> _native.Level:
    """A small picture in a file format of its own, such as a label. Only a read decodes it."""
    from PIL import Image

    def opened() -> Image.Image:
        return Image.open(io.BytesIO(stored), formats=["JPEG", "PNG", "BMP"])

    try:
        size = opened().size
    except (Image.DecompressionBombError, OSError) as error:
        raise ValueError(f"{name}: it cannot be decoded: {error}") from None
    decode = functools.cache(lambda number: np.asarray(opened().convert("RGB")))
    return _native.Level(name, size, size, 0, [library_plane("", size, 3, np.dtype("u1"), decode)])


def volume_stack(
    file: OpenedFile,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    read_slice: Callable[[int, int], NDArray[Any]],
) -> Stack:
    """The slices of an array of `shape` (T, Z, Y, X, C), which `read_slice(z, t)` gives."""
    duration, depth, height, width, samples = shape
    if dtype.kind not in "iuf" or min(shape) < 1:
        raise ValueError(f"{file.name}: a volume of {shape} samples of {dtype} is not supported")
    if math.prod(shape) * dtype.itemsize > _native.raster_limit():
        raise ValueError(
            f"{file.name}: a volume of {shape} exceeds the limit (CUCIM_MAX_RASTER_BYTES)"
        )

    def levels_at(z: int, t: int) -> list[_native.Level]:
        size = (width, height)
        plane = library_plane("", size, samples, dtype, lambda number: read_slice(z, t))
        level = _native.Level(f"{file.name}, slice {z}", size, size, 0, [plane])
        return [level.with_channels(range(samples))]

    return Stack(depth, duration, levels_at, is_volume=True)
