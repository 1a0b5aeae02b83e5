"""Tiles by the CPU's libraries, which run without the GIL."""

from dataclasses import dataclass

import imagecodecs
import numpy as np

from cucim._writing.encoders.coding import Coding
from cucim._writing.picture import Rows

_COMPRESSORS = {
    "none": np.ndarray.tobytes,
    "deflate": imagecodecs.deflate_encode,
    "gzip": imagecodecs.gzip_encode,
    "zstd": imagecodecs.zstd_encode,
}


@dataclass(frozen=True)
class LosslessEncoder:
    coding: Coding

    def encode(self, tile: Rows) -> bytes:
        tile = np.ascontiguousarray(tile)
        stored = imagecodecs.delta_encode(tile, axis=1) if self.coding.has_predictor else tile
        return bytes(_COMPRESSORS[self.coding.codec](stored))
