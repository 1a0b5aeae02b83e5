from . import rank
from ._median import median
from ._smoothing import difference_of_gaussians, gaussian, unsharp_mask

__all__ = ["difference_of_gaussians", "gaussian", "median", "rank", "unsharp_mask"]
