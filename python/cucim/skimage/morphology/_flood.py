from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, deliver, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import intensity_range
from cucim._gpu.iterate import reconstruct
from cucim._gpu.label import keep_components
from cucim._gpu.lattice import Footprint, neighbours
from cucim._gpu.pointwise import Operations
from cucim.skimage._shared.footprints import takes_footprint_shapes

_OPERATIONS = Operations(__file__, "flood.cu")


@takes_footprint_shapes
@dispatch("image")
def flood(
    image: Array,
    seed_point: Any,
    *,
    footprint: Array | None = None,
    connectivity: int | None = None,
    tolerance: float | None = None,
) -> Array:
    """The pixels that connect to `seed_point` through values within `tolerance` of its own.

    Neighbours are those of `footprint`, or else differ along at most `connectivity` axes.
    """
    if image.size == 0:
        return cp.zeros(image.shape, bool)
    seed = tuple(np.atleast_1d(to_host(seed_point)).tolist())
    if len(seed) != image.ndim or not all(
        -n <= i < n for i, n in zip(seed, image.shape, strict=True)
    ):
        raise IndexError(f"the seed {seed} is no pixel of an image of shape {image.shape}")
    steps = _neighbourhood(footprint, connectivity, image.ndim)
    bounds = _bounds(image[seed].get()[()], abs(tolerance or 0))
    similar = _OPERATIONS("Within", image.dtype, fields=bounds).map(image, dtype=bool)
    reached = cp.zeros(image.shape, bool)
    reached[seed] = True
    if np.isnan(bounds[0]):
        return reached
    for hops in range(1, image.ndim + 1):
        if steps == neighbours(image.ndim, hops):
            return keep_components(similar, hops, markers=reached)
    reconstruct(reached, similar, steps, rising=True)
    return reached


@takes_footprint_shapes
@dispatch("image")
def flood_fill(
    image: Array,
    seed_point: Any,
    new_value: float,
    *,
    footprint: Array | None = None,
    connectivity: int | None = None,
    tolerance: float | None = None,
    in_place: bool = False,
) -> Array:
    """The image with `new_value` in the pixels that `flood` finds."""
    replacement = np.array(to_host(new_value), image.dtype)[()]
    area = flood(
        image, seed_point, footprint=footprint, connectivity=connectivity, tolerance=tolerance
    )
    overwrite = _OPERATIONS("Overwrite", image.dtype, fields=(replacement,))
    return deliver(overwrite.map(image, area, dtype=image.dtype), image if in_place else None)


def _neighbourhood(footprint: Array | None, connectivity: int | None, ndim: int) -> Footprint:
    if footprint is None:
        return neighbours(ndim, ndim if connectivity is None else connectivity)
    steps = Footprint.of(footprint)
    if steps.ndim != ndim or not all(size % 2 for size in steps.shape):
        raise ValueError(f"the footprint needs {ndim} axes of odd sizes, not shape {steps.shape}")
    return steps


def _bounds(value: np.generic, tolerance: float) -> tuple[np.generic, np.generic]:
    """In the image's type. As in scikit-image, integer bounds are cut towards zero."""
    tolerance = np.asarray(tolerance).item()  # a NumPy integer would wrap
    low, high = value.item() - tolerance, value.item() + tolerance
    if value.dtype.kind != "f":
        least, greatest = intensity_range(value.dtype)
        low, high = int(max(low, least)), int(min(high, greatest))
    with np.errstate(over="ignore"):
        return value.dtype.type(low), value.dtype.type(high)
