"""Denoising that keeps edges: total variation, the bilateral filter, and non-local means."""

import math

import numpy as np

from cucim._gpu.arrays import Array, cp, device_constant
from cucim._gpu.dispatch import dispatch
from cucim._gpu.geometry import border, coordinates
from cucim._gpu.launch import Source, ceil_div, struct
from cucim._gpu.pointwise import cast, contiguous, extremes, total
from cucim.skimage._shared.sample_types import as_float
from cucim.skimage._shared.total_variation import Variation

_EXACT, _FUSED = Source(__file__, "denoising.cu", exact=True), Source(__file__, "denoising.cu")
_PATCH_ROWS = _EXACT.constant("kPatchRows")
_PATCH_THREADS = _EXACT.constant("kPatchThreads")
_MOST_TABLE_ENTRIES = 2**24
_BORDERS = {
    "constant": "constant",
    "edge": "nearest",
    "symmetric": "reflect",
    "reflect": "mirror",
    "wrap": "wrap",
}


@dispatch("image")
def denoise_tv_chambolle(
    image: Array,
    weight: float = 0.1,
    eps: float = 2e-4,
    max_num_iter: int = 200,
    *,
    channel_axis: int | None = None,
) -> Array:
    """Lessen the total variation, the more the greater `weight` is. Channels are done one by one.

    It stops when a step changes the cost by less than `eps` of the first cost.
    """
    if weight == 0 or max_num_iter < 1:
        raise ValueError("weight must not be 0, and max_num_iter must be at least 1")
    image = as_float(image)
    if channel_axis is None:
        return Variation(image, weight).solve(eps, max_num_iter)
    channels = cp.moveaxis(image, channel_axis, 0)
    smooth = [Variation(channel, weight).solve(eps, max_num_iter) for channel in channels]
    return cp.stack(smooth, axis=channel_axis)


