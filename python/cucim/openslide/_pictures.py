"""From the engine's pixels to Pillow's pictures, and on to thumbnails."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cucim._native import shrink_as_pillow
from cucim._slides.description import Size

_LEAST_RATIO_FOR_AVERAGING = 4  # from which Pillow averages blocks before it filters


def as_rgba(pixels: NDArray[Any]) -> Image.Image:
    """It may take over the memory of `pixels`."""
    pixels = (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    if picture.mode == "RGB":
        picture.putalpha(255)  # in place, and so three times as fast as converting
    picture.readonly = 0
    return picture if picture.mode == "RGBA" else picture.convert("RGBA")


def flat_thumbnail(
    picture: Image.Image, bounds: Size, properties: Mapping[str, str]
) -> Image.Image:
    """As RGB on the slide's background, and as `Image.thumbnail` shrinks it with Lanczos."""
    size = _size_within(picture.size, bounds)
    if not _is_shrunk_alike(picture.size, size):
        flat = _on_background(picture, properties)
        flat.thumbnail(bounds, Image.Resampling.LANCZOS)
        return flat
    pixels = picture.tobytes()
    if np.frombuffer(pixels, "<u4").min() < 0xFF000000:  # it is not opaque
        pixels = _on_background(picture, properties).tobytes("raw", "RGBX")
    shrunk = shrink_as_pillow(pixels, picture.size, size)
    flat = Image.frombytes("RGB", size, shrunk.data, "raw", "RGBX")
    flat.info.update(picture.info)
    return flat


def _is_shrunk_alike(size: Size, smaller: Size) -> bool:
    """Whether `shrink_as_pillow` gives what every version of Pillow does."""
    if size == smaller:
        return False
    (width, height), (new_width, new_height) = size, smaller
    is_gentle = max(width / new_width, height / new_height) < _LEAST_RATIO_FOR_AVERAGING
    # Some versions of Pillow filter a tall picture's columns first, which rounds otherwise.
    is_tall = height - new_height > 2 * (width - new_width) or height > 4 * width
    return is_gentle and not is_tall


def _size_within(size: Size, bounds: Size) -> Size:
    """Pillow's way of rounding, which it shows only on a picture."""
    if size[0] <= bounds[0] and size[1] <= bounds[1]:
        return size
    blank = Image.new("L", size, None)
    blank.thumbnail(bounds, Image.Resampling.NEAREST)
    return blank.size


def _on_background(picture: Image.Image, properties: Mapping[str, str]) -> Image.Image:
    # Bytes are compared, and rows pasted, many times as fast as Pillow finds extrema and converts.
    alpha = picture.getchannel("A").tobytes()
    is_opaque = alpha == b"\xff" * len(alpha)
    colour = None if is_opaque else "#" + properties.get("openslide.background-color", "ffffff")
    flat = Image.new("RGB", picture.size, colour)
    flat.paste(picture, mask=None if is_opaque else picture)
    flat.info.update(picture.info)
    return flat
