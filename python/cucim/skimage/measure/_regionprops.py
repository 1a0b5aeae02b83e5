import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, is_on_gpu, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.pointwise import contiguous

from ._properties import Column, Properties, current_name

Extras = Iterable[Callable[..., Any]] | None
_TUPLES = "bbox", "centroid", "centroid_weighted"


class RegionProperties:
    """One region. Its properties are attributes, and items too.

    The first region to be asked for a property has it computed for all. Numbers and tuples of them
    are on the host, and arrays on the GPU.
    """

    def __init__(self, properties: Properties, downloads: dict[str, Any], index: int) -> None:
        self._properties, self._downloads, self._index = properties, downloads, index

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._properties.is_extra(name):
            return self._properties.extra(name, self._index)
        name = current_name(name)
        if name not in self._downloads:
            column = self._properties[name]
            if isinstance(column, list):
                return column[self._index]
            if column.ndim > 1 and name not in _TUPLES:
                return column[..., self._index]
            self._downloads[name] = column.get()
        value = self._downloads[name][..., self._index]
        if name in ("label", "bbox"):
            value = value.tolist()
            return tuple(value) if name == "bbox" else value
        return tuple(value) if name in _TUPLES else value[()]

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._properties)

    def __dir__(self) -> list[str]:
        return list(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RegionProperties) or list(self) != list(other):
            return False
        defining = {"label", "coords", "coords_scaled", "image_intensity"}.intersection(self)
        return all(np.array_equal(to_host(self[n]), to_host(other[n]), True) for n in defining)

    def __repr__(self) -> str:
        return f"<RegionProperties: label={self.label}, bbox={self.bbox}>"


@dispatch("label_image", "intensity_image")
def regionprops(
    label_image: Array,
    intensity_image: Array | None = None,
    cache: bool = True,
    *,
    extra_properties: Extras = None,
    spacing: Any = None,
    offset: Any = None,
) -> list[RegionProperties]:
    """An object for each positive label, with scikit-image's properties as its attributes.

    `extra_properties` are functions of a region's mask, and perhaps its intensities. On the GPU,
    properties are always kept once computed, whatever `cache` is.
    """
    properties = Properties(label_image, intensity_image, spacing, offset, extra_properties)
    downloads: dict[str, Any] = {}
    return [RegionProperties(properties, downloads, index) for index in range(len(properties))]


def _table_on_host(*images: Array, to_table: bool = True, **options: Any) -> dict[str, Array]:
    from skimage import measure

    if to_table:
        return measure.regionprops_table(*images, **options)
    table = measure.regionprops_table(*images, **{**options, "separator": "\0"})
    joined = {}
    for name, group in itertools.groupby(table, lambda key: key.partition("\0")[0]):
        keys = list(group)
        shape = [int(last) + 1 for last in keys[-1].split("\0")[1:]]
        stacked = np.stack([table[key] for key in keys], axis=-1)
        joined[name] = stacked.reshape(len(stacked), *shape)
    return joined


@dispatch(
    "label_image",
    "intensity_image",
    host=_table_on_host,
    gpu_only=("batch_processing", "copy_output_to_host"),
)
def regionprops_table(
    label_image: Array,
    intensity_image: Array | None = None,
    properties: Iterable[str] = ("label", "bbox"),
    *,
    cache: bool = True,
    separator: str = "-",
    extra_properties: Extras = None,
    spacing: Any = None,
    batch_processing: bool = True,
    to_table: bool = True,
    copy_output_to_host: bool = False,
) -> dict[str, Array]:
    """The `properties` of all positive labels, as columns with a row for each label.

    With `to_table`, a vector or matrix gives a column for each element, such as "centroid-0".
    Properties whose shape depends on the region are NumPy arrays of objects. `copy_output_to_host`
    gives NumPy throughout, as pandas needs it. `cache` and `batch_processing` have no effect.
    """
    extras = list(extra_properties or ())
    measured = Properties(label_image, intensity_image, spacing, extras=extras)
    table = {}
    for name in (*properties, *(function.__name__ for function in extras)):
        column = measured[name]
        if measured.is_extra(name):
            column = _stacked(column)
        if copy_output_to_host:
            column = to_host(column)
        if isinstance(column, list):
            table[name] = np.fromiter(column, object, len(column))
        elif column.ndim == 1:
            table[name] = column
        elif to_table:
            for key, place in _elements(name, separator, column.shape[:-1]):
                table[key] = column[place]
        else:
            table[name] = column.transpose(column.ndim - 1, *range(column.ndim - 1)).copy()
    return table


@functools.lru_cache(maxsize=256)
def _elements(name: str, separator: str, shape: tuple[int, ...]) -> list[tuple[str, tuple]]:
    return [(separator.join([name, *map(str, place)]), place) for place in np.ndindex(shape)]


def _stacked(values: list[Any]) -> Column:
    """The results of an extra property as one array, if they are numbers of one shape."""
    arrays = [value if is_on_gpu(value) else np.asarray(to_host(value)) for value in values]
    if len({a.shape for a in arrays}) > 1 or any(a.dtype.kind not in "biufc" for a in arrays):
        return values
    return contiguous(cp.stack([*map(cp.asarray, arrays)], axis=-1)) if arrays else cp.empty(0)