@dispatch("image")
def denoise_bilateral(
    image: Array,
    win_size: int | None = None,
    sigma_color: float | None = None,
    sigma_spatial: float = 1,
    bins: int = 10000,
    mode: str = "constant",
    cval: float = 0,
    *,
    channel_axis: int | None = None,
) -> Array:
    """Average each pixel of a plane with those that are near it both in place and in colour.

    `sigma_color` defaults to the image's standard deviation.
    """
    pixels = _channels_last(image, channel_axis)
    if pixels.ndim != 3:
        raise ValueError("the image must have two spatial axes; for colour, give channel_axis")
    if mode not in _BORDERS:
        raise ValueError(f"mode must be one of {', '.join(_BORDERS)}, not {mode!r}")
    window = max(5, 2 * math.ceil(3 * sigma_spatial) + 1) if win_size is None else win_size
    if min(window, bins) < 1 or max(window**2, bins) > _MOST_TABLE_ENTRIES:
        raise ValueError(f"bins, and win_size squared, must be 1 to {_MOST_TABLE_ENTRIES}")
    least, greatest = extremes(image).get().tolist()
    if least == greatest:
        return image
    pixels, floor = contiguous(as_float(pixels)), min(least, 0)
    real, channels = pixels.dtype, pixels.shape[-1]
    sigma_color = sigma_color or _deviation(pixels)

    # Both tables are as odd as scikit-image's: colours span the stored values, even of integers,
    # and places are laid out for a wider window than they are read for.
    colors = np.linspace(0, greatest, bins, endpoint=False)
    steps = np.arange(-window // 2, window // 2 + 1)
    by_place, by_color = (
        device_constant(np.exp(-0.5 * (distances / sigma) ** 2, dtype=real))
        for distances, sigma in [
            (np.hypot(*np.ix_(steps, steps)), sigma_spatial),
            (colors, sigma_color),
        ]
    )
    sizes = np.array([window, bins, border(_BORDERS[mode])], np.int32)
    bins_per_unit = bins // channels / float(real.type(greatest - floor))
    fields = by_place, by_color, *pixels.shape[:2], sizes, np.array([cval, bins_per_unit], real)
    out, lifted = cp.empty(pixels.shape, real), pixels - floor if floor else pixels
    kernel = _EXACT.kernel("denoise_bilateral", real, channels)
    kernel.over(out.size // channels, lifted, out, struct(*fields))
    return _channels_back(out + floor if floor else out, channel_axis)


@dispatch("image")
def denoise_nl_means(
    image: Array,
    patch_size: int = 7,
    patch_distance: int = 11,
    h: float = 0.1,
    fast_mode: bool = True,
    sigma: float = 0.0,
    *,
    preserve_range: bool = False,
    channel_axis: int | None = None,
) -> Array:
    """Average each pixel with those within `patch_distance` whose surrounding patch is alike.

    Patches that differ by much more than `h`, beyond noise of deviation `sigma`, count for little.
    Without `fast_mode`, the middle of a patch counts for more than its rim.
    """
    pixels = as_float(_channels_last(image, channel_axis), preserve_range)
    *shape, channels = pixels.shape
    ndim, half, patch_distance = len(shape), int(patch_size) // 2, int(patch_distance)
    if not 2 <= ndim <= (4 if fast_mode else 3 if channel_axis is None else 2):
        raise NotImplementedError(
            "non-local means takes 2 to 4 spatial axes; without fast_mode 2, or 3 with no channels"
        )
    if half < 1 or patch_distance < 0 or h == 0 or image.size == 0:
        raise ValueError(
            "non-local means needs pixels, patch_size > 1, patch_distance >= 0, h != 0"
        )
    if (2 * max(half, patch_distance) + 1) ** ndim > _MOST_TABLE_ENTRIES:
        raise ValueError(f"a patch, and the search for it, may span {_MOST_TABLE_ENTRIES} pixels")

    margin = half + patch_distance
    margins = [(margin, margin + _PATCH_ROWS * (axis == 0)) for axis in range(ndim)]
    padded = contiguous(cp.pad(cast(pixels, np.float64), [*margins, (0, 0)], "reflect"))
    strides = np.array([math.prod(padded.shape[axis + 1 : -1]) for axis in range(ndim)])
    shifts = _grid(np.arange(-patch_distance, patch_distance + 1), ndim)
    span = np.arange(-half + bool(fast_mode), half + 1)  # scikit-image's fast patch lacks a rim
    bell = np.exp(-2 * (span / half) ** 2)
    bell /= bell.sum()
    tables = (
        np.column_stack([shifts, shifts @ strides]),
        _grid(span, ndim - 1) @ strides[1:] + span[0] * strides[0],
        _grid(bell, ndim - 1).prod(axis=1),
        bell / (channels * h * h),
    )
    on_gpu = [device_constant(table) for table in tables]
    scale = 1 / (channels * h * h * (2 * half + 1) ** ndim) if fast_mode else 1
    patches = struct(
        coordinates((*shape, *strides, margin * strides.sum())),
        *on_gpu,
        *(len(shifts), len(tables[1]), len(span)),
        *(2.0 * float(sigma) ** 2, float(scale)),
    )
    out = cp.empty(pixels.shape, pixels.dtype)
    threads = ceil_div(shape[0], _PATCH_ROWS) * math.prod(shape[1:])
    kernel = _FUSED.kernel("average_patches", out.dtype, ndim, channels, not fast_mode)
    kernel.over(threads, padded, out, patches, threads, threads=_PATCH_THREADS)
    return _channels_back(out, channel_axis)


def _channels_last(image: Array, channel_axis: int | None) -> Array:
    return image[..., None] if channel_axis is None else cp.moveaxis(image, channel_axis, -1)


def _channels_back(pixels: Array, channel_axis: int | None) -> Array:
    return pixels[..., 0] if channel_axis is None else cp.moveaxis(pixels, -1, channel_axis)


def _grid(values: np.ndarray, ndim: int) -> np.ndarray:
    """Every row of `ndim` of the values."""
    return np.stack(np.meshgrid(*[values] * ndim, indexing="ij"), axis=-1).reshape(-1, ndim)


def _deviation(image: Array) -> float:
    mean = float(total(image)) / image.size
    return math.sqrt(float(total((image - mean) ** 2)) / image.size)
