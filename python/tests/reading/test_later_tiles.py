"""A store that is made at its first read must be as quick as the store itself."""

import numpy as np

from cucim import _native
from synthetic_slides import jpeg_page, tissue


def test_neighbouring_tiles_are_read_together():
    (tiles, _), _ = jpeg_page(tissue(64, 256), (64, 64))
    content, counts, reads = b"".join(tiles), np.array([len(it) for it in tiles]), []

    def read(offset, count):
        reads.append(count)
        return content[offset : offset + count]

    source = _native.callback_source("frames", len(content), "frames", read)
    store = _native.later_tiles(
        "frames", lambda: _native.listed_tiles(source, np.cumsum(counts) - counts, counts)
    )
    level = _native.Level("frames", (256, 64), (64, 64), 0, [_native.Plane(store, "|u1", 3, 7)])
    _native.Reader(level, np.zeros((1, 2), np.int64), (256, 64), 0).next()
    assert reads == [len(content)]
