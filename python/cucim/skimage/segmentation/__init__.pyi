from ._borrowed import flood, flood_fill
from ._boundaries import clear_border, expand_labels, find_boundaries, mark_boundaries
from ._host_only import active_contour, felzenszwalb, quickshift
from ._level_sets import (
    chan_vese,
    checkerboard_level_set,
    disk_level_set,
    inverse_gaussian_gradient,
    morphological_chan_vese,
    morphological_geodesic_active_contour,
)
from ._random_walker import random_walker
from ._relabel import join_segmentations, relabel_sequential
from ._slic import slic
from ._watershed import watershed

__all__ = [
    "active_contour",
    "chan_vese",
    "checkerboard_level_set",
    "clear_border",
    "disk_level_set",
    "expand_labels",
    "felzenszwalb",
    "find_boundaries",
    "flood",
    "flood_fill",
    "inverse_gaussian_gradient",
    "join_segmentations",
    "mark_boundaries",
    "morphological_chan_vese",
    "morphological_geodesic_active_contour",
    "quickshift",
    "random_walker",
    "relabel_sequential",
    "slic",
    "watershed",
]
