"""How tiles are encoded, and the TIFF tags that say so."""

from collections.abc import Callable
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

from cucim._writing.picture import Picture, Rows, fits_jpeg


class Compression(NamedTuple):
    encode: Callable[[Rows], bytes]
    tags: dict[str, Any]  # as arguments of tifffile


def _jpeg(picture: Picture, quality: int, labels: bool) -> Compression:
    if labels:
        raise ValueError("JPEG would change the labels; use deflate or zstd")
    if not fits_jpeg(picture.dtype, picture.channel_names):
        raise ValueError(
            f"JPEG holds grey or RGB pixels of uint8, not {len(picture.channel_names)} "
            f"channel(s) of {picture.dtype}; use deflate or zstd"
        )
    if not 1 <= quality <= 100:
        raise ValueError(f"quality must be from 1 to 100, not {quality}")
    subsampling = (2, 2) if picture.is_rgb else None

    def encode(tile: Rows) -> bytes:
        return imagecodecs.jpeg8_encode(
            np.ascontiguousarray(tile), quality, subsampling=subsampling
        )

    return Compression(encode, {"compression": "jpeg", "subsampling": subsampling})


def _lossless(name: str, picture: Picture, labels: bool) -> Compression:
    compress = imagecodecs.zstd_encode if name == "zstd" else imagecodecs.deflate_encode
    takes_differences = picture.dtype in (np.uint8, np.uint16) and not labels

    def encode(tile: Rows) -> bytes:
        tile = np.ascontiguousarray(tile)
        return compress(imagecodecs.delta_encode(tile, axis=1) if takes_differences else tile)

    tag = "zstd" if name == "zstd" else "adobe_deflate"
    return Compression(encode, {"compression": tag, "predictor": takes_differences})


def choose(name: str | None, picture: Picture, quality: int, labels: bool) -> Compression:
    match str(name).lower():
        case "auto" if (picture.dtype, picture.channel_names, labels) == (
            np.uint8,
            tuple("RGB"),
            False,
        ):
            return _jpeg(picture, quality, labels)
        case "jpeg":
            return _jpeg(picture, quality, labels)
        case "auto" | "deflate" | "zstd" as lossless:
            return _lossless(lossless, picture, labels)
        case "none" | "raw":
            return Compression(np.ndarray.tobytes, {})
    raise ValueError(f"compression must be auto, jpeg, deflate, zstd or none, not {name!r}")
