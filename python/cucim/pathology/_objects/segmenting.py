"""What a user's function makes of a tile, in the shapes that the usual networks give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, array_module, to_host
from cucim.pathology._regions.labels import whole_numbers
from cucim.pathology._regions.slides import on_host
from cucim.pathology._regions.tiler import TiledImage

from .labels import Compacted, compacted, only, pixel_counts

CLASS = "class"

_LABELS, _CLASSES = ("labels", "cells", "masks"), (CLASS, "classes", "class_id")
_STARDIST_SHAPES = "points", "coord", "dist"  # which the outlines replace
_MOST_CLASSES = 255


@dataclass
class Segmentation:
    objects: Compacted
    is_nucleus: Array | None = None
    class_map: Array | None = None  # of numbers, or with a score for each class on a third axis
    values: dict[str, NDArray[Any]] = field(default_factory=dict)  # a row for each of `present`
    present: NDArray[np.int64] | None = None  # the compacted labels that have values


def segmented(image: TiledImage, segment: Callable[[Any], Any], pixels: Array) -> Segmentation:
    shape, parts = pixels.shape[:2], _named_parts(segment(pixels))
    planes = _planes_of(image, parts.pop("labels"), shape, "labels", most=2)
    nuclei = planes[0] if len(planes) == 2 else None
    if "nuclei" in parts:
        (nuclei,) = _planes_of(image, parts.pop("nuclei"), shape, "nuclei", most=1)
    result = Segmentation(compacted(whole_numbers(planes[-1], "what segment returned")))
    classes = parts.get(CLASS)
    if len(getattr(classes, "shape", ())) > 1:
        result.class_map = _class_map(image, parts.pop(CLASS), shape)
    if parts:
        _take_values(result, parts)
    if nuclei is not None:
        _add_nuclei(result, compacted(whole_numbers(nuclei, "what segment returned")))
    return result


def _named_parts(result: Any) -> dict[str, Any]:
    if isinstance(result, tuple | list) and result:
        labels, second = (*result, None)[:2]
        # Cellpose adds a list of flows, and InstanSeg the image, which is 4-D like its labels.
        is_flows = isinstance(second, list) and len(result) > 2
        is_image = len(getattr(labels, "shape", ())) == len(getattr(second, "shape", ())) == 4
        is_alone = all(it is None for it in result[1:])
        if is_alone or is_flows or (is_image and _is_floating(second)):
            return {"labels": labels}
        if len(result) > 2 or _is_plain_image(second, labels):
            raise ValueError(
                "it is not known what the parts of segment's tuple are; give them as a dictionary, "
                "with keys such as 'cells', 'nuclei' and 'class'"
            )
        others = second if isinstance(second, Mapping) else {CLASS: second}
        result = {**others, "labels": labels}
    if not isinstance(result, Mapping):
        return {"labels": result}
    renamed = dict.fromkeys(_LABELS, "labels") | dict.fromkeys(_CLASSES, CLASS)
    parts = {renamed.get(name, str(name)): it for name, it in result.items()}
    if len(parts) < len(result) or not parts.keys() & {"labels", "nuclei"}:
        raise ValueError(f"segment must give labels once, and classes at most once: {list(result)}")
    if "labels" not in parts:
        parts["labels"] = parts.pop("nuclei")
    return parts


def _is_plain_image(array: Any, labels: Any) -> bool:
    """It may hold classes, nuclei or cells. Only scores come as several planes of floats."""
    shape = getattr(array, "shape", ())
    has_planes = np.prod(shape) > np.prod(np.shape(labels)[-2:])
    return len(shape) > 1 and not (has_planes and _is_floating(array))


def _is_floating(array: Any) -> bool:
    return "float" in str(array.dtype)


def _planes_of(image: TiledImage, given: Any, shape: Any, name: str, most: int) -> Array:
    """Leading axes of length 1 do not matter."""
    own = tuple(getattr(given, "shape", ()))
    if own[-2:] != shape or not 0 < np.prod(own[:-2]) <= most:
        raise ValueError(
            f"segment must return {name} of shape {shape}, "
            f"not {type(given).__name__} of shape {own}"
        )
    return image.placed(given).reshape(-1, *shape)


def _class_map(image: TiledImage, given: Any, shape: tuple[int, int]) -> Array:
    classes = image.placed(given.float() if "bfloat" in str(given.dtype) else given)
    while classes.ndim > 2 and len(classes) == 1 and classes.shape[:2] != shape:
        classes = classes[0]
    if classes.ndim == 3 and classes.shape[:2] != shape:
        classes = classes.transpose(1, 2, 0)
    if classes.shape[:2] != shape or classes.ndim > 3:
        raise ValueError(f"a map of classes must have the shape {shape}, not {tuple(given.shape)}")
    if classes.ndim == 3:
        return classes
    classes = whole_numbers(classes, "the map of classes").astype(np.int32)
    if not 0 <= classes.min() <= classes.max() <= _MOST_CLASSES:
        raise ValueError(f"a map of classes must have numbers from 0 to {_MOST_CLASSES}")
    return classes


def _take_values(result: Segmentation, parts: dict[str, Any]) -> None:
    objects = result.objects
    result.present = np.flatnonzero(pixel_counts(objects.labels, objects.length))
    labels = to_host(objects.originals(result.present))
    if not len(labels):
        return
    for name, given in parts.items():
        if name in _STARDIST_SHAPES or given is None:
            continue
        if isinstance(given, Mapping):
            if lacking := set(labels.tolist()) - given.keys():
                raise ValueError(f"{name} has nothing for the label {min(lacking)}")
            result.values[name] = np.array([given[it] for it in labels.tolist()])
            continue
        values = on_host(given)
        count = len(values) if values.ndim in (1, 2) else -1
        # StarDist also lists objects that others hide.
        if count == labels[-1] or (count > labels[-1] and "points" in parts):
            values = values[labels - 1]
        elif count != len(labels):
            raise ValueError(
                f"{name} must have a value for each of the {len(labels)} objects, "
                f"and has the shape {values.shape}"
            )
        result.values[name] = values


def _add_nuclei(result: Segmentation, nuclei: Compacted) -> None:
    """One that touches no cell becomes a cell of its own."""
    cells, xp = result.objects, array_module(nuclei.labels)
    is_alone = pixel_counts(nuclei.labels * (cells.labels != 0), nuclei.length) == 0
    alone = only(is_alone, nuclei.labels)
    labels = xp.where(alone != 0, alone + np.int32(cells.length), cells.labels)
    result.objects = Compacted(labels, cells.length + nuclei.length)
    result.is_nucleus = nuclei.labels != 0
