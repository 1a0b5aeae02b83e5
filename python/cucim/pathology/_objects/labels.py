"""Label images of one tile, as NumPy or CuPy arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, array_module, is_on_gpu, to_host
from cucim._gpu.pointwise import count_values, extremes, look_up
from cucim.core.operations.morphology import distance_transform_edt

_MOST_UNUSED_LABELS = 1 << 22


class Compacted(NamedTuple):
    """Labels as int32 that lie below `length`, and so are small enough to index tables."""

    labels: Array
    length: int
    renumbered: Array | None = None  # the originals of the labels from 1 on, if they differ

    def originals(self, labels: Array) -> Array:
        if self.renumbered is None:
            return labels
        return (self.renumbered if is_on_gpu(labels) else to_host(self.renumbered))[labels - 1]


def compacted(labels: Array) -> Compacted:
    if labels.dtype.kind not in "iu":
        raise TypeError(f"labels must be integers, not {labels.dtype}; see skimage.measure.label")
    least, greatest = (
        extremes(labels).tolist() if is_on_gpu(labels) else (labels.min(), labels.max())
    )
    if least < 0:
        raise ValueError(f"labels must not be negative, as {least} is")
    if greatest <= _MOST_UNUSED_LABELS:
        return Compacted(labels.astype(np.int32, order="C", copy=False), int(greatest) + 1)
    if greatest >= 2**63:
        raise ValueError(f"labels must be below 2**63, and one is {greatest}")
    xp = array_module(labels)
    present = xp.unique(labels[labels != 0])
    compact = xp.searchsorted(present, labels, side="right").astype(np.int32)
    return Compacted(compact, len(present) + 1, present.astype(np.int64))


def pixel_counts(labels: Array, length: int) -> NDArray[np.int64]:
    """How many pixels have each label below `length`. The background counts for none."""
    counts = np.zeros(length, np.int64)
    if not is_on_gpu(labels):
        counts += np.bincount(labels[labels != 0], minlength=length)
    elif length > 1:
        counts[1:] = count_values(labels, 1, length - 1).get()
    return counts


def only(chosen: NDArray[np.bool_], labels: Array) -> Array:
    """The labels for which `chosen` is true, with background in place of the others."""
    table = np.where(chosen, np.arange(len(chosen), dtype=np.int32), np.int32(0))
    if is_on_gpu(labels):
        return look_up(array_module(labels).asarray(table), labels)
    return table[labels]


def rings(labels: Array, owned: Array, width: float) -> Array:
    """The background within `width` of an object, labelled as its nearest pixel is in `owned`."""
    is_background = labels == 0
    if is_background.all():
        return labels
    distances, (rows, columns) = distance_transform_edt(
        is_background, return_indices=True, float64_distances=True
    )
    return owned[rows, columns] * (is_background & (distances <= width))
