"""Where a ``CuImage`` becomes the engine's reader, which is all that pathology works with."""

import os
from dataclasses import dataclass
from typing import Any, TypeGuard

from cucim._slides.reader import SlideReader
from cucim._slides.stores.address import Address
from cucim._slides.stores.remote import FILE_OBJECT
from cucim.clara._image import CuImage, address_of, image_of, is_region, reader_of
from cucim.clara._pyramid import write_pyramid

__all__ = ["CuImage", "KeptSlide", "SlideLike", "as_slide", "image_of", "write_pyramid"]

SlideLike = CuImage | str | os.PathLike[str]


def is_slide_like(value: Any) -> TypeGuard[SlideLike]:
    return isinstance(value, CuImage | str | os.PathLike)


def holds_pixels(value: Any) -> bool:
    """As opposed to being a slide, or its path."""
    return not is_slide_like(value) or (isinstance(value, CuImage) and is_region(value))


def as_slide(slide: SlideLike | SlideReader) -> SlideReader:
    if isinstance(slide, SlideReader):
        return slide
    return reader_of(slide) if isinstance(slide, CuImage) else SlideReader.open(slide)


@dataclass(frozen=True)
class KeptSlide:
    """A slide that holds no file open, and can be pickled. One with no address is kept as it is."""

    source: Address | CuImage

    @classmethod
    def of(cls, slide: CuImage | SlideReader) -> "KeptSlide":
        image = slide if isinstance(slide, CuImage) else image_of(slide)
        address = address_of(image)
        if is_region(image) or not address or address.location == FILE_OBJECT:
            return cls(image)
        return cls(address.pinned())

    def open(self) -> SlideReader:
        """Raises ValueError if its files have changed."""
        source = self.source
        return reader_of(source) if isinstance(source, CuImage) else SlideReader.reopen(source)
