"""The picture by which to judge a segmentation."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cucim._gpu.arrays import to_host
from cucim.pathology._objects.segmenting import segmented
from cucim.pathology._regions.masks import Mask
from cucim.pathology._regions.tiler import Tile, TiledImage
from cucim.skimage.segmentation import find_boundaries

_SIDE, _MASK_PIXELS_IN_SIDE, _GREEN = 1024, 16, (0, 255, 80)


def draw_outlines(
    path: Path, image: TiledImage, mask: Mask | None, segment: Callable[[Any], Any]
) -> None:
    """What `segment` makes of one region, as JPEG."""
    tile = _fullest_tile(image, mask)
    with image.on_its_device():
        (pixels,) = image.read([tile.core])
        if pixels is None:  # it is damaged
            Image.new("RGB", tile.core.shape[::-1]).save(path, "JPEG")
            return
        shown = np.array(to_host(pixels))
        with image.naming(tile):
            labels = to_host(segmented(image, segment, pixels).objects.labels)
    if shown.dtype != np.uint8 or shown.shape[-1] != 3:
        grey = np.nan_to_num(shown[..., getattr(segment, "channel", None) or 0].astype(float))
        grey = np.interp(grey, np.percentile(grey, [1, 99.8]), (0, 255))
        shown = np.repeat(grey[..., None].astype(np.uint8), 3, axis=-1)
    shown[find_boundaries(labels, mode="inner")] = _GREEN
    Image.fromarray(shown).save(path, "JPEG", quality=90, subsampling=0)


def _fullest_tile(image: TiledImage, mask: Mask | None) -> Tile:
    """The middle one of those that hold the most of the mask."""
    tiles = image.tiles(_SIDE, 0)
    cover = np.array([np.prod(it.core.shape) for it in tiles], float)
    if mask:
        picture = mask.picture(_SIDE * image.scale[0] / _MASK_PIXELS_IN_SIDE)
        (rows, columns), (height, width) = picture.shape, image.box.shape
        for number, (top, left, bottom, right) in enumerate(it.core for it in tiles):
            cover[number] *= picture[
                top * rows // height : -(-bottom * rows // height),
                left * columns // width : -(-right * columns // width),
            ].mean()
    fullest = np.flatnonzero(cover == cover.max())
    return tiles[int(fullest[len(fullest) // 2])]
