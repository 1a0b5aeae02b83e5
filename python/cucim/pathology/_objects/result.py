"""The objects of a slide, in memory or in the file that they were streamed to."""

import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import files, geometry
from .files import GEOMETRY, Frame


class Objects:
    """What `find_objects` found. Its length is the number of objects.

    Objects that were streamed to GeoParquet are read back from that file when they are asked for.
    Those that were streamed to another format can only be counted.
    """

    def __init__(self, batches: Sequence[pa.Table] | Path, count: int, frame: Frame) -> None:
        self._source, self._count, self._frame = batches, count, frame

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{self._count:,} objects>"

    @functools.cached_property
    def table(self) -> pa.Table:
        """An Arrow table with `label` (from 1), `x`, `y`, `area` and the properties asked for.

        As in scikit-image, `x` and `y` are the mean column and row of an object's pixels. The
        centroid of its polygon is half a pixel further along each axis.
        """
        if isinstance(self._source, Path):
            return files.GeoParquet(self._source).table()
        return pa.concat_tables(self._source).drop_columns(GEOMETRY)

    @functools.cached_property
    def polygons(self) -> NDArray[np.object_]:
        """The shapely geometry of each row, as `labels_to_polygons` describes them."""
        if isinstance(self._source, Path):
            return files.GeoParquet(self._source).polygons()
        return np.concatenate([geometry.to_shapely(files.outlines_of(it)) for it in self._source])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the objects to a file, which gets its name only once it is complete.

        The name's ending chooses the format: ``.parquet`` for GeoParquet, ``.geojson`` for
        detections with measurements that QuPath imports, ``.csv`` for the table alone, and ``.tif``
        for a pyramid of the labels at the resolution that was segmented.
        """
        batches = files.GeoParquet(self._source) if isinstance(self._source, Path) else self._source
        files.write(Path(path), batches, self._frame)


def gather(
    batches: Iterable[pa.Table], frame: Frame, output: str | os.PathLike[str] | None
) -> Objects:
    if output is not None:
        path = Path(output).absolute()
        return Objects(path, files.write(path, batches, frame), frame)
    kept = list(batches)
    return Objects(kept, sum(map(len, kept)), frame)
