"""The objects of a slide, in memory or in the file that they were streamed to."""

import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from . import formats, geometry
from .formats import Provenance
from .geometry import GEOMETRY, outlines_of

_ROWS_IN_BATCH = 1 << 16


class Objects:
    """What `find_objects` found. Its length is the number of objects.

    Objects that were streamed to GeoParquet are read back from that file when they are asked for.
    Those that were streamed to another format can only be counted.
    """

    def __init__(
        self, batches: Sequence[pa.Table] | Path, count: int, found_in: Provenance
    ) -> None:
        self._source, self._count, self._found_in = batches, count, found_in
        self._table: pa.Table | None = None

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{self._count:,} objects>"

    @property
    def table(self) -> pa.Table:
        """An Arrow table with `label` (from 1), `x`, `y`, `area` and the properties asked for.

        As in scikit-image, `x` and `y` are the mean column and row of an object's pixels. The
        centroid of its polygon is half a pixel further along each axis.

        You may set it to a table or a data frame with more columns, or with fewer rows. Rows are
        matched by `label`, and `polygons` and `save` follow. A column `class` becomes the
        classification in QuPath.
        """
        if self._table is None:
            if isinstance(self._source, Path):
                self._table = formats.GeoParquet(self._source).table()
            else:
                self._table = pa.concat_tables(self._source).drop_columns(GEOMETRY)
        return self._table

    @table.setter
    def table(self, given: Any) -> None:
        table = pa.table(given).replace_schema_metadata()
        if "label" not in table.column_names or GEOMETRY in table.column_names:
            raise ValueError(f"the table of objects needs the column label, and none of {GEOMETRY}")
        rows = pc.index_in(table["label"], self.table["label"].combine_chunks())
        if rows.null_count or len(pc.unique(rows)) != len(rows):
            raise ValueError("the table's labels must be those of the objects, each at most once")
        outlines = pa.concat_arrays([outlines_of(it) for it in batches_of(self)])
        whole = table.append_column(GEOMETRY, [outlines.take(rows.combine_chunks())])
        starts = range(0, max(len(whole), 1), _ROWS_IN_BATCH)
        self._source = [whole.slice(it, _ROWS_IN_BATCH) for it in starts]
        self._table, self._count = table, len(table)
        vars(self).pop("polygons", None)

    @functools.cached_property
    def polygons(self) -> NDArray[np.object_]:
        """The shapely geometry of each row, as `labels_to_polygons` describes them."""
        if isinstance(self._source, Path):
            return formats.GeoParquet(self._source).polygons()
        return np.concatenate([geometry.to_shapely(outlines_of(it)) for it in self._source])

    def save(self, path: str | os.PathLike[str], *, origin: str = "bounds") -> None:
        """Write the objects to a file, which gets its name only once it is complete.

        The name's ending chooses the format: ``.parquet`` for GeoParquet, ``.geojson`` for
        detections with measurements that QuPath imports, ``.csv`` for the table alone, ``.h5ad``
        for scanpy and squidpy, and ``.tif`` for a pyramid of the labels at the resolution that was
        segmented. `origin` is where GeoJSON's outlines count from, as in `save_scores`.
        """
        formats.write(Path(path), batches_of(self), self._found_in.counted_from(origin))


def batches_of(objects: Objects) -> Iterable[pa.Table]:
    source = objects._source
    return formats.GeoParquet(source) if isinstance(source, Path) else source


def gather(
    batches: Iterable[pa.Table], found_in: Provenance, output: str | os.PathLike[str] | None
) -> Objects:
    if output is not None:
        path = Path(output).absolute()
        return Objects(path, formats.write(path, batches, found_in), found_in)
    kept = list(batches)
    return Objects(kept, sum(map(len, kept)), found_in)
