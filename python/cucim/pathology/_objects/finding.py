"""Finding the objects of a whole slide, with any function that segments one tile."""

import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from cucim._pipeline import CallingThread, ahead
from cucim._slides.devices import Device
from cucim.pathology._regions.frames import Sampling
from cucim.pathology._regions.masks import Mask
from cucim.pathology._regions.tiler import Channels, Tile, TiledImage, gpu_for_arrays

from . import geometry
from .claiming import Claim, Claimer, Found
from .columns import Columns
from .formats import Provenance
from .geometry import GEOMETRY
from .labels import compacted
from .objects import Objects, gather
from .segmenting import labels_from
from .statistics import X, Y
from .stitching import Stitcher

Progress = Callable[[int, int], object]

_TILES_AHEAD = 2  # of the thread that joins and writes their objects


def find_objects(
    slide: Any,
    segment: Callable[[Any], Any],
    *,
    tile_size: int = 2048,
    margin: int = 64,
    mask: Any = None,
    mpp: float | None = None,
    slide_mpp: float | None = None,
    mpp_tolerance: float = 0.05,
    channels: Channels = None,
    properties: Iterable[str] = (),
    ring: float = 0,
    simplify: float = 0,
    output: str | os.PathLike[str] | None = None,
    device: Device | str = "auto",
    num_workers: int = 0,
    progress: Callable[[int, int], object] | None = None,
) -> Objects:
    """Segment a whole slide tile by tile, and give each object once, with its outline.

    An object that fits in the margin is taken whole from the first tile that it touches, and larger
    ones are joined across tiles. No two objects overlap. This needs the extra ``objects``.

    Parameters
    ----------
    slide
        A slide, its path, or an array of (height, width) or (height, width, channels).
    segment
        Takes the pixels of a tile and its margins as (height, width, channels): CuPy on a GPU, and
        else NumPy. It returns their labels as (height, width), of NumPy, CuPy or PyTorch.
    tile_size, margin
        In the pixels that `segment` sees. Make the margin wider than a usual object.
    mask
        As in `patch_grid`. An object counts if its centre lies in it.
    mpp, slide_mpp, mpp_tolerance
        The pixel size at which `segment` sees the slide, and level 0's if the file does not say.
        A level within the share `mpp_tolerance` of `mpp` is used as it is.
    channels
        The channels that `segment` sees and that are measured, by name or by number.
    properties
        Further columns, by the names of `regionprops_table`: area_bbox, area_convex, area_filled,
        axis_major_length, axis_minor_length, bbox, eccentricity, equivalent_diameter_area,
        euler_number, extent, feret_diameter_max, moments_hu, orientation, perimeter,
        perimeter_crofton and solidity.
        Each of intensity_mean, intensity_std, intensity_min and intensity_max gives a column for
        each channel, such as ``DAPI_mean``.
    ring
        Also measure the intensities over the background within so many pixels of each object, in
        columns such as ``DAPI_ring_mean``. A pixel counts for the nearest object alone.
    simplify
        How many level-0 pixels an outline may move, to have fewer vertices. Simplified outlines of
        neighbours may overlap.
    output
        A file to write as the objects are found, so that they need no memory. See `Objects.save`.
    device
        ``"cpu"``, ``"cuda"``, ``"cuda:N"``, or ``"auto"`` for a GPU if CuPy finds one.
    num_workers
        The threads that read the slide; with 0, as many as help.
    progress
        Called after each tile, with the number that are done and the number of all.

    Returns
    -------
    `Objects`, whose positions, lengths and areas are in level-0 pixels.

    Examples
    --------
    >>> import numpy as np
    >>> from cucim.pathology import find_objects
    >>> from cucim.skimage.measure import label
    >>> stripes = np.tile([1, 0, 0], (10, 4))
    >>> objects = find_objects(stripes, lambda tile: label(tile[..., 0]), tile_size=4, margin=2)
    >>> objects.table["area"].to_pylist()
    [10.0, 10.0, 10.0, 10.0]
    """
    sampling = Sampling(mpp, slide_mpp, mpp_tolerance)
    image = TiledImage(slide, gpu_for_arrays(device), sampling, channels)
    image.check_takes_all_markers()
    columns = Columns.checked(properties, image.channel_names, ring, image.scale)
    search = Search(image, segment, columns, image.mask_from(mask), tile_size, margin, simplify)
    return search.run(output, num_workers, progress or (lambda done, total: None))


@dataclass(frozen=True)
class Search:
    image: TiledImage
    segment: Callable[[Any], Any]
    columns: Columns
    mask: Mask | None
    tile_size: int
    margin: int
    simplify: float = 0
    skipped: list[list[int]] = field(default_factory=list)  # the corners of damaged tiles

    def __post_init__(self) -> None:
        if operator.index(self.margin) < 1 or not 0 <= self.simplify < math.inf:
            raise ValueError("the margin must be at least 1, and simplify must not be negative")

    def run(
        self, output: str | os.PathLike[str] | None, threads: int, progress: Progress
    ) -> Objects:
        image, thread = self.image, CallingThread()
        tiles = image.tiles(self.tile_size, self.margin + self.columns.ring_margin)
        # An object that is centred in the mask may reach beyond it.
        claims = self._claims(image.touching(tiles, self.mask, self.margin), threads, progress)

        def finish() -> Objects:
            with image.on_its_device():
                batches = self._batches(ahead(claims, _TILES_AHEAD, thread))
                return gather(batches, Provenance.of(image), output)

        with image.on_its_device():
            return thread.serve(finish)

    def _claims(self, tiles: list[Tile], threads: int, progress: Progress) -> Iterator[Claim]:
        claimer = Claimer(self.margin, self.columns)
        windows = self.image.read([tile.window for tile in tiles], threads)
        for done, (tile, pixels) in enumerate(zip(tiles, windows, strict=True), 1):
            if pixels is None:
                self.skipped.append(self.image.corner_of(tile))
                continue
            measured = pixels.copy() if self.columns.needs_pixels else None  # `segment` may write
            with self.image.naming(tile):
                labels = compacted(labels_from(self.image, self.segment, pixels))
            claim = claimer.claim(tile, labels, measured)
            progress(done, len(tiles))
            yield claim

    def _batches(self, claims: Iterable[Claim]) -> Iterator[pa.Table]:
        """Tables with outlines, which may be empty. There is at least one."""
        stitcher, count = Stitcher(self.image.box.right, self.columns.depths), 0
        for found, is_complete in stitcher.stitch(claims):
            table = self._table(found, is_complete & self._is_in_mask(found), count + 1)
            count += len(table)
            yield table

    def _is_in_mask(self, found: Found) -> np.ndarray:
        if self.mask is None:
            return np.ones(len(found.outlines), bool)
        return self.mask.holds((found.objects.mean[[X, Y]].T + 0.5) * self.image.scale)

    def _table(self, found: Found, is_wanted: np.ndarray, first_label: int) -> pa.Table:
        keys = found.objects.keys[is_wanted]
        labels = np.zeros(found.objects.keys.max(initial=0) + 1, np.int64)
        labels[keys] = first_label + np.arange(len(keys))
        objects, rings, outlines = found.rekeyed(labels)
        table = self.columns.table(objects, rings, self.columns.shapes(outlines, self.image.xp))
        outlines = geometry.scaled(outlines, self.image.scale)
        if self.simplify:
            shapes = shapely.simplify(geometry.to_shapely(outlines), self.simplify)
            outlines = geometry.from_shapely(shapes)
        return table.append_column(GEOMETRY, [outlines])
