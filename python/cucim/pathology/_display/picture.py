"""The picture by which to judge a slide's mask and grid."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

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
    boxes = np.rint(np.hstack([corners, corners + footprint]) * np.tile(picture.size, 2))
    picture.paste(_GREEN, Image.fromarray(_outlines(boxes.astype(int), picture.size)))
    picture.save(stream := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return stream.getvalue()


def _outlines(boxes: NDArray[np.int_], size: tuple[int, int]) -> NDArray[np.bool_]:
    """All at once, since a loop in Python would keep the GIL from a model's thread."""
    left, top, right, bottom = np.clip(boxes, -1, np.tile(size, 2)).T + 1
    drawn = np.zeros((size[1] + 2, size[0] + 2), bool)  # with a rim for what lies outside
    for step in range(np.max(right - left, initial=-1) + 1):
        columns = np.minimum(left + step, right)
        drawn[top, columns] = drawn[bottom, columns] = True
    for step in range(np.max(bottom - top, initial=-1) + 1):
        rows = np.minimum(top + step, bottom)
        drawn[rows, left] = drawn[rows, right] = True
    return drawn[1:-1, 1:-1]
