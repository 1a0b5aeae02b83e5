"""Structural similarity."""

import math
import operator
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cucim._gpu.arrays import Array, contiguous, cp, device_constant
from cucim._gpu.dispatch import dispatch, scikit_image_twin
from cucim._gpu.dtypes import FLOAT32, float_type, intensity_range, narrowed
from cucim._gpu.exact_filter import correlate_exactly, exact_gaussian_taps
from cucim._gpu.geometry import coordinates
from cucim._gpu.launch import ceil_div, struct
from cucim._gpu.pointwise import Operation, Operations, total
from cucim._gpu.precision import is_single
from cucim._gpu.rehearsal import compiled_together
from cucim.skimage._shared.checks import require_one_shape

_OPERATIONS = Operations(__file__, "similarity.cu", exact=True)
_THREADS = _OPERATIONS.source.constant("kPointwiseThreads")
_TERMS = _OPERATIONS.source.constant("kTerms")
_ENOUGH_BLOCKS = 4096  # not taken from the device, so that a sum is the same on every one
_WIDEST_TILED = _THREADS // 2  # a wider window would leave most of a tile's threads idle
_TRUNCATE = 3.5


def _on_host(im1: Array, im2: Array, **options: Any) -> Any:
    result = scikit_image_twin(structural_similarity)(im1, im2, **options)
    if not is_single() or float_type(im1.dtype) != FLOAT32:
        return result
    mean, *maps = result if isinstance(result, tuple) else (result,)
    mean = mean if options.get("channel_axis") is None else narrowed(mean)
    return (mean, *narrowed(maps)) if maps else mean


@dispatch("im1", "im2", host=_on_host, keeps_double=True)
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
    axes = [axis for axis in range(im1.ndim) if axis != skipped]
    spatial = [im1.shape[axis] for axis in axes]
    win_size = operator.index(win_size)
    if win_size % 2 != 1 or not 0 < win_size <= min(spatial):
        raise ValueError(
            f"win_size must be odd and fit the sides {spatial}; is channel_axis given?"
        )
    span = _default_range(im1, im2) if data_range is None else float(data_range)
    real, samples = float_type(im1.dtype), win_size ** len(spatial)
    scale = samples / (samples - 1) if kwargs.get("use_sample_covariance", True) else 1
    constants = np.array([(k1 * span) ** 2, (k2 * span) ** 2, scale], real)
    similarity = _OPERATIONS("Similarity", real, fields=(constants,))

    box = np.full(win_size, 1 / win_size)
    row = exact_gaussian_taps(sigma, _TRUNCATE) if gaussian_weights else box
    window = _Window(axes, np.ones(1) if row is None else row, win_size // 2)
    compare = _in_tiles if len(axes) == 2 and len(window.row) <= _WIDEST_TILED else _axis_by_axis
    sums, maps = compare(im1, im2, window, similarity, 4 if gradient else int(bool(full)))
    windows = im1.size // math.prod(spatial) * math.prod(size - win_size + 1 for size in spatial)
    results = [cp.asarray(sums.get().sum() / windows, float if skipped is None else real)]
    if gradient:
        of_first, of_second, rest = (window.means(maps[i]) for i in (1, 2, 3))
        slope = of_first * im1.astype(real) + of_second * im2.astype(real) + rest
        results.append(slope * (2 / math.prod(spatial)))
    if full:
        results.append(maps[0].copy())
    return tuple(results) if gradient or full else results[0]


class _Window(NamedTuple):
    axes: list[int]
    row: np.ndarray  # the taps along each of them
    margin: int  # pixels this near an edge do not count for the mean

    def means(self, image: Array) -> Array:
        taps = [self.row if axis in self.axes else None for axis in range(image.ndim)]
        return correlate_exactly(image, taps, "reflect", 0, image.dtype)

    def counted(self, image: Array) -> Array:
        inner = slice(self.margin, -self.margin or None)
        return image[tuple(inner if i in self.axes else slice(None) for i in range(image.ndim))]


def _in_tiles(
    first: Array, second: Array, window: _Window, similarity: Operation, map_count: int
) -> tuple[Array, Array]:
    """Partial sums of the similarity, and maps of the first `map_count` results of `Similarity`."""
    real, radius = float_type(first.dtype), len(window.row) // 2
    shape = (*first.shape, 1)[:3]  # a grey image gets one channel
    order = [*({0, 1, 2} - set(window.axes)), *window.axes]
    channels, height, width = (shape[axis] for axis in order)
    across = ceil_div(width, _THREADS - 2 * radius)
    tile_height = max(channels * height * across // _ENOUGH_BLOCKS, 1)
    tiles = channels, ceil_div(height, tile_height), across
    sums = cp.ndarray(math.prod(tiles), np.float64)
    maps = cp.ndarray((map_count, *first.shape), real) if map_count else None
    _OPERATIONS.source.kernel("compare_planes", first.dtype, second.dtype, real, map_count)(
        sums.size,
        _THREADS,
        contiguous(first),
        contiguous(second),
        coordinates((channels, height, width)),
        coordinates([math.prod(shape[axis + 1 :]) for axis in order]),
        coordinates(tiles),
        tile_height,
        struct(device_constant(window.row), radius, window.margin),
        similarity.parameters,
        maps,
        sums,
    )
    return sums, maps


@compiled_together
def _axis_by_axis(
    first: Array, second: Array, window: _Window, similarity: Operation, map_count: int
) -> tuple[Array, Array]:
    """As `_in_tiles`, for any number of axes and any window."""
    real = float_type(first.dtype)
    terms = (_OPERATIONS("SimilarityTerm", real, fields=(i,)) for i in range(_TERMS))
    means = (window.means(term.map(first, second, dtype=real)) for term in terms)
    maps = similarity.map(*means, dtype=real, channels=max(map_count, 1), axis=0)
    return total(window.counted(maps[0])), maps


def _default_range(first: Array, second: Array) -> int:
    if "f" in (first.dtype.kind, second.dtype.kind):
        raise ValueError("float images need data_range")
    black, white = intensity_range(first.dtype)
    if first.dtype != second.dtype or first.dtype.char not in "?B":
        warnings.warn(f"data_range is taken as {white - black}, from im1's type", stacklevel=4)
    return white - black
