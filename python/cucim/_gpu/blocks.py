"""The blocks family: the sum, mean, least or greatest value of each block of an image."""

import functools
import math

import numpy as np

from .arrays import Array
from .dtypes import FLOAT32, FLOAT64
from .geometry import coordinates
from .lattice import wrapped_scalar
from .launch import ceil_div, struct
from .pointwise import Operations, Places, divide_by

_OPERATIONS = Operations(__file__, "blocks.cu")
_MOST_FOR_ONE_THREAD = 256  # larger blocks are taken axis by axis
_LONGEST_SIDE = 2**31 - 1


def reduce_blocks(image: Array, sides: tuple[int, ...], statistic: str, cval: float) -> Array:
    """`statistic` is "Sum", "Mean", "Least" or "Greatest". The types are those of NumPy's."""
    if max(sides) > _LONGEST_SIDE:
        raise ValueError(f"a block's sides may be up to {_LONGEST_SIDE}, not {sides}")
    combine = "Sum" if statistic == "Mean" else statistic
    value, dtype = _types(image.dtype, statistic)
    constant = image.dtype.type(cval) if image.dtype == bool else wrapped_scalar(cval, image.dtype)
    constant, stages = value.type(constant), _stages(sides)
    for stage in stages:
        grid, geometry = _geometry(image.shape, image.strides, image.itemsize, stage)
        types = image.dtype, image.ndim, combine, value
        operation = _OPERATIONS("ReduceBlock", *types, fields=(image, geometry, constant))
        if stage is not stages[-1]:
            image = operation.map(Places(grid), dtype=value)
            constant *= value.type(math.prod(stage) if combine == "Sum" else 1)
    if statistic == "Mean":
        operation = operation.then(divide_by(math.prod(sides)))
    return operation.map(Places(grid), dtype=dtype)


@functools.cache
def _types(stored: np.dtype, statistic: str) -> tuple[np.dtype, np.dtype]:
    """The one to combine in, and that of the result."""
    if statistic in ("Least", "Greatest"):
        return FLOAT32 if stored == np.float16 else stored, stored
    if stored.kind == "f":
        return FLOAT64, stored
    exact = np.dtype(np.uint64 if stored.kind == "u" else np.int64)
    if statistic == "Sum":
        return exact, exact
    return FLOAT64 if stored.itemsize == 8 else exact, FLOAT64


@functools.lru_cache(maxsize=64)
def _stages(sides: tuple[int, ...]) -> list[tuple[int, ...]]:
    if math.prod(sides) <= _MOST_FOR_ONE_THREAD:
        return [sides]
    alone = np.where(np.eye(len(sides)), sides, 1).tolist()
    return [tuple(stage) for stage in alone if max(stage) > 1]


@functools.lru_cache(maxsize=64)
def _geometry(
    shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int, sides: tuple[int, ...]
) -> tuple[tuple[int, ...], np.ndarray]:
    grid = tuple(map(ceil_div, shape, sides))
    steps = [stride // itemsize for stride in strides]
    return grid, struct(*map(coordinates, (shape, steps, sides, grid)))
