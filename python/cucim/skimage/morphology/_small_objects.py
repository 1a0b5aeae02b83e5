import functools
import math
import warnings
from typing import Any

import numpy as np
import skimage.morphology

from cucim._gpu.arrays import Array, deliver
from cucim._gpu.dispatch import dispatch
from cucim._gpu.label import keep_components
from cucim._gpu.lattice import as_bool
from cucim._gpu.pointwise import Operations, count_values, extremes
from cucim._gpu.rehearsal import compiled_together, download

_OPERATIONS = Operations(__file__, "small_objects.cu")
_DEFAULT_SIZE = 64


class _Deprecated:
    def __repr__(self) -> str:
        return "<DEPRECATED>"


_DEPRECATED: Any = _Deprecated()


def _largest_removed(max_size: float, old_name: str, least_kept: Any) -> float:
    if least_kept is _DEPRECATED:
        return max_size
    message = f"{old_name} is deprecated: max_size=n - 1 does what {old_name}=n does"
    warnings.warn(message, FutureWarning, stacklevel=5)
    if max_size != _DEFAULT_SIZE:
        raise ValueError(f"give max_size or {old_name}, not both")
    return max(np.ceil(float(least_kept)) - 1, 0)


def _on_host(name: str, old_name: str, ar: np.ndarray, **given: Any) -> np.ndarray:
    """scikit-image 0.26 takes the old argument for `max_size`, unlike its earlier releases."""
    sizes = given.pop("max_size", _DEFAULT_SIZE), old_name, given.pop(old_name, _DEPRECATED)
    return getattr(skimage.morphology, name)(ar, max_size=_largest_removed(*sizes), **given)


def _size_limit(image: Array, max_size: float, old_name: str, old_value: Any) -> int:
    if image.dtype.kind not in "biu":
        raise TypeError(f"the image must hold booleans or integers, not {image.dtype}")
    return math.floor(min(_largest_removed(max_size, old_name, old_value), image.size))


@dispatch("ar", host=functools.partial(_on_host, "remove_small_objects", "min_size"))
def remove_small_objects(
    ar: Array,
    min_size: int = _DEPRECATED,
    connectivity: int = 1,
    *,
    max_size: int = _DEFAULT_SIZE,
    out: Array | None = None,
) -> Array:
    """Clear the objects of up to `max_size` pixels: components if boolean, else labels.

    The older `min_size` is the smallest size that is kept.
    """
    limit = _size_limit(ar, max_size, "min_size", min_size)
    if limit == 0:
        return deliver(ar.copy(), out)
    if (ar if out is None else out).dtype == bool:
        return deliver(keep_components(ar, max(connectivity, 1), more_than=limit), out)
    kept, highest = _without_small(ar, limit)
    if highest == 1:
        warnings.warn("the image holds only one label: should it be boolean?", stacklevel=3)
    return deliver(kept, out)


@compiled_together
def _without_small(labels: Array, limit: int) -> tuple[Array, int]:
    lowest, highest = map(int, download(extremes(labels), rehearsed=0).tolist())
    if lowest < 0:
        raise ValueError("labels must not be negative")
    return keep_large_labels(labels, highest, limit), highest


def keep_large_labels(labels: Array, highest: int, limit: int) -> Array:
    """Of the labels on the GPU, from 0 to `highest`, those with more than `limit` pixels."""
    sizes = count_values(labels, 1, max(highest, 1))
    return _OPERATIONS("KeepLarge", fields=(sizes, limit)).map(labels, dtype=labels.dtype)


@dispatch("ar", host=functools.partial(_on_host, "remove_small_holes", "area_threshold"))
def remove_small_holes(
    ar: Array,
    area_threshold: int = _DEPRECATED,
    connectivity: int = 1,
    *,
    max_size: int = _DEFAULT_SIZE,
    out: Array | None = None,
) -> Array:
    """Fill the areas of background of up to `max_size` pixels. The result is boolean.

    The older `area_threshold` is the size of the smallest hole that is kept.
    """
    limit = _size_limit(ar, max_size, "area_threshold", area_threshold)
    if ar.dtype != bool:
        warnings.warn("the labels of this image are lost: the result is boolean", stacklevel=3)
    if out is not None and out.dtype != bool:
        raise TypeError(f"out must be boolean, not {out.dtype}")
    filled = keep_components(as_bool(ar), max(connectivity, 1), more_than=limit, of_background=True)
    return deliver(filled, out)
