"""One image made of several."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import skimage.util

from cucim._gpu.arrays import Array, cp, is_on_gpu, to_gpu, to_host
from cucim._gpu.dispatch import dispatch, on_either_side
from cucim._gpu.dtypes import float_type
from cucim._gpu.geometry import coordinates
from cucim._gpu.launch import ceil_div
from cucim._gpu.pointwise import Operations, Places, mean, packed_copy
from cucim.skimage import exposure

_OPERATIONS = Operations(__file__, "combine.cu", exact=True)


@dispatch("image0", "image1")
def compare_images(
    image0: Array, image1: Array, *, method: str = "diff", n_tiles: tuple[int, int] = (8, 8)
) -> Array:
    """Show how two images differ: "diff", "blend", or a "checkerboard" of `n_tiles`."""
    if image0.shape != image1.shape:
        raise ValueError(f"the images differ in shape: {image0.shape} and {image1.shape}")
    dtypes = [
        one.dtype if one.dtype.kind == "f" else float_type(one.dtype) for one in (image0, image1)
    ]
    real = float_type(*dtypes)
    if method in ("diff", "blend"):
        compare = _OPERATIONS("Compare", real, method == "blend")
        return compare.map(image0, image1, dtype=np.promote_types(*dtypes))
    if method != "checkerboard":
        raise ValueError(f"method must be 'diff', 'blend' or 'checkerboard', not {method!r}")
    if image0.ndim != 2:
        raise ValueError("a checkerboard needs 2-D images")
    (height, width), (down, across) = image0.shape, map(int, n_tiles)
    fields = (coordinates((height, width, height // down, width // across, down, across)),)
    checker = _OPERATIONS("Checkerboard", real, fields=fields)
    return checker.map(Places(image0.shape), image0, image1, dtype=dtypes[0])


@on_either_side
def montage(
    arr_in: Array,
    fill: Any = "mean",
    rescale_intensity: bool = False,
    grid_shape: Sequence[int] | None = None,
    padding_width: int = 0,
    *,
    channel_axis: int | None = None,
    square_grid_default: bool = True,
) -> Array:
    """Lay out a stack or list of equally shaped images on a grid, with `fill` between them.

    Without `grid_shape` the grid is square or, if `square_grid_default` is false, has no empty row.
    """
    if isinstance(arr_in, list | tuple):
        on_gpu = any(map(is_on_gpu, arr_in))
        arr_in = cp.stack([to_gpu(image) for image in arr_in]) if on_gpu else np.stack(arr_in)
    images = to_gpu(arr_in) if is_on_gpu(arr_in) else np.asarray(arr_in)
    if images.ndim != (3 if channel_axis is None else 4):
        raise ValueError("a montage needs a 3-D stack, or a 4-D one and its channel_axis")
    count = images.shape[1 if channel_axis in (0, -4) else 0]
    if not grid_shape:
        side = math.ceil(math.sqrt(count))
        grid_shape = side if square_grid_default else ceil_div(count, side), side
    if not is_on_gpu(images):
        images = images.copy() if rescale_intensity else images  # or it is rescaled in place
        layout = to_host(fill), rescale_intensity, grid_shape, padding_width
        return skimage.util.montage(images, *layout, channel_axis=channel_axis)
    images = images[..., None] if channel_axis is None else cp.moveaxis(images, channel_axis, -1)
    if rescale_intensity:
        images = cp.stack([exposure.rescale_intensity(image) for image in images])
    sheet = _lay_out(images, fill, int(grid_shape[0]), int(grid_shape[1]), padding_width)
    return sheet[..., 0] if channel_axis is None else sheet


def _lay_out(images: Array, fill: Any, rows: int, columns: int, pad: int) -> Array:
    count, height, width, channels = images.shape
    if count > rows * columns:
        raise IndexError(f"{count} images do not fit a grid of {rows} by {columns}")
    down, across = height + pad, width + pad
    if pad == 0 and count == rows * columns:
        grid = images.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
        return packed_copy(grid).reshape(rows * height, columns * width, channels)
    sheet = cp.empty((rows * down + pad, columns * across + pad, channels), images.dtype)
    if isinstance(fill, str) and fill == "mean":
        fill = cp.stack([mean(images[..., channel]) for channel in range(channels)])
    sheet[...] = to_gpu(fill).astype(images.dtype)
    cells = sheet[pad:, pad:].reshape(rows, down, columns, across, channels)[:, :height, :, :width]
    full, rest = divmod(count, columns)
    grid = images[: count - rest].reshape(full, columns, height, width, channels)
    cells[:full] = grid.swapaxes(1, 2)
    if rest:
        cells[full, :, :rest] = images[-rest:].swapaxes(0, 1)
    return sheet
