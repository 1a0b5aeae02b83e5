"""Local maxima as lists of coordinates. Until the end, a peak is its flat index."""

import functools
import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from cucim._gpu.arrays import Array, cp, device_constant, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.geometry import coordinates
from cucim._gpu.iterate import until_stable
from cucim._gpu.lattice import Footprint, share
from cucim._gpu.launch import Kernel, Source, struct
from cucim._gpu.order_filter import extremum
from cucim._gpu.pointwise import cast, contiguous, extremes
from cucim._gpu.rehearsal import compiled_together, download

_SOURCE = Source(__file__, "peaks.cu", exact=True)
_GATHER_THREADS = _SOURCE.constant("kGatherThreads")
_FEW_THREADS = 64  # spreads a short list over the whole GPU
_WIDEST_WAVE = 64
_MERGED_RUNS = _SOURCE.constant("kMergedRuns")
_MOST_PEAKS = 2**31 - 1

Margins = bool | int | tuple[int, ...]


@dispatch("image", "labels")
def peak_local_max(
    image: Array,
    min_distance: int = 1,
    threshold_abs: float | None = None,
    threshold_rel: float | None = None,
    exclude_border: Margins = True,
    num_peaks: float = np.inf,
    footprint: Array | None = None,
    labels: Array | None = None,
    num_peaks_per_label: float = np.inf,
    p_norm: float = np.inf,
) -> Array:
    """The coordinates of the local maxima, highest first and at least `min_distance` apart.

    With `labels`, each region is searched by itself, and the peaks come region by region.
    """
    search = _Search(image, labels, min_distance, p_norm)
    peaks = search.find(
        threshold_abs, threshold_rel, exclude_border, footprint, num_peaks_per_label
    )
    if labels is not None and len(peaks) > num_peaks:
        marks = cp.zeros(image.size, bool)
        marks[peaks] = True
        search = search._replace(labels=None)
        peaks = search.choose(search.keys(search.packed(), marks, len(peaks)))
    return search.locate(_first(peaks, num_peaks))


@dispatch("image", "labels")
def corner_peaks(
    image: Array,
    min_distance: int = 1,
    threshold_abs: float | None = None,
    threshold_rel: float | None = None,
    exclude_border: Margins = True,
    indices: bool = True,
    num_peaks: float = np.inf,
    footprint: Array | None = None,
    labels: Array | None = None,
    *,
    num_peaks_per_label: float = np.inf,
    p_norm: float = np.inf,
) -> Array:
    """As `peak_local_max`, but more than `min_distance` apart; a mask if `indices` is false."""
    search = _Search(image, labels, min_distance, np.inf)
    peaks = search.find(
        threshold_abs, threshold_rel, exclude_border, footprint, num_peaks_per_label
    )
    peaks = search._replace(labels=None, norm=p_norm).space_out(peaks, is_inclusive=True)
    if indices:
        return search.locate(_first(peaks, num_peaks))
    marks = cp.zeros(image.size, bool)
    marks[_first(peaks, num_peaks)] = True
    return marks.reshape(image.shape)


class _Kernels(NamedTuple):
    mark: Kernel
    list: Kernel
    merge: Kernel
    rank: Kernel
    judge: Kernel
    gather: Kernel
    locate: Kernel


@functools.cache
def _kernels(dtype: np.dtype, ndim: int) -> _Kernels:
    return _Kernels(
        _SOURCE.kernel("mark_peaks", dtype, ndim),
        _SOURCE.kernel("list_peaks", dtype),
        _SOURCE.kernel("merge_peaks", "PeakKey"),
        _SOURCE.kernel("rank_peaks", np.int32),
        _SOURCE.kernel("judge_peaks", ndim),
        _SOURCE.kernel("gather_kept", np.int64),
        _SOURCE.kernel("locate_peaks", ndim),
    )


