"""Measuring the objects of an existing label image."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cucim._slides.devices import Device
from cucim._slides.kinds import Kind
from cucim._slides.reader import SlideReader
from cucim.pathology._door import as_slide, is_slide_like
from cucim.pathology._regions.labels import open_labels, whole_numbers
from cucim.pathology._regions.tiler import Channels, Tile, TiledImage, gpu_for_arrays

from . import geometry
from .columns import Columns
from .labels import compacted, pixel_counts, rings
from .outlines import trace
from .shapes import Shapes, blank_shapes
from .statistics import Statistics


def measure_objects(
    labels: Any,
    image: Any = None,
    *,
    properties: Iterable[str] | None = None,
    ring: float = 0,
    channels: Channels = None,
    tile_size: int = 2048,
    device: Device | str = "auto",
) -> pa.Table:
    """A table with a row for each label of a whole slide, and a column for each marker.

    The images are read tile by tile, so they may be of any size. The values are those that
    `regionprops_table` would give for the whole. This needs the extra ``objects``.

    Parameters
    ----------
    labels
        A label image in which 0 is the background: a slide, its path, a PNG file, or an array.
        It may have a palette, whole numbers as floats, or a colour for each label.
    image
        An image of the same size with any channels, likewise. Without it, shapes are measured.
        Unless it is RGB, each of its pages, focal planes or time points is measured.
    properties, ring, channels, tile_size, device
        As in `find_objects`. With an image, the default property is ``"intensity_mean"``.

    Returns
    -------
    An Arrow table, in the order of the labels, with the columns that `find_objects` describes.

    Examples
    --------
    >>> import numpy as np
    >>> from cucim.pathology import measure_objects
    >>> measure_objects(np.array([[0, 7, 7]]), np.array([[1, 2, 4]])).to_pylist()
    [{'label': 7, 'x': 1.5, 'y': 0.0, 'area': 2.0, 'channel0_mean': 3.0}]
    """
    labels = open_labels(labels)
    cells = TiledImage(
        labels, gpu_for_arrays(device), channels=0 if isinstance(labels, SlideReader) else None
    )
    if is_slide_like(image):
        slide = as_slide(image)
        image = slide if slide.described.kind is Kind.RGB else slide.with_planes_as_channels()
    markers = None if image is None else TiledImage(image, cells.gpu, channels=channels)
    if properties is None:
        properties = ["intensity_mean"] if markers else []
    columns = Columns.checked(properties, markers.channel_names if markers else (), ring, (1, 1))
    _check(cells, markers, columns)

    with cells.on_its_device():
        tiles = cells.tiles(tile_size, columns.ring_margin)
        objects, around = _statistics(cells, markers, tiles, columns)
        shapes = _shapes(cells, tiles, objects, columns) if columns.of_outlines else {}
    return columns.table(objects, around, shapes)


def _statistics(
    cells: TiledImage, markers: TiledImage | None, tiles: list[Tile], columns: Columns
) -> tuple[Statistics, Statistics]:
    """Of the objects, and of their rings. They stay on the device until all tiles are done."""
    windows, depths = [tile.window for tile in tiles], columns.depths
    all_pixels = markers.read(windows) if markers and columns.needs_pixels else [None] * len(tiles)
    objects, around = ([Statistics.zeros(depths, 0, cells.xp)] for _ in range(2))
    for tile, seen, pixels in zip(tiles, cells.read(windows), all_pixels, strict=True):
        with cells.naming(tile):
            compact = compacted(whole_numbers(seen[..., 0], cells.name))
        measured = [(objects, compact.labels)]
        if columns.ring:
            core, owned = tile.core.within(tile.window), cells.xp.zeros_like(compact.labels)
            owned[core] = compact.labels[core]
            measured = [(objects, owned), (around, rings(compact.labels, owned, columns.ring))]
        for parts, labels in measured:
            part = Statistics.of(labels, pixels, tile.window[:2], depths)
            parts.append(replace(part, keys=compact.originals(part.keys)))
    return Statistics.pooled(objects), Statistics.pooled(around)


def _shapes(cells: TiledImage, tiles: list[Tile], objects: Statistics, columns: Columns) -> Shapes:
    """A second pass, in which only the outlines of objects that span tiles are kept to the end."""
    shapes = blank_shapes(columns.of_outlines, len(objects.keys))

    def measure(places: np.ndarray, outlines: pa.Array) -> None:
        for title, values in columns.shapes(outlines, cells.xp).items():
            shapes[title][places] = values

    owners, fragments = [np.zeros(0, np.intp)], [pa.array([], geometry.OUTLINES)]
    for tile, seen in zip(tiles, cells.read([tile.core for tile in tiles]), strict=True):
        compact = compacted(whole_numbers(seen[..., 0], cells.name))
        present, outlines = trace(compact.labels, tile.core[:2])
        places = np.asarray(np.searchsorted(objects.keys, compact.originals(present)))
        is_whole = pixel_counts(compact.labels, compact.length)[present] == objects.size[places]
        measure(places[is_whole], geometry.chosen(outlines, is_whole))
        owners.append(places[~is_whole])
        fragments.append(geometry.chosen(outlines, ~is_whole))
    places = np.concatenate(owners)
    measure(np.unique(places), geometry.gathered(pa.concat_arrays(fragments), places))
    return shapes


def _check(cells: TiledImage, markers: TiledImage | None, columns: Columns) -> None:
    if len(cells.channel_names) != 1:
        raise ValueError(
            f"labels need one channel, and {cells.name} has {len(cells.channel_names)}"
        )
    if markers is None and columns.needs_pixels:
        raise ValueError("intensities need an image")
    if markers and markers.box != cells.box:
        raise ValueError(
            f"the labels have a height and width of {cells.box.shape}, "
            f"and the image {markers.box.shape}"
        )
