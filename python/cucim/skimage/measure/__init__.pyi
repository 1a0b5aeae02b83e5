from ._colocalization import (
    intersection_coeff,
    manders_coloc_coeff,
    manders_overlap_coeff,
    pearson_corr_coeff,
)
from ._contours import find_contours
from ._host_only import (
    CircleModel,
    EllipseModel,
    LineModelND,
    RansacModelProtocol,
    grid_points_in_poly,
    marching_cubes,
    mesh_surface_area,
    points_in_poly,
    ransac,
)
from ._label import label
from ._moments import (
    centroid,
    inertia_tensor,
    inertia_tensor_eigvals,
    moments,
    moments_central,
    moments_coords,
    moments_coords_central,
    moments_hu,
    moments_normalized,
)
from ._outlines import (
    approximate_polygon,
    euler_number,
    perimeter,
    perimeter_crofton,
    subdivide_polygon,
)
from ._regionprops import regionprops, regionprops_table
from ._summaries import block_reduce, blur_effect, profile_line, shannon_entropy

__all__ = [
    "CircleModel",
    "EllipseModel",
    "LineModelND",
    "RansacModelProtocol",
    "approximate_polygon",
    "block_reduce",
    "blur_effect",
    "centroid",
    "euler_number",
    "find_contours",
    "grid_points_in_poly",
    "inertia_tensor",
    "inertia_tensor_eigvals",
    "intersection_coeff",
    "label",
    "manders_coloc_coeff",
    "manders_overlap_coeff",
    "marching_cubes",
    "mesh_surface_area",
    "moments",
    "moments_central",
    "moments_coords",
    "moments_coords_central",
    "moments_hu",
    "moments_normalized",
    "pearson_corr_coeff",
    "perimeter",
    "perimeter_crofton",
    "points_in_poly",
    "profile_line",
    "ransac",
    "regionprops",
    "regionprops_table",
    "shannon_entropy",
    "subdivide_polygon",
]
