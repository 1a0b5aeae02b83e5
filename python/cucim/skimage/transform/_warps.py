import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from cucim._gpu import warp as family
from cucim._gpu.arrays import Array, cp, gpu_is_usable, to_gpu, to_host
from cucim._gpu.dispatch import dispatch, scikit_image_twin
from cucim._gpu.dtypes import reference_float_type
from cucim._gpu.launch import struct
from cucim._gpu.warp import Map

from ._conventions import checked_order, clipping_by_default, result_type, scipy_mode


def _sample(
    image: Array,
    mapping: Map | np.ndarray,
    shape: Sequence[int],
    order: int | None = None,
    mode: str = "constant",
    cval: float = 0.0,
    clip: bool | None = None,
    preserve_range: bool = False,
) -> Array:
    """`mapping` may be a matrix on (x, y, 1)."""
    if image.size == 0:
        raise ValueError(f"cannot warp an empty image of shape {image.shape}")
    order = checked_order(order, image.dtype)
    if order == 2:
        warnings.warn("order=2 is a quadratic spline; orders 1 and 3 are advised", stacklevel=4)
    dtype, to_unit = result_type(image.dtype, order), order > 0 and not preserve_range
    if isinstance(mapping, np.ndarray):
        mapping = Map.homography(
            mapping, reference_float_type(image.dtype) if order in (1, 3) else np.float64
        )
        order = family.CATMULL_ROM if order == 3 else order
    if dtype.kind in "iu":  # SciPy rounds half away from zero, and saturates
        rounded = np.trunc(cval + math.copysign(0.5, cval))
        cval = float(np.clip(np.nan_to_num(rounded), np.iinfo(dtype).min, np.iinfo(dtype).max))
    clip, mode = clip is None or clip, scipy_mode(mode)
    return family.warp(
        image, mapping, shape, dtype, order=order, mode=mode, cval=cval, clip=clip, to_unit=to_unit
    )


def _whole(shape: Sequence[float]) -> tuple[int, ...]:
    sizes = np.asarray(to_host(shape), float)
    if np.any(np.abs(sizes - np.round(sizes)) > 1e-3) or np.any(sizes < 0):
        raise ValueError(f"a shape holds whole numbers that are not negative, not {shape}")
    return tuple(map(round, sizes.tolist()))


def _plane_shape(image: Array, output_shape: Sequence[float] | None) -> tuple[int, ...]:
    if image.ndim not in (2, 3):
        raise ValueError(f"the image must be flat, with or without channels, not {image.shape}")
    return image.shape[:2] if output_shape is None else _whole(output_shape)[:2]


def _warp_on_host(
    image: Array, *, batch_axes: Sequence[int] | None = None, **given: Any
) -> np.ndarray:
    positions = given["inverse_map"]
    if batch_axes and isinstance(positions, np.ndarray) and positions.shape != (3, 3):
        positions = given["inverse_map"] = positions.copy()
        for axis in batch_axes:
            positions[axis] = np.indices(positions.shape[1:], sparse=True)[axis]
    return clipping_by_default("warp")(image, **given)


@dispatch("image", host=_warp_on_host)
def warp(
    image: Array,
    inverse_map: Any,
    map_args: dict[str, Any] | None = None,
    output_shape: Sequence[int] | None = None,
    order: int | None = None,
    mode: str = "constant",
    cval: float = 0.0,
    clip: bool | None = None,
    preserve_range: bool = False,
    batch_axes: Sequence[int] | None = None,
) -> Array:
    """Sample the image where `inverse_map` sends each pixel of the output.

    The map is a transform, a 3 x 3 matrix, a function of (x, y) rows that live where the image
    does, or an array of positions for each axis. Such an array is ignored along `batch_axes`,
    where every slice is warped alike. The other arguments are those of `resize`.
    """
    options = order, mode, cval, clip, preserve_range
    if getattr(inverse_map, "shape", None) == (3, 3):
        matrix = to_host(inverse_map)
        return _sample(image, matrix, _plane_shape(image, output_shape), *options)
    if not callable(inverse_map):
        positions = to_gpu(inverse_map)
        if positions.ndim < 2 or len(positions) != image.ndim:
            raise RuntimeError(f"the map needs an array of positions for each of {image.ndim} axes")
        if batch_axes:
            return _warp_slices(image, positions, batch_axes, options)
        return _sample(image, Map.listed(positions), positions.shape[1:], *options)
    from ._geometric import homography_of  # imports scikit-image, which takes a while

    shape, matrix = _plane_shape(image, output_shape), homography_of(inverse_map)
    if matrix is not None and not map_args:
        return _sample(image, matrix, shape, *options)
    return _sample(
        image, Map.listed(_positions(inverse_map, map_args or {}, shape)), shape, *options
    )


def _warp_slices(
    image: Array, positions: Array, batch_axes: Sequence[int], options: tuple
) -> Array:
    batch = normalize_axis_tuple(batch_axes, image.ndim)
    shape, warped = positions.shape[1:], [axis for axis in range(image.ndim) if axis not in batch]
    if not warped or len(shape) != image.ndim or any(shape[a] != image.shape[a] for a in batch):
        raise ValueError("batch_axes must leave an axis to warp, and keep their lengths")
    one_slice = tuple(0 if axis in batch else slice(None) for axis in range(image.ndim))
    positions = cp.stack([positions[axis][one_slice] for axis in warped])
    last = tuple(range(-len(batch), 0))
    out = _sample(
        cp.moveaxis(image, batch, last), Map.listed(positions), positions.shape[1:], *options
    )
    return cp.moveaxis(out, last, batch)


