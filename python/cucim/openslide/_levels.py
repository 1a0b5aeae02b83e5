"""The levels that OpenSlide lists for a slide, and how each is read from those that are stored."""

import itertools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cucim._native import Directory, Filter, TileCache
from cucim._slides.description import Size
from cucim._slides.exchange import to_numpy
from cucim._slides.formats.tiff_tags import Tag, size_of
from cucim._slides.reader import SlideReader
from cucim._slides.view import View

GENERIC_FORMATS = ("generic-tiff", "ome-tiff", "qptiff")  # all one to OpenSlide

_JPEG_REDUCTIONS = (2, 4, 8)
_FINEST_SHIFT = 1 / 256  # of a pixel


class _Span(NamedTuple):
    """A part of a region along one axis."""

    origin: float  # in the level's pixels
    start: int  # in the region
    length: int
    coverage: float = 1


class Level(NamedTuple):
    size: Size
    downsample: float
    view: View  # of a stored level, in that level's own pixels
    reduction: int = 1  # of the stored level

    def read(self, location: tuple[int, int], size: Size, cache: TileCache | None) -> Image.Image:
        """In RGBA, and transparent where the slide does not reach."""
        columns, rows = map(self._spans, location, size, self.size)
        if [it.length for it in columns + rows] == [*size] and len(columns) == 1:
            return self._piece(columns[0], rows[0], cache)
        picture = Image.new("RGBA", size)
        for across, down in itertools.product(columns, rows):
            picture.paste(self._piece(across, down, cache), (across.start, down.start))
        return picture

    def _spans(self, location: int, length: int, side: int) -> list[_Span]:
        """What lies in the level, and then a last pixel that the level covers in part."""
        origin = location / self.downsample
        # OpenSlide moves by whole pixels what starts outside, and so it places Leica's regions.
        if origin < 0 or self.view.level.is_mosaic:
            origin = math.trunc(origin)
        elif abs(origin - round(origin)) <= _FINEST_SHIFT:
            origin = round(origin)
        start, (end, coverage) = int(max(0, -origin)), divmod(side - origin, 1)
        inner = _Span(origin + start, start, min(int(end), length) - start)
        last = _Span(side - 1, int(end), int(0 <= end < length and coverage > 0), coverage)
        return [it for it in (inner, last) if it.length > 0]

    def _piece(self, across: _Span, down: _Span, cache: TileCache | None) -> Image.Image:
        view, step, size = self.view, self.reduction, (across.length, down.length)
        exact = across.origin * step, down.origin * step
        corner = round(exact[0]), round(exact[1])
        if step > 1:
            view, exact = replace(view, step=(step, step), filter=Filter.AREA), corner
        elif exact != corner:
            view = replace(view, step=(1, 1))  # between pixels, it interpolates
        pixels = view.reader(np.array([exact]), size, cache=cache).next()
        assert pixels
        picture = as_rgba(to_numpy(pixels)[0])
        if (coverage := across.coverage * down.coverage) < 1:
            picture.putalpha(picture.getchannel("A").point(lambda it: round(it * coverage)))
        for gap in view.level.gaps_in(corner, (size[0] * step, size[1] * step)):
            left, top, width, height = (round(it / step) for it in gap)
            picture.paste((0, 0, 0, 0), (left, top, left + width, top + height))
        return picture


def as_rgba(pixels: NDArray[Any]) -> Image.Image:
    pixels = (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    if picture.mode == "RGB":
        picture.putalpha(255)  # in place, and so three times as fast as converting
        return picture
    return picture.convert("RGBA")


def list_levels(reader: SlideReader, directories: list[Directory]) -> list[Level]:
    described = reader.described
    width, height = described.level_sizes[0]
    is_colour = described.shape[-1] in (3, 4) and (
        described.may_be_bright_field or described.is_grey_as_rgba
    )
    levels = {}
    for number, size in enumerate(described.level_sizes):
        view = reader.view({}, None, number, channels=None if is_colour else 0)
        downsample = described.stated_downsample(number) or (width / size[0] + height / size[1]) / 2
        levels[size] = Level(size, downsample, replace(view, downsample=(1.0, 1.0)))
    if described.format == "hamamatsu":
        levels = _between(list(levels.values())) | levels
    if described.format in GENERIC_FORMATS and directories and Tag.TILE_WIDTH in directories[0]:
        # OpenSlide takes only those that are flagged as reduced, and does not look in SubIFDs.
        flagged = {size_of(it) for it in directories if (it.integer(Tag.SUBFILE_TYPE) or 0) & 1}
        levels = {size: it for size, it in levels.items() if size in flagged or it.downsample == 1}
    return sorted(levels.values(), key=lambda it: it.downsample)


def _between(stored: list[Level]) -> dict[Size, Level]:
    """NDPI stores every second level or fewer, and OpenSlide adds those that JPEG can scale to."""
    width, height = stored[0].size
    found = {}
    for level in stored:
        for reduction in _JPEG_REDUCTIONS:
            if not any(side % reduction for side in level.view.level.decoded_size):
                size = level.size[0] // reduction, level.size[1] // reduction
                downsample = (width / size[0] + height / size[1]) / 2
                found[size] = Level(size, downsample, level.view, reduction)
    return found
