from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, is_on_gpu, to_gpu, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.levels import Levels
from cucim._gpu.pointwise import Operations, Places
from cucim.skimage.util import map_array

OPERATIONS = Operations(__file__, "relabel.cu")


class ArrayMap:
    """Acts as an array that holds `out_values` at the indices `in_values`, and 0 elsewhere."""

    def __init__(self, in_values: Array, out_values: Array) -> None:
        self.in_values, self.out_values = in_values, out_values

    @property
    def dtype(self) -> np.dtype:
        return self.out_values.dtype

    def __len__(self) -> int:
        return int(self.in_values.max()) + 1

    def __getitem__(self, index: Any) -> Array:
        if isinstance(index, slice):
            index = cp.arange(*index.indices(len(self)))
        index = to_gpu(index)
        index = cp.flatnonzero(index) if index.dtype == bool else index
        mapped = map_array(index.astype(np.int64).ravel(), self.in_values, self.out_values)
        return mapped.reshape(index.shape)

    __call__ = __getitem__

    def __setitem__(self, index: Any, values: Any) -> None:
        dense = self[:]
        dense[to_gpu(index) if is_on_gpu(index) else index] = to_gpu(values)
        self.in_values = cp.flatnonzero(dense)
        self.out_values = dense[self.in_values]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(to_host(self[:]), dtype)

    def __repr__(self) -> str:
        return f"ArrayMap({self.in_values!r}, {self.out_values!r})"


def _levels(labels: Array) -> tuple[Levels, bool]:
    """Also whether 0 is among them."""
    if labels.dtype.kind not in "iu":
        raise TypeError(f"labels must be integers, not {labels.dtype}")
    if labels.size == 0:
        raise ValueError("the label image is empty")
    levels = Levels(labels)
    if (least := levels.values[0].item()) < 0:
        raise ValueError("labels must not be negative")
    return levels, least == 0


def _numbers(count: int, has_zero: bool, offset: int, dtype: np.dtype) -> Array:
    """`count` labels from `offset` on, after any 0, in `dtype` if they fit it."""
    last = offset + count - has_zero - 1 if count > has_zero else 0
    dtype = dtype if last < np.iinfo(dtype).max else np.min_scalar_type(last)
    number = OPERATIONS("Renumber", fields=(np.uint64(offset), has_zero))
    return number.map(Places((count,)), dtype=dtype)


@dispatch("label_field")
def relabel_sequential(label_field: Array, offset: int = 1) -> tuple[Array, ArrayMap, ArrayMap]:
    """The labels renumbered from `offset` on, and the maps there and back. 0 stays 0."""
    if offset <= 0:
        raise ValueError(f"the offset must be positive, not {offset}")
    old, has_zero = _levels(label_field)
    new = _numbers(len(old), has_zero, int(offset), label_field.dtype)
    return old.look_up(new), ArrayMap(old.values, new), ArrayMap(new, old.values)


@dispatch("s1", "s2")
def join_segmentations(s1: Array, s2: Array, return_mapping: bool = False) -> Any:
    """A label for each pair of labels that meet in a pixel, and if asked the maps back to both."""
    if s1.shape != s2.shape:
        raise ValueError(f"the segmentations have the shapes {s1.shape} and {s2.shape}")
    (first, first_has_zero), (second, second_has_zero) = map(_levels, (s1, s2))
    pair_of = OPERATIONS("Pair", fields=(len(second),))
    ranks = (one.ranks(np.min_scalar_type(len(one))) for one in (first, second))
    pairs = Levels(pair_of.map(*ranks, dtype=np.min_scalar_type(len(first) * len(second))))
    has_zero = first_has_zero and second_has_zero and pairs.values[0].item() == 0
    dtype = np.result_type(s1.dtype, s2.dtype)
    fits = dtype.kind != "f" and len(pairs) < np.iinfo(dtype).max
    labels = _numbers(len(pairs), has_zero, 1, dtype if fits else np.dtype(np.int64))
    joined = pairs.look_up(labels)
    if not return_mapping:
        return joined
    kept = pairs.values // len(second), pairs.values % len(second)
    values = (one.values[rank] for one, rank in zip((first, second), kept, strict=True))
    return joined, *(ArrayMap(labels, one) for one in values)
