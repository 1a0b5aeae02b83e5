"""The classes and values that a user's function gives its objects, as columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cucim._gpu.arrays import Array

from .segmenting import CLASS, Segmentation
from .statistics import Statistics
from .traits import Samples, Traits, counts_of, means_of

ClassNames = Sequence[str] | Mapping[int, str] | None

_SCORES, _MARK = "class_score", "given "


class Predictions:
    """The first tile that has objects settles the columns."""

    def __init__(self, class_names: ClassNames) -> None:
        is_listed = not isinstance(class_names, Mapping | None)
        self._names: Any = dict(enumerate(class_names or ())) if is_listed else class_names
        self._kinds: dict[str, pa.DataType] | None = None
        self.has_nuclei = False

    def samples(self, seen: Segmentation, owned: Array, taken: Statistics) -> Traits:
        """Of the pixels that a tile has taken."""
        if not len(taken.keys):
            return {}
        sizes = np.zeros(seen.objects.length)
        sizes[taken.keys] = taken.size
        found = Traits()
        if seen.class_map is not None and seen.class_map.ndim == 3:
            found[_SCORES] = means_of(owned, seen.class_map)
        elif seen.class_map is not None:
            found[CLASS] = counts_of(owned, seen.class_map)
        for name, values in seen.values.items():
            assert seen.present is not None
            samples = Samples(seen.present, values, sizes[seen.present])
            found[name] = samples.taken(samples.weights > 0)
        kinds = {name: _kind_of(it.values) for name, it in found.items()}
        if self._kinds is None:
            self._kinds, self.has_nuclei = kinds, seen.is_nucleus is not None
        if (kinds, seen.is_nucleus is not None) != (self._kinds, self.has_nuclei):
            raise ValueError("segment must give the same things, of the same types, for each tile")
        return {_MARK + name: it for name, it in found.items()}

    def columns(self, traits: Traits, keys: NDArray[Any]) -> dict[str, Any]:
        """For a batch that has objects."""
        columns: dict[str, Any] = {}
        for name, kind in (self._kinds or {}).items():
            samples = traits[_MARK + name]
            if samples.values.ndim == 2:
                means = samples.mean(keys)
                if name == _SCORES:
                    columns[CLASS] = pa.array(means.argmax(axis=1))
                columns |= {f"{name}-{number}": it for number, it in enumerate(means.T)}
            elif kind == pa.float64() and name != CLASS:
                columns[name] = samples.mean(keys)
            else:
                columns[name] = samples.commonest(keys).cast(kind)
        if self._names and CLASS in columns:
            columns[CLASS] = self._named(columns[CLASS])
        return columns

    def _named(self, classes: pa.Array) -> pa.Array:
        numbers = pc.unique(classes).drop_null()
        if unnamed := [it for it in numbers.to_pylist() if it not in self._names]:
            raise ValueError(f"the class {unnamed[0]} is not among those that are named")
        names = pa.array([str(self._names[it]) for it in numbers.to_pylist()], pa.string())
        return names.take(pc.index_in(classes, numbers))


def _kind_of(values: NDArray[Any]) -> pa.DataType:
    kinds = {"f": pa.float64(), "i": pa.int64(), "u": pa.int64(), "b": pa.bool_()}
    return pa.float64() if values.ndim == 2 else kinds.get(values.dtype.kind, pa.string())
