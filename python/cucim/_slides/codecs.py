"""The last row of the codec table: whatever the extension was not linked with."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._native import Decoded, codec_numbers

BMP = int.from_bytes(b"BM", "little")  # TIFF has no number for it

_JPEG = 7
_JPEG_2000 = frozenset({33003, 33004, 33005, 34712})
_LERC = 34887
_NOT_IN_TIFF = {number: name for name, number in codec_numbers.items()}
_UNSUPPORTED = frozenset({2, 3, 4, 6})  # these need tags that a tile does not hold

_SIZES, _CODING_STYLE = b"\xff\x51", b"\xff\x52"
_START_OF_CODESTREAM = re.compile(b"\xff\x4f(?=\xff\x51)")
_SAYS_SYCC = re.compile(b"colr\x01..\0\0\0\x12", re.DOTALL)


def decode(compression: int, stream: bytes, most_bytes: int) -> tuple[Decoded, NDArray[Any]]:
    """Decode one tile to bytes, or to a picture of shape (rows, columns, samples)."""
    from tifffile import TIFF

    if compression in _NOT_IN_TIFF:
        stored = decompress_chunk(_NOT_IN_TIFF[compression], stream, most_bytes)
        return Decoded.STORED_BYTES, np.frombuffer(stored, np.uint8)
    if compression == BMP:
        from imagecodecs import bmp_decode

        return Decoded.RGB, np.atleast_3d(decode_picture(bmp_decode, stream, most_bytes))
    if compression in _UNSUPPORTED or compression not in TIFF.DECOMPRESSORS:
        return Decoded.DECLINED, np.empty(0)
    if compression == _JPEG:
        made, picture = Decoded.RGB, _decode_jpeg(stream)
    elif compression in _JPEG_2000:
        made, picture = _decode_jpeg_2000(stream, most_bytes)
    elif compression in TIFF.IMAGE_COMPRESSIONS or compression == _LERC:
        stream = _unwrap_lerc(stream, most_bytes) if compression == _LERC else stream
        decompress = TIFF.DECOMPRESSORS[compression]
        made, picture = Decoded.RGB, decode_picture(decompress, stream, most_bytes)
    else:
        stored = TIFF.DECOMPRESSORS[compression](stream, out=most_bytes)
        return Decoded.STORED_BYTES, np.frombuffer(stored, np.uint8)
    return made, np.ascontiguousarray(np.atleast_3d(picture))


def decode_picture(decompress: Callable[..., Any], stream: bytes, most_bytes: int) -> NDArray[Any]:
    """A stream states its own size, so it gets a buffer, and cannot claim any amount of memory."""
    try:
        return decompress(stream, out=np.empty(most_bytes, np.uint8).data)
    except ValueError as error:
        if "smaller than" not in str(error):
            raise
        raise ValueError("it holds a larger picture than the file says") from None


def _unwrap_lerc(stream: bytes, most_bytes: int) -> bytes:
    import imagecodecs

    most_bytes = 2 * most_bytes + 4096  # LERC may be larger than its pixels
    if imagecodecs.zstd_check(stream):
        return imagecodecs.zstd_decode(stream, out=most_bytes)
    is_deflated = stream.startswith(b"\x78")
    return imagecodecs.zlib_decode(stream, out=most_bytes) if is_deflated else stream


def decompress_chunk(codec: str, stream: bytes, most_bytes: int) -> Any:
    """`codec` is Zarr's name for it."""
    import imagecodecs

    if codec in ("gzip", "zlib", "zstd"):
        return getattr(imagecodecs, f"{codec}_decode")(stream, out=most_bytes)
    if codec == "lz4":
        return imagecodecs.lz4_decode(stream, header=True, out=most_bytes)
    # The library reads as many bytes as the header says that there are.
    if len(stream) < 16 or int.from_bytes(stream[12:16], "little") != len(stream):
        raise ValueError("damaged Blosc stream")
    return imagecodecs.blosc_decode(stream, numthreads=1, out=most_bytes)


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


def _decode_jpeg_2000(stream: bytes, most_bytes: int) -> tuple[Decoded, NDArray[Any]]:
    import imagecodecs

    try:
        picture = decode_picture(imagecodecs.jpeg2k_decode, stream, most_bytes)
    except imagecodecs.Jpeg2kError as error:
        raise ValueError(f"damaged JPEG 2000 stream: {error}") from error
    except NotImplementedError as error:
        raise ValueError(f"this JPEG 2000 stream needs a build with OpenJPEG: {error}") from error
    return Decoded.RGB if _comes_as_rgb(stream) else Decoded.SAMPLES, picture


def _comes_as_rgb(stream: bytes) -> bool:
    """Whether imagecodecs converts the colour of this sound JPEG 2000 stream itself.

    It does so for subsampled chroma, a JP2 wrapper that says sYCC, and a colour transform.
    """
    wrapper, segments = _START_OF_CODESTREAM.split(stream, 1)
    bodies: dict[bytes, bytes] = {}
    position = 0
    while position < len(segments) and _CODING_STYLE not in bodies:
        end = position + 2 + int.from_bytes(segments[position + 2 : position + 4])
        bodies[segments[position : position + 2]] = segments[position + 4 : end]
        position = end
    components = bodies[_SIZES][36:]  # for each: bits, step across, step down
    is_subsampled = any(step > 1 for step in components[1::3])
    is_transformed = bodies[_CODING_STYLE][4] != 0
    return is_subsampled or is_transformed or bool(_SAYS_SYCC.search(wrapper))
