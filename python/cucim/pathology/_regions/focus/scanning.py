"""Decoding a part of a slide at full resolution, for its detail and for its damaged tiles."""

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import cp, gpu_is_usable
from cucim._slides.exchange import to_array, to_numpy
from cucim._slides.reader import SlideReader
from cucim._slides.view import View
from cucim.pathology._regions.coverage import shares_covered
from cucim.pathology._regions.slides import Locations, extent_of

from .differences import LAGS, SQUARE, differences_on_gpu, differences_on_host

_BLOCK_SIDE = 1024  # at most, in level-0 pixels
_BATCH_BYTES_ON_HOST, _BATCH_BYTES_ON_GPU = 48 << 20, 128 << 20
_TILES_AT_ONCE = 256


class Scanned(NamedTuple):
    differences: NDArray[np.float32]  # (down, across, lags); NaN in squares that were not seen
    damaged: NDArray[np.int64]  # tiles, as level-0 (left, top, right, bottom)


def scan(
    slide: SlideReader,
    mask: NDArray[np.bool_],
    channel: int,
    bin: int,
    gpu: int | None,
    threads: int = 0,
    show: Callable[[int, int], None] = lambda done, total: None,
) -> Scanned:
    """Of the blocks that `mask`, which spans the slide, touches."""
    view, extent, square = slide.view({}, gpu), extent_of(slide), SQUARE * bin
    across = max(1, min(_BLOCK_SIDE // square, -(-extent.max() // square)))
    side = int(across * square)
    block_bytes = side**2 * view.level.channel_count * np.dtype(view.level.typestr).itemsize
    at_once = max(1, (_BATCH_BYTES_ON_HOST if gpu is None else _BATCH_BYTES_ON_GPU) // block_bytes)
    is_wanted = shares_covered(mask, extent, side) > 0
    places = np.argwhere(is_wanted)
    # A batch of blocks that lie together shares the tiles between them.
    places = places[np.lexsort([places[:, 1], places[:, 0] // math.isqrt(at_once)])]
    corners = places[:, ::-1] * side
    found = np.full((*is_wanted.shape, across, across, len(LAGS)), np.nan, np.float32)
    failed: list[int] = []
    reader = view.reader(corners, (side, side), at_once, threads) if len(places) else None
    with ThreadPoolExecutor(threads or len(os.sched_getaffinity(0))) as pool:
        while reader and (batch := reader.next_with_failures()):
            pixels, first, failures = batch
            if gpu is not None and gpu_is_usable():
                with cp.cuda.Device(gpu):
                    means = differences_on_gpu(to_array(pixels), channel, bin)
            else:
                measure = functools.partial(differences_on_host, channel=channel, bin=bin)
                means = np.array([*pool.map(measure, to_numpy(pixels))])
            means[list(failures)] = np.nan
            found[*places[first : first + len(means)].T] = means
            failed += [first + it for it in failures]
            show(first + len(means), len(places))
    joined = found.swapaxes(1, 2).reshape(len(found) * across, -1, len(LAGS))
    whole_across, whole_down = extent // square
    joined[whole_down:] = joined[:, whole_across:] = np.nan  # they reach over the slide's edge
    return Scanned(joined, _damaged_tiles(slide.view({}, None), corners[failed], side))


def _damaged_tiles(view: View, blocks: Locations, side: int) -> NDArray[np.int64]:
    """Those of the blocks' tiles of which a pixel cannot be read."""
    tile, extent = np.array(view.level.decoded_size), np.array(view.level.size)
    numbers = [np.empty((0, 2), np.int64)]
    for corner in blocks:
        first, last = corner // tile, (np.minimum(corner + side, extent) - 1) // tile
        numbers.append(np.argwhere(np.ones(last - first + 1)) + first)
    corners = np.unique(np.concatenate(numbers), axis=0) * tile
    boxes, damaged = np.hstack([corners, np.minimum(corners + tile, extent)]), list[int]()
    if len(boxes):
        reader = view.reader((boxes[:, :2] + boxes[:, 2:]) // 2, (1, 1), _TILES_AT_ONCE)
        while batch := reader.next_with_failures():
            damaged += [batch[1] + it for it in sorted(batch[2])]
    if len(blocks) and not damaged:  # the tiles of a mosaic lie off the grid
        return np.hstack([blocks, np.minimum(blocks + side, extent)])
    return boxes[damaged]
