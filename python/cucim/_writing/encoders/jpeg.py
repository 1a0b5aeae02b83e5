"""JPEG tiles with the same bytes from either device."""

import functools
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.description import Size
from cucim._writing.encoders.coding import Coding


@dataclass(frozen=True)
class JpegEncoder:
    size: Size
    is_rgb: bool
    quality: int
    halves_chroma: bool

    @property
    def coding(self) -> Coding:
        if not self.is_rgb:
            return Coding("jpeg")
        return Coding("jpeg", "ycbcr", (2, 2) if self.halves_chroma else (1, 1))

    @property
    def suits_gpu(self) -> bool:
        return self.size[0] * self.size[1] <= _native.most_encoded_pixels

    def encode(self, tile: NDArray[Any]) -> bytes:
        """One tile of shape (height, width, channels), by libjpeg-turbo."""
        subsampling = self.coding.subsampling
        stream: bytes = imagecodecs.jpeg8_encode(
            tile.copy(), self.quality, subsampling=subsampling, optimize=False
        )
        return stream

    def encode_on_gpu(self, pixels: _native.Pixels) -> list[bytes]:
        """Each image's tiles, row by row. Its last pixels are repeated to fill them."""
        return _native.encode_jpeg(pixels, self._model)

    @functools.cached_property
    def _model(self) -> bytes:
        """The kernels take their header and tables from this, so the two devices cannot differ."""
        return self.encode(np.zeros((*self.size[::-1], 3 if self.is_rgb else 1), np.uint8))
