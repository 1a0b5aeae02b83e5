import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch, scikit_image_twin
from cucim._gpu.geometry import coordinates
from cucim._gpu.lattice import as_bool
from cucim._gpu.launch import cached_template, ceil_div
from cucim._gpu.pointwise import Operations, Places

_OPERATIONS = Operations(__file__, "patterns.cuh")
_STRIP = _OPERATIONS.source.constant("kPixelsPerStrip")


def _sum_of_patterns(mask: Array, rule: str, variant: bool, *allowed_axes: int) -> np.float64:
    if mask.ndim not in allowed_axes:
        wanted = " or ".join(map(str, allowed_axes))
        raise NotImplementedError(f"the image must have {wanted} axes, not {mask.ndim}")
    mask, strips = as_bool(mask), (ceil_div(len(mask), _STRIP), *mask.shape[1:])
    fields = mask, coordinates(mask.shape), coordinates(strips)
    strip = _OPERATIONS("StripOfPatterns", cached_template(rule, variant), mask.ndim, fields=fields)
    return strip.reduce(Places(strips), combine="Sum", dtype=np.float64).get()[0]


def _positive(image: Array) -> Array:
    return image if image.dtype.kind in "bu" else image > 0


@dispatch("image")
def euler_number(image: Array, connectivity: int | None = None) -> int:
    """The objects less the holes of a binary image; in 3-D, less the tunnels and plus the caves."""
    if image.ndim == 3 and connectivity == 2:
        raise NotImplementedError("in 3-D, the Euler number needs a connectivity of 1 or 3")
    return int(_sum_of_patterns(_positive(image), "Euler", connectivity != 1, 2, 3))


@dispatch("image", keeps_double=True)
def perimeter(image: Array, neighborhood: int = 4) -> float:
    """The length of a line through the pixels that have background among 4 or 8 neighbours."""
    return _sum_of_patterns(image, "Perimeter", neighborhood != 4, 2)


@dispatch("image", keeps_double=True)
def perimeter_crofton(image: Array, directions: int = 4) -> float:
    """The perimeter of a binary image, from how often lines in 2 or 4 `directions` cross it."""
    return _sum_of_patterns(_positive(image), "Crofton", directions != 2, 2)


@dispatch("coords", keeps_double=True)
def approximate_polygon(coords: Array, tolerance: float) -> Array:
    """Fewer of a chain's points, which stay within `tolerance` of it. The host picks them."""
    return cp.asarray(scikit_image_twin(approximate_polygon)(coords.get(), tolerance))


@dispatch("coords", keeps_double=True)
def subdivide_polygon(coords: Array, degree: int = 2, preserve_ends: bool = False) -> Array:
    """Twice the points, on the way to a B-spline of `degree`. The host computes them."""
    return cp.asarray(scikit_image_twin(subdivide_polygon)(coords.get(), degree, preserve_ends))
