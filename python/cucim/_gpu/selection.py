"""Exact percentiles of a pointwise operation's results, which are neither stored nor sorted."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .arrays import Array, cp, upload
from .dtypes import intensity_range
from .launch import struct
from .pointwise import Channels, Operation, Operations, contiguous, count_values
from .rehearsal import compiled_together

_OPERATIONS = Operations(__file__, "selection.cuh")
_THREADS = 256
_DIGITS = 2 ** _OPERATIONS.source.constant("kDigitBits")
_SHIFTS = (21, 10, 0)
_SELECTION = np.dtype([("prefixes", "u4", 4), ("ranks", "i8", 4), ("sizes", "i8", 2)])
_TWICE = _OPERATIONS("Twice").then(_OPERATIONS("AsReal", np.float32))


def two_percentiles(image: Array, points: Sequence[float]) -> list[float]:
    """np.percentile of an image, at two points."""
    if not all(0 <= point <= 100 for point in points):
        raise ValueError(f"percentiles must be from 0 to 100, not {list(points)}")
    if image.size == 0 or not np.can_cast(image.dtype, np.float32):
        return cp.percentile(contiguous(image).astype(float, copy=False), list(points)).tolist()
    if image.dtype.char in "bBhH":
        return _counted_percentiles(image, points)
    found, sizes = _percentiles(_TWICE, image, points, float)
    return found if sizes[0] == image.size else [np.nan, np.nan]


def _counted_percentiles(image: Array, points: Sequence[float]) -> list[float]:
    first, places = intensity_range(image.dtype)[0], _places(points, [image.size] * 2)
    ranks = np.array([side(place) for place in places for side in (math.floor, math.ceil)])
    counts = count_values(image, first, 256**image.itemsize)
    if image.itemsize == 1:
        bins = counts.get().cumsum().searchsorted(ranks, "right")
    else:
        bins = cp.searchsorted(cp.cumsum(counts), upload(ranks), "right")
    return _interpolated([first + one for one in bins.tolist()], places)


def _places(points: Sequence[float], sizes: list[int]) -> list[float]:
    return [point / 100 * (size - 1) for point, size in zip(points, sizes, strict=True)]


def _interpolated(values: list[float], places: list[float]) -> list[float]:
    """Between the two values that stand around each place."""
    sides = zip(values[::2], values[1::2], places, strict=True)
    return [low + (high - low) * (place % 1) for low, high, place in sides]


def percentiles(
    operation: Operation,
    image: Array | Channels,
    points: Sequence[float],
    rising: Callable[[float], float] = float,
) -> list[float]:
    """np.nanpercentile of each of the operation's two results at its own point, in three passes.

    The operation returns two float32, not NaN everywhere. Its source includes `selection.cuh`.
    The percentiles are those of a `rising` function of the results.
    """
    return _percentiles(operation, image, points, rising)[0]


def _percentiles(
    operation: Operation,
    image: Array | Channels,
    points: Sequence[float],
    rising: Callable[[float], float],
) -> tuple[list[float], list[int]]:
    """Also how many values of each series are not NaN."""
    keys, _, sizes = _select(operation, image, points).get().view(_SELECTION).item()
    bits = [key ^ (2**31 if key >> 31 else 2**32 - 1) for key in keys.tolist()]
    values = [*map(rising, np.array(bits, np.uint32).view(np.float32).tolist())]
    return _interpolated(values, _places(points, sizes.tolist())), sizes.tolist()


@compiled_together
def _select(operation: Operation, image: Array | Channels, points: Sequence[float]) -> Array:
    """The bytes of a finished `Selection`. It stays on the GPU, so no pass waits for the host."""
    selection, known_bits = cp.zeros(_SELECTION.itemsize, np.uint8), 0
    shares = struct(np.array(points, float) / 100)
    choose = operation.source.kernel("choose_digits", _THREADS)
    for shift in _SHIFTS:
        fields = struct(selection, np.uint32(known_bits), np.uint32(shift))
        digit_of = operation.then(Operation(operation.source, "NextDigit", fields))
        counts = digit_of.count(image, bins=4 * _DIGITS)
        choose(2, _THREADS, fields, counts, shares, selection)
        known_bits = 2**32 - 2**shift
    return selection
