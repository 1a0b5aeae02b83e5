"""What all rank filters share: their arguments, and the way to the rank family."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from cucim._gpu import order_filter
from cucim._gpu.arrays import Array, deliver, to_host
from cucim._gpu.dtypes import float_type, intensity_range
from cucim._gpu.lattice import Footprint, neighbours
from cucim._gpu.pointwise import extremes
from cucim._gpu.rank import Statistic, has_histogram, rank_filter
from cucim.skimage import util

_BINNED = np.uint8, np.uint16  # the types that scikit-image takes as they are
_SHIFTS = "shift_x", "shift_y", "shift_z"


def apply(
    statistic: Statistic,
    image: Array,
    footprint: Array | None,
    out: Array | None,
    mask: Array | None,
    xyz: Sequence[int],
    shifts: Sequence[int] | None,
    backend: str,
    cast_to_uint8: bool,
) -> Array:
    if backend not in ("auto", "histogram", "elementwise"):
        raise ValueError(f"backend must be 'auto', 'histogram' or 'elementwise', not {backend!r}")
    if image is out:
        raise NotImplementedError("a rank filter cannot work in place")
    if mask is not None and mask.shape != image.shape:
        raise ValueError(f"the mask has shape {mask.shape}, and the image {image.shape}")
    image = _samples(image, cast_to_uint8)
    window = _window(footprint, _axis_shifts(image.ndim, xyz, shifts))
    if statistic.name == "Noise":
        flags = window.array().copy()
        flags[window.centre] = False
        window = Footprint.of(flags, window.centre)
    if backend == "histogram" and not has_histogram(image, window):
        raise ValueError("the histogram backend takes uint8 and up to 65,535 footprint pixels")
    dtype = float_type(np.uint8) if statistic.name == "Entropy" else image.dtype
    dtype = dtype if out is None else out.dtype
    is_extremum = statistic.name in ("Minimum", "Maximum") and backend == "auto" and mask is None
    if is_extremum and window.array()[window.centre]:
        minimum = statistic.name == "Minimum"
        ends = (-np.inf, np.inf) if image.dtype.kind == "f" else intensity_range(image.dtype)
        return deliver(
            order_filter.extremum(image, window, minimum, "constant", ends[minimum]), out
        )
    if mask is not None and mask.dtype != bool:
        mask = util.img_as_ubyte(mask)
    histogram = None if backend == "auto" else backend == "histogram"
    statistic = statistic._replace(top=_top(image))
    return deliver(
        rank_filter(image, window, statistic, dtype, mask=mask, histogram=histogram), out
    )


def on_host(
    name: str,
    image: Array,
    /,
    *,
    shifts: Sequence[int] | None = None,
    cast_to_uint8: bool = True,
    **given: Any,
) -> np.ndarray:
    from skimage.filters import rank

    image = np.asarray(image)
    if not cast_to_uint8 and image.dtype not in _BINNED:
        raise NotImplementedError(f"only the GPU filters {image.dtype} without a cast to uint8")
    if shifts is not None:
        along = _axis_shifts(image.ndim, [given.get(key, 0) for key in _SHIFTS], shifts)
        given.update(zip(_SHIFTS, along[::-1] if image.ndim == 2 else along, strict=False))
    result = getattr(rank, name)(image, **given)
    if name == "entropy" and given.get("out") is None:
        return result.astype(float_type(np.uint8, on_gpu=False), copy=False)
    return result


def _samples(image: Array, cast_to_uint8: bool) -> Array:
    if image.size == 0 or image.ndim == 0:
        raise ValueError("the image is empty")
    if image.dtype == bool and (image.ndim == 2 or not cast_to_uint8):
        raise ValueError("a rank filter does not take a boolean image")
    if image.dtype in _BINNED or not cast_to_uint8:
        return image
    message = f"{image.dtype} is converted to uint8; cast_to_uint8=False keeps its precision"
    warnings.warn(message, stacklevel=5)
    return util.img_as_ubyte(image)


def _top(image: Array) -> float:
    if image.dtype == np.uint16:
        return max(3, int(extremes(image)[1]))
    return intensity_range(image.dtype)[1]


def _axis_shifts(ndim: int, xyz: Sequence[int], shifts: Sequence[int] | None) -> list[int]:
    """In 2-D, x runs along the last axis. Otherwise x, y and z are the first three axes."""
    if shifts is None:
        return [int(shift) for shift in (xyz[1::-1] if ndim == 2 else [*xyz, *[0] * ndim][:ndim])]
    if any(xyz) or len(shifts) != ndim:
        raise ValueError(f"shifts needs {ndim} values, and replaces shift_x, shift_y and shift_z")
    return [int(shift) for shift in shifts]


def _window(footprint: Array | None, shifts: list[int]) -> Footprint:
    ndim = len(shifts)
    if footprint is None:
        window = neighbours(ndim, ndim)
    elif hasattr(footprint, "shape"):
        window = Footprint.of(to_host(footprint) > 0)
    else:
        raise ValueError("a rank filter takes one array as its footprint, and no sequence")
    if window.ndim != ndim:
        raise ValueError(f"the footprint has {window.ndim} axes, and the image {ndim}")
    if not any(shifts):
        return window
    centre = tuple(at + shift for at, shift in zip(window.centre, shifts, strict=True))
    if not all(0 <= at < size for at, size in zip(centre, window.shape, strict=True)):
        raise AssertionError(f"the shifted centre {centre} lies outside the footprint")
    return window._replace(centre=centre)
