"""Exact percentiles of a pointwise operation's results, which are neither stored nor sorted."""

from collections.abc import Callable, Sequence

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.launch import Source, struct
from cucim._gpu.pointwise import Channels, Operation
from cucim._gpu.rehearsal import compiled_together

_THREADS = 256
_DIGITS = 2 ** Source(__file__, "selection.cuh").constant("kDigitBits")
_SHIFTS = (21, 10, 0)
_SELECTION = np.dtype([("prefixes", "u4", 4), ("ranks", "i8", 4), ("places", "f8", 2)])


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
    keys, _, places = _select(operation, image, points).get().view(_SELECTION)[0]
    bits = [key ^ (2**31 if key >> 31 else 2**32 - 1) for key in keys.tolist()]
    values = [*map(rising, np.array(bits, np.uint32).view(np.float32).tolist())]
    sides = zip(values[::2], values[1::2], places.tolist(), strict=True)
    return [below + (above - below) * (place % 1) for below, above, place in sides]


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
