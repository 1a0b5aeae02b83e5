"""The correlation family: weights of any size, which need not be separable."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from .arrays import Array, cp
from .dtypes import FLOAT64
from .geometry import border, coordinates
from .lattice import Table, tiling
from .launch import ceil_div
from .pointwise import Operation, Operations, contiguous

_OPERATIONS = Operations(__file__, "correlate.cuh")
_THREADS, _COLUMN_BYTES, _TILE_WIDTH, _LARGEST_PART = map(
    _OPERATIONS.source.constant, ("kCorrelateThreads", "kColumnBytes", "kTileWidth", "kLargestPart")
)
_NARROW = 8  # a plane this narrow would leave the tiles empty
_SPARSE = 8  # weights are taken one by one if fewer than one in so many counts


def correlate(
    image: Array,
    weights: np.ndarray,
    mode: str,
    cval: float,
    dtype: np.dtype,
    *,
    finish: Operation = _OPERATIONS("JustTheSum"),  # noqa: B008
    real: np.dtype = FLOAT64,
    out: Array | None = None,
) -> Array:
    """scipy.ndimage.correlate, summed in the type `real`, with a result of `dtype`.

    The source of `finish` includes `correlate.cuh`. `out` is contiguous, and is not the image.
    """
    image, out = contiguous(image), cp.ndarray(image.shape, dtype) if out is None else out
    plan = _plan(image.shape, weights.shape, np.asarray(weights, real).tobytes(), real)
    kernel = finish.source.kernel(plan.kernel, image.dtype, real, dtype, plan.axes, finish.name)
    tables = plan.places.gpu, len(plan.places), plan.weights.gpu
    arguments = image, out, *plan.geometry, *tables, border(mode), real.type(cval)
    kernel(plan.blocks, _THREADS, *arguments, finish.parameters, shared=plan.shared_bytes)
    return out


class _Plan(NamedTuple):
    kernel: str
    axes: int
    blocks: int
    geometry: tuple[np.ndarray, ...]
    places: Table
    weights: Table
    shared_bytes: int = 0


@functools.lru_cache(maxsize=32)
def _plan(shape: tuple[int, ...], sides: tuple[int, ...], data: bytes, real: np.dtype) -> _Plan:
    weights = np.frombuffer(data, real).reshape(sides)
    is_dense = _SPARSE * np.count_nonzero(weights) >= weights.size > 0
    if is_dense and len(shape) > 1 and min(shape[-2:]) >= _NARROW:
        return _plan_tiles(shape, weights if len(shape) > 2 else weights[None])
    reach = [side // 2 for side in sides]
    offsets = np.argwhere(weights) - reach
    flat = offsets @ [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return _Plan(
        "correlate_taps",
        len(shape),
        ceil_div(math.prod(shape), _THREADS),
        (coordinates(shape), coordinates(reach)),
        Table(np.column_stack([offsets, flat]), np.int64),
        Table(weights[weights != 0], real),
    )


def _plan_tiles(shape: tuple[int, ...], weights: np.ndarray) -> _Plan:
    *stack, height, width = weights.shape
    rows, columns = (ceil_div(side, ceil_div(side, _LARGEST_PART)) for side in (height, width))
    corners = itertools.product(
        *map(range, stack), range(0, height, rows), range(0, width, columns)
    )
    parts, values = [], list[float]()
    for corner in corners:
        part = weights[corner[:-2]][corner[-2] :, corner[-1] :][:rows, :columns]
        if part.any():
            place, has_zeros = corner - np.array(weights.shape) // 2, ~part.all(axis=0)
            parts.append((*place, *part.shape, len(values), (1 << np.flatnonzero(has_zeros)).sum()))
            values += part.T.ravel().tolist()
    tile_height = _COLUMN_BYTES // weights.itemsize
    blocks, planes = tiling(shape, tile_height, _TILE_WIDTH)
    cells = (tile_height + rows - 1) * (_TILE_WIDTH + columns - 1)
    tables = Table(np.array(parts, np.int64).astype(np.int32)), Table(values, weights.dtype)
    return _Plan(
        "correlate_tiles", len(stack), blocks, (planes,), *tables, cells * weights.itemsize
    )
