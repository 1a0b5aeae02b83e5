"""The separable family: a filter that is one row of taps along each axis."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, cp, device_constant
from .geometry import around_axis, border, coordinates
from .launch import NO_FIELDS, Source, ceil_div, struct
from .pointwise import Operation, Operations, contiguous, to_real

_OPERATIONS = Operations(__file__, "separable.cuh")
_THREADS = _OPERATIONS.source.constant("kSeparableThreads")
_MOST_PLANE_TAPS = _OPERATIONS.source.constant("kMostPlaneTaps")
_MOST_PLANE_SAMPLES = 2**29  # so that offsets in bytes fit 32 bits
_MOST_CHANNELS = 4
_COLUMN_WORDS = 6  # of 16 bytes: the sums that a thread keeps in registers
_SECTOR = 8  # samples; tiles start on a whole sector of memory
_AXIS_ROWS = 16
_MOST_TAPS = 2**24
_NO_FILTER = np.ones(1)

AxisTaps = Sequence[np.ndarray | None]
Modes = str | Sequence[str]


@functools.lru_cache(maxsize=256)
def gaussian_taps(sigma: float, truncate: float = 4.0, order: int = 0) -> np.ndarray:
    """The taps that correlate with a sampled Gaussian, or with its derivative if `order` is 1."""
    radius = int(truncate * sigma + 0.5)
    if not 0 <= radius < _MOST_TAPS // 2:
        raise ValueError(f"a Gaussian may have 1 to {_MOST_TAPS} taps, not {2 * radius + 1}")
    offsets = np.arange(-radius, radius + 1) / sigma
    taps = np.exp(-0.5 * offsets**2)
    taps *= (offsets / sigma) ** order / taps.sum()
    taps.flags.writeable = False
    return taps


def correlate_separable(
    image: Array,
    taps: AxisTaps,
    mode: Modes,
    cval: float = 0,
    dtype: DTypeLike = float,
    *,
    unit_scale: bool = False,
    out: Array | None = None,
) -> Array:
    """Correlate each axis with its taps, as scipy.ndimage.correlate1d does; None skips an axis.

    The result has the float type `dtype`. `unit_scale` first brings integers to scikit-image's
    float scale. `out`, if given, is contiguous and apart from the image.
    """
    image, dtype = contiguous(image), np.dtype(dtype)
    *early, last = _passes(
        image.shape, image.dtype, _key(taps, mode), float(cval), dtype, unit_scale
    )
    for one in early:
        image = one(image, cp.ndarray(image.shape, dtype))
    return last(image, cp.ndarray(image.shape, dtype) if out is None else out)


def correlate_between(
    prepare: Operation,
    image: Array,
    taps: AxisTaps,
    mode: str,
    finish: Operation,
    dtype: np.dtype,
) -> Array:
    """A separable filter between two pointwise operations; for a plane, all in one kernel.

    `finish`, whose source includes `separable.cuh`, gets the filtered value and the sample.
    """
    stages = _Stages(finish.source, prepare.name, finish.name, image.dtype, dtype)
    if fused := _only_pass(image.shape, _key(taps, mode), stages):
        out = cp.ndarray(image.shape, dtype)
        return fused(contiguous(image), out, prepare.parameters, finish.parameters)
    filtered = correlate_separable(prepare.map(image, dtype=dtype), taps, mode, 0, dtype)
    return finish.map(filtered, image, dtype=dtype)


class _Axis(NamedTuple):
    taps: np.ndarray
    border: np.int32

    @property
    def is_filtered(self) -> bool:
        return self.taps is not _NO_FILTER


class _Stages(NamedTuple):
    """What a kernel does around the filter, and the types of the image and of the result."""

    source: Source
    prepare: str
    finish: str
    stored: np.dtype
    real: np.dtype


_Key = tuple[tuple[bytes | None, ...], str | tuple[str, ...]]
_Pass = Callable[..., Array]


def _key(taps: AxisTaps, mode: Modes) -> _Key:
    """Launches are planned once for each shape and filter, since that takes longer than most."""
    rows = [None if row is None else np.asarray(row, float).tobytes() for row in taps]
    return tuple(rows), mode if isinstance(mode, str) else tuple(mode)


def _axes(key: _Key) -> list[_Axis]:
    rows, mode = key
    modes = [mode] * len(rows) if isinstance(mode, str) else mode
    if len(modes) != len(rows):
        raise RuntimeError(f"{len(rows)} axes need as many modes, not {len(modes)}")
    return [
        _Axis(_NO_FILTER if row is None else np.frombuffer(row), border(name))
        for row, name in zip(rows, modes, strict=True)
    ]


@functools.lru_cache(maxsize=256)
def _passes(
    shape: tuple[int, ...],
    stored: np.dtype,
    key: _Key,
    cval: float,
    real: np.dtype,
    unit_scale: bool,
) -> list[_Pass]:
    shape, axes = shape or (1,), _axes(key) or [_Axis(_NO_FILTER, border("nearest"))]
    plane = _plane_axis(shape, axes)
    singly = [i for i, axis in enumerate(axes[:plane]) if axis.is_filtered]
    passes: list[_Pass] = []
    for index in (singly or [0]) if plane is None else [*singly, plane]:
        prepare = to_real(real, unit_scale and stored.kind != "f").name
        stages = _Stages(_OPERATIONS.source, prepare, "Filtered", stored, real)
        passes.append(
            (_plane_pass if index == plane else _axis_pass)(shape, index, axes, cval, stages)
        )
        stored = real
    return passes


@functools.lru_cache(maxsize=256)
def _only_pass(shape: tuple[int, ...], key: _Key, stages: _Stages) -> _Pass | None:
    axes = _axes(key)
    plane = _plane_axis(shape, axes)
    if plane is None or any(axis.is_filtered for axis in axes[:plane]):
        return None
    return _plane_pass(shape, plane, axes, 0, stages)


def _plane_axis(shape: tuple[int, ...], axes: list[_Axis]) -> int | None:
    """The first of the two axes that `filter_plane` can take, if the last filtered one is such."""
    last = max((i for i, axis in enumerate(axes) if axis.is_filtered), default=0)
    channels = math.prod(shape[last + 1 :])
    fits = (
        last >= 1
        and channels <= _MOST_CHANNELS
        and axes[last - 1].taps.size <= _MOST_PLANE_TAPS
        and (axes[last].taps.size - 1) * channels < _MOST_PLANE_TAPS
        and 0 < math.prod(shape[last - 1 :]) < _MOST_PLANE_SAMPLES
    )
    return last - 1 if fits else None


def _axis_pass(
    shape: tuple[int, ...], index: int, axes: list[_Axis], cval: float, stages: _Stages
) -> _Pass:
    outer, size, inner = around_axis(shape, index)
    kernel = stages.source.kernel(
        "filter_axis", stages.stored, stages.real, _AXIS_ROWS, stages.prepare
    )
    threads, layout = outer * ceil_div(size, _AXIS_ROWS) * inner, coordinates((outer, size, inner))
    taps, constant = axes[index].taps.astype(stages.real), stages.real.type(cval)

    def run(image: Array, out: Array) -> Array:
        weights = device_constant(taps)
        line = struct(weights, np.int32(taps.size), axes[index].border)
        kernel.over(threads, image, out, layout, line, constant)
        return out

    return run


def _plane_pass(
    shape: tuple[int, ...], index: int, axes: list[_Axis], cval: float, stages: _Stages
) -> _Pass:
    planes, height, width = around_axis(shape, index)
    channels, real = math.prod(shape[index + 2 :]), stages.real
    down, across = axes[index : index + 2]
    rows = _COLUMN_WORDS * (16 // real.itemsize)
    tile_width = (_THREADS - (across.taps.size - 1) * channels) // _SECTOR * _SECTOR
    tiles = ceil_div(height, rows), ceil_div(width, tile_width)
    lines = (
        struct(np.resize(taps, _MOST_PLANE_TAPS).astype(real), np.int32(taps.size), edge)
        for taps, edge in (down, across)
    )
    layout = struct(
        *lines, np.array((height, width, tile_width, *tiles), np.int32), real.type(cval)
    )
    types = stages.stored, real
    sizes = channels, rows, down.border == border("constant")
    kernel = stages.source.kernel("filter_plane", *types, *sizes, stages.prepare, stages.finish)
    blocks = planes * math.prod(tiles)

    def run(image: Array, out: Array, prepare: Any = NO_FIELDS, finish: Any = NO_FIELDS) -> Array:
        kernel(blocks, _THREADS, image, out, layout, prepare, finish)
        return out

    return run
