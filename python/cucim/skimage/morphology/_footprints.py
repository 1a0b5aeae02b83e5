"""Footprints are small, so scikit-image draws them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from skimage import morphology

from cucim._gpu.arrays import Array, to_default_device, to_host

_Made = Any
"""An array, or with a `decomposition` a tuple of (array, repeats) pairs."""


def _placed(footprint: Any) -> _Made:
    if isinstance(footprint, np.ndarray):
        return to_default_device(footprint)
    return tuple((to_default_device(part), repeats) for part, repeats in footprint)


def ball(
    radius: int,
    dtype: DTypeLike = np.uint8,
    *,
    strict_radius: bool = True,
    decomposition: str | None = None,
) -> _Made:
    """The voxels within `radius` of the centre; half a voxel more without `strict_radius`."""
    return _placed(
        morphology.ball(radius, dtype, strict_radius=strict_radius, decomposition=decomposition)
    )


def disk(
    radius: int,
    dtype: DTypeLike = np.uint8,
    *,
    strict_radius: bool = True,
    decomposition: str | None = None,
) -> _Made:
    """The pixels within `radius` of the centre; half a pixel more without `strict_radius`."""
    return _placed(
        morphology.disk(radius, dtype, strict_radius=strict_radius, decomposition=decomposition)
    )


def diamond(radius: int, dtype: DTypeLike = np.uint8, *, decomposition: str | None = None) -> _Made:
    """The pixels within `radius` steps along the axes from the centre."""
    return _placed(morphology.diamond(radius, dtype, decomposition=decomposition))


def octahedron(
    radius: int, dtype: DTypeLike = np.uint8, *, decomposition: str | None = None
) -> _Made:
    """The voxels within `radius` steps along the axes from the centre."""
    return _placed(morphology.octahedron(radius, dtype, decomposition=decomposition))


def ellipse(
    width: int, height: int, dtype: DTypeLike = np.uint8, *, decomposition: str | None = None
) -> _Made:
    """An ellipse that reaches `width` columns and `height` rows from its centre."""
    return _placed(morphology.ellipse(width, height, dtype, decomposition=decomposition))


def octagon(
    m: int, n: int, dtype: DTypeLike = np.uint8, *, decomposition: str | None = None
) -> _Made:
    """An octagon whose upright sides are `m` pixels long, and whose slanted ones `n`."""
    return _placed(morphology.octagon(m, n, dtype, decomposition=decomposition))


def star(a: int, dtype: DTypeLike = np.uint8) -> Array:
    """A square of side `2 * a + 1`, overlaid with itself turned by 45 degrees."""
    return _placed(morphology.star(a, dtype))


def footprint_rectangle(
    shape: Sequence[int], *, dtype: DTypeLike = np.uint8, decomposition: str | None = None
) -> _Made:
    """A filled box with any number of axes."""
    return _placed(morphology.footprint_rectangle(shape, dtype=dtype, decomposition=decomposition))


def footprint_from_sequence(footprints: Sequence[tuple[Array, int]]) -> Array:
    """The one footprint that has the effect of a decomposition."""
    return _placed(morphology.footprint_from_sequence(to_host(footprints)))
