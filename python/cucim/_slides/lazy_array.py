"""A level of a slide as a Dask array."""

import functools
import operator
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cucim._slides.devices import gpu_ordinal
from cucim._slides.exchange import to_array
from cucim._slides.reader import SlideReader
from cucim._slides.stores.address import Address
from cucim._slides.stores.remote import FILE_OBJECT
from cucim._slides.view import Channels

_MOST_OPEN_SLIDES = 16  # in each worker


@functools.lru_cache(_MOST_OPEN_SLIDES)
def _opened(again: "_ChunkReader", process: int) -> SlideReader:
    return SlideReader.reopen(again.address)


@dataclass(frozen=True)
class _ChunkReader:
    """Its copies are equal by their token, so that a worker opens the slide once."""

    token: str
    slide: SlideReader | None = field(compare=False)  # None in another process
    address: Address = field(compare=False)
    level: int
    device: str
    channels: Channels | None = field(compare=False)
    indices: dict[str, int] = field(compare=False)

    def __call__(self, block_info: Any = None) -> Any:
        (top, bottom), (left, right), _ = block_info[None]["array-location"]
        slide = self.slide or _opened(self, os.getpid())
        view = slide.view(self.indices, gpu_ordinal(self.device), self.level, None, self.channels)
        # In the level's own pixels: rounding through level 0 could shift a chunk by one.
        view = replace(view, downsample=(1.0, 1.0))
        pixels = view.reader(np.array([[left, top]]), (right - left, bottom - top)).next()
        assert pixels
        return to_array(pixels)[0]

    def __dask_tokenize__(self) -> str:
        return self.token

    def __getstate__(self) -> dict[str, Any]:
        if self.address.location == FILE_OBJECT:
            raise TypeError("a slide in a file object cannot go to another process; open its URL")
        return {**vars(self), "slide": None}


def _array_module(device: str) -> Any:
    if gpu_ordinal(device) is None:
        return np
    import cupy

    return cupy


def to_dask(
    slide: SlideReader,
    level: int,
    device: str,
    chunk_size: int,
    channels: Channels | None,
    plane: dict[str, int],
) -> Any:
    try:
        import dask.array
    except ImportError as error:
        raise ImportError("to_dask needs the extra `dask`: pip install '.[dask]'") from error
    if operator.index(chunk_size) < 1:
        raise ValueError(f"chunk_size must be at least 1, not {chunk_size}")
    assert slide.address
    indices = slide.plane_indices(plane)
    if spanned := slide.spanned_axes(indices):
        raise ValueError(f"{slide.described.path} is a volume; name {' and '.join(spanned)}")
    if isinstance(channels, Iterator):  # each chunk goes through them
        channels = list(channels)
    chosen = slide.view(indices, None, level, channels=channels).level
    tile_width, tile_height = chosen.tile_size if all(chosen.tile_size) else (chosen.size[0], 1)
    width = tile_width * max(1, round(chunk_size / tile_width))
    height = tile_height * max(1, round(chunk_size**2 / max(width, chunk_size) / tile_height))
    chunks = dask.array.core.normalize_chunks(
        (height, width, -1), (*chosen.size[::-1], chosen.channel_count)
    )
    reader = _ChunkReader(uuid.uuid4().hex, slide, slide.address, level, device, channels, indices)
    meta = _array_module(device).empty((0, 0, 0), chosen.typestr)
    return dask.array.map_blocks(
        reader, chunks=chunks, dtype=meta.dtype, meta=meta, name=f"read-slide-{reader.token}"
    )
