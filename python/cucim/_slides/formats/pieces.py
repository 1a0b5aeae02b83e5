"""Levels of images that lie anywhere on a canvas, instead of in a grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._native import Level, Plane
from cucim._slides.description import Size

Pairs = NDArray[Any]  # along x and y


def unplaced_images(name: str, sizes: NDArray[Any], fill: int, planes: Sequence[Plane]) -> Level:
    """A level whose tile n has the (width, height) `sizes[n]`, for `with_pieces` to place."""
    widths, heights = sizes.T
    width, height = int(widths.max()), int(heights.max())
    level = Level(name, (width, height * len(sizes)), (width, height), fill, planes)
    are_alike = (widths.min(), heights.min()) == (width, height)
    return level if are_alike else level.with_tile_sizes(sizes.tolist())


def with_pieces(
    level: Level, canvas: Size, tiles: Any, corners: Any, sizes: Any, places: Any
) -> Level:
    """Piece n is cut from `tiles[n]` at `corners[n]`, and covers those before it at `places[n]`.

    Corners and places are (x, y), and may lie between pixels.
    """
    top_first = np.empty((len(tiles), 7))
    columns = top_first[::-1].T
    columns[0] = tiles
    for first, pairs in (1, corners), (3, sizes), (5, places):
        columns[first], columns[first + 1] = np.broadcast_to(pairs, (len(tiles), 2)).T
    return level.placed(top_first, canvas)


def bounds_of(places: NDArray[Any], size: Any, canvas: Size) -> dict[str, int]:
    """The box around pieces of one size, up to the canvas's far edges, under OpenSlide's keys."""
    low, high = np.floor(places.min(axis=0)), np.ceil(places.max(axis=0) + size)
    high = np.minimum(high, canvas)
    if not low.any() and (high == canvas).all():
        return {}
    keys = (f"bounds-{it}" for it in ("x", "y", "width", "height"))
    return dict(zip(keys, map(int, [*low, *(high - low)]), strict=True))