class _Search(NamedTuple):
    image: Array
    labels: Array | None
    distance: float
    norm: float

    @property
    def kernels(self) -> _Kernels:
        return _kernels(self.image.dtype, self.image.ndim)

    @property
    def strided(self) -> np.ndarray:
        """The image as a `Strided`. It is read in place, so that a copy need not be kept."""
        strides = (stride // self.image.itemsize for stride in self.image.strides)
        return struct(self.image, coordinates((*self.image.shape, *strides)))

    def packed(self) -> Array:
        """The image in C order. The search's kernels start to compile, beside all that follows."""
        image, _ = self.image, self.kernels
        return contiguous(image)

    @compiled_together
    def survey(self, window: Footprint | None) -> tuple[Array, Array]:
        """The greatest value in the window around each pixel, and the image's extremes."""
        image = self.packed()
        limits = extremes(image)
        return image if window is None else extremum(image, window, False, "nearest", 0), limits

    def find(
        self,
        threshold_abs: float | None,
        threshold_rel: float | None,
        exclude_border: Margins,
        footprint: Array | None,
        most_per_label: float,
    ) -> Array:
        """The peaks in order, well apart."""
        image, window = self.image, _window(footprint, self.distance, self.image.ndim)
        margins = _margins(exclude_border, self.distance, image.ndim)
        interior = coordinates((*image.shape, *margins))
        is_filtered = self.labels is None and len(window.flags) > 1 and image.size > 1
        values, limits = self.survey(window if is_filtered else None)
        threshold = _threshold(download(limits, rehearsed=0), threshold_abs, threshold_rel)
        marks, tally = cp.ndarray(image.size, bool), cp.zeros(3, np.int64)
        if self.labels is None:
            self.kernels.mark.over(
                image.size, self.strided, values, marks, image.size, interior, threshold, tally
            )
            count, _, has_slope = download(tally, rehearsed=2).tolist()
            keys = self.keys(values, marks, count if has_slope or not is_filtered else 0)
            del values, marks  # spacing out needs as much room again
            return self.choose(keys)

        labels = _as_labels(self.labels, image.shape)
        has_slope = cp.zeros(max(int(extremes(labels)[1]), 0) + 1, bool)
        steps = device_constant(window.steps().astype(np.int64))
        arguments = values, marks, image.size, struct(labels, interior)
        find_maxima = _SOURCE.kernel("mark_region_maxima", image.dtype, image.ndim)
        find_maxima.over(image.size, *arguments, steps, len(steps), has_slope)
        find_peaks = _SOURCE.kernel("mark_region_peaks", image.dtype, image.ndim)
        flags = has_slope if len(window.flags) > 1 else None
        find_peaks.over(image.size, *arguments, flags, threshold, tally)
        search = self._replace(labels=labels)
        peaks = search.choose(search.keys(values, marks, int(tally.get()[0])))
        if len(peaks) <= most_per_label:
            return peaks
        owners = labels.ravel()[peaks]
        return peaks[cp.arange(len(peaks)) - cp.searchsorted(owners, owners) < int(most_per_label)]

    def keys(self, values: Array, marks: Array, count: int) -> Array:
        """A `PeakKey` for each of the `count` marked pixels, in any order."""
        if count > _MOST_PEAKS:
            raise ValueError(f"an image may have {_MOST_PEAKS} peaks, not {count}")
        keys = cp.ndarray((count, 3), np.int64)
        if count:
            arguments = values, marks, marks.size, self.labels, keys, cp.zeros(1, np.int64)
            self.kernels.list.over(marks.size, *arguments)
        return keys

    def choose(self, keys: Array) -> Array:
        """The peaks by label, falling value and index, less the crowded ones."""
        if len(keys) == 0:
            return cp.ndarray(0, np.int64)
        count, run, spare = len(keys), 1, cp.ndarray(keys.shape, np.int64)
        while run < count:
            self.kernels.merge.over(count, keys, spare, count, run, threads=_FEW_THREADS)
            keys, spare, run = spare, keys, run * _MERGED_RUNS
        return self.space_out(keys[:, -1], is_inclusive=False)

    def space_out(self, indices: Array, is_inclusive: bool) -> Array:
        """The peaks, less each that is within the distance of an earlier one that stays."""
        count, run = len(indices), self.kernels
        reach = math.floor(self.distance) if is_inclusive else math.ceil(self.distance) - 1
        if reach > 0 and self.norm < 1:
            raise ValueError(f"p_norm must be at least 1, not {self.norm}")
        is_dense = reach > 0 and (2 * reach + 1) ** self.image.ndim < count
        ranks = cp.zeros(self.image.size, np.int32) if is_dense else None
        peaks = cp.ndarray(count, np.int64)
        run.rank.over(count, indices, indices.strides[0] // indices.itemsize, count, peaks, ranks)
        if reach <= 0 or count < 2:
            return peaks
        rule = reach, float(self.distance), float(self.norm), is_inclusive
        spacing = struct(coordinates(self.image.shape), self.labels, *rule)
        verdicts = cp.zeros(count, np.uint8)
        arguments = peaks, count, ranks, spacing, verdicts
        until_stable(lambda flag: share(run.judge, count * _WIDEST_WAVE, *arguments, flag))
        kept_count = cp.ndarray(1, np.int64)
        run.gather(1, _GATHER_THREADS, peaks, verdicts, count, kept_count)
        return peaks[: int(download(kept_count, rehearsed=count)[0])]

    def locate(self, peaks: Array) -> Array:
        positions, shape = cp.ndarray((len(peaks), self.image.ndim), np.int64), self.image.shape
        self.kernels.locate.over(len(peaks), peaks, len(peaks), coordinates(shape), positions)
        return positions


def _first(peaks: Array, most: float) -> Array:
    return peaks[: int(most)] if len(peaks) > most else peaks


def _window(footprint: Array | None, min_distance: Any, ndim: int) -> Footprint:
    if footprint is None:
        footprint = np.ones((2 * min_distance + 1,) * ndim, bool)
    window = Footprint.of(footprint)
    if len(window.flags) == 1 and min_distance < 1:
        message = "with min_distance < 1, every pixel above the threshold is a peak"
        warnings.warn(message, RuntimeWarning, stacklevel=5)
    if window.ndim != ndim or not window.population:
        raise ValueError(f"the footprint must have {ndim} axes, and must not be empty")
    return window


def _margins(exclude_border: Margins, min_distance: float, ndim: int) -> tuple[int, ...]:
    if isinstance(exclude_border, bool):
        return (int(min_distance) * exclude_border,) * ndim
    if not isinstance(exclude_border, int | tuple):
        raise TypeError("exclude_border must be a boolean, an integer or a tuple of integers")
    margins = exclude_border if isinstance(exclude_border, tuple) else (exclude_border,) * ndim
    if len(margins) != ndim or not all(isinstance(one, int) and one >= 0 for one in margins):
        raise ValueError(f"exclude_border must be {ndim} integers of at least 0, not {margins}")
    return margins


def _threshold(limits: np.ndarray, absolute: Any, relative: Any) -> float:
    """Rounded as NumPy rounds it when it compares a float image with it."""
    threshold = limits[0] if absolute is None else to_host(absolute)
    if relative is not None:
        threshold = max(threshold, to_host(relative) * limits[1])
    is_float = limits.dtype.kind == "f"
    return float(np.result_type(limits, threshold).type(threshold) if is_float else threshold)


def _as_labels(labels: Array, shape: tuple[int, ...]) -> Array:
    if not np.can_cast(labels.dtype, np.int64):
        raise TypeError(f"labels must be integers that fit int64, not {labels.dtype}")
    if labels.shape != shape:
        raise ValueError(f"labels have shape {labels.shape}, but the image has shape {shape}")
    return contiguous(cast(labels, np.int64))
