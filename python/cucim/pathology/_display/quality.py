"""A slide, its masks and its focus, side by side."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from cucim._slides.display import displayable
from cucim._slides.reader import SlideReader
from cucim.pathology._regions.focus import Focus
from cucim.pathology._regions.slides import thumbnail_sides
from cucim.pathology._regions.tissue.finding import Tissue
from cucim.pathology._regions.tissue.overview import thumbnail_of

from .picture import as_picture

COLOURS = {
    "Tissue": (0, 158, 115),
    "Pen": (230, 159, 0),
    "Blurred": (213, 94, 0),
    "Damaged": (255, 0, 255),
}

_SIDE, _GAP, _OPACITY = 480, 8, 150
_SHARP, _ON_THE_LIMIT = (0, 114, 178), (240, 228, 66)


def draw_quality(
    slide: SlideReader, gpu: int | None, tissue: Tissue, focus: Focus, max_blur: float
) -> bytes:
    """As JPEG."""
    pixels = tissue.overview.pixels
    if max(pixels.shape[:2]) < min(_SIDE, focus.extent.max()):
        pixels = thumbnail_of(slide, _SIDE, gpu, past_damage=True)
    size = thumbnail_sides(focus.extent * _SIDE, _SIDE).tolist()
    plain = as_picture(displayable(pixels, slide.described)).resize(size, Image.Resampling.BILINEAR)
    masks, blurs = plain.copy(), plain.convert("L").convert("RGB")
    masks.paste(COLOURS["Tissue"], mask=_veil(tissue.present, size))
    masks.paste(COLOURS["Pen"], mask=_veil(tissue.ink, size))
    blur = focus.spanning(tissue.present.shape)
    is_known = tissue.present & np.isfinite(blur)
    blurs.paste(
        _coloured(blur / max_blur).resize(size, Image.Resampling.NEAREST),
        mask=_veil(is_known, size),
    )
    for box in (focus.damaged * np.tile(size / focus.extent, 2)).tolist():
        ImageDraw.Draw(masks).rectangle(box, COLOURS["Damaged"], COLOURS["Damaged"], 2)
    sheet = Image.new("RGB", (3 * size[0] + 2 * _GAP, size[1]), "white")
    for place, panel in enumerate((plain, masks, blurs)):
        sheet.paste(panel, (place * (size[0] + _GAP), 0))
    sheet.save(stream := io.BytesIO(), "JPEG", quality=85)
    return stream.getvalue()


def _veil(mask: NDArray[np.bool_], size: list[int]) -> Image.Image:
    return Image.fromarray(mask * np.uint8(_OPACITY)).resize(size, Image.Resampling.BOX)


def _coloured(of_limit: NDArray[np.float32]) -> Image.Image:
    picture = Image.fromarray((np.nan_to_num(of_limit) * 128).clip(0, 255).astype(np.uint8))
    stops = zip(_SHARP, _SHARP, _ON_THE_LIMIT, COLOURS["Blurred"], strict=True)
    ramps = [np.interp(np.arange(256), (0, 64, 128, 192), it) for it in stops]
    picture.putpalette(np.transpose(ramps).astype(np.uint8).tobytes())
    return picture.convert("RGB")
