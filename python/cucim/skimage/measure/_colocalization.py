import math

import numpy as np

from cucim._gpu.arrays import Array
from cucim._gpu.dispatch import dispatch
from cucim._gpu.pointwise import Operation, Operations

_OPERATIONS = Operations(__file__, "colocalization.cu", exact=True)


def _sum(terms: Operation, count: int, first: Array, second: Array, mask: Array | None) -> Array:
    arrays = [array for array in (first, second, mask) if array is not None]
    if len({array.shape for array in arrays}) > 1:
        raise ValueError(f"the images must have one shape, not {[one.shape for one in arrays]}")
    return terms.reduce(*arrays, combine="Sum", dtype=np.float64, count=count)


def _fetched(sums: Array) -> list[float]:
    strays, *others = sums.tolist()
    _refuse_strays(strays, "mask")
    return others


def _refuse_strays(count: float, name: str) -> None:
    if count:
        raise ValueError(f"{name} may hold only 0 and 1")


def _refuse_negative(count: float, name: str) -> None:
    if count:
        raise ValueError(f"{name} has negative values")


def _cosine(product: float, first_squares: float, second_squares: float) -> float:
    if not (first_squares > 0 and second_squares > 0):
        return math.nan
    return product / (math.sqrt(first_squares) * math.sqrt(second_squares))


@dispatch("image0", "image1", "mask", keeps_double=True)
def pearson_corr_coeff(
    image0: Array, image1: Array, mask: Array | None = None
) -> tuple[float, float]:
    """Pearson's correlation of two images within `mask`, and its two-sided p-value."""
    from scipy.special import betainc

    totals = _sum(_OPERATIONS("Totals"), 4, image0, image1, mask)
    deviations = _sum(_OPERATIONS("Deviations", fields=(totals,)), 7, image0, image1, mask)
    n, x, y, xx, yy, xy = _fetched(deviations)
    if n < 2:
        raise ValueError("a correlation needs at least 2 pixels")
    # What is left of the means is taken out too, so an even image has no variance at all.
    r = _cosine(xy - x * (y / n), xx - x * (x / n), yy - y * (y / n))
    if math.isnan(r):
        return math.nan, math.nan
    r, shape = min(max(r, -1.0), 1.0), n / 2 - 1
    return r, float(2 * betainc(shape, shape, (1 - abs(r)) / 2)) if shape else 1.0


@dispatch("image0", "image1_mask", "mask", keeps_double=True)
def manders_coloc_coeff(image0: Array, image1_mask: Array, mask: Array | None = None) -> float:
    """The share of the intensity of `image0` within `mask` that lies in `image1_mask`."""
    sums = _sum(_OPERATIONS("Shares"), 6, image0, image1_mask, mask)
    negatives, _, strays, whole, part = _fetched(sums)
    _refuse_strays(strays, "image1_mask")
    _refuse_negative(negatives, "image0")
    return part / whole if whole else 0


@dispatch("image0", "image1", "mask", keeps_double=True)
def manders_overlap_coeff(image0: Array, image1: Array, mask: Array | None = None) -> float:
    """The cosine of the angle between two images within `mask`, taken as vectors."""
    *negatives, xx, yy, xy = _fetched(_sum(_OPERATIONS("Products"), 6, image0, image1, mask))
    _refuse_negative(negatives[0], "image0")
    _refuse_negative(negatives[1], "image1")
    return _cosine(xy, xx, yy)


@dispatch("image0_mask", "image1_mask", "mask", keeps_double=True)
def intersection_coeff(image0_mask: Array, image1_mask: Array, mask: Array | None = None) -> float:
    """The share of the pixels of `image0_mask` within `mask` that lie in `image1_mask`."""
    _, *strays, whole, part = _fetched(
        _sum(_OPERATIONS("Shares"), 6, image0_mask, image1_mask, mask)
    )
    _refuse_strays(strays[0], "image0_mask")
    _refuse_strays(strays[1], "image1_mask")
    return part / whole if whole else 0
