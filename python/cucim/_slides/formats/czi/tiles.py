"""From sub-blocks to planes of tiles."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides import codecs
from cucim._slides.formats.czi.container import Container

# The type of a sample, and how many a pixel has.
_PIXEL_TYPES = {0: ("u1", 1), 1: ("u2", 1), 2: ("f4", 1), 3: ("u1", 3), 4: ("u2", 3)}
_PIXEL_TYPES |= {8: ("f4", 3), 9: ("u1", 4), 12: ("i4", 1), 13: ("f8", 1)}
_RAW, _JPEG, _JPEG_XR, _ZSTD_0, _ZSTD_1 = 0, 1, 4, 5, 6
_IN_TIFF = {_RAW: 1, _JPEG: 7, _JPEG_XR: 34934, _ZSTD_0: 50000, _ZSTD_1: 50000}


def pixel_type_of(block: Any) -> tuple[np.dtype[Any], int]:
    if block["pixel_type"] not in _PIXEL_TYPES:
        raise ValueError(f"the pixel type {block['pixel_type']} is not supported")
    name, samples = _PIXEL_TYPES[block["pixel_type"]]
    return np.dtype(name), samples


class Tiles:
    """Sub-blocks of one pixel type, as the tiles of a plane."""

    def __init__(self, container: Container, blocks: NDArray[Any]) -> None:
        self._container, self._blocks = container, blocks
        self._dtype, self._samples = pixel_type_of(blocks[0])
        if unknown := set(blocks["compression"].tolist()) - _IN_TIFF.keys():
            raise ValueError(f"the compression {min(unknown)} is not supported")

    def plane(self) -> _native.Plane:
        source, blocks = self._container.source, self._blocks
        identity = f"{source.identity}/czi.{hash(blocks['offset'].tobytes())}"
        compression = int(blocks[0]["compression"])
        if compression == _JPEG_XR or (blocks["compression"] != compression).any():
            tiles = _native.callback_tiles(identity, self._decoded_bytes, self._decode)
            return _native.Plane(tiles, self._dtype.str, self._samples)
        has_low_bytes_first = compression == _ZSTD_1 and self._stream_of(0)[2]

        def locate(tiles: list[int]) -> dict[int, Any]:
            streams = {tile: self._stream_of(tile) for tile in tiles}
            if any(it[2] != has_low_bytes_first for it in streams.values()):
                raise ValueError("its bytes are in another order than the first tile's")
            return {tile: (source, offset, length) for tile, (offset, length, _) in streams.items()}

        return _native.Plane(
            _native.located_tiles(identity, len(blocks), source, locate),
            self._dtype.str,
            self._samples,
            _IN_TIFF[compression],
            is_bgr=self._samples > 1 and compression != _JPEG,
            has_low_bytes_first=has_low_bytes_first,
        )

    def _stream_of(self, tile: int) -> tuple[int, int, bool]:
        """Its offset, its length, and whether the low bytes of its samples come first."""
        offset, length = self._container.extent_of(block := self._blocks[tile])
        if block["compression"] != _ZSTD_1:
            return offset, length, False
        header = self._container.source.read(offset, 3)
        if not (header.startswith((b"\1", b"\3\1")) and length > header[0]):
            raise ValueError("its Zstandard stream has a damaged header")
        is_parted = header[0] == 3 and bool(header[2] & 1) and self._dtype == np.uint16
        return offset + header[0], length - header[0], is_parted

    def _shape_of(self, tile: int) -> tuple[int, int, int]:
        width, height = self._blocks[tile]["stored"].tolist()
        return height, width, self._samples

    def _decoded_bytes(self, tile: int) -> int:
        return math.prod(self._shape_of(tile)) * self._dtype.itemsize

    def _decode(self, tile: int) -> bytes:
        """For JPEG XR, and for a plane that mixes its compressions."""
        block, shape, count = self._blocks[tile], self._shape_of(tile), self._decoded_bytes(tile)
        offset, length, has_low_bytes_first = self._stream_of(tile)
        stream, compression = self._container.source.read(offset, length), int(block["compression"])
        decoded = (
            np.frombuffer(stream, "u1")[:count]
            if compression == _RAW
            else codecs.decode(_IN_TIFF[compression], stream, count)[1]
        )
        if compression not in (_JPEG, _JPEG_XR):
            stored = decoded.reshape(2, -1).T.ravel() if has_low_bytes_first else decoded
            pixels = stored.view(self._dtype).reshape(shape)
            return (
                pixels if self._samples == 1 else pixels[..., [2, 1, 0, 3][: self._samples]]
            ).tobytes()
        # At the edges of a pyramid, ZEN may state one row or column more than it has encoded.
        missing = np.subtract(shape, decoded.shape)
        slack = int((block["size"] != block["stored"]).any())
        if decoded.dtype != self._dtype or missing.min() < 0 or missing.max() > slack or missing[2]:
            raise ValueError(f"it holds {decoded.shape} samples of {decoded.dtype}, not {shape}")
        return (
            np.pad(decoded, [(0, it) for it in missing], "edge") if missing.any() else decoded
        ).tobytes()
