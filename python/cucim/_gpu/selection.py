"""Exact percentiles of a pointwise operation's results, which are neither stored nor sorted."""

from collections.abc import Callable, Sequence

import numpy as np

from .arrays import Array, cp
from .launch import struct
from .pointwise import Channels, Operation, Operations, contiguous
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
    found, sizes = _percentiles(_TWICE, image, points, float)
    return found if sizes[0] == image.size else [np.nan, np.nan]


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
    places = [point / 100 * (size - 1) for point, size in zip(points, sizes.tolist(), strict=True)]
    sides = zip(values[::2], values[1::2], places, strict=True)
    return [low + (high - low) * (place % 1) for low, high, place in sides], sizes.tolist()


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
