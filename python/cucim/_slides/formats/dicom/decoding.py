"""Frames that the core leaves to pydicom, or to imagecodecs where pydicom needs plug-ins."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.codecs import decode_picture
from cucim._slides.formats.dicom.instance import JPEG_FAMILY, Instance

_RLE = "1.2.840.10008.1.2.5"
_CODECS = {
    **{f"{JPEG_FAMILY}{n}": "jpeg" for n in (51, 57, 70)},
    **{f"{JPEG_FAMILY}{n}": "jpegls" for n in (80, 81)},
    **{f"{JPEG_FAMILY}{n}": "jpeg2k" for n in (90, 91, 201, 202, 203)},
    **{f"{JPEG_FAMILY}{n}": "jpegxl" for n in (110, 111, 112)},
}
_PIXEL_KEYWORDS = {b"\x08\0": "FloatPixelData", b"\x09\0": "DoubleFloatPixelData"}
_MOST_RLE_RATIO = 64


def decode_frame(instance: Instance, frame: int) -> NDArray[Any]:
    """Its stored values, with YCbCr turned into RGB."""
    if not instance.syntax.startswith((JPEG_FAMILY, _RLE)):
        return _by_pydicom(instance, instance.pixel_stream(), frame)
    from pydicom.encaps import encapsulate

    stream = b"".join(instance.source.read(*piece) for piece in instance.pieces_of(frame))
    frame_bytes = math.prod(instance.frame_size) * instance.samples * instance.dtype.itemsize
    # Only the lossy colour of 8-bit JPEG needs pydicom's care over what the stream says.
    is_usual_jpeg = instance.syntax == f"{JPEG_FAMILY}51" and instance.dtype.itemsize == 1
    if instance.syntax in _CODECS and not is_usual_jpeg:
        return _by_imagecodecs(instance, stream, frame_bytes)
    if instance.syntax == _RLE and frame_bytes > _MOST_RLE_RATIO * len(stream):
        raise ValueError(f"frame {frame} is too short for its pixels")
    return _by_pydicom(instance, encapsulate([stream]), 0, number_of_frames=1)


def _by_pydicom(instance: Instance, pixels: Any, frame: int, **options: Any) -> NDArray[Any]:
    from pydicom.pixels import get_decoder

    header, (width, height) = instance.header, instance.frame_size
    described = {
        "rows": height,
        "columns": width,
        "number_of_frames": instance.frame_count,
        "samples_per_pixel": instance.samples,
        "photometric_interpretation": instance.photometric,
        "planar_configuration": header.get("PlanarConfiguration") or 0,
        "bits_allocated": header.BitsAllocated,
        "bits_stored": header.get("BitsStored") or header.BitsAllocated,
        "pixel_representation": header.get("PixelRepresentation") or 0,
        "pixel_keyword": _PIXEL_KEYWORDS.get(instance.pixel_element[2:4], "PixelData"),
        "pixel_vr": "OW" if instance.pixel_element.endswith(b"OW") else "OB",
    }
    return get_decoder(instance.syntax).as_array(pixels, index=frame, **described | options)[0]


def _by_imagecodecs(instance: Instance, stream: bytes, frame_bytes: int) -> NDArray[Any]:
    import imagecodecs
    from pydicom.pixels import convert_color_space

    codec, (width, height), samples = (
        _CODECS[instance.syntax],
        instance.frame_size,
        instance.samples,
    )
    decode = getattr(imagecodecs, f"{codec}_decode")
    if codec == "jpeg":
        if not stream.rstrip(b"\0").endswith(b"\xff\xd9"):  # libjpeg would make up the rest
            raise ValueError("its JPEG stream has no end; is the file cut short?")
        as_stored = {"colorspace": "RGB", "outcolorspace": "RGB"} if samples == 3 else {}
        decode = functools.partial(imagecodecs.jpeg8_decode, **as_stored)
    picture = np.atleast_3d(decode_picture(decode, stream, frame_bytes))
    if picture.shape != (height, width, samples):
        raise ValueError(f"its frame has the shape {picture.shape}, not {height, width, samples}")
    if instance.photometric.startswith("YBR_FULL") and codec != "jpegxl":
        return convert_color_space(picture, "YBR_FULL", "RGB")
    picture = picture.astype(instance.dtype)
    # JPEG has no signed samples, so the sign is the highest of the stored bits.
    unused = 8 * picture.itemsize - int(instance.header.get("BitsStored") or 8 * picture.itemsize)
    return picture << unused >> unused if instance.dtype.kind == "i" and unused > 0 else picture
