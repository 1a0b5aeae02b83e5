from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, is_on_gpu, to_gpu, to_host
from cucim._gpu.dispatch import dispatch
from cucim.skimage.util import map_array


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


def _distinct(labels: Array) -> tuple[Array, Array]:
    """The sorted values, and each pixel's place among them."""
    if labels.dtype.kind not in "iu":
        raise TypeError(f"labels must be integers, not {labels.dtype}")
    if labels.size == 0:
        raise ValueError("the label image is empty")
    values = cp.unique(labels)
    if values[0] < 0:
        raise ValueError("labels must not be negative")
    return values, cp.searchsorted(values, labels)


@dispatch("label_field")
def relabel_sequential(label_field: Array, offset: int = 1) -> tuple[Array, ArrayMap, ArrayMap]:
    """The labels renumbered from `offset` on, and the maps there and back. 0 stays 0."""
    if offset <= 0:
        raise ValueError(f"the offset must be positive, not {offset}")
    old, places = _distinct(label_field)
    has_zero = int(old[0] == 0)
    last = int(offset) + old.size - has_zero - 1 if old.size > has_zero else 0
    fits = last < np.iinfo(label_field.dtype).max
    new = cp.arange(last - old.size + 1, last + 1)
    new[:has_zero] = 0
    new = new.astype(label_field.dtype if fits else np.min_scalar_type(last))
    return new[places], ArrayMap(old, new), ArrayMap(new, old)


@dispatch("s1", "s2")
def join_segmentations(s1: Array, s2: Array, return_mapping: bool = False) -> Any:
    """A label for each pair of labels that meet in a pixel, and if asked the maps back to both."""
    if s1.shape != s2.shape:
        raise ValueError(f"the segmentations have the shapes {s1.shape} and {s2.shape}")
    (first, _, to_first), (second, _, to_second) = map(relabel_sequential, (s1, s2))
    base = len(to_second)
    joined, _, to_pairs = relabel_sequential(
        first.astype(np.int64) * base + second.astype(np.int64)
    )
    labels, pairs = to_pairs.in_values, to_pairs.out_values
    dtype = np.result_type(s1.dtype, s2.dtype)
    if dtype.kind != "f" and labels.size < np.iinfo(dtype).max:
        joined, labels = joined.astype(dtype, copy=False), labels.astype(dtype)
    if not return_mapping:
        return joined
    return (
        joined,
        ArrayMap(labels, to_first[pairs // base]),
        ArrayMap(labels, to_second[pairs % base]),
    )
