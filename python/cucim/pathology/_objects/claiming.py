"""Which pixels each tile takes of the objects that it sees. This part works on the tile's device.

Tiles come in rows from the top. An object is small if its box is no larger than the margin, so
every tile whose core it touches sees it whole, and the first of them takes it. Of a large object
each tile takes the fragment in its core. A pixel that one tile has taken is never given again.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, array_module, to_host
from cucim.pathology._regions.frames import Box
from cucim.pathology._regions.tiler import Tile

from . import geometry, traits
from .columns import Columns
from .labels import only, pixel_counts, rings
from .outlines import trace
from .predictions import Predictions
from .segmenting import Segmentation
from .statistics import FIRST_CHANNEL, Depths, Statistics
from .traits import Traits


class Found(NamedTuple):
    """Objects, or fragments of them, in the rising order of their keys."""

    objects: Statistics
    rings: Statistics
    outlines: pa.Array
    traits: Traits
    nuclei: "Found | None" = None  # by the keys of their cells

    @classmethod
    def nothing(cls, depths: Depths) -> "Found":
        none = Statistics.zeros(depths)
        return cls(none, none, pa.array([], geometry.OUTLINES), {})

    @classmethod
    def joined(cls, parts: Sequence["Found"]) -> "Found":
        """The keys of each part must be above those of the one before."""
        nuclei = [it.nuclei for it in parts if it.nuclei]
        return cls(
            Statistics.pooled([it.objects for it in parts]),
            Statistics.pooled([it.rings for it in parts]),
            pa.concat_arrays([it.outlines for it in parts]),
            traits.joined(it.traits for it in parts),
            cls.joined(nuclei) if nuclei else None,
        )

    def rekeyed(self, table: NDArray[Any]) -> "Found":
        """With `table[key]` for each key, less those where that is 0."""
        return Found(
            self.objects.rekeyed(table),
            self.rings.rekeyed(table),
            geometry.chosen(self.outlines, table[self.objects.keys] != 0),
            traits.rekeyed(self.traits, table),
            self.nuclei and self.nuclei.rekeyed(table),
        )


class Seams(NamedTuple):
    """The labels on the lines of pixels around a tile's core."""

    above: NDArray[Any]  # as the tile sees them, from one pixel before the core to one after it
    beside: NDArray[Any]  # the same, to the left of the core
    bottom: NDArray[Any]  # as it has taken them, on the core's last row
    right: NDArray[Any]  # the same, on its last column


class Claim(NamedTuple):
    """What one tile has taken, on the host. Keys are the tile's labels."""

    core: Box
    found: Found
    is_fragment: NDArray[np.bool_]
    seams: Seams


class _Strips:
    """What earlier tiles left along their edges, for the later ones that overlap them."""

    def __init__(self) -> None:
        self._strips: list[tuple[Box, Array]] = []

    def keep(self, box: Box, values: Array, of: Box) -> None:
        """Keep the part `box` of the `values` of the box `of`."""
        self._strips.append((box, values[box.within(of)].copy()))

    def gather(self, box: Box, xp: Any, dtype: type) -> Array:
        values = xp.zeros(box.shape, dtype)
        for place, strip in self._strips:
            if all((common := place.overlap(box)).shape):
                values[common.within(box)] |= strip[common.within(place)]
        return values

    def forget_above(self, top: int) -> None:
        self._strips = [(box, strip) for box, strip in self._strips if box.bottom > top]


class Claimer:
    def __init__(self, margin: int, columns: Columns, predictions: Predictions) -> None:
        self._margin, self._columns, self._taken = margin, columns, _Strips()
        self._predictions = predictions

    def claim(self, tile: Tile, segmentation: Segmentation, pixels: Array | None) -> Claim:
        """The segmentation and the pixels are those of the tile's window."""
        self._taken.forget_above(tile.window.top)
        seen = segmentation.objects
        owned, is_fragment = self._take(tile, seen.labels, seen.length)
        corner, ring, depths = tile.window[:2], self._columns.ring, self._columns.depths

        def measured(labels: Array) -> Statistics:
            return Statistics.of(labels, pixels, corner, depths).on_host()

        none, objects = Statistics.zeros(depths), measured(owned)
        around = measured(rings(seen.labels, owned, ring)) if ring else none
        known = self._predictions.samples(segmentation, owned, objects)
        if self._columns.of_pixels.properties:
            known |= self._columns.of_pixels.samples(owned, pixels, corner, is_fragment)
        nuclei = None
        if segmentation.is_nucleus is not None:
            inside = owned * segmentation.is_nucleus
            nuclei = Found(measured(inside), none, trace(inside, corner)[1], {})
        found = Found(objects, around, trace(owned, corner)[1], known, nuclei)
        return Claim(tile.core, found, is_fragment, _seams(tile, seen.labels, owned))

    def _take(self, tile: Tile, labels: Array, length: int) -> tuple[Array, NDArray[np.bool_]]:
        """The labels on the pixels that this tile takes, and which of them are fragments."""
        core, window = tile.core.within(tile.window), tile.window
        seen = Statistics.of(labels, None, (0, 0), Depths(limits=FIRST_CHANNEL)).on_host()
        is_small, in_window = np.zeros(length, bool), np.zeros(length, np.int64)
        is_small[seen.keys] = seen.sides.max(axis=0) <= self._margin
        in_window[seen.keys], in_core = seen.size, pixel_counts(labels[core], length)
        offered = only(is_small, labels)
        offered[core] = labels[core]
        taken = self._taken.gather(window, array_module(labels), bool)
        contested = pixel_counts(offered * taken, length)
        is_new = (in_core > 0) & (2 * contested <= np.where(is_small, in_window, in_core))
        owned = only(is_new, offered) * ~taken

        is_owned, last = owned != 0, tile.core.grown(-self._margin)  # later tiles take no more
        for strip in window._replace(top=last.bottom), window._replace(left=last.right):
            self._taken.keep(strip.overlap(window), is_owned, window)
        return owned, is_new & ~is_small & (in_core < in_window)


def _seams(tile: Tile, labels: Array, owned: Array) -> Seams:
    core, window = tile

    def line(image: Array, box: Box) -> NDArray[Any]:
        values, common = np.zeros(box.shape, np.int32), box.overlap(window)
        if all(common.shape):
            values[common.within(box)] = to_host(image[common.within(window)])
        return values.ravel()

    return Seams(
        line(labels, Box(core.top - 1, core.left - 1, core.top, core.right + 1)),
        line(labels, core._replace(left=core.left - 1, right=core.left)),
        line(owned, core._replace(top=core.bottom - 1)),
        line(owned, core._replace(left=core.right - 1)),
    )
