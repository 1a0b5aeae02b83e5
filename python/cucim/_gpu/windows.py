"""The windows family: sums of several terms over the window around each pixel of a plane."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array, cp
from .dtypes import FLOAT64
from .geometry import border
from .lattice import Table
from .launch import Source, ceil_div, struct, template
from .pointwise import Channels, Operation, contiguous
from .separable import correlate_separable

_SOURCE = Source(__file__, "windows.cuh")
THREADS = _SOURCE.constant("kWindowThreads")
WIDEST_WINDOW = 2 * _SOURCE.constant("kWidestRadius") + 1
_LONGEST_RUN = 8
_SHARED_BYTES = 40 << 10


class Line(NamedTuple):
    """One axis of a window, with equal weights or with `taps` that mirror each other."""

    side: int
    weight: float = 1
    taps: Table | None = None

    @property
    def fields(self) -> np.ndarray:
        return struct(self.side // 2, float(self.weight) if self.taps is None else self.taps.gpu)


class Windows(NamedTuple):
    """The name of a `Windows` struct, its fields after the two lines, and the blocks to launch."""

    name: str
    lines: tuple[Line, Line]
    tiling: np.ndarray
    blocks: int

    @property
    def fields(self) -> np.ndarray:
        return struct(self.lines[0].fields, self.lines[1].fields, self.tiling)


@functools.lru_cache(maxsize=64)
def plan_windows(
    shape: tuple[int, ...],
    axes: tuple[int, ...],
    lines: tuple[Line, Line],
    mode: str,
    between: np.dtype,
    terms: int,
) -> Windows:
    """For windows along two `axes` of a contiguous image of two or three."""
    shape = (*shape, 1)[:3]
    order = [*({0, 1, 2} - set(axes)), *axes]
    planes, height, width = sizes = [shape[axis] for axis in order]
    steps = [math.prod(shape[axis + 1 :]) for axis in order]
    fitting = _SHARED_BYTES // (terms * between.itemsize * THREADS)
    run = 1 << min(_LONGEST_RUN, fitting, *(line.side + 1 for line in lines)).bit_length() - 1
    tile_width = (THREADS - lines[1].side + 1) // _LONGEST_RUN * _LONGEST_RUN
    tiles = planes, ceil_div(height, run), ceil_div(width, tile_width)
    kind = "BoxLine" if lines[0].taps is None else "MirroredLine"
    tiling = struct(*sizes, *steps, *tiles, tile_width, border(mode))
    return Windows(template("Windows", kind, run, between, terms), lines, tiling, math.prod(tiles))


def map_boxes(
    prepare: Operation,
    image: Array,
    sides: Sequence[int],
    mode: str,
    finish: Operation,
    *,
    terms: int,
    dtype: np.dtype,
) -> Array:
    """`finish` of the sums over each pixel's box of the `terms` that `prepare` makes of a sample.

    The sides are odd, and the source of `finish` includes `windows.cuh`.
    """
    axes = tuple(sorted(sorted(range(image.ndim), key=sides.__getitem__)[-2:]))
    lines = tuple(Line(int(sides[axis])) for axis in axes)
    is_flat = image.ndim == 2 or (image.ndim == 3 and 1 in sides)
    if not is_flat or max(sides) > WIDEST_WINDOW:
        taps = [np.ones(side) if side > 1 else None for side in sides]
        sums = prepare.map(image, dtype=FLOAT64, channels=terms, axis=0)
        sums = correlate_separable(sums, [None, *taps], mode, 0, FLOAT64)
        return finish.map(Channels(sums, 0), dtype=dtype)
    windows = plan_windows(image.shape, axes, lines, mode, FLOAT64, terms)
    types = windows.name, image.dtype, dtype, prepare.name, finish.name
    out, stages = cp.ndarray(image.shape, dtype), (prepare.parameters, finish.parameters)
    kernel = finish.source.kernel("map_windows", *types)
    kernel(windows.blocks, THREADS, windows.fields, contiguous(image), out, *stages)
    return out