def _positions(
    function: Callable[..., Array], arguments: dict, shape: Sequence[int], dtype: DTypeLike = float
) -> Array:
    """The rows and the columns to which a function of (x, y) sends each pixel."""
    from ._geometric import taking_gpu_arrays

    rows, columns = shape[:2]
    points = cp.indices((columns, rows), dtype=dtype).reshape(2, -1).T
    moved = to_gpu(taking_gpu_arrays(function)(points, **arguments))
    return moved.reshape(columns, rows, 2).T[::-1]


def warp_coords(
    coord_map: Callable[[Array], Array], shape: Sequence[int], dtype: DTypeLike = np.float64
) -> Array:
    """The array of positions that `warp` makes of a function of (x, y) rows.

    Where a GPU is usable, the function gets a CuPy array and the result is one.
    """
    if not gpu_is_usable():
        from skimage import transform

        return transform.warp_coords(coord_map, shape, dtype)
    shape = _whole(shape)
    positions = cp.empty((len(shape), *shape), dtype)
    flat = _positions(coord_map, {}, shape, dtype)
    if len(shape) == 3:
        positions[2] = cp.arange(shape[2])
    positions[:2] = flat[..., None] if len(shape) == 3 else flat
    return positions


def _rotate_on_host(image: Array, **given: Any) -> np.ndarray:
    if np.ndim(image) <= 3:
        return scikit_image_twin(rotate)(image, **given)
    turned = scikit_image_twin(rotate)(image.reshape(*image.shape[:2], -1), **given)
    return turned.reshape(*turned.shape[:2], *image.shape[2:])


@dispatch("image", host=_rotate_on_host)
def rotate(
    image: Array,
    angle: float,
    resize: bool = False,
    center: Sequence[float] | None = None,
    order: int | None = None,
    mode: str = "constant",
    cval: float = 0,
    clip: bool = True,
    preserve_range: bool = False,
) -> Array:
    """Turn the image anticlockwise by `angle` degrees about `center`, given as (x, y).

    It turns in the plane of the first two axes, however many follow. With `resize`, the output is
    made to hold all of it.
    """
    pivot = None if center is None else tuple(map(float, to_host(center)))
    plane = image.shape[:2] if image.ndim > 3 else _plane_shape(image, None)
    matrix, shape = _rotation(plane, float(angle), pivot, bool(resize))
    return _sample(image, matrix, shape, order, mode, cval, bool(clip), preserve_range)


@functools.lru_cache(maxsize=16)
def _rotation(
    shape: tuple[int, int], angle: float, pivot: tuple[float, float] | None, fit: bool
) -> tuple[np.ndarray, tuple[int, ...]]:
    def shift(x: float, y: float) -> np.ndarray:
        return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)

    bottom, right = shape[0] - 1, shape[1] - 1
    x, y = pivot or (right / 2, bottom / 2)
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    matrix = shift(x, y) @ (np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ shift(-x, -y))
    if not fit:
        return matrix, shape
    corners = np.array([[0, 0, 1], [0, bottom, 1], [right, bottom, 1], [right, 0, 1]])
    turned = (corners @ np.linalg.inv(matrix).T)[:, :2]
    columns, rows = np.round(np.ptp(turned, axis=0) + 1)
    return matrix @ shift(*turned.min(axis=0)), (int(rows), int(columns))


@dispatch("image", host=clipping_by_default("swirl"))
def swirl(
    image: Array,
    center: Sequence[float] | None = None,
    strength: float = 1,
    radius: float = 100,
    rotation: float = 0,
    output_shape: Sequence[int] | None = None,
    order: int | None = None,
    mode: str = "reflect",
    cval: float = 0,
    clip: bool | None = None,
    preserve_range: bool = False,
) -> Array:
    """Twist the image about `center` (x, y) by `strength` radians, fading out by `radius`."""
    shape = _plane_shape(image, output_shape)
    x, y = (image.shape[1] / 2, image.shape[0] / 2) if center is None else to_host(center)
    fields = struct(*map(float, (x, y, rotation, strength, radius / 5 * math.log(2))))
    return _sample(image, Map("Swirl", fields), shape, order, mode, cval, clip, preserve_range)


@dispatch("image", host=clipping_by_default("warp_polar"))
def warp_polar(
    image: Array,
    center: Sequence[float] | None = None,
    *,
    radius: float | None = None,
    output_shape: Sequence[int] | None = None,
    scaling: str = "linear",
    channel_axis: int | None = None,
    **kwargs: Any,
) -> Array:
    """Unroll the image about `center` (row, column): angle runs down, distance to the right.

    `scaling` is "linear" or "log". Further arguments are those of `warp`.
    """
    if image.ndim != 2 + (channel_axis is not None):
        raise ValueError(f"the image must have 2 axes besides channel_axis, not {image.shape}")
    if scaling not in ("linear", "log"):
        raise ValueError(f"scaling must be 'linear' or 'log', not {scaling!r}")
    if channel_axis is not None:
        image = cp.moveaxis(image, channel_axis, -1)
    half_height, half_width = image.shape[0] / 2, image.shape[1] / 2
    y, x = (half_height - 0.5, half_width - 0.5) if center is None else to_host(center)
    radius = math.sqrt(half_height**2 + half_width**2) if radius is None else radius
    shape = (360, math.ceil(radius)) if output_shape is None else _whole(output_shape)[:2]
    units = math.log(radius) if scaling == "log" else radius
    fields = struct(*map(float, (y, x, shape[0] / math.tau, shape[1] / units)), scaling == "log")
    out = _sample(image, Map("Polar", fields), shape, **kwargs)
    return out if channel_axis is None else cp.moveaxis(out, -1, channel_axis)
