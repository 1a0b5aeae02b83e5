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
from .columns import Columns, rows_among
from .formats import Provenance
from .geometry import GEOMETRY, NUCLEUS_GEOMETRY
from .objects import Objects, gather
from .predictions import ClassNames, Predictions
from .segmenting import segmented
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
    class_names: ClassNames = None,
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
        else NumPy. It returns their labels as (height, width), of NumPy, CuPy or PyTorch; or what
        InstanSeg, Cellpose or StarDist return; or a dictionary. There, ``"labels"`` or ``"cells"``
        are the objects, ``"nuclei"`` their nuclei, and ``"class"`` a map of classes, a map of
        scores for each class, or a class for each object. Any other key has a value for each
        object, in the order of the labels, and becomes a column.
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
        Each of intensity_mean, intensity_median, intensity_std, intensity_min and intensity_max
        gives a column for each channel, such as ``DAPI_mean``, and centroid_weighted gives two,
        such as ``DAPI_weighted_x``. area_um2 is the area in square micrometres, and optical_density
        gives ``haematoxylin_od`` and ``dab_od``.
    class_names
        The name of each class's number, from 0; or a mapping from numbers to names.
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
    columns = Columns.checked(properties, image.channel_names, ring, image.frame)
    tiling = tile_size, margin, class_names
    search = Search(image, segment, columns, image.mask_from(mask), *tiling, simplify)
    return search.run(output, num_workers, progress or (lambda done, total: None))


@dataclass(frozen=True)
class Search:
    image: TiledImage
    segment: Callable[[Any], Any]
    columns: Columns
    mask: Mask | None
    tile_size: int
    margin: int
    class_names: ClassNames = None
    simplify: float = 0
    skipped: list[list[int]] = field(default_factory=list)  # the corners of damaged tiles

    def __post_init__(self) -> None:
        if operator.index(self.margin) < 1 or not 0 <= self.simplify < math.inf:
            raise ValueError("the margin must be at least 1, and simplify must not be negative")

    def run(
        self, output: str | os.PathLike[str] | None, threads: int, progress: Progress
    ) -> Objects:
        image, thread, predictions = self.image, CallingThread(), Predictions(self.class_names)
        claimer = Claimer(self.margin, self.columns, predictions)
        tiles = image.tiles(self.tile_size, self.margin + self.columns.ring_margin)
        # An object that is centred in the mask may reach beyond it.
        claims = self._claims(
            claimer, image.touching(tiles, self.mask, self.margin), threads, progress
        )

        def finish() -> Objects:
            with image.on_its_device():
                batches = self._batches(ahead(claims, _TILES_AHEAD, thread), predictions)
                return gather(batches, Provenance.of(image, self.columns.channel_names), output)

        with image.on_its_device():
            return thread.serve(finish)

    def _claims(
        self, claimer: Claimer, tiles: list[Tile], threads: int, progress: Progress
    ) -> Iterator[Claim]:
        windows = self.image.read([tile.window for tile in tiles], threads)
        for done, (tile, pixels) in enumerate(zip(tiles, windows, strict=True), 1):
            if pixels is None:
                self.skipped.append(self.image.corner_of(tile))
                continue
            measured = pixels.copy() if self.columns.needs_pixels else None  # `segment` may write
            with self.image.naming(tile):
                claim = claimer.claim(tile, segmented(self.image, self.segment, pixels), measured)
            progress(done, len(tiles))
            yield claim

    def _batches(self, claims: Iterable[Claim], predictions: Predictions) -> Iterator[pa.Table]:
        """Tables with outlines. Only where there are no objects is one empty."""
        stitcher, count = Stitcher(self.image.box.right, self.columns.depths), 0
        for found, is_complete in stitcher.stitch(claims):
            keys = found.objects.keys[is_complete & self._is_in_mask(found)]
            if len(keys):
                labels = np.zeros(found.objects.keys.max() + 1, np.int64)
                labels[keys] = count + 1 + np.arange(len(keys))
                count += len(keys)
                yield self._table(found.rekeyed(labels), predictions)
        if not count:
            yield self._table(Found.nothing(self.columns.depths), Predictions(None))

    def _is_in_mask(self, found: Found) -> np.ndarray:
        if self.mask is None:
            return np.ones(len(found.outlines), bool)
        return self.mask.holds((found.objects.mean[[X, Y]].T + 0.5) * self.image.scale)

    def _table(self, found: Found, predictions: Predictions) -> pa.Table:
        keys, shapes = found.objects.keys, self.columns.shapes(found.outlines, self.image.xp)
        table = self.columns.table(found.objects, found.rings, shapes, found.traits)
        more = predictions.columns(found.traits, keys)
        if predictions.has_nuclei:
            nuclei = found.nuclei or Found.nothing(self.columns.depths)
            outlines = geometry.to_wkb(self._placed(nuclei.outlines))
            more |= self.columns.of_nuclei(nuclei.objects, keys)
            more[NUCLEUS_GEOMETRY] = outlines.take(rows_among(nuclei.objects.keys, keys))
        if taken := more.keys() & {*table.column_names, GEOMETRY}:
            raise ValueError(f"segment gives {min(taken)}, which is a column already")
        for name, values in (more | {GEOMETRY: self._placed(found.outlines)}).items():
            table = table.append_column(name, [values])
        return table

    def _placed(self, outlines: pa.Array) -> pa.Array:
        outlines = geometry.scaled(outlines, self.image.scale)
        if not self.simplify:
            return outlines
        return geometry.from_shapely(shapely.simplify(geometry.to_shapely(outlines), self.simplify))
