"""What is known of objects besides their statistics, in a form that survives the seams.

Each piece of an object gives weighted samples. Its value is their mean, median or commonest.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, array_module, to_host

from .statistics import FIRST_CHANNEL, Depths, Statistics


class Samples(NamedTuple):
    keys: NDArray[np.int64]
    values: NDArray[Any]  # a row for each
    weights: NDArray[Any]

    def taken(self, rows: NDArray[Any]) -> "Samples":
        return Samples(self.keys[rows], self.values[rows], self.weights[rows])

    def mean(self, keys: NDArray[Any]) -> NDArray[np.float64]:
        """For each of `keys`, which rise. It is NaN for one that has no samples."""
        own = self.taken(np.isin(self.keys, keys))
        rows = np.searchsorted(keys, own.keys)
        columns = own.values.reshape(len(rows), math.prod(self.values.shape[1:]))
        sums = [np.bincount(rows, own.weights * it, len(keys)) for it in columns.T]
        with np.errstate(invalid="ignore"):
            means = np.stack(sums, axis=1) / np.bincount(rows, own.weights, len(keys))[:, None]
        return means.reshape(len(keys), *self.values.shape[1:])

    def commonest(self, keys: NDArray[Any]) -> pa.Array:
        """The lowest, where several are. It is null for a key that has no samples."""
        kinds, codes = np.unique(self.values, return_inverse=True)
        pairs, pair_of = np.unique(self.keys * max(len(kinds), 1) + codes, return_inverse=True)
        owners, codes = np.divmod(pairs, max(len(kinds), 1))
        order = np.lexsort((-np.bincount(pair_of, self.weights), owners))
        firsts = np.searchsorted(owners[order], keys)
        winners = pa.array(kinds.tolist()).take(codes[order])
        return winners.take(pa.array(firsts, mask=~np.isin(keys, owners)))

    def median(self, keys: NDArray[Any]) -> NDArray[np.float64]:
        """Weights count pixels, and each of `keys` has some."""
        own = self.taken(np.lexsort((self.values, self.keys)))
        ends = np.cumsum(own.weights)
        before, through = (
            np.append(0, ends)[np.searchsorted(own.keys, keys, it)] for it in ("left", "right")
        )
        middles = (before + (through - before - n) // 2 for n in (0, 1))
        low, high = (own.values[np.searchsorted(ends, it, "right")] for it in middles)
        return (low.astype(float) + high) / 2


Traits = dict[str, Samples]


def rekeyed(traits: Traits, table: NDArray[Any]) -> Traits:
    """With `table[key]` for each key, less the samples where that is 0."""
    renamed = {name: it._replace(keys=table[it.keys]) for name, it in traits.items()}
    return {name: it.taken(it.keys != 0) for name, it in renamed.items()}


def joined(parts: Iterable[Traits]) -> Traits:
    by_name: dict[str, list[Samples]] = {}
    for part in parts:
        for name, samples in part.items():
            by_name.setdefault(name, []).append(samples)
    return {
        name: Samples(*map(np.concatenate, zip(*it, strict=True))) for name, it in by_name.items()
    }


def means_of(labels: Array, pixels: Array) -> Samples:
    """Of each channel of (height, width, channels), over each label."""
    found = Statistics.of(labels, pixels, (0, 0), Depths(FIRST_CHANNEL + pixels.shape[2])).on_host()
    return Samples(found.keys, found.mean[FIRST_CHANNEL:].T, found.size)


def counts_of(labels: Array, values: Array) -> Samples:
    """How many pixels of each label have each value."""
    xp, is_inside = array_module(labels), labels != 0
    if not is_inside.any():
        return Samples(np.zeros(0, np.int64), np.zeros(0, values.dtype), np.zeros(0, np.int64))
    kinds, codes = xp.unique(values[is_inside], return_inverse=True)
    pairs = labels[is_inside].astype(np.int64) * len(kinds) + codes
    pairs, counts = map(to_host, xp.unique(pairs, return_counts=True))
    return Samples(pairs // len(kinds), to_host(kinds)[pairs % len(kinds)], counts)


def for_medians(labels: Array, values: Array, is_piece: NDArray[np.bool_]) -> Samples:
    """An object that is whole needs only its median, and a piece of one all its values."""
    xp = array_module(labels)
    in_piece = xp.asarray(is_piece)[labels]
    pieces, in_whole = counts_of(labels * in_piece, values), (labels != 0) & ~in_piece
    owners, own = labels[in_whole], values[in_whole].astype(np.float64)
    if not len(owners):
        return pieces._replace(values=pieces.values.astype(float))
    own = own[xp.lexsort(xp.stack([own, owners.astype(np.float64)]))]
    keys, counts = xp.unique(owners, return_counts=True)
    starts = xp.cumsum(counts) - counts
    medians = (own[starts + counts // 2] + own[starts + (counts - 1) // 2]) / 2
    whole = Samples(to_host(keys).astype(np.int64), to_host(medians), to_host(counts))
    return joined([{"": whole}, {"": pieces}])[""]
