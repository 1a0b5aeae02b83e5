"""Histograms, and the tone curves that are made from them."""

import operator
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import skimage.exposure

from cucim._gpu.arrays import Array, cp, device_constant
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import FLOAT64, float_type, intensity_range, reference_float_type
from cucim._gpu.pointwise import cast, count_values, extremes, look_up
from cucim._gpu.precision import is_single

from ._intensity import OPERATIONS, every_value

_MOST_BINS = 2**28


@dispatch("image", keeps_double=True)
def histogram(
    image: Array,
    nbins: int = 256,
    source_range: str = "image",
    normalize: bool = False,
    *,
    channel_axis: int | None = None,
) -> tuple[Array, Array]:
    """Counts and bin centres. Integers get a bin for each value, whatever `nbins` is.

    The bins span the image's values, or with `source_range="dtype"` those of its type.
    """
    if channel_axis is None and image.ndim == 3 and image.shape[-1] < 4:
        warnings.warn("This might be a color image; channel_axis counts each channel", stacklevel=3)
    planes = [image] if channel_axis is None else cp.moveaxis(image, channel_axis, 0)
    rows, centers = _count(image, planes, nbins, source_range)
    counts = rows[0] if channel_axis is None else cp.stack(rows)
    if normalize:
        counts = counts / counts.sum(axis=-1, keepdims=True)
    return counts, cp.asarray(centers)


def host_histogram(image: Array, nbins: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """`histogram` of a GPU image, as NumPy arrays."""
    if image.dtype.char not in "bB" or image.size == 0:
        (counts,), centers = _count(image, [image], nbins, "image")
        return counts.get(), centers
    # Counting all 256 values saves the pass that finds the range, and its wait.
    first = intensity_range(image.dtype)[0]
    counts = count_values(image, first, 256).get()
    (present,) = counts.nonzero()
    start, stop = present[0], present[-1] + 1
    return counts[start:stop], np.arange(start + first, stop + first)


def _distribution_on_host(image: np.ndarray, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    shares, centers = skimage.exposure.cumulative_distribution(image, **options)
    return shares.astype(FLOAT64) if is_single(on_gpu=False) else shares, centers


@dispatch("image", host=_distribution_on_host, keeps_double=True)
def cumulative_distribution(image: Array, nbins: int = 256) -> tuple[Array, Array]:
    """The share of pixels in and below each bin of `histogram`, and the bins' centres."""
    dtype = FLOAT64 if is_single() else float_type(image.dtype)
    shares, centers = _distribution(image, nbins, dtype)
    return cp.asarray(shares), cp.asarray(centers)


@dispatch("image", "mask")
def equalize_hist(image: Array, nbins: int = 256, mask: Array | None = None) -> Array:
    """Spread the intensities evenly over [0, 1], judging by the pixels of `mask`."""
    dtype = float_type(image.dtype)
    counted = image if mask is None else image[mask != 0]
    shares, centers = _distribution(counted, nbins, reference_float_type(image.dtype))
    if (values := every_value(image.dtype)) is not None:
        return look_up(
            cp.asarray(np.interp(values, centers, shares).astype(dtype)), image, int(values[0])
        )
    curve = (cp.asarray(points, np.float64) for points in (centers, shares))
    return cast(cp.interp(cp.ascontiguousarray(image, np.float64), *curve), dtype)


@dispatch("image", "reference")
def match_histograms(image: Array, reference: Array, *, channel_axis: int | None = None) -> Array:
    """Change the image's intensities so that they are distributed as the reference's are."""
    if image.ndim != reference.ndim:
        raise ValueError("the image and the reference must have the same number of dimensions")
    dtype = float_type(image.dtype)
    if channel_axis is None:
        return _match(image, reference, dtype)
    if image.shape[channel_axis] != reference.shape[channel_axis]:
        counts = (one.shape[channel_axis] for one in (image, reference))
        raise ValueError("cannot match {} channels to a reference with {}".format(*counts))
    pairs = zip(*(cp.moveaxis(one, channel_axis, 0) for one in (image, reference)), strict=True)
    matched = cp.stack([_match(one, other, image.dtype) for one, other in pairs], axis=channel_axis)
    return cast(matched, dtype) if image.dtype.kind == "f" else matched


def _count(
    image: Array, planes: Sequence[Array], nbins: int, source_range: str
) -> tuple[list[Array], np.ndarray]:
    """The counts of each plane on the GPU, and the centres of the bins on the host."""
    if source_range not in ("image", "dtype"):
        raise ValueError(f"source_range must be 'image' or 'dtype', not {source_range!r}")
    limits = intensity_range(image.dtype) if source_range == "dtype" else None
    if image.dtype.kind in "iu":
        first, last = limits or extremes(image).tolist()
        bins = _checked(last - first + 1)
        return [count_values(plane, first, bins) for plane in planes], np.arange(first, last + 1)
    ends = extremes(image).get() if image.size and not limits else np.empty(0, image.dtype)
    if ends.dtype == bool:
        ends, limits = ends.astype(np.uint8), limits and (0, 1)
    nbins = _checked(operator.index(nbins))
    edges = np.histogram_bin_edges(ends, nbins, limits)
    real = float_type(edges.dtype)
    span = np.array([edges[0], edges[-1], nbins / (float(edges[-1]) - float(edges[0]))], real)
    table = device_constant(edges.astype(real))
    bin_of = OPERATIONS("BinOf", real, fields=(table, span, np.int32(nbins)))
    return [bin_of.count(plane, bins=nbins) for plane in planes], (edges[:-1] + edges[1:]) / 2


def _checked(bins: int) -> int:
    if bins > _MOST_BINS:
        raise ValueError(f"a histogram may have {_MOST_BINS} bins, but this one needs {bins}")
    return bins


def _distribution(image: Array, nbins: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    counts, centers = host_histogram(image, nbins)
    return (counts.cumsum() / counts.sum()).astype(dtype), centers


def _match(image: Array, reference: Array, dtype: np.dtype) -> Array:
    if every_value(image.dtype) is not None and every_value(reference.dtype) is not None:
        (counts, values), (wanted, levels) = host_histogram(image), host_histogram(reference)
        shares = wanted[wanted > 0].cumsum() / reference.size
        table = np.interp(counts.cumsum() / image.size, shares, levels[wanted > 0])
        return look_up(cp.asarray(table.astype(dtype)), image, int(values[0]))
    levels = cp.unique(reference)
    shares = _share_up_to(levels, reference)
    return cast(cp.interp(_share_up_to(image, image), shares, levels.astype(np.float64)), dtype)


def _share_up_to(values: Array, image: Array) -> Array:
    return cp.searchsorted(cp.sort(image.ravel()), values, side="right") / image.size
