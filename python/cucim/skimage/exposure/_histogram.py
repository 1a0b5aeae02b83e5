"""Histograms, and the tone curves that are made from them."""

import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import skimage.exposure

from cucim._gpu.arrays import Array, cp, device_constant, upload
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import FLOAT64, float_type, intensity_range, reference_float_type
from cucim._gpu.levels import Levels, counted_range
from cucim._gpu.pointwise import cast, count_values, extremes, look_up
from cucim._gpu.precision import is_single

from ._intensity import OPERATIONS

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
    return counts, _on_gpu(centers)


def host_histogram(image: Array, nbins: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """`histogram` of a GPU image, as NumPy arrays."""
    if image.dtype.char not in "bB" or image.size == 0:
        (counts,), centers = _count(image, [image], nbins, "image")
        is_range = isinstance(centers, range)
        return counts.get(), np.arange(centers.start, centers.stop) if is_range else centers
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
    (counts,), centers = _count(image, [image], nbins, "image")
    return _running_shares(counts, dtype), _on_gpu(centers)


@dispatch("image", "mask")
def equalize_hist(image: Array, nbins: int = 256, mask: Array | None = None) -> Array:
    """Spread the intensities evenly over [0, 1], judging by the pixels of `mask`."""
    dtype = float_type(image.dtype)
    counted = image if mask is None else image[mask != 0]
    if mask is None and image.dtype.char in "bBhH":
        first, bins = intensity_range(image.dtype)[0], 256**image.itemsize
        return look_up(_running_shares(count_values(image, first, bins), dtype), image, first)
    counts, centers = host_histogram(counted, nbins)
    shares = (counts.cumsum() / counted.size).astype(reference_float_type(image.dtype))
    centers, shares = upload(np.array([centers, shares], float))
    curve = OPERATIONS("Polyline", FLOAT64, fields=(centers, shares, len(shares), True))
    return curve.map_by_table(image, dtype)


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
) -> tuple[list[Array], Any]:
    """The counts of each plane on the GPU, and the centres of the bins: a range, or on the host."""
    if source_range not in ("image", "dtype"):
        raise ValueError(f"source_range must be 'image' or 'dtype', not {source_range!r}")
    limits = intensity_range(image.dtype) if source_range == "dtype" else None
    if image.dtype.kind in "iu":
        first, last = limits or extremes(image).tolist()
        bins = _checked(last - first + 1)
        return [count_values(plane, first, bins) for plane in planes], range(first, last + 1)
    ends = extremes(image).get() if image.size and not limits else np.empty(0, image.dtype)
    if ends.dtype == bool:
        ends, limits = ends.astype(np.uint8), limits and (0, 1)
    nbins = _checked(operator.index(nbins))
    edges = _edges(ends, nbins, limits)
    real = float_type(edges.dtype)
    span = np.array([edges[0], edges[-1], nbins / (float(edges[-1]) - float(edges[0]))], real)
    table = device_constant(edges.astype(real))
    bin_of = OPERATIONS("BinOf", real, fields=(table, span, np.int32(nbins)))
    return [bin_of.count(plane, bins=nbins) for plane in planes], (edges[:-1] + edges[1:]) / 2


def _edges(ends: np.ndarray, nbins: int, limits: tuple[int, int] | None) -> np.ndarray:
    """np.histogram_bin_edges, whose checks take longer than counting a patch does."""
    if ends.size and ends.dtype.char in "fd" and nbins > 0 and math.isfinite(ends[1] - ends[0]):
        edges = np.arange(nbins + 1, dtype=ends.dtype) * ((ends[1] - ends[0]) / nbins) + ends[0]
        edges[-1] = ends[1]
        if (edges[:-1] < edges[1:]).all():
            return edges
    return np.histogram_bin_edges(ends, nbins, limits)


def _checked(bins: int) -> int:
    if bins > _MOST_BINS:
        raise ValueError(f"a histogram may have {_MOST_BINS} bins, but this one needs {bins}")
    return bins


def _on_gpu(centers: range | np.ndarray) -> Array:
    if isinstance(centers, range):
        return cp.arange(centers.start, centers.stop, dtype=np.result_type(centers.stop - 1))
    return upload(centers)


def _running_shares(counts: Array, dtype: np.dtype) -> Array:
    running = cp.cumsum(counts)
    return OPERATIONS("ShareOf", fields=(running[-1],)).map(running, dtype=dtype)


def _match(image: Array, reference: Array, dtype: np.dtype) -> Array:
    if image.size == 0 or reference.size == 0:
        raise ValueError("neither the image nor the reference may be empty")
    wanted = Levels(reference)
    abscissas = _running_shares(wanted.counts, FLOAT64)
    fields = abscissas, wanted.values, len(wanted), False
    curve = OPERATIONS("Polyline", reference.dtype, fields=fields)
    if span := counted_range(image):
        shares = _running_shares(count_values(image, *span), FLOAT64)
        return look_up(curve.map(shares, dtype=dtype), image, span[0])
    levels = Levels(image)
    return levels.look_up(curve.map(_running_shares(levels.counts, FLOAT64), dtype=dtype))
