import math

import numpy as np

from cucim._gpu.arrays import Array
from cucim._gpu.dispatch import dispatch


def _binary(mask: Array, name: str) -> Array:
    if mask.dtype != bool and ((mask != 0) & (mask != 1)).any():
        raise ValueError(f"{name} may hold only 0 and 1")
    return mask.astype(bool, copy=False)


def _samples(first: Array, second: Array, mask: Array | None) -> list[Array]:
    """The values of both images within the mask, in double precision."""
    shapes = [array.shape for array in (first, second, mask) if array is not None]
    if len(set(shapes)) > 1:
        raise ValueError(f"the images must have one shape, not {shapes}")
    within = ... if mask is None else _binary(mask, "mask")
    return [image[within].astype(np.float64).ravel() for image in (first, second)]


def _refuse_negative(values: Array, name: str) -> None:
    if values.min() < 0:
        raise ValueError(f"{name} has negative values")


def _share(values: Array, chosen: Array) -> float:
    whole = float(values.sum())
    return float((values * chosen).sum()) / whole if whole else 0


def _cosine(a: Array, b: Array) -> float:
    lengths = math.sqrt(float((a * a).sum())) * math.sqrt(float((b * b).sum()))
    return float((a * b).sum()) / lengths if lengths else math.nan


@dispatch("image0", "image1", "mask", keeps_double=True)
def pearson_corr_coeff(
    image0: Array, image1: Array, mask: Array | None = None
) -> tuple[float, float]:
    """Pearson's correlation of two images within `mask`, and its two-sided p-value."""
    from scipy.special import betainc

    a, b = _samples(image0, image1, mask)
    if a.size < 2:
        raise ValueError("a correlation needs at least 2 pixels")
    if a.min() == a.max() or b.min() == b.max():
        return math.nan, math.nan
    r, shape = float(np.clip(_cosine(a - a.mean(), b - b.mean()), -1, 1)), a.size / 2 - 1
    return r, float(2 * betainc(shape, shape, (1 - abs(r)) / 2)) if shape else 1.0


@dispatch("image0", "image1_mask", "mask", keeps_double=True)
def manders_coloc_coeff(image0: Array, image1_mask: Array, mask: Array | None = None) -> float:
    """The share of the intensity of `image0` within `mask` that lies in `image1_mask`."""
    values, chosen = _samples(image0, _binary(image1_mask, "image1_mask"), mask)
    _refuse_negative(values, "image0")
    return _share(values, chosen)


@dispatch("image0", "image1", "mask", keeps_double=True)
def manders_overlap_coeff(image0: Array, image1: Array, mask: Array | None = None) -> float:
    """The cosine of the angle between two images within `mask`, taken as vectors."""
    a, b = _samples(image0, image1, mask)
    _refuse_negative(a, "image0")
    _refuse_negative(b, "image1")
    return _cosine(a, b)


@dispatch("image0_mask", "image1_mask", "mask", keeps_double=True)
def intersection_coeff(image0_mask: Array, image1_mask: Array, mask: Array | None = None) -> float:
    """The share of the pixels of `image0_mask` within `mask` that lie in `image1_mask`."""
    masks = _binary(image0_mask, "image0_mask"), _binary(image1_mask, "image1_mask")
    return _share(*_samples(*masks, mask))
