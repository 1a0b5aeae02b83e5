"""Macenko's method: the two stains are the extreme directions in the plane of the densities."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from cucim._gpu.arrays import Array, array_module, is_on_gpu, to_host
from cucim._gpu.dispatch import on_either_side
from cucim._gpu.dtypes import FLOAT32, FLOAT64
from cucim._gpu.pointwise import Channels, Operation, contiguous, extremes, to_real
from cucim._gpu.selection import percentiles

from .._batches import as_array
from ._absorbance import (
    OPERATIONS,
    absorbance_of,
    absorbance_to_image,
    image_to_absorbance,
    light_of,
)

_BYTES = np.dtype(np.uint8)


@on_either_side
def stain_extraction_pca(
    image: Array,
    source_intensity: float = 240,
    alpha: float = 1,
    beta: float = 0.345,
    *,
    channel_axis: int = 0,
    image_type: str = "intensity",
) -> Array:
    """The absorbance of haematoxylin and eosin, by Macenko's method, as two unit columns.

    Parameters
    ----------
    image
        RGB of an H&E stain, or its absorbance, with no negative values.
    source_intensity
        The value of clear glass.
    alpha
        The percentage of pixels that are left out as extreme, in either direction.
    beta
        Pixels with no absorbance above this are taken for glass, and left out.
    image_type
        "intensity" for RGB, or "absorbance".
    channel_axis
        The axis of the three channels.

    Examples
    --------
    >>> import skimage.data
    >>> rgb = skimage.data.immunohistochemistry()
    >>> stain_extraction_pca(rgb, channel_axis=-1).shape
    (3, 2)
    """
    image = as_array(image)
    densities = _densities(image, source_intensity, image_type, channel_axis)
    return array_module(image).asarray(_find_stains(densities, alpha, beta), np.float32)


@on_either_side
def normalize_colors_pca(
    image: Array,
    source_intensity: float = 240.0,
    alpha: float = 1.0,
    beta: float = 0.345,
    ref_stain_coeff: ArrayLike = ((0.5626, 0.2159), (0.7201, 0.8012), (0.4062, 0.5581)),
    ref_max_conc: ArrayLike = (1.9705, 1.0308),
    image_type: str = "intensity",
    channel_axis: int = 0,
) -> Array:
    """The image as uint8, as if it had the reference's stains and their strongest concentrations.

    Parameters
    ----------
    image
        RGB of an H&E stain, or its absorbance, with no negative values.
    source_intensity
        The value of clear glass.
    alpha
        The percentage of pixels that are left out as extreme, in either direction.
    beta
        Pixels with no absorbance above this are taken for glass, and left out.
    ref_stain_coeff
        The reference's stains, as from `stain_extraction_pca`.
    ref_max_conc
        The strongest concentration of each stain in the reference.
    image_type
        "intensity" for RGB, or "absorbance".
    channel_axis
        The axis of the three channels.

    Examples
    --------
    >>> import skimage.data
    >>> rgb = skimage.data.immunohistochemistry()
    >>> normalize_colors_pca(rgb, channel_axis=-1).shape
    (512, 512, 3)
    """
    reference, wanted = (np.asarray(to_host(one), float) for one in (ref_stain_coeff, ref_max_conc))
    if reference.shape != (3, 2) or wanted.size != 2:
        raise ValueError("ref_stain_coeff must be 3 by 2, and ref_max_conc two values")
    densities = _densities(as_array(image), source_intensity, image_type, channel_axis)
    unmix = np.linalg.pinv(_find_stains(densities, alpha, beta))
    strongest = densities.percentiles_along(unmix, 100 - alpha)
    return densities.restained(reference * (wanted.ravel() / strongest) @ unmix)


def _find_stains(densities: "_Densities", alpha: float, beta: float) -> np.ndarray:
    if not 0 <= alpha <= 100:
        raise ValueError(f"alpha is a percentage, and cannot be {alpha}")
    if beta < 0:
        raise ValueError(f"beta is an absorbance, and cannot be {beta}")
    count, sums, products = densities.moments(beta)
    if count < 2:
        raise ValueError("the image needs more than one pixel with an absorbance above beta")
    if not np.isfinite(products).all():
        raise ValueError("the image holds values that are not finite")
    _, axes = np.linalg.eigh(products - np.outer(sums, sums) / count)
    # Angles count from the mean's direction, so that none is near the jump at half a turn.
    plane = axes[:, 1:]
    x, y = sums @ plane
    frame = plane @ [[x, -y], [y, x]] / np.hypot(x, y)
    angles = densities.angle_percentiles(frame, beta, [alpha, 100 - alpha])
    stains = frame @ [np.cos(angles), np.sin(angles)]
    return stains if stains[0, 0] > stains[0, 1] else stains[:, ::-1]  # haematoxylin absorbs red


class _HostDensities:
    def __init__(self, image: Array, source_intensity: float, is_light: bool, axis: int) -> None:
        absorbance = image_to_absorbance(image, source_intensity) if is_light else image
        self._planes = np.moveaxis(absorbance.astype(np.float32, copy=False), axis, 0)
        self._rows = self._planes.reshape(3, -1)
        self._source_intensity, self._axis = source_intensity, axis

    def moments(self, beta: float) -> tuple[float, np.ndarray, np.ndarray]:
        stained = self._stained(beta)
        return stained.shape[1], stained.sum(axis=1), stained @ stained.T

    def angle_percentiles(self, frame: np.ndarray, beta: float, points: Sequence[float]) -> Array:
        x, y = frame.T @ self._stained(beta)
        return np.percentile(np.arctan2(y, x), points)

    def percentiles_along(self, directions: np.ndarray, point: float) -> Array:
        return np.percentile(directions @ self._rows, point, axis=1)

    def restained(self, matrix: np.ndarray) -> Array:
        planes = np.tensordot(matrix.astype(np.float32), self._planes, 1)
        return np.moveaxis(absorbance_to_image(planes, self._source_intensity), 0, self._axis)

    def _stained(self, beta: float) -> np.ndarray:
        return self._rows[:, (self._rows > beta).any(axis=0)].astype(float)


class _GpuDensities:
    def __init__(self, image: Array, source_intensity: float, is_light: bool, axis: int) -> None:
        self._pixels, self._source_intensity = Channels(contiguous(image), axis), source_intensity
        self._read = (
            absorbance_of(image.dtype, source_intensity, FLOAT32)
            if is_light
            else to_real(FLOAT32, False)
        )

    def moments(self, beta: float) -> tuple[float, np.ndarray, np.ndarray]:
        terms = self._read.then(OPERATIONS("StainMoments", fields=(np.float32(beta),)))
        totals = terms.reduce(self._pixels, combine="Sum", dtype=FLOAT64, count=10).get()
        return totals[0], totals[1:4], totals[[4, 5, 6, 5, 7, 8, 6, 8, 9]].reshape(3, 3)

    def angle_percentiles(self, frame: np.ndarray, beta: float, points: Sequence[float]) -> Array:
        return percentiles(self._projection(frame.T, beta, True), self._pixels, points, _angle_of)

    def percentiles_along(self, directions: np.ndarray, point: float) -> Array:
        return percentiles(self._projection(directions, 0, False), self._pixels, [point, point])

    def restained(self, matrix: np.ndarray) -> Array:
        chain = self._read.then(OPERATIONS("Restain", fields=(matrix.astype(np.float32),)))
        chain = chain.then(light_of(self._source_intensity, FLOAT32, _BYTES))
        return chain.map(self._pixels, dtype=_BYTES, channels=3, axis=self._pixels.axis)

    def _projection(self, directions: np.ndarray, beta: float, gives_bearing: bool) -> Operation:
        fields = directions.astype(np.float32), np.float32(beta), gives_bearing
        return self._read.then(OPERATIONS("Projection", fields=fields))


def _angle_of(bearing: float) -> float:
    """Undoes `bearing` of stains.cu."""
    return math.atan2(math.copysign(min(abs(bearing), 2 - abs(bearing)), bearing), 1 - abs(bearing))


_Densities = _HostDensities | _GpuDensities


def _densities(image: Array, source_intensity: float, image_type: str, axis: int) -> _Densities:
    if image_type not in ("intensity", "absorbance"):
        raise ValueError(f"image_type must be 'intensity' or 'absorbance', not {image_type!r}")
    axis = normalize_axis_index(axis, image.ndim)
    if image.shape[axis] != 3:
        raise ValueError(f"expected 3 channels along axis {axis}, not {image.shape}")
    if image.dtype.kind in "if" and image.size and (least := _least(image)) < 0:
        raise ValueError(f"the image must not have negative values, such as {least}")
    kind = _GpuDensities if is_on_gpu(image) else _HostDensities
    return kind(image, source_intensity, image_type == "intensity", axis)


def _least(image: Array) -> float:
    return extremes(image).tolist()[0] if is_on_gpu(image) else image.min()
