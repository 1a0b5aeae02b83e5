"""Tone curves that are given, and do not depend on a histogram."""

import functools
import math
import warnings
from typing import Any

import numpy as np
import skimage.exposure
from skimage.exposure.exposure import DTYPE_RANGE

from cucim._gpu.arrays import Array, cp, to_host
from cucim._gpu.dispatch import dispatch, scikit_image_twin
from cucim._gpu.dtypes import float_type, intensity_range, reference_float_type
from cucim._gpu.lattice import Table
from cucim._gpu.pointwise import Operations, extremes
from cucim._gpu.selection import two_percentiles
from cucim.skimage import color

OPERATIONS = Operations(__file__, "intensity.cu", exact=True)


def _rescale_on_host(image: Array, **ranges: Any) -> Array:
    result = scikit_image_twin(rescale_intensity)(image, **ranges)
    is_pair = not isinstance(ranges.get("out_range", "dtype"), str | type)
    return result.astype(float_type(image.dtype, on_gpu=False), copy=False) if is_pair else result


@dispatch("image", host=_rescale_on_host, keeps_double=True)
def rescale_intensity(image: Array, in_range: Any = "image", out_range: Any = "dtype") -> Array:
    """Stretch `in_range` onto `out_range`, and clip what lies outside.

    A range is a pair, "image", "dtype", or a type's name such as "uint12". The result has the
    type that `out_range` names, and is float for a pair.
    """
    is_measured = isinstance(in_range, str) and in_range == "image"
    measured = extremes(image) if is_measured else None  # these stay on the GPU
    in_range, out_range = to_host(in_range), to_host(out_range)
    dtype = _type_of_range(out_range, image.dtype)
    real = (float_type if dtype.kind == "f" else reference_float_type)(image.dtype)
    low, high = (0, 0) if is_measured else _limits(in_range, image)
    out_low, out_high = _limits(out_range, image)
    if any(map(math.isnan, (low, high, out_low, out_high))):
        warnings.warn("One or more intensity levels are NaN, and so is the result", stacklevel=3)
    is_of_a_type = isinstance(out_range, str | type) and out_range != "image"
    unsigned_low = 0 if is_of_a_type else out_low
    spans = (
        low,
        high,
        high - low,
        out_low,
        out_high - out_low,
        unsigned_low,
        out_high - unsigned_low,
    )
    rescale = OPERATIONS("Rescale", image.dtype, real, fields=(measured, np.array(spans, real)))
    return rescale.map_by_table(image, dtype)


@dispatch("image")
def adjust_gamma(image: Array, gamma: float = 1, gain: float = 1) -> Array:
    """`gain * image ** gamma`, on the scale where white is 1."""
    if gamma < 0:
        raise ValueError("gamma must not be negative")
    return _apply_curve(image, "adjust_gamma", "GammaCurve", gamma, gain)


@dispatch("image")
def adjust_log(image: Array, gain: float = 1, inv: bool = False) -> Array:
    """`gain * log2(1 + image)`, or `gain * (2 ** image - 1)`, on the scale where white is 1."""
    return _apply_curve(image, "adjust_log", "LogCurve", gain, inv)


@dispatch("image")
def adjust_sigmoid(image: Array, cutoff: float = 0.5, gain: float = 10, inv: bool = False) -> Array:
    """An S-shaped curve of steepness `gain` about `cutoff`, on the scale where white is 1."""
    return _apply_curve(image, "adjust_sigmoid", "SigmoidCurve", cutoff, gain, inv)


@dispatch("image")
def is_low_contrast(
    image: Array,
    fraction_threshold: float = 0.05,
    lower_percentile: float = 1,
    upper_percentile: float = 99,
    method: str = "linear",
) -> bool:
    """Whether the two percentiles are closer than that fraction of the type's range."""
    if image.dtype == bool:
        return extremes(image).tolist() != [False, True]
    if image.ndim == 3 and image.shape[2] in (3, 4):
        image = color.rgb2gray(color.rgba2rgb(image) if image.shape[2] == 4 else image)
    black, white = intensity_range(image.dtype)
    low, high = two_percentiles(image, [lower_percentile, upper_percentile])
    return high - low < fraction_threshold * (white - black)


def _limits(spec: Any, image: Array) -> tuple[float, float]:
    if isinstance(spec, str | type):
        if spec == "image":
            spec = extremes(image).tolist()
        elif spec == "dtype":
            spec = intensity_range(image.dtype)
        elif spec in DTYPE_RANGE:
            spec = DTYPE_RANGE[spec]
        else:
            raise ValueError(f"{spec!r} is neither a pair of values nor a type of image")
    low, high = spec
    return float(low), float(high)


def _type_of_range(spec: Any, own: np.dtype) -> np.dtype:
    if not isinstance(spec, str | type):
        return float_type(own)
    if spec in ("uint10", "uint12", "uint14"):
        return np.dtype(np.uint16)
    return np.dtype(spec) if spec in DTYPE_RANGE else own


def _apply_curve(image: Array, function: str, operation: str, *parameters: float) -> Array:
    if image.dtype.kind != "f" and image.itemsize <= 2:
        table = _curve_table(function, image.dtype, *map(float, parameters))
        curve = OPERATIONS("LookUp", image.dtype, fields=(table.gpu, 0))
        curve = OPERATIONS("AsReal", np.dtype(f"u{image.itemsize}")).then(curve)
    else:
        real = float_type(image.dtype)
        fields = np.array((intensity_range(image.dtype)[1], *parameters), real)
        curve = OPERATIONS(operation, real, fields=(fields,))
    if image.dtype.kind in "bu":
        return curve.map(image, dtype=image.dtype)
    is_negative = cp.zeros(1, bool)
    result = (
        OPERATIONS("WatchSign", fields=(is_negative,)).then(curve).map(image, dtype=image.dtype)
    )
    if is_negative.item():
        raise ValueError("this curve needs an image without negative values: see rescale_intensity")
    return result


@functools.lru_cache(maxsize=16)
def _curve_table(function: str, dtype: np.dtype, *parameters: float) -> Table:
    """For each pattern of bits. Those of negative values are never used."""
    values = np.arange(256**dtype.itemsize).clip(max=intensity_range(dtype)[1]).astype(dtype)
    return Table(getattr(skimage.exposure, function)(values, *parameters), dtype)
