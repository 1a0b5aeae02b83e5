from ._binary import (
    binary_closing,
    binary_dilation,
    binary_erosion,
    binary_opening,
    isotropic_closing,
    isotropic_dilation,
    isotropic_erosion,
    isotropic_opening,
)
from ._convex_hull import convex_hull_image, convex_hull_object
from ._footprints import (
    ball,
    diamond,
    disk,
    ellipse,
    footprint_from_sequence,
    footprint_rectangle,
    octagon,
    octahedron,
    star,
)
from ._grey import black_tophat, closing, dilation, erosion, opening, white_tophat
from ._reconstruction import h_maxima, h_minima, local_maxima, local_minima, reconstruction
from ._small_objects import remove_small_holes, remove_small_objects
from ._thinning import medial_axis, thin

__all__ = [
    "ball",
    "binary_closing",
    "binary_dilation",
    "binary_erosion",
    "binary_opening",
    "black_tophat",
    "closing",
    "convex_hull_image",
    "convex_hull_object",
    "diamond",
    "dilation",
    "disk",
    "ellipse",
    "erosion",
    "footprint_from_sequence",
    "footprint_rectangle",
    "h_maxima",
    "h_minima",
    "isotropic_closing",
    "isotropic_dilation",
    "isotropic_erosion",
    "isotropic_opening",
    "local_maxima",
    "local_minima",
    "medial_axis",
    "octagon",
    "octahedron",
    "opening",
    "reconstruction",
    "remove_small_holes",
    "remove_small_objects",
    "star",
    "thin",
    "white_tophat",
]
