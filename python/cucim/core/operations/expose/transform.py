"""Every augmentation in one namespace."""

from cucim.core.operations.color import color_jitter, rand_color_jitter
from cucim.core.operations.intensity import normalize_data, rand_zoom, scale_intensity_range, zoom
from cucim.core.operations.spatial import (
    image_flip,
    image_rotate_90,
    rand_image_flip,
    rand_image_rotate_90,
)

__all__ = [
    "color_jitter",
    "image_flip",
    "image_rotate_90",
    "normalize_data",
    "rand_color_jitter",
    "rand_image_flip",
    "rand_image_rotate_90",
    "rand_zoom",
    "scale_intensity_range",
    "zoom",
]
