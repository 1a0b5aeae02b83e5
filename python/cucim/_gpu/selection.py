"""Exact percentiles of a pointwise operation's results, which are neither stored nor sorted."""

import math
from collections.abc import Sequence

import numpy as np

from .arrays import Array
from .launch import struct
from .pointwise import Channels, Operation

_DIGITS = 2**11  # kDigitBits
_SHIFTS = (21, 10, 0)


def percentiles(
    operation: Operation, image: Array | Channels, points: Sequence[float]
) -> np.ndarray:
    """np.nanpercentile of each of the operation's two results at its own point, in three passes.

    The operation returns two float32, not NaN everywhere. Its source includes `selection.cuh`.
    """
    keys, known_bits = [0] * 4, 0  # for each point, of the values just below and just above it
    for shift in _SHIFTS:
        fields = struct(np.array([*keys, known_bits, shift], np.uint32))
        digit_of = operation.then(Operation(operation.source, "NextDigit", fields))
        up_to = digit_of.count(image, bins=4 * _DIGITS).get().reshape(4, _DIGITS).cumsum(axis=1)
        rows = [up_to[i - 1 if i % 2 and keys[i] == keys[i - 1] else i] for i in range(4)]
        if not known_bits:
            places = [points[i] / 100 * (rows[2 * i][-1] - 1) for i in range(2)]
            ranks = [way(place) for place in places for way in (math.floor, math.ceil)]
        for i, row in enumerate(rows):
            digit = int(row.searchsorted(ranks[i], side="right"))
            ranks[i] -= row[digit - 1] if digit else 0
            keys[i] |= digit << shift
        known_bits = 2**32 - 2**shift
    bits = [key ^ (2**31 if key >> 31 else 2**32 - 1) for key in keys]
    below, above = np.array(bits, np.uint32).view(np.float32).astype(float).reshape(-1, 2).T
    return below + (above - below) * np.mod(places, 1)
