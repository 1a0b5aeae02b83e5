"""A small picture of a whole slide, in bounded memory even where there is no pyramid."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim.clara import _exchange
from cucim.clara._description import Size

if TYPE_CHECKING:
    from cucim.clara._image import CuImage

_BLOCK_SIDE = 2048


def thumbnail_of(image: "CuImage", bounds: Size) -> NDArray[Any]:
    """The area average of the smallest level that is large enough, fitted into `bounds`."""
    sizes = image.resolutions["level_dimensions"]
    scale = min(1.0, bounds[0] / sizes[0][0], bounds[1] / sizes[0][1])
    width, height = (max(1, round(side * scale)) for side in sizes[0])
    level = image._level(max(n for n, (w, h) in enumerate(sizes) if w >= width and h >= height))

    # Each pixel of the level counts towards the one pixel of the thumbnail that it falls in.
    columns = np.arange(level.size[0]) * width // level.size[0]
    rows = np.arange(level.size[1]) * height // level.size[1]
    sums = np.zeros((height, width, level.channel_count))
    block = (min(_BLOCK_SIDE, len(columns)), min(_BLOCK_SIDE, len(rows)))
    corners = [
        (x, y) for y in range(0, len(rows), block[1]) for x in range(0, len(columns), block[0])
    ]
    reader = _native.Reader(level, np.array(corners), block, None)
    for (x, y), pixels in zip(corners, iter(reader.next, None), strict=True):
        down, row_starts = np.unique(rows[y : y + block[1]], return_index=True)
        across, column_starts = np.unique(columns[x : x + block[0]], return_index=True)
        inside = _exchange.to_numpy(pixels)[0, : len(rows) - y, : len(columns) - x]
        bands = np.stack([band.sum(0, float) for band in np.split(inside, row_starts[1:])])
        sums[np.ix_(down, across)] += np.add.reduceat(bands, column_starts, axis=1)

    means = sums / np.outer(np.bincount(rows), np.bincount(columns))[..., None]
    dtype = np.dtype(level.typestr)
    return (means if dtype.kind == "f" else means.round()).astype(dtype)
