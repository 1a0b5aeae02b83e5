"""The arrays of a pointwise operation, and the plan of a launch over them."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .launch import Kernel, Source, ceil_div, struct_of_words, template

THREADS = Source(__file__, "operands.cuh").constant("kPointwiseThreads")
_ACCESS_BYTES = 16
_LONGEST_RUN_OF_PIXELS = 4  # longer ones only add registers and compile time


class Channels(NamedTuple):
    """An input whose samples along `axis` reach the operation together."""

    array: Array
    axis: int = -1


class Places(NamedTuple):
    """An input that gives each pixel of this shape its index in C order.

    With it, a thread takes a single pixel, which suits operations that read arrays by themselves.
    """

    shape: tuple[int, ...]


Input = Array | Channels | Places

Layout = tuple[tuple[int, ...], np.dtype | None, int | None, tuple[int, ...] | None]
"""The shape, the type unless it is of `Places`, any channel axis, and strides unless contiguous."""


class Plan(NamedTuple):
    """All of a launch that does not depend on where the arrays are. Most calls repeat one."""

    kernel: Kernel
    pixels: int
    blocks: int  # if each thread takes one run
    fields: tuple[tuple[int, ...], ...]  # of each operand's `Address`, after its pointer
    alignments: tuple[int, ...]
    splits_runs: bool  # a run may cross the end of a plane

    def operands(self, *addresses: int) -> np.ndarray:
        """The `Operands` struct."""
        words: list[int] = []
        is_unaligned = self.splits_runs
        for i, address in enumerate(addresses):
            is_unaligned = is_unaligned or address % self.alignments[i] != 0
            words += address, *self.fields[i]
        return struct_of_words(self.pixels, not is_unaligned, *words)


def gather(inputs: tuple[Any, ...]) -> tuple[list[int], tuple[Layout, ...]]:
    """Where the inputs start, and their layouts."""
    addresses: list[int] = []
    layouts: list[Layout] = []
    for item in inputs:
        if type(item) is Places:
            addresses.append(0)
            layouts.append((item.shape, None, None, None))
            continue
        array, axis = item if type(item) is Channels else (item, None)
        addresses.append(array.data.ptr)
        strides = None if array.flags.c_contiguous else array.strides
        layouts.append((array.shape, array.dtype, axis, strides))
    return addresses, tuple(layouts)


@functools.lru_cache(maxsize=1024)
def plan(
    source: Source, kernel: str, operation: str, layouts: tuple[Layout, ...], *more: Any
) -> Plan:
    """The inputs are broadcast to one grid of pixels."""
    grid = _common_grid(layouts)
    run = min(1 if dtype is None else _ACCESS_BYTES // dtype.itemsize for _, dtype, *_ in layouts)
    if any(axis is not None and shape[axis] > 1 for shape, _, axis, _ in layouts):
        run = min(run, _LONGEST_RUN_OF_PIXELS)
    _, last_type, *_ = layouts[-1]
    if _operand(layouts[-1], grid, run)[-1] and last_type and last_type.itemsize >= 4:
        run = 1  # runs would not be aligned in every plane, and single words are the next best
    kinds, fields, alignments, splits = zip(
        *(_operand(layout, grid, run) for layout in layouts), strict=True
    )
    pixels = math.prod(grid)
    return Plan(
        source.kernel(kernel, operation, template("Operands", run, *kinds), *more),
        pixels,
        ceil_div(pixels, run * THREADS),
        fields,
        alignments,
        any(splits),
    )


@functools.lru_cache(maxsize=1024)
def map_plan(
    source: Source,
    kernel: str,
    operation: str,
    layouts: tuple[Layout, ...],
    dtype: Any,
    channels: int,
    axis: int,
) -> tuple[Plan, tuple[int, ...]]:
    """The plan of a kernel whose last operand is a new array, and the shape of that."""
    shape = _common_grid(layouts)
    if channels:
        axis %= len(shape) + 1
        shape = *shape[:axis], channels, *shape[axis:]
    output = shape, np.dtype(dtype), axis if channels else None, None
    return plan(source, kernel, operation, (*layouts, output)), shape


def _common_grid(layouts: tuple[Layout, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(_without(shape, axis) for shape, _, axis, _ in layouts))


def _without(values: tuple[int, ...], axis: int | None) -> tuple[int, ...]:
    return values if axis is None else values[:axis] + values[axis % len(values) + 1 :]


def _operand(
    layout: Layout, grid: tuple[int, ...], run: int
) -> tuple[str, tuple[int, ...], int, bool]:
    """Its kind, and its entries in a `Plan`."""
    shape, dtype, axis, strides = layout
    if dtype is None:
        return "PlaceOperand", (), 1, False
    steps = tuple(math.prod(shape[later + 1 :]) for later in range(len(shape)))
    if strides is not None:
        steps = tuple(stride // dtype.itemsize for stride in strides)
    channels, plane = (0, 1) if axis is None else (shape[axis], steps[axis])
    sizes, steps = _without(shape, axis), _without(steps, axis)
    if strides is None and sizes == grid:
        kind = template("Operand", dtype, channels, plane != 1)
        return kind, (plane,), run * dtype.itemsize, plane != 1 and plane % run != 0
    steps = tuple(step * (size != 1) for size, step in zip(sizes, steps, strict=True))
    *rows, last = _merged_axes(grid, (0,) * (len(grid) - len(steps)) + steps)
    fields = plane, *(size for size, _ in rows), *(step for _, step in rows), *last
    return template("StridedOperand", dtype, channels, len(rows) + 1), fields, 1, False


def _merged_axes(sizes: tuple[int, ...], steps: tuple[int, ...]) -> list[tuple[int, int]]:
    """The fewest sizes and steps that reach the same samples, but at least two."""
    axes: list[tuple[int, int]] = []
    for size, step in zip(sizes, steps, strict=True):
        if size != 1:
            continues = axes and axes[-1][1] == size * step
            axes.append((size * axes.pop()[0] if continues else size, step))
    return [(1, 0)] * (2 - len(axes)) + axes
