"""Measures of two images' difference, pixel by pixel. A result is a 0-d array on the GPU."""

import warnings
from typing import Any

import numpy as np
from scipy.special import entr

from cucim._gpu.arrays import Array, cp, device_constant, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type, intensity_range
from cucim._gpu.pointwise import Operation, Operations, extremes
from cucim.skimage._shared.checks import require_one_shape

OPERATIONS = Operations(__file__, "errors.cu", exact=True)
_MOST_BINS = 2**28
_NORMS = "euclidean", "min-max", "mean"


@dispatch("image0", "image1", keeps_double=True)
def mean_squared_error(image0: Array, image1: Array) -> Array:
    """The mean of the squared differences."""
    return _mean_error(image0, image1, "none")


@dispatch("image_true", "image_test", keeps_double=True)
def normalized_root_mse(
    image_true: Array, image_test: Array, *, normalization: str = "euclidean"
) -> Array:
    """The root mean squared error, over the true image's "euclidean" norm, "min-max" or "mean"."""
    if normalization.lower() not in _NORMS:
        raise ValueError(f"normalization must be one of {', '.join(_NORMS)}: {normalization!r}")
    return _mean_error(image_true, image_test, normalization.lower().replace("-", "_"))


@dispatch("image_true", "image_test", keeps_double=True)
def peak_signal_noise_ratio(
    image_true: Array, image_test: Array, *, data_range: float | None = None
) -> Array:
    """The ratio in decibels. `data_range` defaults to that of the true image's type."""
    if data_range is None:
        if image_true.dtype != image_test.dtype:
            warnings.warn("the images' types differ: data_range is image_true's", stacklevel=3)
        black, white = intensity_range(image_true.dtype)
        is_unsigned = image_true.dtype.kind in "bu"
        least, greatest = (black, white) if is_unsigned else extremes(image_true).tolist()
        if least < black or greatest > white:
            raise ValueError(f"image_true goes beyond {black} to {white}: give data_range")
        data_range = white if least >= 0 else white - black
    decibels = OPERATIONS("Decibels", fields=(float(image_true.size), float(data_range)))
    return _of_errors(image_true, image_test, decibels)


@dispatch("image0", "image1", keeps_double=True)
def normalized_mutual_information(image0: Array, image1: Array, *, bins: Any = 100) -> Array:
    """The sum of two images' entropies over their joint entropy: 1 if unrelated, 2 if alike.

    The smaller image is filled up with zeros. `bins` is a number, or a number or edges for each.
    """
    if image0.ndim != image1.ndim:
        raise ValueError(f"one image has {image0.ndim} axes, and the other {image1.ndim}")
    shape = np.maximum(image0.shape, image1.shape)
    images = [
        cp.pad(image, [(0, int(more)) for more in shape - image.shape])
        if image.shape != tuple(shape)
        else image
        for image in (image0, image1)
    ]
    bins = [bins] * 2 if np.isscalar(bins) else to_host(bins)
    counts: list[Any] = [one if np.isscalar(one) else len(one) - 1 for one in bins]
    if len(counts) != 2 or min(counts) < 1 or int(counts[0]) * int(counts[1]) > _MOST_BINS:
        raise ValueError(f"the joint histogram must have two axes, and 1 to {_MOST_BINS} bins")
    real = np.result_type(image0.dtype, image1.dtype)
    edges = [
        np.histogramdd(extremes(image).get().astype(real), [one])[1][0].astype(float)
        for image, one in zip(images, bins, strict=True)
    ]
    tables = [device_constant(one) for one in edges]
    place = OPERATIONS("JointBin", fields=(*tables, *map(int, counts)))
    joint = place.count(*images, bins=int(np.prod(counts))).get().reshape(counts)
    density = joint / np.outer(*map(np.diff, edges))
    density /= density.sum()
    return cp.asarray(sum(entr(density.sum(axis)).sum() for axis in (0, 1)) / entr(density).sum())


def _mean_error(first: Array, second: Array, norm: str) -> Array:
    limits = extremes(first) if norm == "min_max" else None
    finish = OPERATIONS(
        "MeanError", f"Norm::{norm}", first.dtype, fields=(float(first.size), limits)
    )
    return _of_errors(first, second, finish)


def _of_errors(first: Array, second: Array, finish: Operation) -> Array:
    require_one_shape(first, second)
    terms = OPERATIONS("ErrorTerms", float_type(first.dtype, second.dtype))
    return terms.summarise(first, second, terms=3, finish=finish)
