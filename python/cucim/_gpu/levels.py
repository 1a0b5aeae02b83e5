"""The levels family: an image's distinct values, how often each occurs, and each pixel's rank."""

import functools

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, cp
from .dtypes import intensity_range
from .launch import cached_template, struct
from .pointwise import (
    Operation,
    Operations,
    Places,
    contiguous,
    count_values,
    extremes,
    map_to_entries,
)
from .scan import Scan

_OPERATIONS = Operations(__file__, "levels.cu")
_LEAST_ROOM = 2**16


def counted_range(image: Array) -> tuple[int, int] | None:
    """The first value and the length of a table with room for each value, if that is modest."""
    if image.dtype.kind == "f":
        return None
    first, last = intensity_range(image.dtype) if image.itemsize <= 2 else extremes(image).tolist()
    bins = last - first + 1
    return (int(first), bins) if bins <= max(image.size, _LEAST_ROOM) else None


class Levels:
    """Of an image that is not empty. Its `values` rise, and all NaNs are one, which comes last.

    Integers that lie close together are counted, and anything else is sorted.
    """

    values: Array

    def __init__(self, image: Array) -> None:
        self._image = image
        if span := counted_range(image):
            self._count(*span)
        else:
            self._sort()

    def __len__(self) -> int:
        return len(self.values)

    @functools.cached_property
    def counts(self) -> Array:
        length = _OPERATIONS("RunLength", fields=(self._starts, len(self), self._image.size))
        return length.map(Places(self.values.shape), dtype=np.int64)

    def ranks(self, dtype: DTypeLike) -> Array:
        """For each pixel, the number of distinct values below its own."""
        return self._rank_of.map(self._image, dtype=dtype)

    def look_up(self, table: Array) -> Array:
        """For each pixel, the entry or the row of the table at its rank."""
        return map_to_entries(self._rank_of, table, self._image)

    @functools.cached_property
    def _rank_of(self) -> Operation:
        dtype, bits = self.values.dtype, max(len(self).bit_length() - 2, 1)
        buckets = _OPERATIONS("Buckets", dtype, fields=(self.values, len(self), bits))
        self._ranks = buckets.map(Places((2**bits + 1,)), dtype=np.int64)
        return _OPERATIONS("RankOf", dtype, fields=(buckets.parameters, self._ranks))

    def _count(self, first: int, length: int) -> None:
        bins, origin = count_values(self._image, first, length), np.uint64(first % 2**64)
        scan = self._scan("OccupiedBins", struct(bins, origin, None, None, None), length)
        self.counts, self._ranks = cp.ndarray(scan.total, np.int64), cp.ndarray(length, np.int64)
        scan.place(struct(bins, origin, self.values, self.counts, self._ranks))
        self._rank_of = _OPERATIONS("LookUp", np.int64, fields=(self._ranks, origin))

    def _sort(self) -> None:
        ordered = cp.sort(contiguous(self._image).reshape(-1))
        scan = self._scan("RunStarts", struct(ordered, None, None), ordered.size)
        self._starts = cp.ndarray(scan.total, np.int64)
        scan.place(struct(ordered, self.values, self._starts))

    def _scan(self, items: str, fields: np.ndarray, count: int) -> Scan:
        scan = Scan(_OPERATIONS.source, cached_template(items, self._image.dtype), fields, count)
        self.values = cp.ndarray(scan.total, self._image.dtype)
        return scan
