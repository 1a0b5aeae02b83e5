"""The picture by which to judge a slide's mask and grid."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

_SHADE, _GREEN = 0.7, (0, 130, 60)


def as_picture(pixels: NDArray[np.uint8]) -> Image.Image:
    """In RGB, from one channel or three."""
    return Image.fromarray(np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3))))


def draw_picture(
    thumbnail: NDArray[np.uint8],
    mask: NDArray[np.bool_] | None,
    corners: NDArray[Any],
    footprint: NDArray[Any],
) -> bytes:
    """Shade what the mask leaves out, and outline the patches, given in shares of the slide."""
    picture = as_picture(thumbnail)
    if mask is not None:
        shaded = picture.point(lambda value: int(value * _SHADE))
        picture = Image.composite(picture, shaded, Image.fromarray(mask).resize(picture.size))
    pen = ImageDraw.Draw(picture)
    boxes = np.hstack([corners, corners + footprint]) * np.tile(picture.size, 2)
    for box in np.unique(np.rint(boxes), axis=0).tolist():
        pen.rectangle(box, outline=_GREEN)
    picture.save(stream := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return stream.getvalue()
