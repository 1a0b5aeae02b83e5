"""From tiles to bytes."""

from cucim._slides.description import Size
from cucim._slides.kinds import Kind
from cucim._writing.encoders.coding import Coding
from cucim._writing.encoders.jpeg import JpegEncoder
from cucim._writing.encoders.lossless import LosslessEncoder
from cucim._writing.picture import Picture
from cucim._writing.settings import Rules, Settings

__all__ = ["Coding", "Encoder", "JpegEncoder", "choose_encoder"]

Encoder = JpegEncoder | LosslessEncoder

_CODECS = ("jpeg", "deflate", "zstd", "none")


def _codec_name(picture: Picture, rules: Rules, settings: Settings) -> str:
    name = str(settings.compression).lower().replace("raw", "none")
    if name in ("auto", "copy"):  # a copy's missing levels are made as usual
        return next(it for it in rules.codecs if picture.is_photograph or it != "jpeg")
    if name not in _CODECS:
        raise ValueError(
            "compression must be auto, jpeg, deflate, zstd, none or copy, "
            f"not {settings.compression!r}"
        )
    if name not in rules.codecs:
        raise ValueError(f"{rules.name} cannot hold {name} tiles; use 'auto'")
    return name


def choose_encoder(picture: Picture, rules: Rules, settings: Settings, tile: Size) -> Encoder:
    name = _codec_name(picture, rules, settings)
    if name == "jpeg2000":
        return LosslessEncoder(
            Coding(name, "transformed" if picture.is_rgb else "as_stored", is_reversible=True)
        )
    if name != "jpeg":
        is_smooth = picture.dtype.name in ("uint8", "uint16") and not picture.may_hold_labels
        codec = "gzip" if name == "deflate" and rules.has_gzip else name
        has_predictor = rules.has_predictor and is_smooth and name != "none"
        return LosslessEncoder(Coding(codec, has_predictor=has_predictor), picture.may_hold_labels)
    if picture.kind is Kind.LABELS:
        raise ValueError("JPEG would change the labels; use deflate or zstd, or give another kind")
    if not picture.fits_jpeg:
        raise ValueError(
            f"JPEG holds grey or RGB pixels of uint8, not {len(picture.channel_names)} "
            f"channel(s) of {picture.dtype}; use deflate or zstd"
        )
    if not 1 <= settings.quality <= 100:
        raise ValueError(f"quality must be from 1 to 100, not {settings.quality}")
    return JpegEncoder(tile, picture.is_rgb, settings.quality, halves_chroma=True)
