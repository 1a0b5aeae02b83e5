"""Ordinary pictures, with a slide's interface."""

import contextlib
import os
from collections.abc import Mapping

from PIL import Image

from cucim.openslide._abstract import AbstractSlide, Filename, Pair
from cucim.openslide._slide import OpenSlide
from cucim.openslide.lowlevel import OpenSlideError, OpenSlideUnsupportedFormatError


class ImageSlide(AbstractSlide):
    """A picture that Pillow opens, or a Pillow image, as a slide of one level."""

    def __init__(self, file: Filename | Image.Image) -> None:
        self._file = file
        self._held: Image.Image | None
        self._held = file if isinstance(file, Image.Image) else Image.open(os.fsdecode(file))
        self._icc_profile = self._picture.info.get("icc_profile")

    @property
    def _picture(self) -> Image.Image:
        if self._held is None:
            raise ValueError(f"{self!r} is closed")
        return self._held

    @classmethod
    def detect_format(cls, filename: Filename) -> str | None:
        """Pillow's name for the file's format, or None if it cannot be opened."""
        with contextlib.suppress(OSError), Image.open(os.fsdecode(filename)) as picture:
            return picture.format
        return None

    @property
    def level_dimensions(self) -> tuple[Pair, ...]:
        return (self._picture.size,)

    @property
    def level_downsamples(self) -> tuple[float, ...]:
        return (1.0,)

    @property
    def properties(self) -> Mapping[str, str]:
        return {}

    @property
    def associated_images(self) -> Mapping[str, Image.Image]:
        return {}

    def read_region(self, location: Pair, level: int, size: Pair) -> Image.Image:
        if level != 0 or min(size) < 0:
            raise OpenSlideError(f"a picture has no region of {size} pixels at level {level}")
        (x, y), (width, height), region = location, self.dimensions, Image.new("RGBA", size)
        box = max(x, 0), max(y, 0), min(x + size[0], width), min(y + size[1], height)
        if box[0] < box[2] and box[1] < box[3]:
            region.paste(self._picture.crop(box).convert("RGBA"), (box[0] - x, box[1] - y))
        if self._icc_profile:
            region.info["icc_profile"] = self._icc_profile
        return region

    def close(self) -> None:
        if self._held is not None and self._held is not self._file:
            self._held.close()
        self._held = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._file!r})"


def open_slide(filename: Filename) -> OpenSlide | ImageSlide:
    """An `OpenSlide` for a whole-slide image, and an `ImageSlide` for any other picture."""
    try:
        return OpenSlide(filename)
    except OpenSlideUnsupportedFormatError:
        return ImageSlide(filename)
