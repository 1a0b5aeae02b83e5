from ._adaptive import equalize_adapthist
from ._histogram import cumulative_distribution, equalize_hist, histogram, match_histograms
from ._intensity import adjust_gamma, adjust_log, adjust_sigmoid, is_low_contrast, rescale_intensity

__all__ = [
    "adjust_gamma",
    "adjust_log",
    "adjust_sigmoid",
    "cumulative_distribution",
    "equalize_adapthist",
    "equalize_hist",
    "histogram",
    "is_low_contrast",
    "match_histograms",
    "rescale_intensity",
]
