"""Structural similarity."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type, intensity_range
from cucim._gpu.exact_filter import correlate_exactly, exact_gaussian_taps
from cucim._gpu.geometry import coordinates
from cucim._gpu.launch import ceil_div, compiled_together
from cucim._gpu.pointwise import Channels, Operation
from cucim._gpu.separable import AxisTaps

from ._errors import OPERATIONS, require_one_shape

_THREADS, _MOST_BLOCKS = 256, 2048  # kPointwiseThreads
_TRUNCATE = 3.5


@dispatch("im1", "im2")
def structural_similarity(
    im1: Array,
    im2: Array,
    *,
    win_size: int | None = None,
    gradient: bool = False,
    data_range: float | None = None,
    channel_axis: int | None = None,
    gaussian_weights: bool = False,
    full: bool = False,
    **kwargs: Any,
) -> Any:
    """The mean similarity of all windows; then if asked its gradient by `im2`, and each window's.

    Float images need `data_range`. Further options are `K1`, `K2`, `sigma` and
    `use_sample_covariance`.
    """
    require_one_shape(im1, im2)
    k1, k2, sigma = kwargs.get("K1", 0.01), kwargs.get("K2", 0.03), kwargs.get("sigma", 1.5)
    if min(k1, k2, sigma) < 0:
        raise ValueError("K1, K2 and sigma must not be negative")
    if win_size is None:
        win_size = 2 * int(_TRUNCATE * sigma + 0.5) + 1 if gaussian_weights else 7
    skipped = None if channel_axis is None else normalize_axis_index(channel_axis, im1.ndim)
    spatial = [size for axis, size in enumerate(im1.shape) if axis != skipped]
    if win_size % 2 != 1 or not 0 < win_size <= min(spatial):
        raise ValueError(
            f"win_size must be odd and fit the sides {spatial}; is channel_axis given?"
        )
    span = _default_range(im1, im2) if data_range is None else float(data_range)
    real, samples = float_type(im1.dtype), win_size ** len(spatial)
    scale = samples / (samples - 1) if kwargs.get("use_sample_covariance", True) else 1
    constants = np.array([(k1 * span) ** 2, (k2 * span) ** 2, scale], real)
    similarity = OPERATIONS("Similarity", real, fields=(constants,))

    box = np.full(win_size, 1 / win_size)
    row = exact_gaussian_taps(sigma, _TRUNCATE) if gaussian_weights else box
    taps = [None, *(None if axis == skipped else row for axis in range(im1.ndim))]
    margins = [0 if axis == skipped else win_size // 2 for axis in range(im1.ndim)]
    means, sums = _windows(im1, im2, taps, margins, similarity)
    windows = math.prod(np.subtract(im1.shape, 2 * np.array(margins)).tolist())
    results = [cp.asarray(sums.get().sum() / windows, float if skipped is None else real)]
    if gradient or full:
        maps = similarity.map(Channels(means, 0), dtype=real, channels=4, axis=0)
    if gradient:
        of_first, of_second, rest = correlate_exactly(maps[1:], taps, "reflect", 0, real)
        slope = of_first * im1.astype(real) + of_second * im2.astype(real) + rest
        results.append(slope * (2 / math.prod(spatial)))
    if full:
        results.append(maps[0].copy())
    return tuple(results) if gradient or full else results[0]


@compiled_together
def _windows(
    first: Array, second: Array, taps: AxisTaps, margins: list[int], similarity: Operation
) -> tuple[Array, Array]:
    """The five local means, and partial sums of the similarity inside the margins."""
    real = float_type(first.dtype)
    terms = OPERATIONS("SimilarityTerms", real)
    # Variances are small differences of these means, so they must round as scikit-image's do.
    means = correlate_exactly(
        terms.map(first, second, dtype=real, channels=5, axis=0), taps, "reflect", 0, real
    )
    sums = cp.ndarray(min(ceil_div(first.size, _THREADS), _MOST_BLOCKS), np.float64)
    layout = first.size, coordinates(first.shape), coordinates(margins)
    kernel = OPERATIONS.source.kernel("sum_similarity", real, first.ndim)
    kernel(sums.size, _THREADS, similarity.parameters, means, *layout, sums)
    return means, sums


def _default_range(first: Array, second: Array) -> int:
    if "f" in (first.dtype.kind, second.dtype.kind):
        raise ValueError("float images need data_range")
    black, white = intensity_range(first.dtype)
    if first.dtype != second.dtype or first.dtype.char not in "?B":
        warnings.warn(f"data_range is taken as {white - black}, from im1's type", stacklevel=4)
    return white - black
