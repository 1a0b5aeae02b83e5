"""Structural similarity."""

import functools
import math
import operator
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch, scikit_image_twin
from cucim._gpu.dtypes import FLOAT32, float_type, intensity_range, narrowed
from cucim._gpu.exact_filter import correlate_exactly, exact_gaussian_taps
from cucim._gpu.lattice import Table
from cucim._gpu.pointwise import Operation, Operations, cast, contiguous, total
from cucim._gpu.precision import is_single
from cucim._gpu.rehearsal import compiled_together
from cucim._gpu.windows import THREADS, WIDEST_WINDOW, Line, plan_windows
from cucim.skimage._shared.checks import require_one_shape

_OPERATIONS = Operations(__file__, "similarity.cu", exact=True)
_TERMS = _OPERATIONS.source.constant("kTerms")
_TRUNCATE = 3.5


def _on_host(im1: Array, im2: Array, **options: Any) -> Any:
    result = scikit_image_twin(structural_similarity)(im1, im2, **options)
    if not is_single(on_gpu=False) or float_type(im1.dtype) != FLOAT32:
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

    line = _gaussian_line(sigma) if gaussian_weights else Line(win_size, 1 / win_size)
    window = _Window(tuple(axes), line, win_size // 2)
    count = im1.size // math.prod(spatial) * math.prod(size - win_size + 1 for size in spatial)
    mean, maps = _compare(im1, im2, window, similarity, count, 4 if gradient else int(bool(full)))
    results = [mean if skipped is None else cast(mean, real)]
    if gradient:
        of_first, of_second, rest = (window.means(maps[i]) for i in (1, 2, 3))
        slope = of_first * im1.astype(real) + of_second * im2.astype(real) + rest
        results.append(slope * (2 / math.prod(spatial)))
    if full:
        results.append(maps[0].copy())
    return tuple(results) if gradient or full else results[0]


@functools.lru_cache(maxsize=16, typed=True)
def _gaussian_line(sigma: float) -> Line:
    taps = exact_gaussian_taps(sigma, _TRUNCATE)
    return Line(1) if taps is None else Line(len(taps), taps=Table(taps, np.float64))


class _Window(NamedTuple):
    axes: tuple[int, ...]
    line: Line  # along each of them
    margin: int  # pixels this near an edge do not count for the mean

    def means(self, image: Array) -> Array:
        side, weight, table = self.line
        row = np.full(side, float(weight)) if table is None else table.host
        taps = [row if axis in self.axes else None for axis in range(image.ndim)]
        return correlate_exactly(image, taps, "reflect", 0, image.dtype)

    def counted(self, image: Array) -> Array:
        inner = slice(self.margin, -self.margin or None)
        return image[tuple(inner if i in self.axes else slice(None) for i in range(image.ndim))]


@compiled_together
def _compare(
    first: Array, second: Array, window: _Window, similarity: Operation, count: int, map_count: int
) -> tuple[Array, Array]:
    """The mean of `count` windows, and maps of the first `map_count` results of `Similarity`."""
    is_flat = len(window.axes) == 2 and window.line.side <= WIDEST_WINDOW
    compare = _in_tiles if is_flat else _axis_by_axis
    counted, maps = compare(first, second, window, similarity, map_count)
    return _OPERATIONS("MeanOf", fields=(float(count),)).map(total(counted), dtype=float), maps


def _in_tiles(
    first: Array, second: Array, window: _Window, similarity: Operation, map_count: int
) -> tuple[Array, Array]:
    """Partial sums of the similarity, and the maps."""
    real, lines = float_type(first.dtype), (window.line, window.line)
    windows = plan_windows(first.shape, window.axes, lines, "reflect", real, _TERMS)
    sums = cp.ndarray(windows.blocks, np.float64)
    maps = cp.ndarray((map_count, *first.shape), real) if map_count else None
    types = windows.name, first.dtype, second.dtype, real, map_count
    images = contiguous(first), contiguous(second)
    arguments = windows.fields, *images, similarity.parameters, window.margin, maps, sums
    _OPERATIONS.source.kernel("compare_planes", *types)(windows.blocks, THREADS, *arguments)
    return sums, maps


def _axis_by_axis(
    first: Array, second: Array, window: _Window, similarity: Operation, map_count: int
) -> tuple[Array, Array]:
    """As `_in_tiles`, for any number of axes and any window."""
    real = float_type(first.dtype)
    terms = (_OPERATIONS("SimilarityTerm", real, fields=(i,)) for i in range(_TERMS))
    means = (window.means(term.map(first, second, dtype=real)) for term in terms)
    maps = similarity.map(*means, dtype=real, channels=max(map_count, 1), axis=0)
    return window.counted(maps[0]), maps


def _default_range(first: Array, second: Array) -> int:
    if "f" in (first.dtype.kind, second.dtype.kind):
        raise ValueError("float images need data_range")
    black, white = intensity_range(first.dtype)
    if first.dtype != second.dtype or first.dtype.char not in "?B":
        warnings.warn(f"data_range is taken as {white - black}, from im1's type", stacklevel=4)
    return white - black
