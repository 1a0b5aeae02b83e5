import bisect
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, deliver, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.distance import distance_transform
from cucim._gpu.geometry import aligned_run, coordinates
from cucim._gpu.lattice import as_rows, share
from cucim._gpu.launch import Source, ceil_div
from cucim._gpu.pointwise import Places, contiguous
from cucim._gpu.warp import Map, warp
from cucim.skimage._shared.sample_types import as_float

from ._relabel import OPERATIONS

_SOURCE = Source(__file__, "boundaries.cu")
_THREADS = _SOURCE.constant("kThreads")
_ROWS_PER_THREAD = _SOURCE.constant("kRowsPerThread")
_GROWN_ROWS = _SOURCE.constant("kGrownRows")
_SIDES = {"thick": "Side::both", "inner": "Side::inner", "outer": "Side::outer"}
_REACHES = 2, 4, 8, 15  # compiled; each serves the distances up to it


@dispatch("label_img")
def find_boundaries(
    label_img: Array, connectivity: int = 1, mode: str = "thick", background: int = 0
) -> Array:
    """The pixels that have a neighbour with another label.

    "inner" leaves out the `background`, and "outer" the objects except where they touch others.
    "subpixel" marks the points between pixels, on a grid twice as fine.
    """
    labels = as_rows(contiguous(label_img))
    lattice, n = coordinates(labels.shape), labels.ndim
    if mode == "subpixel":
        out = cp.empty([max(2 * size - 1, 0) for size in label_img.shape], bool)
        kernel = _SOURCE.kernel("mark_between", labels.dtype, n)
        share(kernel, out.size, labels, lattice, coordinates(as_rows(out).shape), out)
        return out
    if mode not in _SIDES:
        raise ValueError(f"mode must be 'thick', 'inner', 'outer' or 'subpixel', not {mode!r}")
    out = cp.ndarray(label_img.shape, bool)
    *planes, height, width = labels.shape
    run = aligned_run(labels, labels.itemsize) if n == 2 else 1  # a volume's would compile slowly
    strips = *planes, ceil_div(height, _ROWS_PER_THREAD), width // run
    hops = min(max(connectivity, 1), n)
    kernel = _SOURCE.kernel("mark_boundaries", labels.dtype, n, hops, _SIDES[mode], run)
    share(kernel, math.prod(strips), labels, lattice, coordinates(strips), float(background), out)
    return out


def _mark_on_host(*images: Array, order: int = 3, **options: Any) -> Array:
    from skimage.segmentation import mark_boundaries

    if order != 3 and options.get("mode") == "subpixel":
        raise NotImplementedError("only the GPU enlarges the image with an order other than 3")
    return mark_boundaries(*images, **options)


@dispatch("image", "label_img", host=_mark_on_host)
def mark_boundaries(
    image: Array,
    label_img: Array,
    color: Sequence[float] = (1, 1, 0),
    outline_color: Sequence[float] | None = None,
    mode: str = "outer",
    background_label: int = 0,
    *,
    order: int = 3,
) -> Array:
    """A float RGB picture of the image, with the labels' boundaries in `color`.

    In mode "subpixel" the picture is enlarged with splines of `order`.
    """
    from cucim.skimage.color import gray2rgb
    from cucim.skimage.morphology import dilation

    if label_img.ndim != 2 or image.shape[:2] != label_img.shape:
        raise ValueError(f"the labels have shape {label_img.shape}, and the image {image.shape}")
    picture = as_float(image, False)
    picture = gray2rgb(picture) if picture.ndim == 2 else picture
    lines = find_boundaries(label_img, mode=mode, background=background_label)
    if mode == "subpixel":
        halving = Map.homography(np.diag([0.5, 0.5, 1]), np.float64)
        options: Any = {
            "order": order,
            "mode": "mirror",
            "cval": 0,
            "clip": False,
            "to_unit": False,
        }
        picture = warp(picture, halving, lines.shape, picture.dtype, **options)

    def painted(where: Array, paint: Sequence[float]) -> Array:
        return cp.where(
            where[..., None], cp.asarray(np.array(to_host(paint), picture.dtype)), picture
        )

    if outline_color is not None:
        picture = painted(dilation(lines, np.ones((3, 3), bool)), outline_color)
    return painted(lines, color)


@dispatch("label_image")
def expand_labels(label_image: Array, distance: float = 1, spacing: Any = 1) -> Array:
    """Give each pixel of the background the nearest label, if one is within `distance`."""
    labels, out = contiguous(label_image), cp.ndarray(label_image.shape, label_image.dtype)
    if labels.size == 0:
        return out
    if labels.ndim == 2 and np.isscalar(spacing) and spacing == 1 and 0 <= distance <= _REACHES[-1]:
        reach = _REACHES[bisect.bisect_left(_REACHES, int(distance))]
        limit = bisect.bisect_right(range(reach * (reach + 2) + 1), distance, key=math.sqrt) - 1
        height, width = labels.shape
        tiles = ceil_div(height, _GROWN_ROWS) * ceil_div(width, _THREADS - 2 * reach)
        kernel = _SOURCE.kernel("grow_labels", labels.dtype, reach)
        kernel(tiles, _THREADS, labels, height, width, np.uint32(limit), out)
        return out
    nearest = cp.empty(labels.shape), cp.empty((labels.ndim, *labels.shape), np.int32)
    distance_transform(labels == 0, to_host(spacing), *nearest)
    kernel = _SOURCE.kernel("take_nearest", labels.dtype, labels.ndim)
    share(kernel, out.size, labels, coordinates(labels.shape), *nearest, float(distance), out)
    return out


@dispatch("labels", "mask")
def clear_border(
    labels: Array,
    buffer_size: int = 0,
    bgval: float = 0,
    mask: Array | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """Put `bgval` in the areas that come within `buffer_size` of the edge, or that leave `mask`."""
    from cucim.skimage.measure import label

    if mask is None:
        if buffer_size >= min(labels.shape):
            raise ValueError(f"a buffer of {buffer_size} is too wide for shape {labels.shape}")
    elif mask.dtype != bool:
        raise TypeError(f"the mask must be boolean, not {mask.dtype}")
    elif mask.shape != labels.shape:
        raise ValueError(f"the mask has shape {mask.shape}, and the labels {labels.shape}")
    areas, count = label(labels, return_num=True)
    fields = coordinates(labels.shape), int(buffer_size) + 1 if mask is None else 0
    inputs = Places(labels.shape), areas, *([] if mask is None else [mask])
    contacts = OPERATIONS("AreaAtBorder", labels.ndim, fields=fields).count(*inputs, bins=count + 1)
    clear = OPERATIONS("ClearAreas", labels.dtype, fields=(contacts, labels.dtype.type(bgval)))
    return deliver(clear.map(areas, labels, dtype=labels.dtype), out)
