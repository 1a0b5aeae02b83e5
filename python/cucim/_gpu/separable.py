"""The separable family: a filter that is one row of taps along each axis."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, contiguous, cp, device_constant
from .geometry import around_axis, border, coordinates
from .launch import ceil_div, struct
from .pointwise import Channels, Operation, Operations, to_real

_THREADS = 256  # kSeparableThreads
_MOST_PLANE_TAPS = 129  # kMostPlaneTaps; also the widest span of a row's taps, in samples
_MOST_CHANNELS = 4
_COLUMN_BYTES = 128  # of sums that a thread keeps
_AXIS_ROWS = 16
_MOST_TAPS = 2**24
_NO_FILTER = np.ones(1)

_OPERATIONS = Operations("separable.cuh")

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
    axes = _axes(taps, mode)
    prepare = to_real(dtype, unit_scale and image.dtype.kind != "f")
    plane = _plane_axis(image.shape, axes)
    singly = [i for i, axis in enumerate(axes[:plane]) if axis.taps is not _NO_FILTER]
    if plane is None and not singly:
        if image.ndim == 0:
            return prepare.map(image, dtype=dtype)
        singly = [0]
    for i in singly:
        is_last = plane is None and i == singly[-1]
        target = out if is_last and out is not None else cp.empty(image.shape, dtype)
        _filter_axis(image, target, i, axes[i], cval, prepare)
        image, prepare = target, to_real(dtype, False)
    if plane is None:
        return image
    out = cp.empty(image.shape, dtype) if out is None else out
    _filter_plane(image, out, plane, axes, cval, dtype, prepare, _OPERATIONS("Filtered"), 1)
    return out


def correlate_between(
    prepare: Operation,
    image: Array,
    taps: AxisTaps,
    mode: Modes,
    finish: Operation,
    *,
    lanes: int,
    sum_dtype: np.dtype,
    dtype: np.dtype,
) -> Array:
    """A separable filter between two pointwise operations; for a plane, all in one kernel.

    `prepare` makes `lanes` values of each sample, and each lane is filtered in `sum_dtype`.
    `finish`, whose source includes `separable.cuh`, gets their `Pixel` and the sample.
    """
    image, axes = contiguous(image), _axes(taps, mode)
    plane = _plane_axis(image.shape, axes)
    if plane is not None and all(axis.taps is _NO_FILTER for axis in axes[:plane]):
        out = cp.empty(image.shape, dtype)
        _filter_plane(image, out, plane, axes, 0, sum_dtype, prepare, finish, lanes)
        return out
    modes = mode if isinstance(mode, str) else ["nearest", *mode]
    sums = prepare.map(image, dtype=sum_dtype, channels=lanes, axis=0)
    sums = correlate_separable(sums, [None, *taps], modes, 0, sum_dtype)
    return finish.map(Channels(sums, 0), image, dtype=dtype)


class _Axis(NamedTuple):
    taps: np.ndarray
    border: np.int32

    def fields(self, dtype: np.dtype) -> tuple[Array, np.int32, np.int32]:
        """Those of `Taps`."""
        return device_constant(self.taps.astype(dtype)), np.int32(self.taps.size), self.border


def _axes(taps: AxisTaps, mode: Modes) -> list[_Axis]:
    modes = [mode] * len(taps) if isinstance(mode, str) else mode
    if len(modes) != len(taps):
        raise RuntimeError(f"{len(taps)} axes need as many modes, not {len(modes)}")
    return [
        _Axis(_NO_FILTER if row is None else row, border(name))
        for row, name in zip(taps, modes, strict=True)
    ]


def _plane_axis(shape: tuple[int, ...], axes: list[_Axis]) -> int | None:
    """The first of the two axes that `filter_plane` can take, if the last filtered one is such."""
    last = len(axes) - 1
    while last >= 0 and axes[last].taps is _NO_FILTER:
        last -= 1
    channels = math.prod(shape[last + 1 :])
    fits = (
        last >= 1
        and 0 < channels <= _MOST_CHANNELS
        and axes[last - 1].taps.size <= _MOST_PLANE_TAPS
        and (axes[last].taps.size - 1) * channels < _MOST_PLANE_TAPS
        and max(shape[last - 1], shape[last] * channels) < 2**29
    )
    return last - 1 if fits else None


def _filter_axis(
    image: Array, out: Array, index: int, axis: _Axis, cval: float, prepare: Operation
) -> None:
    outer, size, inner = shape = around_axis(image.shape, index)
    kernel = _OPERATIONS.source.kernel(
        "filter_axis", image.dtype, out.dtype, _AXIS_ROWS, prepare.name
    )
    fields = axis.fields(out.dtype)
    arguments = coordinates(shape), struct(*fields), out.dtype.type(cval), prepare.parameters
    kernel.over(outer * ceil_div(size, _AXIS_ROWS) * inner, image, out, *arguments)


def _filter_plane(
    image: Array,
    out: Array,
    index: int,
    axes: list[_Axis],
    cval: float,
    dtype: np.dtype,
    prepare: Operation,
    finish: Operation,
    lanes: int,
) -> None:
    planes, height, width = around_axis(image.shape, index)
    channels = math.prod(image.shape[index + 2 :])
    down, across = axes[index : index + 2]
    run = 16 // dtype.itemsize
    rows = max(_COLUMN_BYTES // (lanes * 16), 1) * run
    step = math.lcm(8, channels)  # tiles start on a whole pixel and a whole memory sector
    tile_width = (_THREADS - (across.taps.size - 1) * channels) // step * step
    tiles = ceil_div(height, rows), ceil_div(width, tile_width)
    fields = *down.fields(dtype), *across.fields(dtype)
    layout = struct(
        *fields, np.array((height, width, tile_width, *tiles), np.int32), dtype.type(cval)
    )
    kernel = finish.source.kernel(
        "filter_plane",
        image.dtype,
        dtype,
        out.dtype,
        channels,
        lanes,
        rows,
        prepare.name,
        finish.name,
    )
    kernel(
        planes * math.prod(tiles),
        _THREADS,
        image,
        out,
        layout,
        prepare.parameters,
        finish.parameters,
    )
