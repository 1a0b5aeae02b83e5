import functools
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, deliver, to_host
from cucim._gpu.binary_morphology import Pass, binary_passes
from cucim._gpu.dispatch import dispatch
from cucim._gpu.lattice import Footprint, wrapped_scalar
from cucim._gpu.order_filter import extremum
from cucim._gpu.pointwise import difference
from cucim.skimage._shared.footprints import takes_footprint_shapes

from ._sequences import footprints_in_turn

_MODES = ("reflect", "constant", "nearest", "mirror", "wrap", "max", "min", "ignore")
_ERODE, _DILATE = True, False


def _apply(image: Array, footprint: Any, mode: str, cval: float, *minima: bool) -> Array:
    """One operation, or two, of which the second takes the mirrored footprint."""
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
    if image.dtype.kind == "c":
        raise TypeError("complex numbers have no order")
    footprints = footprints_in_turn(footprint, image.ndim)
    passes = _passes(footprints, minima, mode, np.asarray(to_host(cval)).item(), image.dtype)
    if image.dtype == bool:
        return binary_passes(image, passes)
    for one in passes:
        image = extremum(image, *one)
    return image


@functools.lru_cache(maxsize=64)
def _passes(
    footprints: tuple[Footprint, ...],
    minima: tuple[bool, ...],
    mode: str,
    cval: float,
    dtype: np.dtype,
) -> tuple[Pass, ...]:
    centred, passes = [_centred_early(one) for one in footprints], []
    for second, minimum in enumerate(minima):
        outside = _outside(mode, cval, minimum, dtype)
        passes += [Pass(one.mirrored() if second else one, minimum, *outside) for one in centred]
    return tuple(passes)


def _centred_early(footprint: Footprint) -> Footprint:
    """Along an even side, grey morphology takes the first of the two middle elements."""
    if not footprint.population:
        raise ValueError("the footprint is empty")
    shape = footprint.shape
    return Footprint(shape, footprint.flags, tuple((size - 1) // 2 for size in shape))


def _outside(mode: str, cval: float, minimum: bool, dtype: np.dtype) -> tuple[str, Any]:
    if mode == "constant":
        return mode, wrapped_scalar(cval, dtype).item()
    if mode not in ("max", "min", "ignore"):
        return mode, 0
    if dtype.kind in "iu":
        ends: tuple[float, float] = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        ends = (0, 1) if dtype.kind == "b" else (-np.inf, np.inf)
    return "constant", ends[minimum if mode == "ignore" else mode == "max"]


@takes_footprint_shapes
@dispatch("image")
def erosion(
    image: Array,
    footprint: Any = None,
    out: Array | None = None,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
) -> Array:
    """The least value under the footprint, by default a cross.

    `footprint` may be a tuple that gives the shape of a box, or a sequence of (footprint, repeats)
    pairs. `mode` is one of SciPy's, or a border of the type's "max" or "min", or "ignore".
    """
    return deliver(_apply(image, footprint, mode, cval, _ERODE), out)


@takes_footprint_shapes
@dispatch("image")
def dilation(
    image: Array,
    footprint: Any = None,
    out: Array | None = None,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
) -> Array:
    """The greatest value under the footprint. The arguments are those of `erosion`."""
    return deliver(_apply(image, footprint, mode, cval, _DILATE), out)


@takes_footprint_shapes
@dispatch("image")
def opening(
    image: Array,
    footprint: Any = None,
    out: Array | None = None,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
) -> Array:
    """An erosion and then a dilation, which removes small bright spots."""
    return deliver(_apply(image, footprint, mode, cval, _ERODE, _DILATE), out)


@takes_footprint_shapes
@dispatch("image")
def closing(
    image: Array,
    footprint: Any = None,
    out: Array | None = None,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
) -> Array:
    """A dilation and then an erosion, which removes small dark spots."""
    return deliver(_apply(image, footprint, mode, cval, _DILATE, _ERODE), out)


@takes_footprint_shapes
@dispatch("image")
def white_tophat(
    image: Array,
    footprint: Any = None,
    out: Array | None = None,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
) -> Array:
    """The bright spots that an opening removes."""
    return deliver(difference(image, _apply(image, footprint, mode, cval, _ERODE, _DILATE)), out)


@takes_footprint_shapes
@dispatch("image")
def black_tophat(
    image: Array,
    footprint: Any = None,
    out: Array | None = None,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
) -> Array:
    """The dark spots that a closing removes."""
    return deliver(difference(_apply(image, footprint, mode, cval, _DILATE, _ERODE), image), out)
