"""Tiles for Deep Zoom viewers, such as OpenSeadragon."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from PIL import Image

from cucim.openslide._abstract import AbstractSlide, Pair
from cucim.openslide._pictures import flat_thumbnail

__all__ = ["DeepZoomGenerator"]

_NAMESPACE = "http://schemas.microsoft.com/deepzoom/2008"


class _Span(NamedTuple):
    """A tile along one axis."""

    location: int  # in level-0 pixels
    source_length: int  # in the pixels of the slide's level
    length: int


class DeepZoomGenerator:
    """Cuts a slide into the tiles of a Deep Zoom pyramid, whose level 0 is a single pixel.

    Tiles are `tile_size` pixels on a side, with `overlap` more towards each neighbour. With
    `limit_bounds`, only the scanned part of the glass is shown.
    """

    def __init__(
        self, osr: AbstractSlide, tile_size: int = 254, overlap: int = 1, limit_bounds: bool = False
    ) -> None:
        self._slide, self._tile_size, self._overlap = osr, tile_size, overlap
        self._limit_bounds = limit_bounds
        bounds = osr.properties if limit_bounds else {}
        self._corner = [int(bounds.get(f"openslide.bounds-{it}", 0)) for it in "xy"]
        self._shares = [
            int(bounds.get(f"openslide.bounds-{it}", whole)) / whole
            for it, whole in zip(("width", "height"), osr.dimensions, strict=True)
        ]
        width, height = (self._length_of(0, axis) for axis in (0, 1))
        halvings = range((max(width, height) - 1).bit_length(), -1, -1)
        self._sizes = tuple((-(-width >> n), -(-height >> n)) for n in halvings)

    @property
    def level_count(self) -> int:
        """The number of Deep Zoom levels."""
        return len(self._sizes)

    @property
    def level_dimensions(self) -> tuple[Pair, ...]:
        """The (width, height) of each level, from the smallest to the largest."""
        return self._sizes

    @property
    def level_tiles(self) -> tuple[Pair, ...]:
        """The (columns, rows) of tiles in each level."""
        return tuple(map(self._tiles_in, range(self.level_count)))

    @property
    def tile_count(self) -> int:
        """The number of tiles in all levels."""
        return sum(map(math.prod, self.level_tiles))

    def get_tile(self, level: int, address: Pair) -> Image.Image:
        """The tile at `address`, which is (column, row), as an RGB picture."""
        region = self._slide.read_region(*self.get_tile_coordinates(level, address))
        size = self.get_tile_dimensions(level, address)
        return flat_thumbnail(region, size, self._slide.properties)

    def get_tile_coordinates(self, level: int, address: Pair) -> tuple[Pair, int, Pair]:
        """The arguments of `read_region` that give a tile's pixels."""
        x, y = self._spans(level, address)
        return (
            (x.location, y.location),
            self._source_level(level),
            (x.source_length, y.source_length),
        )

    def get_tile_dimensions(self, level: int, address: Pair) -> Pair:
        """The (width, height) of a tile."""
        x, y = self._spans(level, address)
        return x.length, y.length

    def get_dzi(self, format: str) -> str:
        """The XML of the .dzi file, for tiles in `format`: ``"png"`` or ``"jpeg"``."""
        layout = {"TileSize": str(self._tile_size), "Overlap": str(self._overlap), "Format": format}
        image, (width, height) = Element("Image", layout, xmlns=_NAMESPACE), self._sizes[-1]
        SubElement(image, "Size", Width=str(width), Height=str(height))
        return tostring(image, "unicode")

    def __repr__(self) -> str:
        layout = f"tile_size={self._tile_size!r}, overlap={self._overlap!r}"
        return (
            f"{type(self).__name__}({self._slide!r}, {layout}, limit_bounds={self._limit_bounds})"
        )

    def _tiles_in(self, level: int) -> Pair:
        width, height = self._sizes[level]
        return -(-width // self._tile_size), -(-height // self._tile_size)

    def _length_of(self, slide_level: int, axis: int) -> int:
        return math.ceil(self._slide.level_dimensions[slide_level][axis] * self._shares[axis])

    def _downsample(self, level: int) -> int:
        return 1 << (self.level_count - 1 - level)

    def _source_level(self, level: int) -> int:
        return self._slide.get_best_level_for_downsample(self._downsample(level))

    def _spans(self, level: int, address: Pair) -> list[_Span]:
        if not 0 <= level < self.level_count:
            raise ValueError(f"the level must be from 0 to {self.level_count - 1}, not {level}")
        counts = self._tiles_in(level)
        if not all(0 <= index < count for index, count in zip(address, counts, strict=True)):
            raise ValueError(f"level {level} has {counts} tiles, and none at {address}")
        source = self._source_level(level)
        source_downsample = self._slide.level_downsamples[source]
        step = self._downsample(level) / source_downsample
        spans = []
        for axis, index in enumerate(address):
            start = index * self._tile_size - self._overlap * (index > 0)
            end = min((index + 1) * self._tile_size, self._sizes[level][axis])
            length = end + self._overlap * (index < counts[axis] - 1) - start
            room = self._length_of(source, axis) - math.ceil(step * start)
            location = int(source_downsample * (step * start) + self._corner[axis])
            spans.append(_Span(location, min(math.ceil(step * length), room), length))
        return spans
