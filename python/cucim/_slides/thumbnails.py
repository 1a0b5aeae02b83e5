"""The whole of a slide, small. Each stored tile is decoded once, and memory stays bounded."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._native import Filter, Level, Pixels
from cucim._slides.description import Size
from cucim._slides.exchange import to_numpy
from cucim._slides.reader import SlideReader
from cucim._slides.view import View, level_for

_MOST_BYTES_AT_ONCE = 48 << 20
_BLOCK_SIDE, _LARGEST_STEP = 1024, 256
_SLIVER = 1 / 3  # of a pixel
_CORNER = np.zeros((1, 2), np.int64)


def read_thumbnail(reader: SlideReader, bounds: Size, gpu: int | None) -> Pixels:
    stack, described = reader.slide.stack, reader.described
    width, height = described.level_sizes[0]
    scale = max(1.0, width / bounds[0], height / bounds[1])
    size = max(1, round(width / scale)), max(1, round(height / scale))
    middle = {"Z": stack.depth // 2} if stack and stack.is_volume else {}
    view = reader.view(middle, gpu, level_for((scale, scale), described))
    view = replace(view, downsample=(1.0, 1.0))
    is_grey_as_rgba = view.level.channel_count > view.level.stored_channel_count
    small = _in_memory(view.with_channels(0, described) if is_grey_as_rgba else view, size)
    if is_grey_as_rgba:
        small = replace(small, level=Level.join_channels([small.level]))
    return _shrink(small, size)


def _in_memory(view: View, size: Size) -> View:
    """The level in memory; if it is large, averaged down, though never below `size`."""
    level = view.level
    level_bytes = math.prod(level.size) * level.channel_count * np.dtype(level.typestr).itemsize
    wanted = math.ceil(math.sqrt(level_bytes / _MOST_BYTES_AT_ONCE))
    factor = min(wanted, max(level.size) // max(size), _BLOCK_SIDE // 2)
    if factor < 2 and view.gpu is not None and all(level.tile_size):
        return view  # a GPU decodes a few tiles twice sooner than it hands them to the host
    if factor < 2:
        pixels, step = view.reader(_CORNER, level.size).next(), np.ones(2)
    else:
        pixels, step = _averaged(view, factor)
    assert pixels
    width, height = view.extent / step
    return replace(
        view, level=pixels.as_level("a thumbnail"), extent=(width, height), preloaded=None
    )


def _averaged(view: View, factor: int) -> tuple[Pixels, NDArray[np.float64]]:
    """About `factor` times smaller, and by how much exactly. It reads blocks of whole tiles."""
    level = view.level
    size, tile = np.array(level.size), np.array(level.decoded_size)
    across = -(-_BLOCK_SIDE // tile[0])
    rows = max(factor, _BLOCK_SIDE**2 // (across * tile[0]))
    tiles = np.minimum([across, -(-rows // tile[1])], -(-size // tile))
    block = np.minimum(tiles * tile, size)
    counts, cells = -(-size // block), np.maximum(1, np.rint(block / factor)).astype(int)
    step = block / cells

    distinct, kind_of_block = _distinct_blocks(level, tiles, counts)
    corners = np.column_stack([distinct % counts[0], distinct // counts[0]]) * block
    averaging = replace(view, step=tuple(step), filter=Filter.AREA)
    reader = averaging.reader(corners, tuple(cells), batch_size=len(corners))
    pixels = reader.next()
    assert pixels
    blocks = to_numpy(pixels)[kind_of_block].reshape(*counts[::-1], *cells[::-1], -1)
    picture = blocks.swapaxes(1, 2).reshape(1, *(counts * cells)[::-1], -1)
    return Pixels(_cut_to(picture, size / step, view.has_labels)), step


def _cut_to(picture: NDArray[Any], extent: NDArray[np.float64], has_labels: bool) -> NDArray[Any]:
    """The image covers the last column and row only in part, yet they will weigh as whole ones.

    So a sliver is dropped, and a larger part is made up from its neighbour.
    """
    width, height = whole = np.ceil(extent - _SLIVER).clip(1).astype(int)
    picture = np.ascontiguousarray(picture[:, :height, :width])
    for lines, missing in zip((picture[0].swapaxes(0, 1), picture[0]), whole - extent, strict=True):
        if missing > 0 and len(lines) > 1 and not has_labels:
            blended = (1 - missing) * lines[-1] + missing * lines[-2]
            lines[-1] = blended if picture.dtype.kind == "f" else np.rint(blended)
    return picture


def _distinct_blocks(
    level: Level, tiles: NDArray[Any], counts: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The blocks to read, and which of them each block equals. Blank ones are all alike."""
    every = np.arange(counts.prod())
    if level.is_mosaic or level.is_warped:
        return every, every
    across, down = -(-np.array(level.stored_size) // level.decoded_size)
    try:
        kinds = level.tile_kinds().reshape(down, across)
    except (RuntimeError, ValueError):  # the read will name the tile that is at fault
        return every, every
    width, height = tiles * counts
    kinds = kinds[:height, :width]
    kinds = np.pad(kinds, ((0, height - len(kinds)), (0, width - kinds.shape[1])))
    blocks = kinds.reshape(counts[1], tiles[1], counts[0], tiles[0]).swapaxes(1, 2)
    at_edge = [every % counts[0] == counts[0] - 1, every // counts[0] == counts[1] - 1]
    keys = np.column_stack([blocks.reshape(len(every), -1), *at_edge])
    _, firsts, kind = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.unique(firsts[kind.ravel()], return_inverse=True)


def _shrink(view: View, size: Size) -> Pixels:
    """The view's image at `size`, by way of a larger picture if it is far smaller."""
    width, height = view.extent
    first = (
        max(size[0], math.ceil(width / _LARGEST_STEP)),
        max(size[1], math.ceil(height / _LARGEST_STEP)),
    )
    pixels = replace(view, step=(width / first[0], height / first[1])).reader(_CORNER, first).next()
    assert pixels
    if first == size:
        return pixels
    return _shrink(replace(view, level=pixels.as_level("a thumbnail"), extent=first), size)
