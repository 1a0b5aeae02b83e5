"""Levels that are made of given streams, as an array store's chunks."""

import ctypes
import functools
import hashlib

import imagecodecs
import numpy as np

from cucim import _native

ENCODERS = {
    "none": bytes,
    "zlib": imagecodecs.zlib_encode,
    "gzip": imagecodecs.gzip_encode,
    "zstd": imagecodecs.zstd_encode,
    "blosc": functools.partial(imagecodecs.blosc_encode, compressor="lz4"),
    "lz4": lambda content, **options: imagecodecs.lz4_encode(content, header=True, **options),
}


def store_of(streams):
    content, counts = b"".join(streams), np.array([len(it) for it in streams])
    identity = hashlib.sha256(content).hexdigest()
    source = _native.callback_source(
        "chunks", len(content), identity, lambda offset, count: content[offset : offset + count]
    )
    return _native.listed_tiles(source, np.cumsum(counts) - counts, counts)


def level_of(planes, tile, across=1):
    """One row of tiles, with every stored sample as a channel."""
    level = _native.Level("chunks", (tile[0] * across, tile[1]), tile, 0, planes)
    return level.with_channels(range(level.stored_channel_count))


def read(level, device):
    """The whole level, as an array of (rows, columns, channels) on the host."""
    origin = np.zeros((1, 2), np.int64)
    pixels = _native.Reader(level, origin, level.size, 0 if device == "cuda" else None).next()
    on_host = pixels.copy_to(None)
    result = np.empty(on_host.shape[1:], on_host.typestr)
    ctypes.memmove(result.ctypes.data, on_host.address, result.nbytes)
    return result
