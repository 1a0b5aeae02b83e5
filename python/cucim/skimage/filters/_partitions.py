"""The best partition of a histogram into several classes, by Otsu's criterion."""

import functools
import math

import numpy as np

from cucim._gpu.arrays import Array, device_constant, upload
from cucim._gpu.launch import struct
from cucim._gpu.pointwise import Channels, Operations, Places
from cucim._gpu.rehearsal import compiled_together

_OPERATIONS = Operations(__file__, "partitions.cu", exact=True)
_MOST_PARTITIONS = 2**40


def best_partition(shares: np.ndarray, cuts: int) -> np.ndarray:
    """The last bin of each class but the last. Every partition is tried, as in scikit-image."""
    count, slack = math.comb(len(shares) - 1, cuts), len(shares) - 1 - cuts
    if count > _MOST_PARTITIONS:
        raise ValueError(
            f"{len(shares)} bins make {cuts + 1} classes in {count:.1e} ways, and the limit is "
            f"{_MOST_PARTITIONS:.1e}: use fewer classes, or a float image with fewer bins"
        )
    terms = np.zeros((len(shares) + 1, 2), np.float32)
    terms[1:] = shares[:, None]
    terms[2:, 1] *= np.arange(1, len(shares), dtype=np.float32)
    sums, binomials = upload(terms.cumsum(axis=0)), device_constant(_binomials(cuts, slack))
    return _search_partitions(struct(binomials, count, slack), sums, count, cuts).get()


@compiled_together
def _search_partitions(partitions: np.ndarray, sums: Array, count: int, cuts: int) -> Array:
    best = _OPERATIONS("BetweenClasses", cuts, fields=(partitions, sums)).best(Places((count,)))
    cuts_of = _OPERATIONS("CutsOf", cuts, fields=(partitions,))
    return cuts_of.map(Channels(best), dtype=np.int32, channels=cuts)


@functools.lru_cache(maxsize=8)
def _binomials(cuts: int, slack: int) -> np.ndarray:
    rows = [np.arange(slack + 1)]
    while len(rows) < cuts:
        rows.insert(0, rows[0].cumsum())
    return np.array(rows)
