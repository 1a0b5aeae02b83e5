import math
from typing import Any

import numpy as np

from cucim._gpu import label as label_family
from cucim._gpu.arrays import Array, cp, is_on_gpu, to_gpu, to_host
from cucim._gpu.dispatch import dispatch
from cucim._gpu.geometry import coordinates
from cucim._gpu.iterate import Neighbourhood, climb_to_roots
from cucim._gpu.lattice import Footprint, as_bool, as_rows, neighbours, share
from cucim._gpu.launch import Source, cached_template, struct
from cucim._gpu.pointwise import contiguous
from cucim._gpu.rehearsal import compiled_together

_SOURCE = Source(__file__, "watershed.cu", exact=True)
_MOST_PIXELS = 2**31 - 1


@dispatch("image", "mask")
def watershed(
    image: Array,
    markers: Any = None,
    connectivity: Any = 1,
    offset: Any = None,
    mask: Array | None = None,
    compactness: float = 0,
    watershed_line: bool = False,
) -> Array:
    """Flood the image from `markers`, and give each pixel in `mask` the first label to reach it.

    `markers` is a label image, a number of markers on a grid, or None for the local minima.
    `connectivity` may be a footprint around `offset`. `compactness` adds that much height for each
    pixel of distance from the marker. Without it, `watershed_line` leaves 0 between basins.
    """
    if image.size > _MOST_PIXELS:
        raise ValueError(f"watershed takes up to {_MOST_PIXELS} pixels, not {image.size}")
    if mask is not None and mask.shape != image.shape:
        raise ValueError(f"the mask has shape {mask.shape}, and the image {image.shape}")
    mask = None if mask is None else as_bool(mask)
    steps = _footprint(connectivity, offset, image.ndim)
    markers = _marker_image(markers, image, mask, connectivity)
    if image.size == 0:
        return cp.empty(image.shape, markers.dtype)
    return _flooded(image, markers, mask, steps, float(compactness), watershed_line)


@compiled_together
def _flooded(
    image: Array,
    markers: Array,
    mask: Array | None,
    steps: Footprint,
    compactness: float,
    with_lines: bool,
) -> Array:
    basins = _Basins(as_rows(contiguous(image)), markers, steps, is_compact=compactness > 0)
    basins.place_markers(mask)
    if compactness > 0:
        basins.flood_compactly(compactness)
    else:
        basins.flood()
    out = cp.empty(image.shape, markers.dtype)
    basins.paint(out, with_lines=with_lines and not compactness > 0)
    return out


def _footprint(connectivity: Any, offset: Any, ndim: int) -> Footprint:
    if connectivity is None or np.isscalar(connectivity):
        steps = neighbours(ndim, connectivity or 1)
    else:
        steps = Footprint.of(connectivity)
    if steps.ndim != ndim:
        raise ValueError(f"the connectivity has {steps.ndim} axes, and the image {ndim}")
    if offset is not None:
        return steps._replace(centre=tuple(np.broadcast_to(to_host(offset), ndim).tolist()))
    if not all(size % 2 for size in steps.shape):
        raise ValueError(f"a connectivity of shape {steps.shape} has no centre: give an offset")
    return steps


def _marker_image(markers: Any, image: Array, mask: Array | None, connectivity: Any) -> Array:
    if markers is None:
        from cucim.skimage.morphology import local_minima

        minima = local_minima(image, connectivity=connectivity)
        hops = min(connectivity, image.ndim)
        return label_family.label(minima if mask is None else minima & mask, hops, False)[0]
    if not is_on_gpu(markers) and np.ndim(markers) == 0:
        from skimage.util import regular_grid

        covered = 1 if mask is None else int(mask.sum()) / image.size
        seeds = cp.zeros(image.shape, np.int64)
        if covered:
            grid = seeds[regular_grid(image.shape, int(markers / covered))]
            grid[...] = cp.arange(1, math.prod(grid.shape) + 1).reshape(grid.shape)
        return seeds
    markers = contiguous(to_gpu(markers))
    if markers.shape != image.shape:
        raise ValueError(f"the markers have shape {markers.shape}, and the image {image.shape}")
    if markers.dtype.kind not in "biu":
        raise TypeError(f"markers must be integers, not {markers.dtype}")
    return markers


class _Basins:
    """The stages of `watershed.cu`."""

    def __init__(self, image: Array, markers: Array, steps: Footprint, is_compact: bool) -> None:
        self._image, self._markers, self._steps = image, markers, steps
        is_narrow = np.can_cast(image.dtype, np.float32) and not is_compact
        real, key = (np.float32, np.uint32) if is_narrow else (np.float64, np.uint64)
        self._key, self._around = key, Neighbourhood(image.shape, steps)
        self._planes = [cp.empty(image.size, dtype) for dtype in (key, key, np.uint32, np.uint32)]
        self._fields, n = struct(*self._planes), image.ndim
        stages: list[tuple]
        if is_compact:
            stages = [("relax", cached_template("Compact", n, dries), n) for dries in (False, True)]
            stages += ("copy_offers", True), ("copy_offers", False)
        else:
            rules = cached_template("Spread", key, False), cached_template("Timing", key)
            stages = [*(("relax", rule, n) for rule in rules), ("choose_sources", key, n)]
        ends = ("place_markers", image.dtype, real, markers.dtype), ("paint_basins", markers.dtype)
        self._place, self._paint, *self._stages = _SOURCE.kernels(*ends, *stages)

    def place_markers(self, mask: Array | None) -> None:
        size = self._image.size
        share(self._place, size, self._image, self._markers, mask, size, self._fields)

    def flood(self) -> None:
        heights, levels, _, sources = self._planes
        find_levels, find_times, choose_sources = self._stages
        self._around.relax(find_levels, struct(levels, heights))
        self._around.relax(find_times, self._fields)
        share(choose_sources, sources.size, self._fields, self._around.fields)
        climb_to_roots(sources)

    def flood_compactly(self, compactness: float) -> None:
        size = self._image.size
        offers = cp.empty((size, 2), np.uint64)
        rule = struct(self._planes[0], offers, coordinates(self._image.shape), compactness)
        take_offers, dry, gather, scatter = self._stages
        share(gather, size, self._fields, offers, size)
        self._around.relax(take_offers, rule)
        while self._around.relax(dry, rule):
            self._around.relax(take_offers, rule)
        share(scatter, size, self._fields, offers, size)

    def paint(self, out: Array, with_lines: bool) -> None:
        lines = cp.zeros(out.size, bool) if with_lines else None
        if with_lines:
            rule = cached_template("Lines", self._key, out.dtype)
            kernel = _SOURCE.kernel("relax", rule, self._image.ndim)
            looking_ahead = Neighbourhood(self._image.shape, self._steps.mirrored())
            looking_ahead.relax(kernel, struct(self._fields, self._markers, lines))
        share(self._paint, out.size, self._markers, *self._planes[2:], lines, out.size, out)
