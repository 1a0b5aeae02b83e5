"""The last row of the codec table: whatever the extension was not linked with."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._native import Decoded

_JPEG = 7
_JPEG_2000 = frozenset({33003, 33004, 33005, 34712})
_LERC = 34887
_UNSUPPORTED = frozenset({2, 3, 4, 6})  # these need tags that a tile does not hold


def decode(compression: int, stream: bytes, most_bytes: int) -> tuple[Decoded, NDArray[Any]]:
    """Decode one tile to bytes, or to a picture of shape (rows, columns, samples)."""
    from tifffile import TIFF

    if compression in _UNSUPPORTED or compression not in TIFF.DECOMPRESSORS:
        return Decoded.DECLINED, np.empty(0)
    if compression == _JPEG:
        made, picture = Decoded.RGB, _decode_jpeg(stream)
    elif compression in _JPEG_2000:
        made, picture = _decode_jpeg_2000(stream)
    elif compression in TIFF.IMAGE_COMPRESSIONS or compression == _LERC:
        made, picture = Decoded.RGB, TIFF.DECOMPRESSORS[compression](stream)
    else:
        stored = TIFF.DECOMPRESSORS[compression](stream, out=most_bytes)
        return Decoded.STORED_BYTES, np.frombuffer(stored, np.uint8)
    return made, np.ascontiguousarray(np.atleast_3d(picture))


def _decode_jpeg(stream: bytes) -> NDArray[Any]:
    import imagecodecs
    import simplejpeg

    # imagecodecs makes up the pixels of a damaged scan, so it gets only what simplejpeg cannot
    # do: four channels, rare subsampling, and samples of more than 8 bits.
    try:
        colours = {"Gray": "GRAY", "RGB": "RGB", "YCbCr": "RGB"}[
            simplejpeg.decode_jpeg_header(stream)[2]
        ]
    except (KeyError, ValueError):
        return imagecodecs.jpeg_decode(stream)
    try:
        return simplejpeg.decode_jpeg(stream, colours, fastdct=False, fastupsample=False)
    except ValueError as error:
        if "precision" in str(error):
            return imagecodecs.jpeg_decode(stream)
        raise ValueError(f"damaged JPEG stream: {error}") from error


def _decode_jpeg_2000(stream: bytes) -> tuple[Decoded, NDArray[Any]]:
    import imagecodecs

    return Decoded.SAMPLES, imagecodecs.jpeg2k_decode(stream)
