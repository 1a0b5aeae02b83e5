"""Reconstruction, and the extrema that are found with it."""

import warnings
from typing import Any

import numpy as np
import skimage.morphology

from cucim._gpu.arrays import Array, cp, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import FLOAT64, float_type
from cucim._gpu.geometry import coordinates
from cucim._gpu.iterate import reconstruct
from cucim._gpu.label import keep_components
from cucim._gpu.lattice import Footprint, Table, neighbours, share
from cucim._gpu.launch import Source, struct
from cucim._gpu.pointwise import Operations, cast, contiguous, difference, extremes, packed_copy
from cucim._gpu.precision import is_single
from cucim.skimage._shared.footprints import takes_footprint_shapes

_SOURCE = Source(__file__, "extrema.cu")
_HEIGHTS = Operations(__file__, "heights.cu", exact=True)


def _reconstruct_on_host(seed: np.ndarray, mask: np.ndarray, **options: Any) -> np.ndarray:
    result = skimage.morphology.reconstruction(seed, mask, **options)
    common = np.result_type(seed, mask)
    return result.astype(common, copy=False) if is_single(on_gpu=False) else result


@takes_footprint_shapes
@dispatch(
    "seed", "mask", host=_reconstruct_on_host, keeps_double=True, gpu_only=("reconstruct_on_cpu",)
)
def reconstruction(
    seed: Array,
    mask: Array,
    method: str = "dilation",
    footprint: Array | None = None,
    offset: Array | None = None,
    *,
    reconstruct_on_cpu: bool | str = "auto",
) -> Array:
    """Dilate `seed` under `mask`, or erode it above `mask`, until nothing changes.

    `offset` is the footprint's centre. The result has the images' common type, as in cuCIM; with
    scikit-image's types (see `float_precision`) it is a float image. `reconstruct_on_cpu` has no
    effect: every footprint runs where the image is.
    """
    if seed.shape != mask.shape:
        raise AssertionError(f"the seed has shape {seed.shape}, and the mask {mask.shape}")
    if method not in ("dilation", "erosion"):
        raise ValueError(f"method must be 'dilation' or 'erosion', not {method!r}")
    rising = method == "dilation"
    pair = (seed, mask) if rising else (mask, seed)
    if _HEIGHTS("IsAbove").reduce(*pair, combine="Sum", dtype=np.int64).item():
        raise ValueError(
            f"for {method}, the seed must not be {'above' if rising else 'below'} the mask"
        )
    window = _footprint_around(footprint, offset, seed.ndim)
    real = float_type(seed.dtype, mask.dtype) if is_single() else float_type(mask.dtype)
    values = packed_copy(seed, real)
    reconstruct(values, cast(mask, real), window, rising)
    return cast(values, np.result_type(seed.dtype, mask.dtype)) if is_single() else values


def _footprint_around(footprint: Array | None, offset: Array | None, ndim: int) -> Footprint:
    window = neighbours(ndim, ndim) if footprint is None else Footprint.of(footprint)
    if window.ndim != ndim:
        raise ValueError(f"the footprint has {window.ndim} axes, and the image {ndim}")
    if offset is None:
        if not all(size % 2 for size in window.shape):
            raise ValueError("a footprint with an even side needs an offset")
        return window
    centre = np.ravel(to_host(offset))
    if len(centre) != ndim or np.any((centre < 0) | (centre >= window.shape)):
        raise ValueError(f"the offset must be an index into a footprint of shape {window.shape}")
    return window._replace(centre=tuple(map(int, centre)))


def _deep_extrema(image: Array, h: float, footprint: Array | None, minima: bool) -> Array:
    if image.dtype == bool:
        raise TypeError("a boolean image has no heights")
    h = to_host(h)
    lowest, highest = extremes(image).tolist()
    if h > (image.dtype.type(highest - lowest) if image.dtype.kind == "f" else highest - lowest):
        return cp.zeros(image.shape, np.uint8)
    if not h > 0:
        raise ValueError(f"h must be positive, not {h}; local_maxima and local_minima need none")
    if image.dtype.kind != "f" and h % 1:
        warnings.warn("h is not whole, so the image is converted to float64", stacklevel=5)
        image = cast(image, np.float64)
    if image.dtype.kind == "f":
        stored, work = image.dtype, np.result_type(image.dtype, h)
        limits = float(2 * np.finfo(stored).resolution), -np.inf, np.inf
    else:
        stored = work = FLOAT64
        limits = 0.0, float(np.iinfo(image.dtype).min), float(np.iinfo(image.dtype).max)
    height = float(work.type(h))
    shift = _HEIGHTS("Shifted", stored, work, fields=(height if minima else -height, *limits))
    seed, image = shift.map(image, dtype=work), cast(image, stored)
    rebuilt = reconstruction(seed, image, "erosion" if minima else "dilation", footprint)
    real = np.result_type(rebuilt.dtype, h)
    is_apart = _HEIGHTS("IsApart", float_type(rebuilt.dtype), fields=(float(real.type(h)),))
    return is_apart.map(rebuilt, image, dtype=np.uint8)


