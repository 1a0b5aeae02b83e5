from ._geometric import (
    AffineTransform,
    EssentialMatrixTransform,
    EuclideanTransform,
    FundamentalMatrixTransform,
    PiecewiseAffineTransform,
    PolynomialTransform,
    ProjectiveTransform,
    SimilarityTransform,
    estimate_transform,
    matrix_transform,
)
from ._integral import integral_image, integrate
from ._pyramids import pyramid_expand, pyramid_gaussian, pyramid_laplacian, pyramid_reduce
from ._resize import downscale_local_mean, rescale, resize, resize_local_mean
from ._warps import rotate, swirl, warp, warp_coords, warp_polar

__all__ = [
    "AffineTransform",
    "EssentialMatrixTransform",
    "EuclideanTransform",
    "FundamentalMatrixTransform",
    "PiecewiseAffineTransform",
    "PolynomialTransform",
    "ProjectiveTransform",
    "SimilarityTransform",
    "downscale_local_mean",
    "estimate_transform",
    "integral_image",
    "integrate",
    "matrix_transform",
    "pyramid_expand",
    "pyramid_gaussian",
    "pyramid_laplacian",
    "pyramid_reduce",
    "rescale",
    "resize",
    "resize_local_mean",
    "rotate",
    "swirl",
    "warp",
    "warp_coords",
    "warp_polar",
]
