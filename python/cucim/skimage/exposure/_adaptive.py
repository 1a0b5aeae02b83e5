"""Contrast-limited adaptive histogram equalisation (CLAHE)."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from cucim._gpu.arrays import Array, cp, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.geometry import coordinates
from cucim._gpu.lattice import Table
from cucim._gpu.launch import ceil_div, struct
from cucim._gpu.pointwise import Operation, Operations, extremes
from cucim._gpu.rehearsal import compiled_together
from cucim.skimage import color
from cucim.skimage._shared.sample_types import quantizer
from cucim.skimage.util import img_as_uint

from ._intensity import OPERATIONS

_STEPS = Operations(__file__, "adaptive_equalization.cu", exact=True)
_LEVELS = _STEPS.source.constant("kTopLevel") + 1
_SHARED_BINS = 8192
_MOST_CURVE_ENTRIES = 2**31
_PIXELS_PER_COUNTING_BLOCK = 8192
_CURVE_THREADS = _STEPS.source.constant("kCurveThreads")
_BLEND_RUN = 4


@dispatch("image")
def equalize_adapthist(
    image: Array,
    kernel_size: int | Sequence[int] | None = None,
    clip_limit: float = 0.01,
    nbins: int = 256,
) -> Array:
    """Equalise the histogram locally, in tiles of `kernel_size` (an eighth of each side).

    No bin counts for more than the share `clip_limit` of a tile. Of an RGB or RGBA image only
    HSV's value is changed, and alpha is dropped.
    """
    if image.ndim != 3 or image.shape[2] not in (3, 4):
        return _equalize(image, kernel_size, clip_limit, nbins)
    hsv = color.rgb2hsv(image[..., :3])
    hsv[..., 2] = _equalize(hsv[..., 2], kernel_size, clip_limit, nbins)
    return color.hsv2rgb(hsv)


def _equalize(
    image: Array, kernel_size: int | Sequence[int] | None, clip_limit: float, nbins: int
) -> Array:
    tile = _tile_shape(image.shape, kernel_size)
    tiles = tuple(map(ceil_div, image.shape, tile))
    if not 0 < math.prod(tiles) * nbins <= _MOST_CURVE_ENTRIES:
        raise ValueError(f"tiles times bins must be 1 to {_MOST_CURVE_ENTRIES}: {tiles}, {nbins}")
    return _blend_tiles(
        *_binning(image, nbins), tile, tiles, clip_limit, nbins, float_type(image.dtype)
    )


@compiled_together
def _blend_tiles(
    image: Array,
    binning: Operation,
    tile: tuple[int, ...],
    tiles: tuple[int, ...],
    clip_limit: float,
    nbins: int,
    real: np.dtype,
) -> Array:
    bins = binning.map(image, dtype=np.uint16)
    curves = _curves(bins, tile, tiles, clip_limit, nbins)
    betweens = _betweens(image.shape, tile, nbins).gpu
    blend = _STEPS.source.kernel("blend_curves", image.ndim, _BLEND_RUN)
    shape = coordinates(image.shape)
    blend(
        ceil_div(bins.size, 256 * _BLEND_RUN), 256, bins, bins.size, shape, betweens, curves, bins
    )
    limits = extremes(bins)
    onto_unit = np.array([0, 0, 0, 0, 1, 0, 1], real)
    return OPERATIONS("Rescale", bins.dtype, real, fields=(limits, onto_unit)).map(bins, dtype=real)


def _tile_shape(shape: tuple[int, ...], kernel_size: int | Sequence[int] | None) -> tuple[int, ...]:
    if kernel_size is None:
        return tuple(max(size // 8, 1) for size in shape)
    sizes = np.asarray(to_host(kernel_size)).astype(int)
    if sizes.shape not in ((), (len(shape),)) or sizes.min() < 1:
        raise ValueError(
            f"kernel_size must be one positive size or {len(shape)}, not {kernel_size}"
        )
    return tuple(np.broadcast_to(sizes, len(shape)).tolist())


def _binning(image: Array, nbins: int) -> tuple[Array, Operation]:
    """An image, and the operation that stretches it over all levels and gives each pixel's bin."""
    if image.dtype.kind == "f":
        limits = extremes(image).get()
        if np.isnan(limits[0]):
            raise ValueError("the image holds NaN, which has no place in a histogram")
        first = quantizer(image.dtype, np.dtype(np.uint16), *limits)
        low, high = np.rint(limits.astype(float_type(image.dtype)).clip(0) * 65535).tolist()
    else:
        image, first = img_as_uint(image), _STEPS("Identity")
        low, high = extremes(image).tolist()
    fields = float(low), float(high - low), np.uint32(_LEVELS // nbins + 1)
    return image, first.then(_STEPS("LevelBin", fields=fields))


def _curves(
    bins: Array, tile: tuple[int, ...], tiles: tuple[int, ...], clip_limit: float, nbins: int
) -> Array:
    count, size = math.prod(tiles), math.prod(tile)
    counts = cp.zeros((count, nbins), np.int64)
    tiling = struct(np.array([*bins.shape, *tile, *tiles, size, nbins], np.int64))
    across = min(1 << (tile[-1] - 1).bit_length(), 32)
    blocks = min(ceil_div(size, _PIXELS_PER_COUNTING_BLOCK), size // tile[-1])
    in_shared = nbins <= _SHARED_BINS
    _STEPS.source.kernel("count_tiles", bins.ndim, in_shared)(
        count * blocks,
        (across, 256 // across),
        bins,
        tiling,
        np.uint32(blocks),
        counts,
        shared=4 * nbins * in_shared,
    )
    limit = int(max(clip_limit * size, 1)) if clip_limit > 0 else size
    curves = cp.empty((count, nbins), np.float64)
    _STEPS.source.kernel("make_curves", curves.dtype)(
        count, _CURVE_THREADS, counts, np.int32(nbins), limit, (_LEVELS - 1) / size, curves
    )
    return curves


@functools.lru_cache(maxsize=16)
def _betweens(shape: tuple[int, ...], tile: tuple[int, ...], nbins: int) -> Table:
    """The `Between` of every position of every axis, as pairs of 64-bit words."""
    axes, stride = [], nbins
    for size, extent in zip(shape[::-1], tile[::-1], strict=True):
        count = ceil_div(size, extent)
        after, within = np.divmod(np.arange(size) + extent // 2, extent)
        offsets = np.column_stack([after - 1, after]).clip(0, count - 1) * stride
        axes.append(
            np.column_stack(
                [offsets.astype(np.uint32).view(np.uint64), (within / extent).view(np.uint64)]
            )
        )
        stride *= count
    return Table(np.concatenate(axes[::-1]), np.uint64)
