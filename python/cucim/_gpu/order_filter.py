"""The tiled order filters: minimum and maximum under any footprint, the median of a small one."""

import collections
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .arrays import Array, cp
from .geometry import aligned_run, border
from .lattice import Footprint, Table, as_rows, tiling, wrapped_scalar
from .launch import Source, ceil_div, struct
from .pointwise import contiguous

_SOURCE = Source(__file__, "order_filter.cu")
_THREADS = _SOURCE.constant("kThreads")
_TILE_WIDTH = _SOURCE.constant("kTileWidth")
_LEVELS = _SOURCE.constant("kLevels")
_NINE = Source(__file__, "median_of_nine.cu")
_NINE_ROWS = _NINE.constant("kRowsPerThread")
_LONGEST_AXIS = 2**29
_SHARED_BYTES = 48 << 10
_NARROW = 16  # a last axis this short, such as that of colours, would leave the tiles empty


class _Tile(NamedTuple):
    """`Tile<T, N>` for samples of one size."""

    height: int  # in pixels
    rows: int  # in cells
    cell_bytes: int
    patch_side: int  # the most of a footprint for which two levels fit shared memory
    network_size: int  # the most taps that a thread's registers hold

    def patch(self, steps: np.ndarray) -> tuple[int, int, int, int]:
        """The top, left, rows and pitch of the `Patch` that holds these steps."""
        (top, left), (bottom, right) = steps[:, -2:].min(axis=0), steps[:, -2:].max(axis=0)
        left -= left % 4
        return top, left, self.rows + bottom - top, _TILE_WIDTH + ceil_div(right - left, 4) * 4


_TILES = {
    1: _Tile(64, 32, 4, 25, 128),
    2: _Tile(64, 32, 4, 25, 128),
    4: _Tile(32, 32, 4, 25, 128),
    8: _Tile(16, 16, 8, 17, 64),
}


class _Plan(NamedTuple):
    patches: Table
    offsets: Table
    shared_bytes: int


def extremum(image: Array, footprint: Footprint, minimum: bool, mode: str, cval: float) -> Array:
    """The least or the greatest value under the footprint, which is not empty."""

    def run(image: Array, footprint: Footprint) -> Array:
        for part in _separated(footprint):
            plan = _extremum_plan(part, image.itemsize)
            kernel = _SOURCE.kernel("extremum", image.dtype, image.ndim - 2 or 1)
            source, image = image, cp.empty(image.shape, image.dtype)
            tiles, planes = _tiling(image.shape, image.itemsize)
            tables = plan.patches.gpu, np.int32(len(plan.patches)), plan.offsets.gpu
            arguments = source, image, planes, *tables, *outside, minimum
            kernel(tiles, _THREADS, *arguments, shared=plan.shared_bytes)
        return image

    outside = _outside(mode, cval, image.dtype)
    return _on_planes(run, image, footprint)


def has_network(image: Array, footprint: Footprint) -> bool:
    """Whether `network_median` can do this."""
    if footprint.population > _TILES[image.itemsize].network_size:
        return False
    footprint = _channels_first(footprint) if _is_narrow(image) else footprint.as_rows()
    return _median_plan(footprint, image.itemsize).shared_bytes <= _SHARED_BYTES


def network_median(image: Array, footprint: Footprint, mode: str, cval: float) -> Array:
    """The median under the footprint, by a sorting network in registers."""

    def run(image: Array, footprint: Footprint) -> Array:
        if _suits_median_of_nine(image, footprint):
            return _median_of_nine(image, *outside)
        plan = _median_plan(footprint, image.itemsize)
        kernel = _SOURCE.kernel("median", image.dtype, image.ndim - 2 or 1, len(plan.offsets))
        out = cp.empty(image.shape, image.dtype)
        tiles, planes = _tiling(image.shape, image.itemsize)
        tables = plan.patches.gpu, np.int32(len(plan.patches)), struct(plan.offsets.host)
        kernel(tiles, _THREADS, image, out, planes, *tables, *outside, shared=plan.shared_bytes)
        return out

    outside = _outside(mode, cval, image.dtype)
    return _on_planes(run, image, footprint)


def _suits_median_of_nine(image: Array, footprint: Footprint) -> bool:
    is_centred_square = footprint.shape[-2:] == (3, 3) and footprint.centre[-2:] == (1, 1)
    if not is_centred_square or footprint.flags != bytes([1] * 9):
        return False
    # Small samples that cannot be loaded together are quicker in the tiles, which pair them.
    is_wide = image.itemsize * aligned_run(image, image.itemsize) >= 4
    return is_wide and max(image.shape[-2:]) < _LONGEST_AXIS


