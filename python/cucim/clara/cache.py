"""Tile caches. ``CuImage.cache()`` and ``CuImage.device_cache()`` give them."""

import math
from collections.abc import Sequence
from typing import Any

from cucim._slides.caches import MIB, USUAL_SIDE, CacheType, ImageCache

__all__ = ["CacheType", "ImageCache", "preferred_memory_capacity"]


def preferred_memory_capacity(
    img: Any = None,
    image_size: Sequence[int] | None = None,
    tile_size: Sequence[int] | None = None,
    patch_size: Sequence[int] | None = None,
    bytes_per_pixel: int = 3,
) -> int:
    """The MiB that hold the full-width band of tiles under a row of patches.

    Give either a slide or `image_size`. Sizes are (width, height), and 256 pixels unless given.
    """
    if img is not None:
        image_size = img.resolutions["level_dimensions"][0]
        tile_size = img.resolutions["level_tile_sizes"][0]
        bytes_per_pixel = img.size("C")[0] * img.dtype.bits // 8
    if image_size is None:
        raise ValueError("give either a slide or image_size")
    width, height = image_size
    tile_width, tile_height = (
        tile_size if tile_size is not None and all(tile_size) else (USUAL_SIDE,) * 2
    )
    patch_height = USUAL_SIDE if patch_size is None else patch_size[1]
    rows = math.ceil(min(patch_height, height) / tile_height) + 1
    tiles = rows * math.ceil(width / tile_width)
    return math.ceil(tiles * tile_width * tile_height * bytes_per_pixel / MIB)
