"""The pointwise family: map, reduce or count pixels. An operation supplies the arithmetic.

An operation is a C++ struct. Its fields are its parameters, and its call operator takes one
pixel of each input: a plain value, or a `Pixel<T, N>` from an input wrapped in `Channels`.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, contiguous, cp
from .launch import Kernel, Source, ceil_div, struct, template

_THREADS = 256  # kPointwiseThreads
_ACCESS_BYTES = 16
_MOST_BLOCKS = 1024  # not taken from the device, so that a sum is the same on every one
_SHARED_BINS = 8192


class Channels(NamedTuple):
    """An input whose samples along `axis` reach the operation together."""

    array: Array
    axis: int = -1


class Operation(NamedTuple):
    """An operation of some source file, with its parameters."""

    source: Source
    name: str
    parameters: np.ndarray

    def then(self, following: "Operation") -> "Operation":
        """One operation that feeds this one's result to `following`, in whose source it runs."""
        name = _name("Chain", self.name, following.name)
        return Operation(following.source, name, struct(self.parameters, following.parameters))

    def map(
        self, *inputs: Array | Channels, dtype: DTypeLike, channels: int = 0, axis: int = -1
    ) -> Array:
        """A new array of the operation's results, which are converted to `dtype`.

        An operation that returns a `Pixel` has its `channels` placed along `axis`.
        """
        shape, views = _views(inputs)
        if channels:
            axis %= len(shape) + 1
            out = cp.empty((*shape[:axis], channels, *shape[axis:]), dtype)
            target = _View(out, channels, math.prod(shape[axis:]))
        else:
            out = cp.empty(shape, dtype)
            target = _View(out, 0, 1)
        self._map_into(target, views, math.prod(shape))
        return out

    def update(self, array: Array, *inputs: Array | Channels) -> Array:
        """Replace each value of the contiguous `array`, which is also the first input."""
        shape, views = _views((array, *inputs))
        self._map_into(_View(array, 0, 1), views, math.prod(shape))
        return array

    def reduce(
        self, *inputs: Array | Channels, combine: str, dtype: DTypeLike, count: int = 1
    ) -> Array:
        """The `count` results of the operation, each combined over all pixels, on the GPU.

        `combine` is "Sum", "Greatest" or "Extremes" (the least of the even results, the greatest
        of the odd ones). The order of a sum depends on the number of pixels alone.
        """
        shape, views = _views(inputs)
        pixels = math.prod(shape)
        if pixels == 0:
            if combine != "Sum":
                raise ValueError("an empty array has no least or greatest value")
            return cp.zeros(count, dtype)
        dtype = np.dtype(dtype)
        kernel, run = self._kernel("reduce_pixels", views, combine, dtype, count)
        blocks = min(ceil_div(pixels, 4 * run * _THREADS), _MOST_BLOCKS)
        partials = cp.empty((blocks, count), dtype)
        kernel(blocks, _THREADS, self.parameters, _pack(views, pixels, run), partials)
        if blocks == 1:
            return partials[0]
        total = cp.empty(count, dtype)
        _basic.source.kernel("reduce_partials", combine, dtype, count)(
            1, _THREADS, partials, blocks, total
        )
        return total

    def count(self, *inputs: Array | Channels, bins: int) -> Array:
        """How often the operation returns each of 0 to `bins` - 1. Other results are skipped."""
        shape, views = _views(inputs)
        pixels = math.prod(shape)
        counts = cp.zeros(bins, np.int64)
        copies = min(32, 1 << (_SHARED_BINS // bins).bit_length() >> 1)
        kernel, run = self._kernel("count_pixels", views, copies > 0)
        blocks = min(ceil_div(pixels, 8 * run * _THREADS), _MOST_BLOCKS)
        arguments = self.parameters, _pack(views, pixels, run), counts, bins, np.int32(copies)
        kernel(blocks, _THREADS, *arguments, shared=4 * bins * copies)
        return counts

    def _map_into(self, target: "_View", views: list["_View"], pixels: int) -> None:
        views = [*views, target]
        kernel, run = self._kernel("map_pixels", views)
        kernel(
            ceil_div(pixels, run * _THREADS), _THREADS, self.parameters, _pack(views, pixels, run)
        )

    def _kernel(self, name: str, views: list["_View"], *more: Any) -> tuple[Kernel, int]:
        kinds = tuple((view.array.dtype, view.channels, view.plane != 1) for view in views)
        return _instantiate(self.source, name, self.name, kinds, more)


class Operations:
    """The operations in some files of `kernels/`. See `Source` for `exact`."""

    def __init__(self, *files: str, exact: bool = False) -> None:
        self.source = Source("pointwise.cuh", *files, exact=exact)

    def __call__(self, name: str, *template_arguments: Any, fields: tuple = ()) -> Operation:
        """The struct `name<template_arguments...>`, filled with `fields` as by `struct`."""
        parameters = struct(*fields) if fields else _NO_FIELDS
        return Operation(self.source, _name(name, *template_arguments), parameters)


class _View(NamedTuple):
    array: Array
    channels: int  # 0 for plain values
    plane: int  # samples from one channel of a pixel to the next


def _views(inputs: tuple[Array | Channels, ...]) -> tuple[tuple[int, ...], list[_View]]:
    """The shape of the pixel grid and a contiguous view of each input, broadcast to it."""
    shapes, views = [], []
    for item in inputs:
        if isinstance(item, Channels):
            shape, axis = item.array.shape, item.axis % item.array.ndim
            shapes.append(shape[:axis] + shape[axis + 1 :])
            views.append(_View(contiguous(item.array), shape[axis], math.prod(shape[axis + 1 :])))
        else:
            shapes.append(item.shape)
            views.append(_View(contiguous(item), 0, 1))
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0], views
    grid = np.broadcast_shapes(*shapes)
    return _views(tuple(_broadcast(item, grid) for item in inputs))


def _broadcast(item: Array | Channels, grid: tuple[int, ...]) -> Array | Channels:
    if not isinstance(item, Channels):
        return cp.broadcast_to(item, grid)
    last = cp.moveaxis(item.array, item.axis, -1)
    return Channels(cp.broadcast_to(last, (*grid, last.shape[-1])))


@functools.cache
def _instantiate(
    source: Source, kernel: str, operation: str, kinds: tuple, more: tuple
) -> tuple[Kernel, int]:
    """The kernel, and how many neighbouring pixels each of its threads takes."""
    run = _ACCESS_BYTES // max(dtype.itemsize for dtype, _, _ in kinds)
    if any(channels > 1 for _, channels, _ in kinds):
        run = min(run, 4)  # longer runs of whole pixels only add registers and compile time
    operands = template("Operands", run, *(template("Operand", *kind) for kind in kinds))
    return source.kernel(kernel, operation, operands, *more), run


def _pack(views: list[_View], pixels: int, run: int) -> np.ndarray:
    """The `Operands` struct."""
    words, aligned = [], True
    for array, _, plane in views:
        address = array.data.ptr
        aligned &= address % (run * array.itemsize) == 0 and (plane == 1 or plane % run == 0)
        words += address, plane
    return np.array((pixels, aligned, *words), np.int64).view(_opaque(len(words) + 2))


@functools.cache
def _opaque(words: int) -> np.dtype:
    return np.dtype([("words", np.int64, (words,))])


_NO_FIELDS = struct()
_name = functools.lru_cache(maxsize=None, typed=True)(template)
_basic = Operations()


def cast(array: Array, dtype: DTypeLike) -> Array:
    """`array` as `dtype`, not copied if it is that already. Floats saturate into integers."""
    return array if array.dtype == dtype else _basic("Identity").map(array, dtype=dtype)


@functools.cache
def to_real(dtype: np.dtype, unit_scale: bool) -> Operation:
    """Makes a sample or pixel of any type a float, if asked on scikit-image's scale."""
    return _basic("AsUnit", dtype) if unit_scale else _basic("AsReal", dtype)


def extremes(array: Array) -> Array:
    """The least and the greatest value, as two elements on the GPU; NaN if there is one."""
    return _basic("Twice").reduce(array, combine="Extremes", dtype=array.dtype, count=2)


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
