"""The pointwise family: map, reduce or count pixels. An operation supplies the arithmetic.

An operation is a C++ struct. Its fields are its parameters, and its call operator takes one
pixel of each input: a single value, or a `Pixel<T, N>` from an input wrapped in `Channels`.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, contiguous, cp
from .launch import (
    NO_FIELDS,
    Kernel,
    Source,
    cached_template,
    ceil_div,
    struct,
    struct_of_words,
    template,
)

_THREADS = Source(__file__, "pointwise.cuh").constant("kPointwiseThreads")
_ACCESS_BYTES = 16
_REDUCING_BLOCKS = 1024  # not taken from the device, so that a sum is the same on every one
_COUNTING_BLOCKS = 768
_SHARED_BINS = 8192


class Channels(NamedTuple):
    """An input whose samples along `axis` reach the operation together."""

    array: Array
    axis: int = -1


@dataclasses.dataclass(slots=True)
class Operation:
    """An operation of some source file, with its parameters."""

    source: Source
    name: str
    parameters: np.ndarray

    def then(self, following: "Operation") -> "Operation":
        """One operation that feeds this one's result to `following`, in whose source it runs."""
        name = cached_template("Chain", self.name, following.name)
        return Operation(following.source, name, struct(self.parameters, following.parameters))

    def map(
        self, *inputs: Array | Channels, dtype: DTypeLike, channels: int = 0, axis: int = -1
    ) -> Array:
        """A new array of the operation's results, which are converted to `dtype`.

        An operation that returns a `Pixel` has its `channels` placed along `axis`.
        """
        arrays, layouts = _gather(inputs)
        plan, shape = _map_plan(self.source, self.name, layouts, np.dtype(dtype), channels, axis)
        out = cp.ndarray(shape, dtype)
        plan.kernel(plan.blocks, _THREADS, self.parameters, plan.operands(*arrays, out))
        return out

    def map_by_table(self, array: Array, dtype: np.dtype) -> Array:
        """`map` for a costly operation on single values. Bytes look their results up."""
        if array.dtype.char not in "bB":
            return self.map(array, dtype=dtype)
        layouts = (array.shape, array.dtype, None), (array.shape, dtype, None)
        plan = _plan(self.source, "map_bytes", self.name, layouts)
        array, out = contiguous(array), cp.ndarray(array.shape, dtype)
        plan.kernel(plan.blocks, _THREADS, self.parameters, plan.operands(array, out))
        return out

    def mapper(
        self, layout: "_Layout", dtype: np.dtype, channels: int, axis: int
    ) -> Callable[[Array], Array]:
        """`map` for one input of a known layout, with the least work per call."""
        plan, shape = _map_plan(self.source, self.name, (layout,), dtype, channels, axis)
        kernel, grid, parameters = plan.kernel, (plan.blocks,), self.parameters
        operands = functools.lru_cache(16)(plan.operands_at)

        def map_one(array: Array) -> Array:
            array, out = contiguous(array), cp.ndarray(shape, dtype)
            kernel(grid, (_THREADS,), parameters, operands(array.data.ptr, out.data.ptr))
            return out

        return map_one

    def update(self, array: Array, *inputs: Array | Channels) -> Array:
        """Replace each value of the contiguous `array`, which is also the first input."""
        arrays, layouts = _gather((array, *inputs))
        plan, _ = _map_plan(self.source, self.name, layouts, array.dtype, 0, -1)
        plan.kernel(plan.blocks, _THREADS, self.parameters, plan.operands(*arrays, array))
        return array

    def reduce(
        self, *inputs: Array | Channels, combine: str, dtype: DTypeLike, count: int = 1
    ) -> Array:
        """The `count` results of the operation, each combined over all pixels, on the GPU.

        `combine` is "Sum", "Greatest" or "Extremes" (the least of the even results, the greatest
        of the odd ones). The order of a sum depends on the number of pixels alone.
        """
        arrays, layouts = _gather(inputs)
        result = combine, np.dtype(dtype), count
        plan = _plan(self.source, "reduce_pixels", self.name, layouts, *result)
        if plan.pixels == 0:
            if combine != "Sum":
                raise ValueError("an empty array has no least or greatest value")
            return cp.zeros(count, dtype)
        blocks = min(ceil_div(plan.blocks, 4), _REDUCING_BLOCKS)
        partials, total = cp.ndarray(blocks * count, dtype), cp.ndarray(count, dtype)
        arrivals = cp.zeros(1, np.uint32) if blocks > 1 else None
        operands = plan.operands(*arrays)
        plan.kernel(blocks, _THREADS, self.parameters, operands, partials, arrivals, total)
        return total

    def count(self, *inputs: Array | Channels, bins: int) -> Array:
        """How often the operation returns each of 0 to `bins` - 1. Other results are skipped.

        If it returns a `Pixel`, each channel counts.
        """
        arrays, layouts = _gather(inputs)
        counts = cp.zeros(bins, np.int64)
        copies = min(32, 1 << (_SHARED_BINS // bins).bit_length() >> 1)
        plan = _plan(self.source, "count_pixels", self.name, layouts)
        blocks = min(ceil_div(plan.blocks, 8), _COUNTING_BLOCKS)
        arguments = self.parameters, plan.operands(*arrays), counts, bins, np.int32(copies)
        plan.kernel(blocks, _THREADS, *arguments, shared=4 * bins * copies)
        return counts


class Operations:
    """The operations of a kernel file that includes `pointwise.cuh`. It is given as a `Source`."""

    def __init__(self, beside: str, name: str, *, exact: bool = False) -> None:
        self.source = Source(beside, name, exact=exact)

    def __call__(self, name: str, *template_arguments: Any, fields: tuple = ()) -> Operation:
        """The struct `name<template_arguments...>`, filled with `fields` as by `struct`."""
        parameters = struct(*fields) if fields else NO_FIELDS
        return Operation(self.source, cached_template(name, *template_arguments), parameters)


_Layout = tuple[tuple[int, ...], np.dtype, int | None]  # shape, type and channel axis


class _Plan(NamedTuple):
    """All of a launch that does not depend on where the arrays are. Most calls repeat one."""

    kernel: Kernel
    pixels: int
    blocks: int  # if each thread takes one run
    planes: tuple[int, ...]  # for each operand, the samples from one channel to the next
    run_bytes: tuple[int, ...]
    splits_runs: bool  # a run may cross the end of a plane

    def operands(self, *arrays: Array) -> np.ndarray:
        """The `Operands` struct."""
        return self.operands_at(*[array.data.ptr for array in arrays])

    def operands_at(self, *addresses: int) -> np.ndarray:
        words: list[int] = []
        is_unaligned = self.splits_runs
        for i, address in enumerate(addresses):
            is_unaligned = is_unaligned or address % self.run_bytes[i] != 0
            words += address, self.planes[i]
        return struct_of_words(self.pixels, not is_unaligned, *words)


def _gather(inputs: tuple[Array | Channels, ...]) -> tuple[list[Array], tuple[_Layout, ...]]:
    """The inputs, contiguous and broadcast to one grid of pixels, and their layouts."""
    arrays, layouts = [], []
    for item in inputs:
        array, axis = item if isinstance(item, Channels) else (item, None)
        arrays.append(contiguous(array))
        layouts.append((array.shape, array.dtype, axis))
    if len(inputs) > 1 and len(grids := {_split(layout)[0] for layout in layouts}) > 1:
        grid = np.broadcast_shapes(*grids)
        return _gather(tuple(_broadcast(item, grid) for item in inputs))
    return arrays, tuple(layouts)


def _broadcast(item: Array | Channels, grid: tuple[int, ...]) -> Array | Channels:
    if not isinstance(item, Channels):
        return cp.broadcast_to(item, grid)
    last = cp.moveaxis(item.array, item.axis, -1)
    return Channels(cp.broadcast_to(last, (*grid, last.shape[-1])))


def _split(layout: _Layout) -> tuple[tuple[int, ...], int, int]:
    """The grid of pixels, the channels (0 for single values), and the samples between channels."""
    shape, _, axis = layout
    if axis is None:
        return shape, 0, 1
    axis %= len(shape)
    return shape[:axis] + shape[axis + 1 :], shape[axis], math.prod(shape[axis + 1 :])


@functools.lru_cache(maxsize=1024)
def _plan(
    source: Source, kernel: str, operation: str, layouts: tuple[_Layout, ...], *more: Any
) -> _Plan:
    dtypes = [dtype for _, dtype, _ in layouts]
    grids, channels, planes = zip(*map(_split, layouts), strict=True)
    run = _ACCESS_BYTES // max(dtype.itemsize for dtype in dtypes)
    if max(channels) > 1:
        run = min(run, 4)  # longer runs of whole pixels only add registers and compile time
    kinds = zip(dtypes, channels, (plane != 1 for plane in planes), strict=True)
    operands = template("Operands", run, *(template("Operand", *kind) for kind in kinds))
    pixels = math.prod(grids[0])
    return _Plan(
        source.kernel(kernel, operation, operands, *more),
        pixels,
        ceil_div(pixels, run * _THREADS),
        planes,
        tuple(run * dtype.itemsize for dtype in dtypes),
        any(plane != 1 and plane % run for plane in planes),
    )


@functools.lru_cache(maxsize=1024)
def _map_plan(
    source: Source,
    operation: str,
    layouts: tuple[_Layout, ...],
    dtype: np.dtype,
    channels: int,
    axis: int,
) -> tuple[_Plan, tuple[int, ...]]:
    """The plan, and the shape of the result."""
    shape = _split(layouts[0])[0]
    if channels:
        axis %= len(shape) + 1
        shape = *shape[:axis], channels, *shape[axis:]
    output = shape, dtype, axis if channels else None
    return _plan(source, "map_pixels", operation, (*layouts, output)), shape


_basic = Operations(__file__, "pointwise.cuh")
_twice = _basic("Twice")


def cast(array: Array, dtype: DTypeLike) -> Array:
    """`array` as `dtype`, not copied if it is that already. Floats saturate into integers."""
    return array if array.dtype == dtype else _basic("Identity").map(array, dtype=dtype)


@functools.cache
def to_real(dtype: np.dtype, unit_scale: bool) -> Operation:
    """Makes a sample or pixel of any type a float, if asked on scikit-image's scale."""
    return _basic("AsUnit", dtype) if unit_scale else _basic("AsReal", dtype)


def extremes(array: Array) -> Array:
    """The least and the greatest value, as two elements on the GPU; NaN if there is one."""
    return _twice.reduce(array, combine="Extremes", dtype=array.dtype, count=2)


def total(array: Array, dtype: DTypeLike = np.float64) -> Array:
    """The sum of all values, as a 0-d array on the GPU."""
    return _basic("Identity").reduce(array, combine="Sum", dtype=dtype).reshape(())


def count_values(array: Array, first: int, bins: int) -> Array:
    """How often an integer array holds each of the `bins` values from `first` on."""
    return _basic("Offset", fields=(np.uint64(first % 2**64),)).count(array, bins=bins)


def look_up(table: Array, array: Array, first: int = 0) -> Array:
    """`table[array - first]` for an integer array whose values all have an entry."""
    fields = contiguous(table), np.uint64(first % 2**64)
    return _basic("LookUp", table.dtype, fields=fields).map(array, dtype=table.dtype)
