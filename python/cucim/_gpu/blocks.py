"""The blocks family: the sum, mean, least or greatest value of each block of an image."""

import functools
import math
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .dtypes import FLOAT32, FLOAT64
from .geometry import coordinates
from .lattice import wrapped_scalar
from .launch import ceil_div
from .pointwise import Operation, Operations, Places, divide_by

_OPERATIONS = Operations(__file__, "blocks.cu")
_MOST_FOR_ONE_THREAD = 64  # larger blocks are taken axis by axis
_SHORT_SIDE = 8
_LONGEST_SIDE = 2**31 - 1


def reduce_blocks(image: Array, sides: tuple[int, ...], statistic: str, cval: float) -> Array:
    """`statistic` is "Sum", "Mean", "Least" or "Greatest". The types are those of NumPy's."""
    if max(sides) > _LONGEST_SIDE:
        raise ValueError(f"a block's sides may be up to {_LONGEST_SIDE}, not {sides}")
    layout = image.shape, image.strides, image.dtype
    for stage in _stages(*layout, sides, statistic, np.asarray(cval).item()):
        image = stage.operation.reading(image).map(stage.grid, dtype=stage.dtype)
    return image


class _Stage(NamedTuple):
    operation: Operation
    grid: Places
    dtype: np.dtype


@functools.lru_cache(maxsize=64)
def _stages(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    stored: np.dtype,
    sides: tuple[int, ...],
    statistic: str,
    cval: float,
) -> list[_Stage]:
    combine, (value, dtype) = "Sum" if statistic == "Mean" else statistic, _types(stored, statistic)
    constant = value.type(bool(cval) if stored.kind == "b" else wrapped_scalar(cval, stored))
    steps, stages, parts = [stride // stored.itemsize for stride in strides], [], _parts(sides)
    for part in parts:
        grid = tuple(map(ceil_div, shape, part))
        types = stored, combine, value, *(side if side <= _SHORT_SIDE else 0 for side in part)
        fields = *map(coordinates, (shape, steps, part, grid)), constant
        operation = _OPERATIONS("ReduceBlock", *types, fields=fields)
        if part is parts[-1] and statistic == "Mean":
            operation = operation.then(divide_by(math.prod(sides)))
        stages.append(_Stage(operation, Places(grid), dtype if part is parts[-1] else value))
        shape, stored = grid, value
        steps = [math.prod(grid[axis + 1 :]) for axis in range(len(grid))]
        constant *= value.type(math.prod(part) if combine == "Sum" else 1)
    return stages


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


def _parts(sides: tuple[int, ...]) -> list[tuple[int, ...]]:
    if math.prod(sides) <= _MOST_FOR_ONE_THREAD:
        return [sides]
    alone = np.where(np.eye(len(sides)), sides, 1).tolist()
    return [tuple(part) for part in alone if max(part) > 1]
