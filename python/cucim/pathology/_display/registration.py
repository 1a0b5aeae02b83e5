"""Two slides in two colours, before and after their registration."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_GAP = 8


def draw_overlays(fixed: NDArray[np.float32], *layings: NDArray[np.float32]) -> bytes:
    """As JPEG. The fixed slide is magenta and the other green, so what they share is dark."""
    gap = np.full((len(fixed), _GAP, 3), 128, np.uint8)
    ours = _light(fixed)
    panels = [np.dstack([theirs, ours, theirs]) for theirs in map(_light, layings)]
    sheet = np.hstack([part for panel in panels for part in (panel, gap)][:-1])
    Image.fromarray(sheet).save(stream := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return stream.getvalue()


def _light(density: NDArray[np.float32]) -> NDArray[np.uint8]:
    darkness = density.clip(0) / max(float(np.quantile(density, 0.995)), 1e-6)
    return (255 * (1 - 0.9 * darkness.clip(0, 1))).astype(np.uint8)
