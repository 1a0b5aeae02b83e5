"""Measuring the objects of an existing label image."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cucim._slides.devices import Device
from cucim._slides.kinds import Kind
from cucim._slides.slide import pixel_sides
from cucim.pathology._door import as_slide, is_slide_like
from cucim.pathology._regions.frames import Frame
from cucim.pathology._regions.labels import whole_numbers
from cucim.pathology._regions.tiler import Channels, Tile, TiledImage, gpu_for_arrays

from . import geometry, traits
from .columns import Columns
from .formats import Provenance, write_table
from .label_sources import labels_for
from .labels import compacted, pixel_counts, rings
from .outlines import trace
from .shapes import Shapes, blank_shapes
from .statistics import Statistics
from .traits import Traits

_SUFFIXES = ".h5ad", ".parquet", ".csv"


def measure_objects(
    labels: Any,
    image: Any = None,
    *,
    properties: Iterable[str] | None = None,
    ring: float = 0,
    channels: Channels = None,
    tile_size: int = 2048,
    device: Device | str = "auto",
    slide_mpp: float | None = None,
    output: str | os.PathLike[str] | None = None,
) -> pa.Table:
    """A table with a row for each label of a whole slide, and a column for each marker.

    The images are read tile by tile, so they may be of any size. The values are those that
    `regionprops_table` would give for the whole. This needs the extra ``objects``.

    Parameters
    ----------
    labels
        A label image in which 0 is the background: a slide, its path, a PNG file, or an array.
        It may have a palette, whole numbers as floats, or a colour for each label. Or `Objects`, or
        the GeoParquet file of `cells` or of `Objects.save`.
    image
        An image of the same area with any channels, likewise. Labels of another pixel size are laid
        over its pixels. Unless it is RGB, each of its pages, focal planes or time points is
        measured. Without it, shapes are measured.
    properties, ring, channels, tile_size, device, slide_mpp
        As in `find_objects`. With an image, the default property is ``"intensity_mean"``.
    output
        A file to save the table in as well: ``.h5ad``, ``.parquet`` or ``.csv``.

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
    if output is not None and Path(output).suffix.lower() not in _SUFFIXES:
        raise ValueError(f"output must end in one of {', '.join(_SUFFIXES)}")
    gpu = gpu_for_arrays(device)
    if is_slide_like(image):
        slide = as_slide(image)
        image = slide if slide.described.kind is Kind.RGB else slide.with_planes_as_channels()
    markers = None if image is None else TiledImage(image, gpu, channels=channels)
    cells = labels_for(labels, markers, gpu)
    if properties is None:
        properties = ["intensity_mean"] if markers else []
    size = (markers and markers.frame.pixel_size) or cells.frame.pixel_size
    size = size or (pixel_sides(slide_mpp) if slide_mpp is not None else None)
    frame = Frame(cells.frame.extent, pixel_size=size)
    columns = Columns.checked(properties, markers.channel_names if markers else (), ring, frame)
    _check(cells, markers, columns)

    with cells.on_its_device():
        tiles = cells.tiles(tile_size, columns.ring_margin)
        objects, around = _statistics(cells, markers, tiles, columns)
        shapes = _shapes(cells, tiles, objects, columns) if columns.of_outlines else {}
        known = _traits(cells, markers, tiles, objects, columns) if markers else {}
    table = columns.table(objects, around, shapes, known)
    if output is not None:
        if (
            isinstance(labels, str | os.PathLike)
            and Path(output).exists()
            and Path(output).samefile(labels)
        ):
            raise ValueError(f"{output} holds the objects themselves; choose another output")
        found_in = Provenance.of(markers or cells, columns.channel_names)._replace(frame=frame)
        write_table(Path(output), table, found_in)
    return table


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


def _traits(
    cells: TiledImage, markers: TiledImage, tiles: list[Tile], objects: Statistics, columns: Columns
) -> Traits:
    """A further pass, now that it is known which objects span tiles."""
    if not columns.of_pixels.properties:
        return {}
    cores, parts = [tile.core for tile in tiles], []
    for core, seen, pixels in zip(cores, cells.read(cores), markers.read(cores), strict=True):
        compact = compacted(whole_numbers(seen[..., 0], cells.name))
        counts = pixel_counts(compact.labels, compact.length)
        keys, present = np.zeros(compact.length, np.int64), np.flatnonzero(counts)
        keys[present] = compact.originals(present)
        is_piece = np.zeros(compact.length, bool)
        is_piece[present] = (
            counts[present] < objects.size[np.searchsorted(objects.keys, keys[present])]
        )
        found = columns.of_pixels.samples(compact.labels, pixels, core[:2], is_piece)
        parts.append(traits.rekeyed(found, keys))
    return traits.joined(parts)


def _check(cells: TiledImage, markers: TiledImage | None, columns: Columns) -> None:
    if len(cells.channel_names) != 1:
        raise ValueError(
            f"labels need one channel, and {cells.name} has {len(cells.channel_names)}"
        )
    if markers is None and columns.needs_pixels:
        raise ValueError("intensities need an image")
