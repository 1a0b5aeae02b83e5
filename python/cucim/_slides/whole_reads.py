"""Reads that are put together from others: thumbnails, and every slice of a volume."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cucim._native import Pixels
from cucim._slides.description import Size
from cucim._slides.reader import SlideReader
from cucim._slides.view import View, level_for

_LARGEST_STEP = 256


def _shrink(view: View, size: Size) -> Pixels:
    """The whole of the view's level at `size`, by way of a larger picture if it is far smaller."""
    width, height = view.level.size
    first = max(size[0], -(-width // _LARGEST_STEP)), max(size[1], -(-height // _LARGEST_STEP))
    scaled = replace(view, step=(width / first[0], height / first[1]))
    pixels = scaled.reader(np.zeros((1, 2), np.int64), first).next()
    assert pixels
    if first == size:
        return pixels
    return _shrink(replace(view, level=pixels.as_level("a thumbnail"), preloaded=None), size)


def read_thumbnail(reader: SlideReader, bounds: Size, gpu: int | None) -> Pixels:
    stack, described = reader.slide.stack, reader.described
    width, height = described.level_sizes[0]
    scale = max(1.0, width / bounds[0], height / bounds[1])
    middle = {"Z": stack.depth // 2} if stack and stack.is_volume else {}
    view = reader.view(middle, gpu, level_for((scale, scale), described))
    return _shrink(view, (max(1, round(width / scale)), max(1, round(height / scale))))


def read_volume(
    look: Callable[[Mapping[str, int]], View],
    indices: Mapping[str, int],
    spanned: Mapping[str, int],
    location: NDArray[np.int64],
    size: Size,
) -> Pixels:
    """The region at `location` in every slice along the `spanned` axes."""
    first = look(indices)
    shape = (math.prod(spanned.values()), size[1], size[0], first.level.channel_count)
    volume = Pixels.allocate(shape, first.level.typestr, first.gpu)
    slice_bytes = math.prod(shape[1:]) * np.dtype(volume.typestr).itemsize
    for number, along in enumerate(itertools.product(*map(range, spanned.values()))):
        view = look({**indices, **dict(zip(spanned, along, strict=True))})
        into = (volume, volume.address + number * slice_bytes, slice_bytes)
        view.reader(location, size, buffer=into).next()
    return volume
