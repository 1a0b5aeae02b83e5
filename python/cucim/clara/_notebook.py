"""What a notebook shows of an image."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

SIDE = 512


def as_png(pixels: NDArray[Any]) -> bytes:
    """Three channels as colours, or else the first as grey. All but 8-bit values are stretched."""
    from PIL import Image

    shown = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]
    if shown.dtype != np.uint8:
        finite = shown[np.isfinite(shown)]
        limits = (finite.min(), finite.max()) if finite.size else (0, 1)
        shown = np.nan_to_num(np.interp(shown, limits, (0, 255))).astype(np.uint8)
    Image.fromarray(shown).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()
