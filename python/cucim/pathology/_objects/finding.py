"""Finding the objects of a whole slide, with any function that segments one tile."""

import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from cucim._pipeline import CallingThread, ahead
from cucim._slides.devices import Device
from cucim.pathology._regions.tiler import Channels, Picture, Tile

from . import geometry
from .claiming import Claim, Claimer, Found
from .columns import Columns
from .files import GEOMETRY, Frame
from .labels import compacted
from .result import Objects, gather
from .statistics import FIRST_CHANNEL
from .stitching import Stitcher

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
        As in `patch_grid`. Tiles outside it are skipped, and so are objects centred outside.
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
    picture = Picture(slide, device, mpp, slide_mpp, channels, mpp_tolerance)
    columns = Columns.checked(properties, picture.channel_names, ring, picture.scale)
    if operator.index(margin) < 1 or not 0 <= simplify < math.inf:
        raise ValueError("the margin must be at least 1, and simplify must not be negative")
    mask = picture.mask_from(mask, tile_size)
    tiles = picture.tiles(tile_size, margin + columns.ring_margin, mask)
    search, thread = _Search(picture, segment, columns, mask, simplify), CallingThread()
    claims = search.claims(tiles, margin, num_workers, progress or (lambda done, total: None))

    def finish() -> Objects:
        with picture.on_its_device():
            batches = search.batches(ahead(claims, _TILES_AHEAD, thread))
            return gather(batches, Frame.of(picture), output)

    with picture.on_its_device():
        return thread.serve(finish)


@dataclass(frozen=True)
class _Search:
    picture: Picture
    segment: Callable[[Any], Any]
    columns: Columns
    mask: np.ndarray | None
    simplify: float

    def claims(
        self, tiles: list[Tile], margin: int, threads: int, progress: Callable[[int, int], object]
    ) -> Iterator[Claim]:
        claimer = Claimer(margin, self.columns)
        windows = self.picture.read([tile.window for tile in tiles], threads)
        for done, (tile, pixels) in enumerate(zip(tiles, windows, strict=True), 1):
            measured = pixels.copy() if self.columns.needs_pixels else None  # `segment` may write
            with self.picture.naming(tile):
                labels = compacted(self.picture.labels_from(self.segment, pixels))
            claim = claimer.claim(tile, labels, measured)
            progress(done, len(tiles))
            yield claim

    def batches(self, claims: Iterable[Claim]) -> Iterator[pa.Table]:
        """Tables with outlines, which may be empty. There is at least one."""
        stitcher, count = Stitcher(self.picture.box.right, self.columns.depths), 0
        for found, is_complete in stitcher.stitch(claims):
            table = self._table(found, is_complete & self._is_in_mask(found), count + 1)
            count += len(table)
            yield table

    def _is_in_mask(self, found: Found) -> np.ndarray:
        if self.mask is None:
            return np.ones(len(found.outlines), bool)
        centres = (found.objects.mean[:FIRST_CHANNEL].T + 0.5) / self.picture.box.shape
        return self.mask[*(centres * self.mask.shape).astype(int).T]

    def _table(self, found: Found, is_wanted: np.ndarray, first_label: int) -> pa.Table:
        keys = found.objects.keys[is_wanted]
        labels = np.zeros(found.objects.keys.max(initial=0) + 1, np.int64)
        labels[keys] = first_label + np.arange(len(keys))
        objects, rings, outlines = found.rekeyed(labels)
        table = self.columns.table(objects, rings, self.columns.shapes(outlines, self.picture.xp))
        outlines = geometry.scaled(outlines, self.picture.scale)
        if self.simplify:
            shapes = shapely.simplify(geometry.to_shapely(outlines), self.simplify)
            outlines = geometry.from_shapely(shapes)
        return table.append_column(GEOMETRY, [outlines])
