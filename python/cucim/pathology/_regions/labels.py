"""Pictures of labels that span a slide, at any resolution."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cucim._slides.exchange import to_numpy
from cucim._slides.reader import SlideReader
from cucim._slides.view import Pair, View
from cucim.pathology._door import as_slide, is_slide_like

from .frames import Box
from .slides import extent_of, on_host


def label_picture(source: Any, extent: Any, slide_name: str) -> SlideReader | NDArray[Any]:
    """A picture of one channel for a slide of that extent. A slide's formats are left unread."""
    if isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".png"):
        with Image.open(source) as png:
            source = np.asarray(png)
    picture: SlideReader | NDArray[Any]
    if is_slide_like(source):
        picture = as_slide(source)
        is_single, shape = len(picture.described.stored_channel_names) == 1, picture.described.shape
        shape = shape[-3:-1] if is_single else shape[-3:]
    else:
        picture = on_host(source)
        shape = picture.shape
    if len(shape) != 2 or not all(shape):
        raise ValueError(
            f"a mask must be annotations, or a 2-D picture of one channel, and this has shape "
            f"{tuple(shape)}"
        )
    (rows, columns), (width, height) = shape, map(int, extent)
    if abs(rows * width - columns * height) > width + height + 0.02 * rows * width:
        raise ValueError(
            f"a mask of {rows} rows and {columns} columns does not span {slide_name}, "
            f"which has {height} and {width}"
        )
    return picture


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
