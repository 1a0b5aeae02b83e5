"""The rank family: any statistic of the values under a footprint."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, contiguous, cp
from .geometry import border, coordinates
from .lattice import Footprint, Table, as_bool, as_rows, share, wrapped_scalar
from .launch import Source, ceil_div, struct

_SOURCE = Source(__file__, "rank.cu", exact=True)
_HISTOGRAM_THREADS = _SOURCE.constant("kHistogramThreads")
_HISTOGRAM_CAPACITY = 2**16 - 1
_BUSY_THREADS = 1 << 16
_SORTING = {"Entropy", "Median", "Modal", "Otsu", "Percentile"}


class Statistic(NamedTuple):
    """A statistic of `rank.cu`, the part of the window that it looks at, and its `Settings`."""

    name: str
    part: str = "Whole"
    low: float = 0
    high: float = 0
    top: float = 0


def has_histogram(image: Array, footprint: Footprint) -> bool:
    return image.dtype == np.uint8 and footprint.population <= _HISTOGRAM_CAPACITY


def rank_filter(
    image: Array,
    footprint: Footprint,
    statistic: Statistic,
    dtype: DTypeLike,
    *,
    mask: Array | None = None,
    mode: str | None = None,
    cval: float = 0,
    histogram: bool | None = None,
) -> Array:
    """The statistic at each pixel. With no `mode`, pixels outside the image are left out.

    `histogram` chooses between sliding a histogram and gathering values; by default the faster.
    """
    out = cp.empty(image.shape, dtype)
    outside = border(mode or "constant"), mode is None, wrapped_scalar(cval, image.dtype)
    if image.size == 0:
        return out
    image, mask = as_rows(contiguous(image)), None if mask is None else as_bool(mask)
    reach, whole, entering, leaving = _plan(footprint.as_rows(), image.shape)
    around = struct(image, mask, coordinates(image.shape), reach, *outside)
    logarithms = _logarithms(len(whole.steps)).gpu if statistic.name == "Entropy" else None
    settings = struct(*map(float, statistic[2:]), logarithms)
    names = out.dtype, statistic.name, statistic.part
    if histogram is None:
        sorts = statistic.name in _SORTING or statistic.part == "Percentiles"
        pays = len(whole.steps) > (12 if sorts else 100 + 8 * len(entering.steps))
        histogram = pays and has_histogram(image, footprint)
    if not histogram:
        kernel = _SOURCE.kernel("gather", image.dtype, image.ndim, *names)
        share(kernel, image.size, around, whole.fields(), settings, out)
        return out
    height = image.shape[-2]
    stretch = min(max(image.size // _BUSY_THREADS, 4), 128)
    threads = image.size // height * ceil_div(height, stretch)
    taps = whole.fields(), entering.fields(), leaving.fields()
    kernel = _SOURCE.kernel("slide", image.ndim, *names)
    kernel.over(threads, around, *taps, stretch, settings, out, threads=_HISTOGRAM_THREADS)
    return out


@functools.lru_cache(maxsize=8)
def _logarithms(highest: int) -> Table:
    return Table(np.log2(np.arange(highest + 1).clip(1)), np.float64)


class _Taps:
    def __init__(self, steps: np.ndarray, shape: tuple[int, ...]) -> None:
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self.steps, self._flat = Table(steps), Table(steps @ strides, np.int64)

    def fields(self) -> np.ndarray:
        return struct(self.steps.gpu, len(self.steps), self._flat.gpu)


@functools.lru_cache(maxsize=64)
def _plan(footprint: Footprint, shape: tuple[int, ...]) -> tuple[np.ndarray, _Taps, _Taps, _Taps]:
    """The reach; all taps; those that a step down brought in; those that the next one drops."""
    steps = footprint.steps()
    reach = coordinates([*-steps.min(axis=0, initial=0), *steps.max(axis=0, initial=0)])
    flags = footprint.array()
    change = np.diff(flags.astype(np.int8), axis=-2, prepend=0, append=0)
    entering, leaving = change[..., 1:, :][flags] < 0, change[..., :-1, :][flags] > 0
    return reach, _Taps(steps, shape), _Taps(steps[entering], shape), _Taps(steps[leaving], shape)
