"""Pictures of labels that span a slide, at any resolution."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cucim._slides.exchange import to_numpy
from cucim._slides.kinds import Kind
from cucim._slides.reader import SlideReader
from cucim._slides.thumbnails import read_thumbnail
from cucim._slides.view import Pair, View
from cucim.pathology._door import as_slide, is_slide_like

from .frames import Box
from .slides import extent_of, on_host

_PICTURE_SUFFIXES = (".png", ".bmp", ".gif")
_MOST_COLOURED_PIXELS, _OVERVIEW_SIDE = 1 << 26, 2048
_WHITE = 0xFFFFFF


def open_labels(source: Any, may_be_colours: bool = True) -> Any:
    """A label image as other programs save it. It gives an array, or a slide to read channel 0 of.

    With `may_be_colours`, each colour of a picture in many is a label, as 0xRRGGBB.
    """
    if isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(
        _PICTURE_SUFFIXES
    ):
        try:
            with Image.open(source) as picture:  # which gives a palette's numbers
                pixels = np.asarray(picture)
        except Image.DecompressionBombError as error:
            raise ValueError(f"{source} is too large; save it as a tiled TIFF: {error}") from None
        pixels = pixels.view(np.uint8).clip(0, 1) if pixels.dtype == bool else pixels
        return (
            pixels if pixels.ndim == 2 else _of_colours(pixels, os.fspath(source), may_be_colours)
        )
    if not is_slide_like(source):
        return source
    slide = as_slide(source)
    described, stack = slide.described, slide.slide.stack
    if stack and math.prod(stack.lengths().values()) > 1:
        raise ValueError(
            f"{described.path} has the planes {stack.lengths()}, and a label image has one; choose "
            "it with read_region(Z=...), or cucim convert --plane"
        )
    count = len(described.stored_channel_names)
    if slide.slide.indexed or count == 1:
        return slide.of_kind(Kind.LABELS)
    if described.typestr != "|u1" or count not in (3, 4) or described.kind is Kind.CHANNELS:
        raise ValueError(f"labels need one channel, and {described.path} has {count}")
    slide, size = slide.of_kind(Kind.LABELS), described.level_sizes[0]
    bounds = size if math.prod(size) <= _MOST_COLOURED_PIXELS else (_OVERVIEW_SIDE,) * 2
    pixels = to_numpy(read_thumbnail(slide, bounds, None))[0]
    labels = _of_colours(pixels, described.path, may_be_colours)
    if np.array_equal(labels, pixels[..., 0]):
        return slide
    if bounds != size:
        raise ValueError(
            f"{described.path} is too large for labels in colours; give it one channel"
        )
    return labels


def _of_colours(pixels: NDArray[np.uint8], name: str, may_be_colours: bool) -> NDArray[Any]:
    """Black and transparent are the background. Grey, or a single primary, has its own value."""
    has_alpha = pixels.shape[-1] in (2, 4)
    colours = pixels[..., : pixels.shape[-1] - has_alpha]
    is_seen = pixels[..., -1] > 0 if has_alpha else np.ones((1, 1), bool)
    # Some programs leave alpha at zero throughout.
    is_overlay = is_seen.any() and not is_seen.all()
    colours = colours * is_seen[..., None] if is_overlay else colours
    used = [plane for plane in np.moveaxis(colours, -1, 0) if plane.any()]
    if not used:
        return (np.broadcast_to(is_seen, colours.shape[:2]) & is_overlay).astype(np.uint8)
    if all(np.array_equal(it, used[0]) for it in used[1:]):
        return used[0]
    packed: NDArray[Any] = colours.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    if not may_be_colours:
        raise ValueError(
            f"{name} has several colours, and does not say which class each is; save it with a "
            "palette, or as one channel of numbers"
        )
    if not is_overlay and (packed.all() or (packed == _WHITE).any()):
        raise ValueError(
            f"{name} has several colours, and which is the background is not certain; make that "
            "transparent, or save one channel with 0 for it"
        )
    return packed


def whole_numbers(labels: Any, name: str) -> Any:
    """Fiji and Mesmer save labels as floats."""
    if labels.dtype.kind != "f":
        return labels
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int64 if labels.dtype.itemsize > 4 else np.int32)
    if (whole != labels).any():
        raise ValueError(f"{name} has values that are not integers")
    return whole


def label_picture(
    source: Any, extent: Any, slide_name: str, may_be_colours: bool = True
) -> SlideReader | NDArray[Any]:
    """`open_labels`, for a slide of that extent."""
    picture: SlideReader | NDArray[Any] = open_labels(source, may_be_colours)
    if not isinstance(picture, SlideReader):
        picture = on_host(picture)
        if picture.ndim == 3 and picture.shape[2] in (3, 4) and picture.dtype == np.uint8:
            picture = _of_colours(picture, "the mask", may_be_colours)
    shape = picture.described.shape[-3:-1] if isinstance(picture, SlideReader) else picture.shape
    if len(shape) != 2 or not all(shape):
        raise ValueError(
            f"a mask must be annotations, or a 2-D picture of one channel, and this has shape "
            f"{tuple(shape)}"
        )
    check_spans(shape, extent, slide_name)
    return picture


def check_spans(shape: Any, extent: Any, slide_name: str) -> None:
    (rows, columns), (width, height) = shape, map(int, extent)
    if abs(rows * width - columns * height) > width + height + 0.02 * rows * width:
        raise ValueError(
            f"a mask of {rows} rows and {columns} columns does not span {slide_name}, "
            f"which has {height} and {width}"
        )


def label_view(labels: SlideReader, scale: Pair, gpu: int | None) -> View:
    """It always resamples, so a region's corner may be a fraction."""
    view = labels.view_at_scale(scale, gpu).scaled_to(scale, "nearest")
    return view.with_channels(0, labels.described)


def read_labels(labels: SlideReader, shape: tuple[int, int], box: Box) -> NDArray[Any]:
    """A part of the picture, were it of `shape`. It has no values but the picture's own."""
    scale = extent_of(labels) / shape[::-1]
    corner = np.array([[box.left, box.top]]) * scale
    batch = label_view(labels, tuple(scale), None).reader(corner, box.shape[::-1]).next()
    assert batch
    return to_numpy(batch)[0, ..., 0]


def shape_at(extent: Any, pixel: float) -> tuple[int, int]:
    """The rows and columns of a picture whose pixels are so many of level 0's."""
    return math.ceil(extent[1] / pixel), math.ceil(extent[0] / pixel)
