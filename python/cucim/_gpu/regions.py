"""The regions family: measures of all labels of an image at once."""

import functools
import math
from typing import Any

import numpy as np

from .arrays import Array, cp
from .geometry import coordinates
from .lattice import share
from .launch import NO_FIELDS, Kernel, Source, cached_template, ceil_div, struct
from .pointwise import contiguous
from .scan import Scan, scan_kernels

_SOURCE = Source(__file__, "regions.cu", exact=True)
_TEAM = _SOURCE.constant("kTeam")
_PIXELS_PER_THREAD = _SOURCE.constant("kPixelsPerThread")
_REGION_BITS = _SOURCE.constant("kRegionBits")
_START = _SOURCE.constant("Field::kStart")
# Room for one label to so many pixels, within these limits, usually saves a pass over the image.
_PIXELS_PER_LABEL, _LEAST_ROOM, _MOST_ROOM = 32, 2**11, 2**18
_MOST_LABELS = 2**_REGION_BITS - 1
_FEW_THREADS = 64  # a block holds its place until its slowest team is done
_LONGEST_AXIS = 2**31 - 1


def region_kernels(dtype: np.dtype, ndim: int, measures: tuple[str, ...]) -> tuple[Kernel, ...]:
    """Those that find the regions of such an image, and those that take these measures."""
    scan = scan_kernels(cached_template("PresentLabels", ndim))
    measuring = (("measure_regions", name, dtype, ndim) for name in measures)
    return _SOURCE.kernels(("find_boxes", dtype, ndim), *scan, *measuring)


class Regions:
    """The positive labels of an image of 2 or 3 axes. Results have the regions as their last axis.

    `expected` measures compile alongside, which shortens a first call.
    """

    def __init__(self, image: Array, expected: tuple[str, ...] = ()) -> None:
        if max(image.shape) > _LONGEST_AXIS:
            raise ValueError(f"regions are measured on axes of up to {_LONGEST_AXIS} pixels")
        self.image, self.ndim = contiguous(image), image.ndim
        self._lattice = coordinates(image.shape)
        items = cached_template("PresentLabels", self.ndim)
        find, *_ = region_kernels(image.dtype, self.ndim, expected)
        capacity = min(max(image.size // _PIXELS_PER_LABEL, _LEAST_ROOM), _MOST_ROOM)
        *rows, width = image.shape
        groups = *rows, ceil_div(width, _PIXELS_PER_THREAD)
        while True:
            boxes = cp.zeros(capacity * (1 + self.ndim), np.uint64)
            share(find, math.prod(groups), self.image, coordinates(groups), width, boxes, capacity)
            scan = Scan(_SOURCE, items, struct(boxes, None, 0, None), capacity)
            if scan.total < 2**63:
                break
            capacity = int(boxes[0]) + 1
            if capacity > _MOST_LABELS:
                raise ValueError(
                    f"labels must be below {_MOST_LABELS}, and one is {capacity - 1}: "
                    "see segmentation.relabel_sequential"
                )
        self._chunks, self.count = divmod(scan.total, 2**_REGION_BITS)
        self._table = cp.ndarray((_START + 2 * self.ndim, self.count), np.int64)
        self._owners = cp.ndarray(self._chunks, np.uint32)
        self.fields = struct(self._table, self.count)
        scan.place(struct(boxes, self.fields, self._owners))

    @property
    def labels(self) -> Array:
        return self._table[0]

    @property
    def pixels(self) -> Array:
        return self._table[1]

    @property
    def boxes(self) -> Array:
        """The start on each axis, and then the stop on each."""
        return self._table[_START:]

    def measure(
        self, name: str, fields: np.ndarray, terms: int, rows: tuple[int, ...], channels: int = 1
    ) -> Array:
        """The results of a struct of `regions.cu`, of shape (*rows, regions)."""
        results = cp.ndarray((*rows, self.count), np.float64)
        partials = cp.ndarray(self._chunks * channels * terms, np.float64)
        layout = self._lattice, self.fields, self._owners, self._chunks, channels
        kernel = _SOURCE.kernel("measure_regions", name, self.image.dtype, self.ndim)
        kernel.over(
            self._chunks * _TEAM,
            fields,
            self.image,
            *layout,
            partials,
            results,
            threads=_FEW_THREADS,
        )
        return results

    def shape(self, spacing: tuple[float, ...]) -> Array:
        """What follows from moments up to the second order; `shape_rows` tells where it is."""
        n = self.ndim
        rows = (4 + n * (3 + n) + (4 if n == 2 else 2),)
        return self.measure(cached_template("Shape", n), struct(*spacing), n * (n + 3) // 2, rows)

    def of_values(self, name: str, values: Array, *more: Any, terms: tuple[int, ...] = ()) -> Array:
        """A measure of the contiguous `values`, for each channel if they have a further axis."""
        channels = values.shape[self.ndim :]
        name = cached_template(name, values.dtype, *([self.ndim] if name == "Moments" else []))
        sizes = math.prod(terms), (*terms, *channels), math.prod(channels)
        return self.measure(name, struct(values, *more), *sizes)

    def moments(self, values: Array | None, centres: Array | None, spacing: tuple) -> Array:
        """Of powers 0 to 3 along each axis, about `centres` or else the corner of each box."""
        terms = (4,) * self.ndim
        if values is not None:
            return self.of_values("Moments", values, centres, *spacing, terms=terms)
        name = cached_template("Moments", np.float64, self.ndim)
        return self.measure(name, struct(None, centres, *spacing), 4**self.ndim, terms)

    def sum_of_patterns(self, rule: str, variant: bool) -> Array:
        """Of a rule of `patterns.cuh`."""
        name = cached_template("OfPatterns", cached_template(rule, variant))
        return self.measure(name, NO_FIELDS, 1, ())


@functools.cache
def shape_rows(ndim: int) -> dict[str, tuple[int, tuple[int, ...]]]:
    """The first row and the shape of each property in the result of `Regions.shape`."""
    shapes: dict[str, tuple[int, ...]] = {
        **dict.fromkeys(("area", "area_bbox", "extent", "equivalent_diameter_area"), ()),
        **dict.fromkeys(("centroid", "centroid_local"), (ndim,)),
        "inertia_tensor": (ndim, ndim),
        "inertia_tensor_eigvals": (ndim,),
        **dict.fromkeys(("axis_major_length", "axis_minor_length"), ()),
        **dict.fromkeys(("eccentricity", "orientation") if ndim == 2 else (), ()),
    }
    firsts = np.cumsum([0, *map(math.prod, shapes.values())]).tolist()
    return {
        name: (first, shape) for (name, shape), first in zip(shapes.items(), firsts, strict=False)
    }
