"""The levels that OpenSlide lists for a slide, and how each is read from those that are stored."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._native import Directory, Filter
from cucim._slides.description import Size
from cucim._slides.exchange import to_numpy
from cucim._slides.formats.tiff_tags import Tag, size_of
from cucim._slides.reader import SlideReader
from cucim._slides.view import View

GENERIC_FORMATS = ("generic-tiff", "ome-tiff", "qptiff")  # all one to OpenSlide

_JPEG_REDUCTIONS = (2, 4, 8)
_FINEST_SHIFT = 1 / 256  # of a pixel


class Level(NamedTuple):
    size: Size
    downsample: float
    view: View  # of a stored level, in that level's own pixels
    reduction: int = 1  # of the stored level

    def read(self, location: tuple[int, int], size: Size) -> tuple[NDArray[Any], list[list[int]]]:
        """The pixels, and the rectangles (x, y, width, height) that the slide does not cover."""
        view, exact = self.view, [it / self.downsample * self.reduction for it in location]
        if view.level.is_mosaic:  # OpenSlide places Leica's regions at whole pixels
            exact = [math.trunc(it) for it in exact]
        corner = round(exact[0]), round(exact[1])
        origin: Any = corner
        if self.reduction > 1:
            view = replace(view, step=(self.reduction, self.reduction), filter=Filter.AREA)
        elif max(abs(a - b) for a, b in zip(exact, corner, strict=True)) > _FINEST_SHIFT:
            view, origin = replace(view, step=(1, 1)), exact  # between pixels, it interpolates
        pixels = view.reader(np.array([origin]), size).next()
        assert pixels
        gaps = view.level.gaps_in(corner, (size[0] * self.reduction, size[1] * self.reduction))
        return to_numpy(pixels)[0], [[round(it / self.reduction) for it in gap] for gap in gaps]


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
