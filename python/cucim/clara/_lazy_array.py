"""A level of a slide as a Dask array."""

import functools
import operator
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cucim.clara import _arguments, _view
from cucim.clara._description import Description
from cucim.clara._formats.remote import FILE_OBJECT, is_url
from cucim.clara._formats.slide import Slide
from cucim.clara._image import CuImage, _holding

_MOST_OPEN_SLIDES = 16  # in each worker


@functools.lru_cache(_MOST_OPEN_SLIDES)
def _opened(path: str, token: str, process: int) -> Slide:
    """The token keeps a file that was replaced from being taken for the one that is open."""
    return CuImage(path)._open_slide()


@dataclass(frozen=True)
class _ChunkReader:
    slide: Slide | None  # None once it has been sent to another process
    described: Description
    path: str
    token: str
    level: int
    device: str
    channels: _view.Channels | None
    indices: dict[str, int]

    def __call__(self, block_info: Any = None) -> Any:
        (top, bottom), (left, right), _ = block_info[None]["array-location"]
        slide = self.slide or _opened(self.path, self.token, os.getpid())
        gpu = _arguments.gpu_ordinal(self.device)
        view = _view.choose_view(
            slide, self.described, self.indices, gpu, self.level, channels=self.channels
        )
        # In the level's own pixels: rounding through level 0 could shift a chunk by one.
        view = replace(view, downsample=(1.0, 1.0))
        pixels = view.reader(np.array([[left, top]]), (right - left, bottom - top)).next()
        shape = (bottom - top, right - left, view.level.channel_count)
        region = _holding(pixels, replace(self.described, dims="YXC", shape=shape))
        return _array_module(self.device).asarray(region)

    def __dask_tokenize__(self) -> str:
        return self.token

    def __getstate__(self) -> dict[str, Any]:
        if self.described.path == FILE_OBJECT:
            raise TypeError("a slide in a file object cannot go to another process; open its URL")
        return {**vars(self), "slide": None}


def _array_module(device: str) -> Any:
    if _arguments.gpu_ordinal(device) is None:
        return np
    import cupy

    return cupy


def to_dask(
    image: CuImage,
    level: int,
    device: str,
    chunk_size: int,
    channels: _view.Channels | None,
    plane: dict[str, int],
) -> Any:
    try:
        import dask.array
    except ImportError as error:
        raise ImportError("to_dask needs the extra `dask`: pip install 'anycim[dask]'") from error
    if image._pixels:
        raise ValueError("a region is in memory already; give it to dask.array.from_array")
    if operator.index(chunk_size) < 1:
        raise ValueError(f"chunk_size must be at least 1, not {chunk_size}")
    slide, described = image._open_slide(), image._description
    indices = _view.plane_indices(slide, plane)
    if spanned := _view.spanned_axes(slide, indices):
        raise ValueError(f"{image.path} is a volume; name {' and '.join(spanned)}")
    if isinstance(channels, Iterator):  # each chunk goes through them
        channels = list(channels)
    chosen = _view.choose_view(slide, described, indices, None, level, channels=channels).level
    tile_width, tile_height = chosen.tile_size if all(chosen.tile_size) else (chosen.size[0], 1)
    width = tile_width * max(1, round(chunk_size / tile_width))
    height = tile_height * max(1, round(chunk_size**2 / max(width, chunk_size) / tile_height))
    chunks = dask.array.core.normalize_chunks(
        (height, width, -1), (*chosen.size[::-1], chosen.channel_count)
    )
    path = image.path if is_url(image.path) else os.path.abspath(image.path)
    reader = _ChunkReader(
        slide, described, path, uuid.uuid4().hex, level, device, channels, indices
    )
    meta = _array_module(device).empty((0, 0, 0), image.typestr)
    return dask.array.map_blocks(
        reader, chunks=chunks, dtype=meta.dtype, meta=meta, name=f"read-slide-{reader.token}"
    )
