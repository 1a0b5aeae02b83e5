from ._absorbance import absorbance_to_image, image_to_absorbance
from ._jitter import color_jitter, rand_color_jitter
from ._macenko import normalize_colors_pca, stain_extraction_pca

__all__ = [
    "absorbance_to_image",
    "color_jitter",
    "image_to_absorbance",
    "normalize_colors_pca",
    "rand_color_jitter",
    "stain_extraction_pca",
]
