"""The levels that OpenSlide lists for a slide, and how each is read from those that are stored."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from cucim import _native
from cucim._native import Filter, TileCache
from cucim._slides.description import Description, Size
from cucim._slides.exchange import to_numpy
from cucim._slides.formats.tiff_tags import Tag, size_of
from cucim._slides.reader import SlideReader
from cucim._slides.view import View
from cucim.openslide._pictures import as_rgba

GENERIC_FORMATS = ("generic-tiff", "ome-tiff", "qptiff")  # all one to OpenSlide

_JPEG_REDUCTIONS = (2, 4, 8)
_BOUNDLESS = (2**31 - 1, 2**31 - 1)
_FINEST_SHIFT = 1 / 256  # of a pixel


class _Span(NamedTuple):
    """A part of a region along one axis."""

    origin: float  # in the level's pixels
    start: int  # in the region
    length: int
    coverage: float = 1


@dataclass
class Level:
    size: Size
    downsample: float
    stored: _native.Level
    make_view: Callable[[], View]  # of the stored level
    reduction: int = 1  # of the stored level

    @cached_property
    def view(self) -> View:
        """In the stored level's own pixels."""
        return replace(self.make_view(), downsample=(1.0, 1.0))

    @cached_property
    def _view_with_alpha(self) -> View:
        """It gives RGB in the form that Pillow holds RGBA in, which saves two passes."""
        level = self.view.level
        is_rgb = (level.channel_count, level.typestr) == (3, "|u1")
        if not is_rgb or level.is_warped or level.is_blended:
            return self.view
        return replace(self.view, level=level.with_alpha())

    @cached_property
    def uncropped(self) -> "Level":
        """OpenSlide also shows those parts of a mosaic that lie beyond the size that it states."""
        view = replace(self.view, level=self.view.level.cropped(_BOUNDLESS))
        return replace(self, size=_BOUNDLESS, make_view=lambda: view)

    def is_only_copied(self, location: tuple[int, int]) -> bool:
        """Whether it is a mosaic, and a region there is of stored pixels, with none blended."""
        is_on_pixel = all(it >= 0 and it % self.downsample == 0 for it in location)
        return self.stored.is_mosaic and not self.stored.is_blended and is_on_pixel

    def read(self, location: tuple[int, int], size: Size, cache: TileCache | None) -> Image.Image:
        """In RGBA, and transparent where the slide does not reach."""
        columns, rows = map(self._spans, location, size, self.size)
        if len(columns) == len(rows) == 1 and (columns[0].length, rows[0].length) == size:
            return self._piece(columns[0], rows[0], cache)
        picture = Image.new("RGBA", size)
        for across, down in itertools.product(columns, rows):
            picture.paste(self._piece(across, down, cache), (across.start, down.start))
        return picture

    def _spans(self, location: int, length: int, side: int) -> list[_Span]:
        """What lies in the level, and then a last pixel that the level covers in part."""
        origin = location / self.downsample
        # OpenSlide moves by whole pixels what starts outside, and so it places Leica's regions.
        if origin < 0 or self.stored.is_mosaic:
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
        else:
            view = self._view_with_alpha
        pixels = view.reader(np.array([exact]), size, cache=cache).next()
        assert pixels
        picture = as_rgba(to_numpy(pixels)[0])
        if (coverage := across.coverage * down.coverage) < 1:
            picture.putalpha(picture.getchannel("A").point(lambda it: round(it * coverage)))
        for gap in view.level.gaps_in(corner, (size[0] * step, size[1] * step)):
            left, top, width, height = (round(it / step) for it in gap)
            picture.paste((0, 0, 0, 0), (left, top, left + width, top + height))
        return picture


def is_colour(described: Description) -> bool:
    """Of any other slide, only the first channel is shown."""
    return described.shape[-1] in (3, 4) and (
        described.may_be_bright_field or described.is_grey_as_rgba
    )


def list_levels(reader: SlideReader) -> list[Level]:
    described, directories = reader.described, reader.slide.directories
    width, height = described.level_sizes[0]
    channels = None if is_colour(described) else 0
    levels = {}
    for number, stored in enumerate(reader.slide.levels):
        size = stored.size
        make_view = partial(reader.view, {}, None, number, channels=channels)
        downsample = described.stated_downsample(number) or (width / size[0] + height / size[1]) / 2
        levels[size] = Level(size, downsample, stored, make_view)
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
        common_factor = math.gcd(*level.stored.decoded_size)
        for reduction in _JPEG_REDUCTIONS:
            if common_factor % reduction == 0:
                size = level.size[0] // reduction, level.size[1] // reduction
                downsample = (width / size[0] + height / size[1]) / 2
                found[size] = Level(size, downsample, level.stored, level.make_view, reduction)
    return found
