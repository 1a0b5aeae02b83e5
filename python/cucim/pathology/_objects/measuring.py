"""Measuring the objects of an existing label image."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from cucim._gpu.arrays import array_module
from cucim._slides.devices import Device
from cucim.pathology._tiler import Channels, Picture

from .columns import Columns
from .labels import compacted, rings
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
        A label image in which 0 is the background: a slide, its path, or an array.
    image
        An image of the same size with any channels, likewise. Without it, shapes are measured.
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
    cells = Picture(labels, device)
    markers = None if image is None else Picture(image, device, channels=channels)
    if properties is None:
        properties = ["intensity_mean"] if markers else []
    columns = Columns.checked(properties, markers.channel_names if markers else (), ring, (1, 1))
    _check(cells, markers, columns)

    tiles = cells.tiles(tile_size, columns.ring_margin)
    windows = [tile.window for tile in tiles]
    all_pixels = markers.read(windows) if markers and columns.needs_pixels else [None] * len(tiles)
    objects, around = [columns.no_statistics()], [columns.no_statistics()]
    with cells.on_its_device():
        for tile, seen, pixels in zip(tiles, cells.read(windows), all_pixels, strict=True):
            with cells.naming(tile):
                seen, originals = compacted(seen[..., 0])
            owned = seen
            if ring:
                core, owned = tile.core.within(tile.window), array_module(seen).zeros_like(seen)
                owned[core] = seen[core]
                in_rings = Statistics.of(rings(seen, owned, ring), pixels, tile.window[:2])
                around.append(in_rings.rekeyed(originals))
            objects.append(Statistics.of(owned, pixels, tile.window[:2]).rekeyed(originals))
    return columns.table(Statistics.pooled(objects), Statistics.pooled(around))


def _check(cells: Picture, markers: Picture | None, columns: Columns) -> None:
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
