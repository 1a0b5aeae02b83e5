"""The translation between two images, from the peak of their cross-correlation."""

import itertools
import math
import warnings

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.pointwise import Channels, Operations, Places, contiguous
from cucim._gpu.precision import is_single
from cucim.skimage._shared.checks import require_one_shape
from cucim.skimage._shared.fourier import Convolver, from_pairs, pairs
from cucim.skimage._shared.sample_types import as_float

_OPERATIONS = Operations(__file__, "translation.cu")


@dispatch("reference_image", "moving_image", "reference_mask", "moving_mask")
def phase_cross_correlation(
    reference_image: Array,
    moving_image: Array,
    *,
    upsample_factor: int = 1,
    space: str = "real",
    disambiguate: bool = False,
    reference_mask: Array | None = None,
    moving_mask: Array | None = None,
    overlap_ratio: float = 0.3,
    normalization: str | None = "phase",
) -> tuple[Array | tuple[float, ...], float, float]:
    """The shift that registers the moving image, to 1 / `upsample_factor` of a pixel; the error
    that is left; and the difference in phase.

    `disambiguate` chooses among shifts that differ by the image's size. With masks of the valid
    pixels, the shift is whole, and the other two results are NaN. Without masks, the shift of
    images on the GPU is a tuple, as in cuCIM, or under `float_precision("double")` an array.
    """
    if reference_mask is not None or moving_mask is not None:
        masks = [reference_mask if moving_mask is None else moving_mask] * 2
        masks[0] = masks[0] if reference_mask is None else reference_mask
        shift = _masked_shift([reference_image, moving_image], masks, overlap_ratio)
        return cp.asarray(shift), np.nan, np.nan
    require_one_shape(reference_image, moving_image)
    if space.lower() not in ("real", "fourier") or normalization not in ("phase", None):
        raise ValueError('space must be "real" or "fourier", and normalization "phase" or None')
    dtype = float_type(reference_image.dtype, moving_image.dtype)
    images = [image.astype(dtype, copy=False) for image in (reference_image, moving_image)]
    real, shape, is_spatial = (
        np.finfo(dtype).dtype,
        np.array(images[0].shape),
        space.lower() == "real",
    )
    if is_spatial:
        product, second = (contiguous(cp.fft.fftn(image)) for image in images)
    else:
        product, second = (
            one.astype(np.promote_types(real, np.complex64), order="C") for one in images
        )
    least = real.type(100 * np.finfo(real).eps if normalization else 0)
    cross = _OPERATIONS("CrossPower", real, fields=(product, least))
    powers = cross.reduce(Places(product.shape), pairs(second), combine="Sum", dtype=float, count=2)
    place, peak = _peak(cp.fft.ifftn(product))
    shift = np.where(place > shape // 2, place - shape, place).astype(float)
    energy = math.prod(powers.tolist())
    if upsample_factor == 1:
        energy /= product.size**2
    else:
        shift, peak = _refined(product, shift, float(upsample_factor))
    if np.isnan(peak) or np.isnan(energy):
        raise ValueError("the images hold NaN: leave it out with reference_mask and moving_mask")
    if energy == 0:
        warnings.warn("the error is undefined, because an image is all zeros", stacklevel=3)
    shift = np.where(shape == 1, 0, shift).astype(real)
    if disambiguate:
        images = images if is_spatial else [cp.fft.ifftn(one) for one in images]
        shift = _unwrapped(images[0], images[1], shift)
    error = math.sqrt(abs(1 - abs(peak) ** 2 / energy)) if energy else np.nan
    numbers = tuple(shift.astype(int if upsample_factor == 1 else float).tolist())
    return (
        numbers if is_single() else cp.asarray(shift),
        real.type(error),
        real.type(np.angle(peak)),
    )


def _peak(correlation: Array) -> tuple[np.ndarray, complex]:
    values = pairs(correlation)
    best = _OPERATIONS("Strength").best(Places(correlation.shape), values)
    peak_at = _OPERATIONS("PeakAt", values.array.dtype, fields=(values.array,))
    index, *value = peak_at.map(Channels(best), dtype=float, channels=3).tolist()
    return np.array(np.unravel_index(int(index), correlation.shape)), complex(*value)


def _refined(product: Array, shift: np.ndarray, factor: float) -> tuple[np.ndarray, complex]:
    """The peak of the inverse transform, evaluated on a fine grid around `shift` alone."""
    points, shape, real = math.ceil(1.5 * factor), product.shape, np.finfo(product.dtype).dtype
    firsts = np.round(shift * factor) - points // 2
    for size, first in zip(shape, firsts.tolist(), strict=True):  # each gives way to a last axis
        wave = _OPERATIONS("Wave", fields=(size, points, first, factor))
        waves = from_pairs(wave.map(Places((size, points)), dtype=real, channels=2))
        product = product.reshape(size, -1).T.dot(waves)
    place, peak = _peak(product.reshape((points,) * len(shape)))
    return (firsts + place) / factor, peak


def _unwrapped(reference: Array, moving: Array, shift: np.ndarray) -> np.ndarray:
    """A circular shift cuts the image into parts. The one that agrees best is the true overlap."""
    shape = np.array(reference.shape, shift.dtype)
    forward = shift % shape
    cuts = np.round(forward).astype(int).tolist()
    moved = _shifted_around(moving, shift)
    best, choice = -1.0, None
    for is_after in itertools.product((False, True), repeat=len(shape)):
        part = tuple(
            slice(cut, None) if after else slice(cut)
            for cut, after in zip(cuts, is_after, strict=True)
        )
        if reference[part].size > 2 and (score := _pearson(reference[part], moved[part])) > best:
            best, choice = score, is_after
    if choice is None:
        warnings.warn(f"no overlap tells the shift {shift} from its repeats", stacklevel=4)
        return shift
    return np.where(choice, forward, forward - shape)


def _shifted_around(image: Array, shift: np.ndarray) -> Array:
    """A circular shift by cubic splines, whose response is known at each frequency."""
    axes = tuple(range(image.ndim))
    if not (shift % 1).any():
        return cp.roll(image, shift.astype(int).tolist(), axes)
    spectrum = cp.fft.fftn(image)
    for axis, step in zip(axes, shift.tolist(), strict=True):
        turns, knots = 2 * np.pi * np.fft.fftfreq(image.shape[axis]), np.arange(-1, 3) + step // 1
        gaps = np.abs(knots - step)
        weights = ((2 - gaps) ** 3 - 4 * np.maximum(1 - gaps, 0) ** 3) / 6
        response = np.exp(-1j * np.outer(turns, knots)) @ weights * 3 / (2 + np.cos(turns))
        spectrum *= cp.asarray(response.reshape(-1, *[1] * (image.ndim - axis - 1)), spectrum.dtype)
    return cp.fft.ifftn(spectrum)


def _pearson(first: Array, second: Array) -> float:
    first, second = first - first.mean(), second - second.mean()
    norm = cp.sqrt((abs(first) ** 2).sum()) * cp.sqrt((abs(second) ** 2).sum())
    return float((first * second.conj()).sum().real / norm)


def _masked_shift(images: list[Array], masks: list[Array], overlap_ratio: float) -> np.ndarray:
    """Padfield's method: the correlation coefficient of the valid pixels, for every overlap."""
    for image, mask in zip(images, masks, strict=True):
        require_one_shape(image, mask)
    real = float_type(*(image.dtype for image in images))
    if real.kind == "c" or images[0].ndim != images[1].ndim:
        raise ValueError("masked images must be real, and have as many axes as each other")
    convolve = Convolver(images[0].shape, images[1].shape)

    def powers(image: Array, mask: Array) -> list[Array]:
        valid = cp.where(mask, as_float(image, preserve_range=True), 0).astype(float)
        return [convolve.spectrum(one) for one in ((mask != 0).astype(float), valid, valid * valid)]

    fixed, moving = powers(cp.flip(images[0]), cp.flip(masks[0])), powers(images[1], masks[1])
    counts = cp.maximum(convolve(fixed[0], moving[0]).round(), np.finfo(real).eps)
    of_fixed, of_moving = convolve(fixed[1], moving[0]), convolve(fixed[0], moving[1])
    covariance = convolve(fixed[1], moving[1]) - of_fixed * of_moving / counts
    norm = cp.sqrt(
        cp.maximum(convolve(fixed[2], moving[0]) - of_fixed**2 / counts, 0)
        * cp.maximum(convolve(fixed[0], moving[2]) - of_moving**2 / counts, 0)
    )
    is_sound = (norm > norm.max() * 1000 * np.finfo(real).eps) & (
        counts >= overlap_ratio * counts.max()
    )
    scores = cp.clip(cp.where(is_sound, covariance / norm, 0), -1, 1)
    centre = cp.argwhere(scores == scores.max()).get().mean(axis=0)
    return np.add(images[0].shape, images[1].shape) / 2 - 1 - centre
