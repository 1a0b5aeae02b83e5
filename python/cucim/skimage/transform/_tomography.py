"""The Radon transform and its inverses. A sinogram has a column for each angle."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import skimage.transform
from numpy.typing import ArrayLike, DTypeLike

from cucim._gpu.arrays import Array, cp, device_constant, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.geometry import coordinates
from cucim._gpu.launch import Source, struct
from cucim._gpu.pointwise import cast, contiguous
from cucim.skimage._shared.checks import require_2d
from cucim.skimage._shared.sample_types import as_float

_SOURCE = Source(__file__, "tomography.cu", exact=True)
_THREADS = _SOURCE.constant("kPointwiseThreads")
_CHORD_WORDS = _SOURCE.constant("kChordWords")
_DEGREES = {"nearest": 0, "linear": 1, "cubic": 3}
_WINDOWS: dict[str, Callable[[int], np.ndarray]] = {
    "ramp": np.ones,
    "shepp-logan": lambda size: np.sinc(np.fft.fftfreq(size)),
    "cosine": lambda size: np.cos(np.pi * np.fft.fftfreq(size)),
    "hamming": lambda size: np.fft.fftshift(np.hamming(size)),
    "hann": lambda size: np.fft.fftshift(np.hanning(size)),
}


@dispatch("image")
def radon(
    image: Array,
    theta: ArrayLike | None = None,
    circle: bool = True,
    *,
    preserve_range: bool = False,
) -> Array:
    """The sums along parallel rays, at each angle in degrees: by default 0 to 179.

    With `circle`, the image must be zero outside the circle that fits it.
    """
    angles = _finite(np.arange(180) if theta is None else theta, "theta")
    image = contiguous(as_float(require_2d(image), preserve_range))
    if circle:
        is_outside = cp.zeros(1, bool)
        check = _SOURCE.kernel("find_outside_circle", image.dtype)
        check.over(image.size, image, coordinates(image.shape), is_outside)
        if is_outside.get()[0]:
            message = "with circle=True, values beyond the inscribed circle spoil the projections"
            warnings.warn(message, stacklevel=3)
        side = min(image.shape)
        top, left = ((size - side + 1) // 2 for size in image.shape)
        image = contiguous(image[top : top + side, left : left + side])
    else:
        side = math.ceil(math.sqrt(2) * max(image.shape))
    corner = [side // 2 - size // 2 for size in image.shape]
    sinogram = cp.empty((side, len(angles)), image.dtype)
    square = coordinates(image.shape), coordinates(corner), np.int32(side)
    directions = device_constant(_directions(np.deg2rad(angles)))
    project = _SOURCE.kernel("project", image.dtype)
    project.over(sinogram.size, image, *square, directions, len(angles), sinogram)
    return sinogram


@dispatch("radon_image")
def iradon(
    radon_image: Array,
    theta: ArrayLike | None = None,
    output_size: int | None = None,
    filter_name: str | None = "ramp",
    interpolation: str = "linear",
    circle: bool = True,
    preserve_range: bool = True,
) -> Array:
    """The image of a sinogram, by filtered back projection. Angles default to even steps to 180.

    `filter_name` is "ramp", "shepp-logan", "cosine", "hamming", "hann" or None; `interpolation` is
    "linear", "nearest" or "cubic".
    """
    angles = _angles(theta, radon_image)
    if interpolation not in _DEGREES:
        raise ValueError(f"interpolation must be one of {', '.join(_DEGREES)}: {interpolation!r}")
    if filter_name is not None and filter_name not in _WINDOWS:
        raise ValueError(
            f"filter_name must be None or one of {', '.join(_WINDOWS)}: {filter_name!r}"
        )
    sinogram, rays = as_float(radon_image, preserve_range), len(radon_image)
    if output_size is None:
        output_size = rays if circle else math.floor(math.sqrt(rays**2 / 2))
    length = math.ceil(math.sqrt(2) * rays) if circle else rays
    size, start = max(64, 1 << (2 * length - 1).bit_length()), length // 2 - rays // 2
    projections = cp.zeros((len(angles), size), float)
    projections[:, start : start + rays] = sinogram.T
    if filter_name is not None:
        spectra = cp.fft.rfftn(projections, axes=(1,)) * device_constant(_ramp(size, filter_name))
        projections = cp.fft.irfftn(spectra, (size,), (1,))
    projections = contiguous(projections[:, :length])
    bends = _spline_bends(projections) if interpolation == "cubic" else None
    out = cp.empty((output_size, output_size), sinogram.dtype)
    _SOURCE.kernel("project_back", out.dtype, _DEGREES[interpolation]).over(
        out.size,
        *(projections, bends, np.int32(length)),
        *(device_constant(_directions(np.deg2rad(angles))), len(angles)),
        *(out, len(out), bool(circle), np.pi / (2 * len(angles))),
    )
    return out


@dispatch("radon_image", "image", keeps_double=True)
def iradon_sart(
    radon_image: Array,
    theta: ArrayLike | None = None,
    image: Array | None = None,
    projection_shifts: ArrayLike | None = None,
    clip: Sequence[float] | None = None,
    relaxation: float = 0.15,
    dtype: DTypeLike | None = None,
) -> Array:
    """One round of simultaneous algebraic reconstruction. Pass its result as `image` for another.

    `projection_shifts` are in pixels. `clip` is the least and greatest value allowed.
    """
    if dtype is None and radon_image.dtype.char not in "fd":
        warnings.warn(f"a sinogram of {radon_image.dtype} is taken as float64", stacklevel=3)
        dtype = float
    real = np.dtype(radon_image.dtype if dtype is None else dtype)
    if real.char not in "fd":
        raise ValueError(f"dtype must be float32 or float64, not {real}")
    angles, side = _angles(theta, radon_image).astype(real), len(radon_image)
    shifts = np.zeros(len(angles)) if projection_shifts is None else projection_shifts
    shifts = _finite(shifts, "projection_shifts")
    if len(shifts) != len(angles):
        raise ValueError(f"{len(angles)} projections need as many shifts, not {len(shifts)}")
    if image is not None and image.shape != (side, side):
        raise ValueError(f"the image must have shape {(side, side)}, not {image.shape}")
    if clip is not None and len(clip) != 2:
        raise ValueError("clip must be a least and a greatest value")
    limits = np.array((-np.inf, np.inf) if clip is None else to_host(clip), real)

    out = cp.zeros((side, side), real) if image is None else image.astype(real, order="C")
    projections, chords = (
        contiguous(cast(radon_image, real).T),
        cp.empty((side, _CHORD_WORDS), float),
    )
    measure, correct = (_SOURCE.kernel(name, real) for name in ("measure_rays", "correct_pixels"))
    directions = _directions(angles.astype(float) / 180 * np.pi)
    for i in skimage.transform.order_angles_golden_ratio(angles):
        fan = struct(directions[i], float(shifts[i]), np.int32(side))
        measure(side, _THREADS, out, fan, projections[i], chords)
        correct.over(out.size, out, fan, chords, float(relaxation), *limits)
    return out


def _finite(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(to_host(values), float)
    if array.ndim != 1 or not np.isfinite(array).all():
        raise ValueError(f"{name} must be a list of finite numbers")
    return array


def _angles(theta: ArrayLike | None, sinogram: Array) -> np.ndarray:
    count = require_2d(sinogram).shape[1]
    angles = (
        np.linspace(0, 180, count, endpoint=False) if theta is None else _finite(theta, "theta")
    )
    if len(angles) != count:
        raise ValueError(f"{count} projections need as many angles, not {len(angles)}")
    return angles


def _directions(radians: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(radians), np.sin(radians)])


@functools.lru_cache(maxsize=16)
def _ramp(size: int, window: str) -> np.ndarray:
    """Half the filter's spectrum. The ramp is sampled in space, which gets the mean right."""
    distances = np.minimum(np.arange(size), np.arange(size, 0, -1))
    response = np.where(distances == 0, 0.5, distances % 2 * -2 / (np.pi * distances.clip(1)) ** 2)
    gains = np.fft.fft(response).real * _WINDOWS[window](size)
    return ((gains + np.roll(gains[::-1], 1)) / 2)[: size // 2 + 1]  # the part that keeps it real


def _spline_bends(rows: Array) -> Array:
    count, size = rows.shape
    if size < 4:
        raise ValueError(f"cubic interpolation needs 4 rays, not {size}")
    pivots, bends = np.zeros(size), cp.empty(rows.shape, float)
    for i in range(2, size):
        pivots[i] = 1 / (4 - pivots[i - 1])
    _SOURCE.kernel("fit_splines").over(count, rows, bends, count, size, device_constant(pivots))
    return bends
