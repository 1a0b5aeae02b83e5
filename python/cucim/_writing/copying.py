"""A slide's JPEG or JPEG 2000 tiles, as they are stored."""

import functools
from collections.abc import Iterator, Sequence

import imagecodecs
import numpy as np

from cucim import _native
from cucim._writing.encoders import Coding
from cucim._writing.picture import Page, Picture
from cucim._writing.settings import Rules


def cannot_copy(reason: str) -> ValueError:
    return ValueError(f"the tiles cannot be copied: {reason}; choose another compression")


class CopiedLevel:
    """One level of every page."""

    def __init__(self, levels: Sequence[_native.Level], downsample: float) -> None:
        self._levels, self.downsample = levels, downsample
        try:
            self._pages = [_native.StoredTiles(level) for level in levels]
        except ValueError as error:
            raise cannot_copy(str(error)) from None
        self.size, self.tile = levels[0].size, levels[0].tile_size
        self.coding = Coding(*self._pages[0].coding)
        if len({(it.size, it.tile_size) for it in levels}) > 1 or any(
            it.coding != self._pages[0].coding for it in self._pages
        ):
            raise cannot_copy("the planes differ in their tiles")

    def rows(self, page: int, gpu: int | None, workers: int) -> Iterator[list[bytes]]:
        """Raises RuntimeError for a damaged tile. Reading one pixel of a tile checks all of it."""
        lefts, tops = (range(0, end, step) for end, step in zip(self.size, self.tile, strict=True))
        corners = np.stack(np.meshgrid(lefts, tops), -1).reshape(-1, 2)
        checking = _native.Reader(self._levels[page], corners, (1, 1), gpu, len(lefts), workers)
        for row in range(len(tops)):
            checking.next()
            yield [tile or self._blank for tile in self._pages[page].read_row(row)]

    @functools.cached_property
    def _blank(self) -> bytes:
        """For a tile that the slide leaves out, since each format has its own idea of those."""
        level, coding = self._levels[0], self.coding
        shape = (*self.tile[::-1], level.channel_count * np.dtype(level.typestr).itemsize)
        tile = np.full(shape, self._pages[0].fill, np.uint8).view(level.typestr)
        if coding.codec == "jpeg":
            space = "rgb" if level.channel_count == 3 and coding.colour == "as_stored" else None
            return bytes(
                imagecodecs.jpeg8_encode(
                    tile, 100, outcolorspace=space, subsampling=coding.subsampling
                )
            )
        if coding.colour == "ycbcr":
            tile[..., 1:] = 128
        return bytes(
            imagecodecs.jpeg2k_encode(
                tile, 0, codecformat="j2k", mct=coding.colour == "transformed"
            )
        )


def copied_levels(picture: Picture, pages: Sequence[Page], rules: Rules) -> list[CopiedLevel]:
    """Level 0, and the smaller levels as far as every page has tiles that can be copied."""
    if not picture.stored_levels:
        raise cannot_copy("an array has none")
    found: list[CopiedLevel] = []
    for of_pages in zip(*map(picture.stored_levels, pages), strict=False):
        try:
            copied = CopiedLevel([level for level, _ in of_pages], of_pages[0][1])
        except ValueError:
            if not found:
                raise
            break
        if found and rules.has_one_tile_size and copied.tile != found[0].tile:
            break
        found.append(copied)
    return found
