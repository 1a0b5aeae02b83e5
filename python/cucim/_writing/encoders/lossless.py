"""Tiles by the CPU's libraries, which run without the GIL."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np

from cucim._writing.encoders.coding import Coding
from cucim._writing.picture import Rows

_COMPRESSORS: dict[str, Callable[..., Any]] = {
    "none": np.ndarray.tobytes,
    "deflate": imagecodecs.deflate_encode,
    "gzip": imagecodecs.gzip_encode,
    "zstd": imagecodecs.zstd_encode,
    "jpeg2000": functools.partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True),
}


@dataclass(frozen=True)
class LosslessEncoder:
    coding: Coding
    is_for_labels: bool = False

    def encode(self, tile: Rows) -> bytes:
        tile = np.ascontiguousarray(tile)
        stored = imagecodecs.delta_encode(tile, axis=1) if self.coding.has_predictor else tile
        if self.is_for_labels and self.coding.codec in ("deflate", "gzip"):
            # Labels shrink tenfold anyway, and a thorough search of their long runs is slow.
            return bytes(_COMPRESSORS[self.coding.codec](stored, level=2))
        return bytes(_COMPRESSORS[self.coding.codec](stored))
