"""What is to be written: an array or a slide, as bands of rows."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cucim._slides.description import Size, default_channel_names
from cucim._slides.exchange import to_numpy
from cucim._slides.reader import SlideReader

Rows = NDArray[Any]  # of shape (height, width, channels)

_USUAL_BAND_ROWS = 256
_MOST_BAND_ROWS = 1024


def fits_jpeg(dtype: DTypeLike, channel_names: Sequence[str]) -> bool:
    is_grey_or_rgb = len(channel_names) == 1 or tuple(channel_names) == tuple("RGB")
    return np.dtype(dtype) == np.uint8 and is_grey_or_rgb


@dataclass(frozen=True)
class Picture:
    size: Size
    dtype: np.dtype[Any]
    channel_names: tuple[str, ...]
    read: Callable[[int, int, int | None], Rows]  # given the top, the height and a channel or None
    band_rows: int = _USUAL_BAND_ROWS
    pixel_size: tuple[float, float] | None = None
    icc_profile: bytes | None = None
    is_boolean: bool = False  # before it became uint8

    @property
    def is_rgb(self) -> bool:
        is_named_so = self.channel_names in (tuple("RGB"), tuple("RGBA"))
        return is_named_so and self.dtype in (np.uint8, np.uint16)

    def bands(self, channel: int | None) -> Iterator[Rows]:
        """From top to bottom. Each is read while the one before is in use."""
        height = self.size[1]
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self.read, 0, min(self.band_rows, height), channel)
            for top in range(self.band_rows, height, self.band_rows):
                band = ahead.result()
                ahead = reader.submit(self.read, top, min(self.band_rows, height - top), channel)
                yield band
            yield ahead.result()


def of_slide(slide: SlideReader, workers: int, plane: dict[str, int]) -> Picture:
    described, stack = slide.described, slide.slide.stack
    named = {axis.upper() for axis in plane}
    unnamed = {it: n for it, n in (stack.lengths() if stack else {}).items() if it not in named}
    if lost := " and ".join(axis for axis, length in unnamed.items() if length > 1):
        if stack and stack.is_volume:
            raise ValueError(f"{described.path} is a volume; write_pyramid takes one {lost} of it")
        warnings.warn(f"only the usual {lost} of {described.path} is written", stacklevel=3)
    indices = slide.plane_indices({it: 0 for it, n in unnamed.items() if n == 1} | plane)
    width, height = described.level_sizes[0]
    names = described.stored_channel_names  # a plain read would turn grey into RGBA

    def read(top: int, rows: int, channel: int | None) -> Rows:
        channels = range(len(names)) if channel is None else channel
        view = slide.view(indices, None, channels=channels)
        pixels = view.reader(np.array([[0, top]]), (width, rows), workers=workers).next()
        assert pixels
        return to_numpy(pixels)[0]

    # Bands that end where the slide's tiles do, so that none is decoded twice.
    tile_rows = min(described.tile_sizes[0][1] or _MOST_BAND_ROWS, _MOST_BAND_ROWS)
    return Picture(
        (width, height),
        np.dtype(described.typestr),
        names,
        read,
        tile_rows * max(1, _USUAL_BAND_ROWS // tile_rows),
        described.pixel_size,
        slide.slide.icc_profile(),
    )


def _on_host(array: Any) -> NDArray[Any]:
    if hasattr(array, "__cuda_array_interface__"):
        import cupy

        return cupy.asnumpy(cupy.asarray(array))
    return np.asarray(array)


def of_array(array: Any) -> Picture:
    shape = tuple(getattr(array, "shape", ()))
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(
            f"an image must be an array of (height, width) or (height, width, channels), "
            f"not {type(array).__name__} of shape {shape}"
        )
    given = _on_host(array[:1, :1]).dtype
    if given.kind not in "biuf" or given.itemsize > 8:
        raise ValueError(f"samples of type {given} cannot be written")
    dtype = np.dtype(np.uint8) if given.kind == "b" else given.newbyteorder("=")

    def read(top: int, rows: int, channel: int | None) -> Rows:
        band = array[top : top + rows]
        pixels = _on_host(band if channel is None else band[..., channel])
        return np.atleast_3d(pixels).astype(dtype, copy=False)

    names = default_channel_names(shape[2] if len(shape) == 3 else 1)
    return Picture((shape[1], shape[0]), dtype, names, read, is_boolean=given.kind == "b")
