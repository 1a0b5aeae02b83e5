"""Blobs: the peaks of a response over space and scale."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, to_host, upload
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.exact_filter import correlate_exactly, exact_gaussian_taps
from cucim._gpu.launch import Source
from cucim.skimage._shared.checks import require_2d
from cucim.skimage._shared.sample_types import as_float
from cucim.skimage.filters._smoothing import Sigma
from cucim.skimage.transform._integral import integral_image

from ._corners import box_determinant, per_axis
from ._peaks import Margins, peak_local_max

_SOURCE = Source(__file__, "blobs.cu")


@dispatch("image", single_like="image")
def blob_dog(
    image: Array,
    min_sigma: Sigma = 1,
    max_sigma: Sigma = 50,
    sigma_ratio: float = 1.6,
    threshold: float | None = 0.5,
    overlap: float = 0.5,
    *,
    threshold_rel: float | None = None,
    exclude_border: Margins = False,
) -> Array:
    """Bright blobs, by differences of Gaussians: a row of coordinates and sigma for each."""
    if sigma_ratio <= 1:
        raise ValueError("sigma_ratio must be above 1")
    image = as_float(image)
    least, most, widths = _sigma_range(min_sigma, max_sigma, image)
    sigmas = _geometric_scales(least, most, sigma_ratio)
    pairs = itertools.pairwise(_blurred(image, row) for row in sigmas)
    responses = ((fine - coarse) * (1 / (sigma_ratio - 1)) for fine, coarse in pairs)
    limits = threshold, threshold_rel, exclude_border, overlap
    return _blobs(responses, sigmas[:-1, :widths], image, *limits)


@dispatch("image", single_like="image")
def blob_log(
    image: Array,
    min_sigma: Sigma = 1,
    max_sigma: Sigma = 50,
    num_sigma: int = 10,
    threshold: float | None = 0.2,
    overlap: float = 0.5,
    log_scale: bool = False,
    *,
    threshold_rel: float | None = None,
    exclude_border: Margins = False,
) -> Array:
    """Bright blobs, by the Laplacian of Gaussians: a row of coordinates and sigma for each."""
    image = as_float(image)
    least, most, widths = _sigma_range(min_sigma, max_sigma, image)
    sigmas = _scales(least, most, num_sigma, log_scale)
    responses = (
        sum(_blurred(image, row, axis) for axis in range(image.ndim)) * -(row.mean() ** 2)
        for row in sigmas
    )
    limits = threshold, threshold_rel, exclude_border, overlap
    return _blobs(responses, sigmas[:, :widths], image, *limits)


@dispatch("image", single_like="image")
def blob_doh(
    image: Array,
    min_sigma: float = 1,
    max_sigma: float = 30,
    num_sigma: int = 10,
    threshold: float | None = 0.01,
    overlap: float = 0.5,
    log_scale: bool = False,
    *,
    threshold_rel: float | None = None,
) -> Array:
    """Bright and dark blobs of a plane, by the Hessian's determinant: rows of y, x and sigma."""
    sums = integral_image(as_float(require_2d(image)))
    sigmas = _scales(min_sigma, max_sigma, num_sigma, log_scale)
    responses = (box_determinant(sums, sigma) for sigma in sigmas)
    return _blobs(responses, sigmas[:, None], image, threshold, threshold_rel, False, overlap)


def _sigma_range(least: Sigma, most: Sigma, image: Array) -> tuple[np.ndarray, np.ndarray, int]:
    """Both for each axis, and how many sigmas describe a blob."""
    first, last = (np.array(per_axis(one, image.ndim), image.dtype) for one in (least, most))
    return first, last, image.ndim if np.ndim(to_host(least)) or np.ndim(to_host(most)) else 1


def _geometric_scales(least: np.ndarray, most: np.ndarray, ratio: float) -> np.ndarray:
    """Rows of sigmas that grow by `ratio`, up to the first that is beyond `most` on average."""
    steps_to_most = np.log(most / least) / np.log(ratio)
    rows = math.floor(steps_to_most.mean() + 1) + 1
    return np.outer(np.array([ratio**power for power in range(rows)], least.dtype), least)


def _scales(least: Any, most: Any, count: int, log_scale: bool) -> np.ndarray:
    if log_scale:
        return np.logspace(np.log10(least), np.log10(most), count)
    return np.linspace(least, most, count)


def _blurred(image: Array, sigmas: np.ndarray, curved_axis: int | None = None) -> Array:
    """Exactly, because a symmetric blob has equal responses, and their ties decide its place."""
    taps = [exact_gaussian_taps(one, 4.0, 2 * (i == curved_axis)) for i, one in enumerate(sigmas)]
    return correlate_exactly(image, taps, "reflect", 0, image.dtype)


def _blobs(
    responses: Iterable[Array],
    sigmas: np.ndarray,
    image: Array,
    threshold: float | None,
    threshold_rel: float | None,
    exclude_border: Margins,
    overlap: float,
) -> Array:
    if not isinstance(exclude_border, int | tuple):
        raise ValueError("exclude_border must be an integer or a tuple of integers")
    margins = (
        exclude_border if isinstance(exclude_border, tuple) else (exclude_border,) * image.ndim
    )
    stack = cp.empty((*image.shape, len(sigmas)), float_type(image.dtype))
    for scale, response in enumerate(responses):
        stack[..., scale] = response
    peaks = peak_local_max(stack, 1, threshold, threshold_rel, (*margins, 0)).get()
    if len(peaks) == 0:
        return cp.empty((0, image.ndim + sigmas.shape[1]))
    blobs = np.hstack([peaks[:, :-1].astype(sigmas.dtype), sigmas[peaks[:, -1]]])
    if image.ndim <= 3:  # scikit-image knows no overlap beyond that
        is_kept, precise = cp.empty(len(blobs), bool), upload(blobs, np.float64)
        prune = _SOURCE.kernel("prune_blobs", image.ndim, sigmas.shape[1])
        prune.over(len(blobs), precise, len(blobs), float(overlap), is_kept, threads=64)
        blobs = blobs[is_kept.get()]
    return upload(blobs)