def _median_of_nine(image: Array, edge: np.int32, cval: np.generic) -> Array:
    *stack, height, width = image.shape
    out, run = cp.ndarray(image.shape, image.dtype), aligned_run(image, image.itemsize)
    threads = math.prod(stack) * ceil_div(height, _NINE_ROWS) * width // run
    sizes = math.prod(stack), np.int32(height), np.int32(width)
    _NINE.kernel("median_of_nine", image.dtype, run).over(threads, image, out, *sizes, edge, cval)
    return out


def _outside(mode: str, cval: float, dtype: np.dtype) -> tuple[np.int32, np.generic]:
    return border(mode), wrapped_scalar(cval, dtype) if "constant" in mode else dtype.type(0)


def _is_narrow(image: Array) -> bool:
    return image.ndim > 2 and image.shape[-1] < _NARROW <= image.shape[-3]


def _channels_first(footprint: Footprint) -> Footprint:
    centre = footprint.centre[-1], *footprint.centre[:-1]
    return Footprint.of(np.moveaxis(footprint.array(), -1, 0), centre)


def _on_planes(
    run: Callable[[Array, Footprint], Array], image: Array, footprint: Footprint
) -> Array:
    if image.size == 0:
        return image.copy()
    if _is_narrow(image):
        planar = run(contiguous(cp.moveaxis(image, -1, 0)), _channels_first(footprint))
        return contiguous(cp.moveaxis(planar, 0, -1))
    if image.ndim > 1:
        return run(contiguous(image), footprint)
    return run(as_rows(contiguous(image)), footprint.as_rows()).reshape(image.shape)


@functools.lru_cache(maxsize=64)
def _tiling(shape: tuple[int, ...], itemsize: int) -> tuple[int, np.ndarray]:
    return tiling(shape, _TILES[itemsize].height, _TILE_WIDTH)


def _steps_with_planes(footprint: Footprint) -> np.ndarray:
    steps = footprint.steps()
    return steps if footprint.ndim > 2 else np.pad(steps, ((0, 0), (1, 0)))


@functools.lru_cache(maxsize=64)
def _separated(footprint: Footprint) -> list[Footprint]:
    """Footprints that have the effect of this one when applied in turn: lines, for a large box."""
    steps = footprint.steps()
    low, sides = steps.min(axis=0), np.ptp(steps, axis=0) + 1
    if len(steps) < sides.prod() or len(steps) < 200:
        return [footprint]
    axes = np.eye(footprint.ndim, dtype=bool)[(sides > 1) | (low != 0)]
    return [Footprint.of(np.ones(np.where(on, sides, 1)), (-low * on).tolist()) for on in axes]


@functools.lru_cache(maxsize=64)
def _extremum_plan(footprint: Footprint, itemsize: int) -> _Plan:
    """Cuts the footprint into patches, and covers each run with one or two look-ups."""
    tile, steps = _TILES[itemsize], _steps_with_planes(footprint)
    places = steps.copy()
    places[:, -2:] = (steps[:, -2:] - steps[:, -2:].min(axis=0)) // tile.patch_side
    parts = collections.defaultdict(list)
    for place, step in zip(places.tolist(), steps.tolist(), strict=True):
        parts[tuple(place)].append(step)
    patches, lookups, cells = [], list[int](), 0
    for place, part in parts.items():
        top, left, rows, pitch = patch = tile.patch(np.array(part))
        flags = np.zeros(rows * pitch, bool)
        flags[[(y - top) * pitch + x - left for *_, y, x in part]] = True
        levels: list[set[int]] = [set() for _ in range(_LEVELS)]
        for _, start, length in Footprint.of(flags, [0]).runs(tile.patch_side):
            level = length.bit_length() - 1
            levels[level] |= {start, start + length - 2**level}
        firsts = len(lookups) + np.cumsum([0, *map(len, levels)])
        lookups += [offset for level_set in levels for offset in sorted(level_set)]
        patches.append((*place[:-2], *patch, *firsts))
        cells = max(cells, int(rows * pitch))
    return _Plan(Table(patches), Table(lookups), 2 * cells * tile.cell_bytes)


@functools.lru_cache(maxsize=64)
def _median_plan(footprint: Footprint, itemsize: int) -> _Plan:
    tile, steps = _TILES[itemsize], _steps_with_planes(footprint)
    top, left, rows, pitch = patch = tile.patch(steps)
    planes, plane_of_step = np.unique(steps[:, :-2], axis=0, return_inverse=True)
    offsets = (plane_of_step.ravel() * rows + steps[:, -2] - top) * pitch + steps[:, -1] - left
    patches = Table([(*plane, *patch) for plane in planes])
    return _Plan(patches, Table(offsets), int(len(planes) * rows * pitch) * tile.cell_bytes)
