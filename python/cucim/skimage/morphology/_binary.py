from typing import Any

from cucim._gpu.arrays import Array, deliver, to_host
from cucim._gpu.binary_morphology import Pass, binary_passes
from cucim._gpu.dispatch import dispatch
from cucim._gpu.distance import Spacing, dilate_by_distance
from cucim.skimage._shared.footprints import takes_footprint_shapes

from ._sequences import footprints_in_turn

_ERODE, _DILATE = True, False


def _apply(image: Array, footprint: Any, mode: str, *erosions: bool) -> Array:
    if mode not in ("max", "min", "ignore"):
        raise ValueError(f"mode must be 'max', 'min' or 'ignore', not {mode!r}")
    footprints = footprints_in_turn(footprint, image.ndim)
    passes = []
    for erode in erosions:
        cval = erode if mode == "ignore" else mode == "max"
        passes += [
            Pass(one if erode else one.mirrored(), erode, "constant", cval) for one in footprints
        ]
    return binary_passes(image, passes)


def _apply_ball(image: Array, radius: float, spacing: Spacing, *erosions: bool) -> Array:
    for erode in erosions:
        image = dilate_by_distance(image, radius, to_host(spacing), erode)
    return image


@takes_footprint_shapes
@dispatch("image")
def binary_erosion(
    image: Array, footprint: Any = None, out: Array | None = None, *, mode: str = "ignore"
) -> Array:
    """Where the footprint, by default a cross, fits wholly into the foreground."""
    return deliver(_apply(image, footprint, mode, _ERODE), out)


@takes_footprint_shapes
@dispatch("image")
def binary_dilation(
    image: Array, footprint: Any = None, out: Array | None = None, *, mode: str = "ignore"
) -> Array:
    """The foreground, with the footprint stamped on each of its pixels."""
    return deliver(_apply(image, footprint, mode, _DILATE), out)


@takes_footprint_shapes
@dispatch("image")
def binary_opening(
    image: Array, footprint: Any = None, out: Array | None = None, *, mode: str = "ignore"
) -> Array:
    """An erosion and then a dilation, which removes small objects."""
    return deliver(_apply(image, footprint, mode, _ERODE, _DILATE), out)


@takes_footprint_shapes
@dispatch("image")
def binary_closing(
    image: Array, footprint: Any = None, out: Array | None = None, *, mode: str = "ignore"
) -> Array:
    """A dilation and then an erosion, which fills small gaps."""
    return deliver(_apply(image, footprint, mode, _DILATE, _ERODE), out)


@dispatch("image")
def isotropic_erosion(
    image: Array, radius: float, out: Array | None = None, spacing: Spacing = None
) -> Array:
    """The pixels further than `radius` from the background, at a cost that no radius raises."""
    return deliver(_apply_ball(image, radius, spacing, _ERODE), out)


@dispatch("image")
def isotropic_dilation(
    image: Array, radius: float, out: Array | None = None, spacing: Spacing = None
) -> Array:
    """The pixels within `radius` of the foreground."""
    return deliver(_apply_ball(image, radius, spacing, _DILATE), out)


@dispatch("image")
def isotropic_opening(
    image: Array, radius: float, out: Array | None = None, spacing: Spacing = None
) -> Array:
    """A binary opening with a ball of `radius`."""
    return deliver(_apply_ball(image, radius, spacing, _ERODE, _DILATE), out)


@dispatch("image")
def isotropic_closing(
    image: Array, radius: float, out: Array | None = None, spacing: Spacing = None
) -> Array:
    """A binary closing with a ball of `radius`."""
    return deliver(_apply_ball(image, radius, spacing, _DILATE, _ERODE), out)
