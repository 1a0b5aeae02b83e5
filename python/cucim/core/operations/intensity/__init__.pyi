from ._scaling import normalize_data, scale_intensity_range
from ._zoom import rand_zoom, zoom

__all__ = ["normalize_data", "rand_zoom", "scale_intensity_range", "zoom"]