@takes_footprint_shapes
@dispatch("image", gpu_only=("reconstruct_on_cpu",))
def h_maxima(
    image: Array,
    h: float,
    footprint: Array | None = None,
    *,
    reconstruct_on_cpu: bool | str = "auto",
) -> Array:
    """Mark with 1 the maxima from which every path to a higher one falls by `h` or more."""
    return _deep_extrema(image, h, footprint, minima=False)


@takes_footprint_shapes
@dispatch("image", gpu_only=("reconstruct_on_cpu",))
def h_minima(
    image: Array,
    h: float,
    footprint: Array | None = None,
    *,
    reconstruct_on_cpu: bool | str = "auto",
) -> Array:
    """Mark with 1 the minima from which every path to a lower one rises by `h` or more."""
    return _deep_extrema(image, h, footprint, minima=True)


def _plateaus(
    image: Array, footprint: Array | None, connectivity: int | None, borders: bool, minima: bool
) -> Array:
    ndim = image.ndim
    if image.dtype == np.float16:
        raise TypeError("float16 is not supported: convert the image to float32")
    if image.size == 0:
        return cp.zeros(image.shape, bool)
    if not borders and min(image.shape) < 3:
        warnings.warn("an image with a side under 3 has only border pixels", stacklevel=5)
    connectivity = ndim if connectivity is None else connectivity
    window = neighbours(ndim, connectivity) if footprint is None else Footprint.of(footprint)
    if window.shape != (3,) * ndim:
        raise ValueError(f"the footprint must have shape {(3,) * ndim}, not {window.shape}")
    image, steps = contiguous(image), window.steps()
    table = Table(steps[steps.any(axis=1)])
    relief = struct(image, coordinates(image.shape), table.as_steps(), minima, bool(borders))
    candidates, leaks = cp.empty(image.shape, bool), cp.empty(image.shape, bool)
    share(_SOURCE.kernel("find_candidates", image.dtype, ndim), image.size, relief, candidates)
    floor = extremes(image)[int(minima) :]
    find_leaks = _SOURCE.kernel("find_leaks", image.dtype, ndim)
    share(find_leaks, image.size, relief, candidates, floor, leaks)
    return difference(candidates, _flooded(candidates, leaks, window))


def _flooded(mask: Array, markers: Array, window: Footprint) -> Array:
    """The part of `mask` that is connected to a marker."""
    for connectivity in range(1, mask.ndim + 1):
        if window == neighbours(mask.ndim, connectivity):
            return keep_components(mask, connectivity, markers=markers)
    values = cast(markers, np.float32)
    reconstruct(values, cast(mask, np.float32), window.mirrored(), rising=True)
    return cast(values, bool)


@takes_footprint_shapes
@dispatch("image")
def local_maxima(
    image: Array,
    footprint: Array | None = None,
    connectivity: int | None = None,
    indices: bool = False,
    allow_borders: bool = True,
) -> Any:
    """The plateaus whose neighbours are all lower, as a mask or as `indices`."""
    found = _plateaus(image, footprint, connectivity, allow_borders, minima=False)
    return cp.nonzero(found) if indices else found


@takes_footprint_shapes
@dispatch("image")
def local_minima(
    image: Array,
    footprint: Array | None = None,
    connectivity: int | None = None,
    indices: bool = False,
    allow_borders: bool = True,
) -> Any:
    """The plateaus whose neighbours are all higher, as a mask or as `indices`."""
    found = _plateaus(image, footprint, connectivity, allow_borders, minima=True)
    return cp.nonzero(found) if indices else found
