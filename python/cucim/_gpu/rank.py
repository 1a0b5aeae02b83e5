"""The rank family: any statistic of the values under a footprint."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, cp
from .geometry import border, coordinates
from .lattice import Footprint, Table, as_bool, as_rows, share, wrapped_scalar
from .launch import Source, ceil_div, struct
from .pointwise import contiguous

_SOURCE = Source(__file__, "rank.cu", exact=True)
_HISTOGRAM_THREADS = _SOURCE.constant("kHistogramThreads")
_HISTOGRAM_CAPACITY = 2**16 - 1
_TILE_SIDE = _SOURCE.constant("kTileSide")
_SHARED_BYTES = 48 << 10
_BUSY_THREADS = 1 << 16
_MOST_TAPS = 2**23  # so that a sum of bytes fits 32 bits
_FEW_TAPS = 12  # are gone through again for each question, which is quicker than sorting
_FEW_VOTES = 27  # the same, among which the few kinds of a label image are counted
_MANY_PIXELS, _MANY_CELLS = 2**19, 1000  # beyond both, a histogram is quicker than sorting tiles
_SORTING = {"Entropy", "Median", "Modal", "Otsu", "Percentile"}


class Statistic(NamedTuple):
    """One of `rank_statistics.cuh`, the part of the window that it looks at, and `Settings`."""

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
    out = cp.ndarray(image.shape, dtype)
    outside = _outside(mode, np.asarray(cval).item(), image.dtype)
    if image.size == 0:
        return out
    image, mask = as_rows(contiguous(image)), None if mask is None else as_bool(mask)
    histogram = histogram if has_histogram(image, footprint) else False
    types = image.dtype, out.dtype
    launch = _launch(image.shape, *types, footprint.as_rows(), *statistic[:2], histogram)
    logarithms = launch.logarithms and launch.logarithms.gpu
    settings = struct(*map(float, statistic[2:]), logarithms)
    launch.run(struct(image, mask, launch.geometry, outside), settings, out)
    return out


@functools.lru_cache(maxsize=64)
def _outside(mode: str | None, cval: float, dtype: np.dtype) -> np.ndarray:
    return struct(border(mode or "constant"), mode is None, wrapped_scalar(cval, dtype))


class _Launch(NamedTuple):
    run: Callable[[np.ndarray, np.ndarray, Array], None]  # the `Neighbourhood`, settings, and out
    geometry: np.ndarray
    logarithms: Table | None


@functools.lru_cache(maxsize=64)
def _launch(
    shape: tuple[int, ...],
    stored: np.dtype,
    result: np.dtype,
    footprint: Footprint,
    name: str,
    part: str,
    histogram: bool | None,
) -> _Launch:
    if footprint.population > _MOST_TAPS:
        raise ValueError(f"a footprint may have {_MOST_TAPS} pixels, not {footprint.population}")
    steps, types = footprint.steps(), (len(shape), result, name, part)
    before, after = -steps.min(axis=0, initial=0), steps.max(axis=0, initial=0)
    cells = before + after + [*[1] * (len(shape) - 2), _TILE_SIDE, _TILE_SIDE]
    few = _FEW_VOTES if name == "Modal" else _FEW_TAPS
    sorts = (name in _SORTING or part == "Percentiles") and len(steps) > few
    room = _shared_bytes(cells, stored, sorts)
    has_tiles = room <= _SHARED_BYTES and min(shape[-2:]) > 2
    if histogram is None:
        is_large = math.prod(shape) > _MANY_PIXELS and cells.prod() > _MANY_CELLS
        histogram = (sorts and is_large) or (not has_tiles and len(steps) > _FEW_TAPS)
    if histogram:
        run = _sliding(shape, footprint, types)
    elif has_tiles:
        run = _tiled(shape, cells, steps + before, room, (stored, *types, sorts))
    else:
        kernel, taps = _SOURCE.kernel("gather", stored, *types), _Taps(steps, shape)

        def run(around: np.ndarray, settings: np.ndarray, out: Array) -> None:
            share(kernel, out.size, around, taps.fields(), settings, out)

    needs_logarithms = name in ("Entropy", "GeometricMean")
    logarithms = _logarithms(max(len(steps), 256)) if needs_logarithms else None
    return _Launch(run, coordinates([*shape, *before, *after]), logarithms)


def _shared_bytes(cells: np.ndarray, stored: np.dtype, sorts: bool) -> int:
    room = int(cells.prod()) + 16
    return room * (stored.itemsize + 1) + sorts * (3 * room + _TILE_SIDE * int(cells[-1] + 1))


def _tiled(
    shape: tuple[int, ...], cells: np.ndarray, places: np.ndarray, room: int, types: tuple
) -> Callable[..., None]:
    tiles = *shape[:-2], *(ceil_div(size, _TILE_SIDE) for size in shape[-2:])
    kernel, blocks = _SOURCE.kernel("gather_tiles", *types), math.prod(tiles)
    offsets = Table(np.ravel_multi_index(tuple(places.T), tuple(cells)))
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    counts = np.array([*cells, cells.prod(), len(offsets)], np.int32)
    tiling = struct(coordinates([*tiles, *strides]), counts)

    def run(around: np.ndarray, settings: np.ndarray, out: Array) -> None:
        kernel(blocks, _TILE_SIDE**2, around, tiling, offsets.gpu, settings, out, shared=room)

    return run


def _sliding(shape: tuple[int, ...], footprint: Footprint, types: tuple) -> Callable[..., None]:
    size, height, steps, flags = math.prod(shape), shape[-2], footprint.steps(), footprint.array()
    stretch = min(max(size // _BUSY_THREADS, 4), 128)
    kernel, threads = _SOURCE.kernel("slide", *types), size // height * ceil_div(height, stretch)
    # All taps; those that a step down brought in; those that the next one drops.
    change = np.diff(flags.astype(np.int8), axis=-2, prepend=0, append=0)
    entering, leaving = change[..., 1:, :][flags] < 0, change[..., :-1, :][flags] > 0
    groups = [_Taps(some, shape) for some in (steps, steps[entering], steps[leaving])]

    def run(around: np.ndarray, settings: np.ndarray, out: Array) -> None:
        taps = (group.fields() for group in groups)
        kernel.over(threads, around, *taps, stretch, settings, out, threads=_HISTOGRAM_THREADS)

    return run


@functools.lru_cache(maxsize=8)
def _logarithms(highest: int) -> Table:
    return Table(np.log2(np.arange(highest + 1).clip(1)), np.float64)


class _Taps:
    def __init__(self, steps: np.ndarray, shape: tuple[int, ...]) -> None:
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self.steps, self._flat = Table(steps), Table(steps @ strides, np.int64)

    def fields(self) -> np.ndarray:
        return struct(self.steps.gpu, len(self.steps), self._flat.gpu)
