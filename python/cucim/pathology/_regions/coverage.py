"""How much of each square of a slide a mask covers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def shares_covered(mask: NDArray[np.bool_], extent: Any, side: int) -> NDArray[np.float64]:
    """For squares of `side` level-0 pixels that fill the slide, which `mask` spans."""
    shares: NDArray[Any] = mask
    for length in extent[::-1]:
        step = side * len(shares) / length
        starts = np.arange(-(-length // side)) * step
        shares = means_between(shares, starts, starts + step).T
    return shares


def means_between(values: NDArray[Any], starts: NDArray[Any], ends: NDArray[Any]) -> NDArray[Any]:
    """The mean of the rows from each start to its end; rows that are cut count in part."""
    means = np.empty((len(starts), values.shape[1]))
    for mean, start, end in zip(means, starts, ends, strict=True):
        edges = np.arange(int(start), min(math.ceil(end), len(values)) + 1)
        weights = np.diff(edges.clip(start, end))
        mean[:] = weights @ values[edges[0] : edges[-1]] / weights.sum()
    return means
