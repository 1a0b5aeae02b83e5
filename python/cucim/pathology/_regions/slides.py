"""What pathology asks of a slide."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import to_host
from cucim._slides.reader import SlideReader
from cucim.pathology._door import SlideLike, as_slide

Locations = NDArray[np.int64]


class PixelKind(NamedTuple):
    """What the patches of a slide hold."""

    dtype: np.dtype[Any]
    channels: int
    has_markers: bool = False  # though it has the three bytes of RGB

    def __str__(self) -> str:
        return f"{self.channels} {'markers' if self.has_markers else 'channels'} of {self.dtype}"


RGB = PixelKind(np.dtype(np.uint8), 3)


def patch_channel_names(slide: SlideReader) -> tuple[str, ...]:
    """An alpha channel beside 8-bit RGB is left out."""
    described = slide.described
    names, is_8_bit = described.channel_names, described.typestr == "|u1"
    is_colour = described.is_grey_as_rgba or (described.may_be_bright_field and len(names) >= 3)
    return ("R", "G", "B") if is_colour and (is_8_bit or len(names) == 3) else names


def as_stained_slide(slide: SlideLike | SlideReader) -> SlideReader:
    slide = as_slide(slide)
    described = slide.described
    if described.typestr != "|u1" or described.shape[-1] not in (3, 4):
        raise ValueError(
            f"{described.path} has {described.shape[-1]} channels of "
            f"{np.dtype(described.typestr)}, and finding stains needs 8-bit RGB"
        )
    if not described.may_be_bright_field:
        raise ValueError(
            f"{described.path} holds {described.kind}, "
            "and stains need bright-field colour; if it is that, open it with kind='rgb'"
        )
    return slide


def extent_of(slide: SlideReader) -> NDArray[np.int64]:
    """The width and height of level 0."""
    return np.array(slide.described.level_sizes[0])


def scanned_origin(slide: SlideReader) -> tuple[int, int]:
    """The level-0 corner of the area that was scanned, from which QuPath counts."""
    properties = slide.described.sections.get("openslide", {})
    return int(properties.get("bounds-x", 0)), int(properties.get("bounds-y", 0))


def thumbnail_sides(extent: Any, size: int) -> NDArray[np.int64]:
    """The width and height of ``thumbnail(size)``, for a slide of that extent."""
    return np.rint(np.divide(extent, max(1, max(extent) / size))).clip(1).astype(np.int64)


def on_host(values: Any) -> NDArray[Any]:
    """From NumPy, CuPy, PyTorch or a list."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values  # NumPy has no bfloat16
    return np.asarray(to_host(values))
