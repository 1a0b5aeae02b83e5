"""What is to be written: an array or a slide, as bands of rows."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cucim import _native
from cucim._slides.description import Colour, Size, Spacing, default_channel_names
from cucim._slides.exchange import to_numpy
from cucim._slides.reader import SlideReader
from cucim._slides.view import View
from cucim._warnings import warn

Rows = NDArray[Any]  # of shape (height, width, channels)

_USUAL_BAND_ROWS = 256
_MOST_BAND_ROWS = 1024


class Page(NamedTuple):
    """One focal plane at one time: all its channels, or one."""

    t: int = 0
    z: int = 0
    channel: int | None = None


class Band(NamedTuple):
    page: Page
    level: int
    top: int
    rows: int


def fits_jpeg(dtype: DTypeLike, channel_names: Sequence[str]) -> bool:
    is_grey_or_rgb = len(channel_names) == 1 or tuple(channel_names) == tuple("RGB")
    return np.dtype(dtype) == np.uint8 and is_grey_or_rgb


@dataclass(frozen=True)
class Picture:
    size: Size
    dtype: np.dtype[Any]
    channel_names: tuple[str, ...]
    read: Callable[[Band, int | None], _native.Pixels]  # onto that GPU, or the host
    band_rows: int = _USUAL_BAND_ROWS
    pixel_size: tuple[float, float] | None = None
    icc_profile: bytes | None = None
    is_boolean: bool = False  # before it became uint8
    depth: int = 1
    duration: int = 1
    spacings: Mapping[str, Spacing] = field(default_factory=dict)  # of Z and T
    magnification: float | None = None
    channel_colours: Sequence[Colour | None] = ()
    associated: Mapping[str, Callable[[], "Picture"]] = field(default_factory=dict)
    # A slide's levels for a page, each with its downsample.
    stored_levels: Callable[[Page], list[tuple[_native.Level, float]]] | None = None

    @property
    def is_rgb(self) -> bool:
        is_named_so = self.channel_names in (tuple("RGB"), tuple("RGBA"))
        return is_named_so and self.dtype in (np.uint8, np.uint16)

    def whole(self) -> Rows:
        return to_numpy(self.read(Band(Page(), 0, 0, self.size[1]), None))[0]


def _kept_axes(slide: SlideReader, named: set[str], holds: str) -> dict[str, int]:
    """The lengths of the axes that are written whole."""
    path, stack = slide.described.path, slide.slide.stack
    unnamed = {it: n for it, n in (stack.lengths() if stack else {}).items() if it not in named}
    if lost := " and ".join(it for it, length in unnamed.items() if length > 1 and it not in holds):
        if stack and stack.is_volume:
            raise ValueError(f"{path} is a volume; this format takes one {lost} of it")
        warn(f"only the usual {lost} of {path} is written; OME-TIFF and OME-Zarr keep all")
    return {it: length for it, length in unnamed.items() if length == 1 or it in holds}


def of_slide(slide: SlideReader, workers: int, plane: dict[str, int], holds: str = "") -> Picture:
    """`holds` has the letters of the axes that the output can hold."""
    described, named = slide.described, slide.plane_indices(plane)
    kept, names = _kept_axes(slide, set(named), holds), described.stored_channel_names

    def indices(page: Page) -> dict[str, int]:
        return {axis: page.z if axis == "Z" else page.t for axis in kept} | named

    def view(page: Page, level: int, gpu: int | None = None) -> View:
        # A read that names no channels would turn grey into RGBA.
        channels = range(len(names)) if page.channel is None else page.channel
        return slide.view(indices(page), gpu, level, channels=channels)

    def read(band: Band, gpu: int | None) -> _native.Pixels:
        level, corner = view(band.page, band.level).level, np.array([[0, band.top]])
        size = level.size[0], band.rows
        pixels = _native.Reader(level, corner, size, gpu, workers=workers).next()
        assert pixels
        return pixels

    def stored_levels(page: Page) -> list[tuple[_native.Level, float]]:
        numbers = range(len(slide.levels_at(indices(page))))
        return [(view(page, n).level, described.downsamples[n]) for n in numbers]

    def side_picture(name: str) -> Picture:
        return of_slide(slide.side_image(name), workers, {})

    # Bands that end where the slide's tiles do, so that none is decoded twice.
    tile_rows = min(described.tile_sizes[0][1] or _MOST_BAND_ROWS, _MOST_BAND_ROWS)
    return Picture(
        described.level_sizes[0],
        np.dtype(described.typestr),
        names,
        read,
        tile_rows * max(1, _USUAL_BAND_ROWS // tile_rows),
        described.pixel_size,
        slide.slide.icc_profile(),
        depth=kept.get("Z", 1),
        duration=kept.get("T", 1),
        spacings={axis: it for axis in kept if (it := described.spacings.get(axis)) and it.unit},
        magnification=described.magnification,
        channel_colours=[dict(described.channel_colours).get(name) for name in names],
        associated={
            name: functools.partial(side_picture, name)
            for name in sorted(described.associated_images)
        },
        stored_levels=stored_levels,
    )


def _on_host(array: Any) -> NDArray[Any]:
    if hasattr(array, "__cuda_array_interface__"):
        import cupy

        return cupy.asnumpy(cupy.asarray(array))
    return np.asarray(array)


def _bytes_on_gpu(array: Any, gpu: int) -> _native.Pixels:
    import cupy

    rows = cupy.ascontiguousarray(cupy.asarray(array), np.uint8)
    height, width, channels = (*rows.shape, 1)[:3]
    pixels = _native.borrow_from_gpu(rows, rows.data.ptr, (1, height, width, channels))
    return pixels if pixels.device == gpu else pixels.copy_to(gpu)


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

    def read(band: Band, gpu: int | None) -> _native.Pixels:
        rows = array[band.top : band.top + band.rows]
        if band.page.channel is not None and len(shape) == 3:
            rows = rows[..., band.page.channel]
        if gpu is not None and hasattr(rows, "__cuda_array_interface__"):
            return _bytes_on_gpu(rows, gpu)
        pixels = _native.Pixels(np.require(np.atleast_3d(_on_host(rows))[None], dtype, ["C", "W"]))
        return pixels if gpu is None else pixels.copy_to(gpu)

    names = default_channel_names(shape[2] if len(shape) == 3 else 1)
    return Picture((shape[1], shape[0]), dtype, names, read, is_boolean=given.kind == "b")
