"""The pointwise family: map, reduce or count pixels. An operation supplies the arithmetic.

An operation is a C++ struct. Its fields are its parameters, and its call operator takes one
pixel of each input: a single value, a `Pixel<T, N>` from an input wrapped in `Channels`, or an
index from `Places`. Inputs may have any strides, and are broadcast to one grid.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, cp
from .dtypes import FLOAT64
from .launch import NO_FIELDS, Source, cached_template, ceil_div, struct
from .operands import THREADS, Input, Layout, gather, map_plan, plan
from .operands import Channels as Channels
from .operands import Places as Places

_REDUCING_BLOCKS = 1024  # not taken from the device, so that a sum is the same on every one
_COUNTING_BLOCKS = 768
_SHARED_BINS = 8192
_NEAR_BINS = 256  # of a larger histogram, these stay in shared memory: the background is there


@dataclasses.dataclass(slots=True)
class Operation:
    """An operation of some source file, with its parameters."""

    source: Source
    name: str
    parameters: np.ndarray

    def then(self, following: "Operation") -> "Operation":
        """One operation that feeds this one's result to `following`.

        They are of one source, or one of them is of `pointwise.cuh`.
        """
        name = cached_template("Chain", self.name, following.name)
        source = self.source if following.source is _basic.source else following.source
        return Operation(source, name, struct(self.parameters, following.parameters))

    def reading(self, *arrays: Array | None) -> "Operation":
        """With pointers in front of the other parameters, which lets those be made once."""
        return Operation(self.source, self.name, struct(*arrays, self.parameters))

    def map(self, *inputs: Input, dtype: DTypeLike, channels: int = 0, axis: int = -1) -> Array:
        """A new array of the operation's results, which are converted to `dtype`.

        An operation that returns a `Pixel` has its `channels` placed along `axis`.
        """
        return self._map("map_pixels", inputs, dtype, channels, axis)

    def map_by_table(self, array: Array, dtype: np.dtype) -> Array:
        """`map` for a costly operation on single values. Bytes look their results up."""
        return self._map("map_bytes" if array.dtype.char in "bB" else "map_pixels", (array,), dtype)

    def _map(
        self, kernel: str, inputs: tuple, dtype: Any, channels: int = 0, axis: int = -1
    ) -> Array:
        addresses, layouts = gather(inputs)
        launch, shape = map_plan(self.source, kernel, self.name, layouts, dtype, channels, axis)
        out = cp.ndarray(shape, dtype)
        operands = launch.operands(*addresses, out.data.ptr)
        launch.kernel(launch.blocks, THREADS, self.parameters, operands)
        return out

    def mapper(
        self, layout: Layout, dtype: np.dtype, channels: int, axis: int
    ) -> Callable[[Array], Array]:
        """`map` for one input of a known layout, with the least work per call."""
        result = dtype, channels, axis
        launch, shape = map_plan(self.source, "map_pixels", self.name, (layout,), *result)
        kernel, grid, parameters = launch.kernel, (launch.blocks,), self.parameters
        operands = functools.lru_cache(16)(launch.operands)

        def map_one(array: Array) -> Array:
            out = cp.ndarray(shape, dtype)
            kernel(grid, (THREADS,), parameters, operands(array.data.ptr, out.data.ptr))
            return out

        return map_one

    def update(self, array: Array | Channels, *inputs: Input) -> None:
        """Replace each pixel of the contiguous `array`, which is also the first input."""
        self.map_into(array, array, *inputs)

    def map_into(self, out: Array | Channels, *inputs: Input) -> None:
        """`map`, with the results in the contiguous `out`."""
        addresses, layouts = gather((*inputs, out))
        launch = plan(self.source, "map_pixels", self.name, layouts)
        launch.kernel(launch.blocks, THREADS, self.parameters, launch.operands(*addresses))

    def reduce(self, *inputs: Input, combine: str, dtype: DTypeLike, count: int = 1) -> Array:
        """The `count` results of the operation, each combined over all pixels, on the GPU.

        `combine` is "Sum", "Greatest" or "Extremes" (the least of the even results, the greatest
        of the odd ones). The order of a sum depends on the number of pixels alone.
        """
        out = cp.ndarray(count, dtype)
        return self._reduce(inputs, combine, out.dtype, count, _identity, out.dtype, out)

    def summarise(
        self, *inputs: Input, terms: int, finish: "Operation", shape: Any = (), dtype: Any = float
    ) -> Array:
        """What `finish` makes of the sums, in double precision, of the operation's `terms`."""
        out = cp.ndarray(shape, dtype)
        return self._reduce(inputs, "Sum", FLOAT64, terms, finish, out.dtype, out)

    def best(self, *inputs: Input) -> Array:
        """The first of the greatest of the operation's results, a `Best`, as two int64."""
        out = cp.ndarray(2, np.int64)
        return self._reduce(inputs, "FirstBest", "Best", 1, _identity, "Best", out)

    def _reduce(
        self,
        inputs: tuple,
        combine: str,
        term: np.dtype | str,
        terms: int,
        finish: "Operation",
        result: np.dtype | str,
        out: Array,
    ) -> Array:
        addresses, layouts = gather(inputs)
        types = combine, term, terms, finish.name, result
        launch = plan(self.source, "reduce_pixels", self.name, layouts, *types)
        if launch.pixels == 0 and combine != "Sum":
            raise ValueError("an empty array has no least or greatest value")
        most = _REDUCING_BLOCKS if terms <= 4 else _REDUCING_BLOCKS // 4  # each ends with more work
        blocks = min(ceil_div(launch.blocks, 2), most) or 1
        arguments = launch.operands(*addresses), _partials(terms), finish.parameters, out
        launch.kernel(blocks, THREADS, self.parameters, *arguments)
        return out

    def count(self, *inputs: Input, bins: int) -> Array:
        """How often the operation returns each of 0 to `bins` - 1. Other results are skipped.

        If it returns a `Pixel`, each channel counts.
        """
        addresses, layouts = gather(inputs)
        counts = cp.zeros(bins, np.int64)
        near = bins if bins <= _SHARED_BINS else _NEAR_BINS
        copies = min(32, 1 << (_SHARED_BINS // near).bit_length() >> 1)
        launch = plan(self.source, "count_pixels", self.name, layouts)
        blocks = min(ceil_div(launch.blocks, 4), _COUNTING_BLOCKS)
        arguments = launch.operands(*addresses), counts, bins, np.int32(near), np.int32(copies)
        launch.kernel(blocks, THREADS, self.parameters, *arguments, shared=4 * near * copies)
        return counts


class Operations:
    """The operations of a kernel file that includes `pointwise.cuh`. It is given as a `Source`."""

    def __init__(self, beside: str, name: str, *, exact: bool = False) -> None:
        self.source = Source(beside, name, exact=exact)

    def __call__(self, name: str, *template_arguments: Any, fields: tuple = ()) -> Operation:
        """The struct `name<template_arguments...>`, filled with `fields` as by `struct`."""
        parameters = struct(*fields) if fields else NO_FIELDS
        return Operation(self.source, cached_template(name, *template_arguments), parameters)


def _partials(terms: int) -> Array:
    """Room for `Partials`. Launches on one stream take turns with it."""
    stream = cp.cuda.get_current_stream()
    owner = cp.cuda.runtime.getDevice(), stream.ptr, threading.get_ident()
    words = 2 + _REDUCING_BLOCKS * max(terms, 16)
    kept = _scratch(owner, words)
    if not kept:  # the stream is kept too, so that no other gets its handle
        kept += cp.zeros(words, np.uint64), stream
    return kept[0]


@functools.lru_cache(maxsize=32)
def _scratch(owner: tuple[int, ...], words: int) -> list[Any]:
    return []


_basic = Operations(__file__, "pointwise.cuh")
_identity, _twice = _basic("Identity"), _basic("Twice")


def contiguous(array: Array) -> Array:
    """`array` in C order, not copied if it is so already."""
    return array if array.flags.c_contiguous else packed_copy(array)


def packed_copy(array: Array, dtype: DTypeLike | None = None) -> Array:
    """A copy in C order, perhaps of another type."""
    dtype = array.dtype if dtype is None else dtype
    if array.dtype.kind == "c":
        return array.astype(dtype, order="C")
    return _identity.map(array, dtype=dtype)


def cast(array: Array, dtype: DTypeLike) -> Array:
    """`array` as `dtype`, not copied if it is that already. Floats saturate into integers."""
    return array if array.dtype == dtype else _identity.map(array, dtype=dtype)


def difference(first: Array, second: Array) -> Array:
    """Of two arrays of one type. Integers wrap round, and booleans give their exclusive or."""
    return _basic("Difference").map(first, second, dtype=first.dtype)


@functools.cache
def to_real(dtype: np.dtype, unit_scale: bool) -> Operation:
    """Makes a sample or pixel of any type a float, if asked on scikit-image's scale."""
    return _basic("AsUnit", dtype) if unit_scale else _basic("AsReal", dtype)


def extremes(array: Array) -> Array:
    """The least and the greatest value, as two elements on the GPU; NaN if there is one."""
    return _twice.reduce(array, combine="Extremes", dtype=array.dtype, count=2)


def divide_by(divisor: float) -> Operation:
    return _basic("Divide", fields=(float(divisor),))


def stack(dtype: np.dtype) -> Operation:
    """Makes its inputs the channels of one pixel."""
    return _basic("Stack", dtype)


def total(array: Array) -> Array:
    """The sum of all values in double precision, as a 0-d array on the GPU."""
    return _identity.summarise(array, terms=1, finish=_identity)


def mean(array: Array, dtype: DTypeLike = np.float64) -> Array:
    """The mean of all values, as a 0-d array on the GPU."""
    return _identity.summarise(array, terms=1, finish=divide_by(array.size), dtype=dtype)


def count_values(array: Array, first: int, bins: int) -> Array:
    """How often an integer array holds each of the `bins` values from `first` on."""
    return _basic("Offset", fields=(np.uint64(first % 2**64),)).count(array, bins=bins)


def look_up(table: Array, array: Array, first: int = 0) -> Array:
    """`table[array - first]` for an integer array whose values all have an entry."""
    return map_to_entries(_identity, table, array, first=first)


def map_to_entries(index_of: Operation, table: Array, *inputs: Input, first: int = 0) -> Array:
    """The entries of a table, or its rows, at the operation's results less `first`."""
    table, channels = contiguous(table), table.shape[1] if table.ndim > 1 else 0
    entry = cached_template("Pixel", table.dtype, channels) if channels else table.dtype
    look = _basic("LookUp", entry, fields=(table, np.uint64(first % 2**64)))
    return index_of.then(look).map(*inputs, dtype=table.dtype, channels=channels)
