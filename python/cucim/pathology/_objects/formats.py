"""GeoParquet, GeoJSON, CSV and label pyramids, written a batch of objects at a time."""

import functools
import itertools
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import shapely
from numpy.typing import NDArray

from cucim._files import atomic_path
from cucim._slides.stores.address import Address
from cucim._writing.guard import refuse_to_replace
from cucim.pathology._door import write_pyramid
from cucim.pathology._regions.frames import Frame
from cucim.pathology._regions.qupath import collection_start, origin_for
from cucim.pathology._regions.tiler import TiledImage

from . import geometry
from .annotated_data import write_h5ad
from .detections import features_of
from .geometry import GEOMETRY, NUCLEUS_GEOMETRY, outlines_of
from .painting import PaintedLabels

_FORMAT_VERSION = 1
PARQUET_SUFFIXES, _TIFF = (".parquet", ".geoparquet"), (".tif", ".tiff")
_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"
_BATCHES_AHEAD = 3


class Provenance(NamedTuple):
    """The image in which objects were found."""

    source: Address | None
    shape: tuple[int, int]
    frame: Frame
    channel_names: tuple[str, ...]  # that were measured

    @classmethod
    def of(cls, image: TiledImage, channel_names: tuple[str, ...]) -> "Provenance":
        source = image.slide.address if image.slide else None
        return cls(source, image.box.shape, image.frame, channel_names)

    def counted_from(self, origin: str) -> "Provenance":
        return self._replace(frame=replace(self.frame, origin=origin_for(self.frame, origin)))


def write(path: Path, batches: Iterable[pa.Table], found_in: Provenance) -> int:
    """Returns the number of objects. There is at least one batch, though it may be empty."""
    suffix, count = path.suffix.lower(), 0
    if suffix not in _WRITERS:
        raise ValueError(f"{path.name} must end in one of {', '.join(_WRITERS)}")
    refuse_to_replace(found_in.source, path)

    def counted() -> Iterator[pa.Table]:
        nonlocal count
        for batch in batches:
            count += len(batch)
            yield batch

    _WRITERS[suffix](path, counted(), found_in)
    return count


def _encode_beside(
    batches: Iterable[pa.Table], encode: Callable[[pa.Table], Any], put: Callable[[Any], object]
) -> None:
    """Encode and write on other threads, in order, while the next batches are found."""
    with ThreadPoolExecutor(_BATCHES_AHEAD) as encoders, ThreadPoolExecutor(1) as writer:
        pending: list[Future[object]] = []
        for batch in filter(len, batches):
            encoded = encoders.submit(encode, batch)
            pending.append(writer.submit(lambda it: put(it.result()), encoded))
            if len(pending) > _BATCHES_AHEAD:
                pending.pop(0).result()
        for writing in pending:
            writing.result()


def _write_parquet(path: Path, batches: Iterator[pa.Table], found_in: Provenance) -> None:
    def encode(batch: pa.Table) -> pa.Table:
        return batch.set_column(
            batch.num_columns - 1, GEOMETRY, [geometry.to_wkb(outlines_of(batch))]
        )

    kinds = ["Polygon", "MultiPolygon"]
    column = {"encoding": "WKB", "geometry_types": kinds, "crs": None}
    with atomic_path(path) as draft, open(draft, "wb") as file:
        first = next(batches)
        shapes = {it: column for it in (GEOMETRY, NUCLEUS_GEOMETRY) if it in first.column_names}
        own = {"units": "level-0 pixels", "mpp": found_in.frame.pixel_size}
        notes = {
            "geo": {"version": "1.1.0", "primary_column": GEOMETRY, "columns": shapes},
            "anycim": {"version": _FORMAT_VERSION, **own},
        }
        schema = encode(first).schema.with_metadata({k: json.dumps(v) for k, v in notes.items()})
        options = {"use_dictionary": False, "write_statistics": schema.names[:-1]}
        with pq.ParquetWriter(file, schema, **options) as writer:
            _encode_beside(itertools.chain([first], batches), encode, writer.write_table)


def _write_geojson(path: Path, batches: Iterator[pa.Table], found_in: Provenance) -> None:
    origin = found_in.frame.origin
    with atomic_path(path) as draft, open(draft, "wb") as file:
        start = file.write(collection_start(origin).encode())
        encode = functools.partial(features_of, origin=origin)
        _encode_beside(batches, encode, lambda text: file.write(text[file.tell() == start :]))
        file.write(b"\n]}\n")


def _write_csv(path: Path, batches: Iterator[pa.Table], found_in: Provenance) -> None:
    def encode(batch: pa.Table) -> pa.Table:
        return spreadsheet_safe(batch.select([it for it in batch.column_names if it not in shapes]))

    shapes = GEOMETRY, NUCLEUS_GEOMETRY
    with atomic_path(path) as draft, open(draft, "wb") as file:
        first = next(batches)
        with pyarrow.csv.CSVWriter(file, encode(first).schema) as writer:
            _encode_beside(itertools.chain([first], batches), encode, writer.write_table)


def spreadsheet_safe(table: pa.Table) -> pa.Table:
    """A spreadsheet would run a channel's or a class's name that starts like a formula."""
    names = ["'" * it.startswith(_FORMULA_STARTS) + it for it in table.column_names]
    return pa.table([*map(_without_formulas, table.columns)], names)


def _without_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    return pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1")


def _write_h5ad(path: Path, batches: Iterator[pa.Table], found_in: Provenance) -> None:
    table = pa.concat_tables([it.drop_columns(GEOMETRY) for it in batches])
    write_h5ad(path, table, found_in.channel_names, found_in.frame.pixel_size)


def _write_labels(path: Path, batches: Iterator[pa.Table], found_in: Provenance) -> None:
    """A band of rows needs objects from many batches, so they wait in a temporary file."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        spool = Path(folder, "objects.arrow")
        schema = pa.schema({"label": pa.int64(), GEOMETRY: geometry.OUTLINES})
        with pa.ipc.new_file(spool, schema) as writer:
            for batch in filter(len, batches):
                writer.write_table(batch.select(schema.names))
        with pa.OSFile(str(spool)) as file:
            spooled = pa.ipc.open_file(file)
            count, scale = spooled.num_record_batches, found_in.frame.scale
            image = PaintedLabels(spooled.get_batch, count, found_in.shape, scale)
            write_pyramid(path, image, labels=True, mpp=found_in.frame.mpp)


_WRITERS = {
    **dict.fromkeys(PARQUET_SUFFIXES, _write_parquet),
    ".geojson": _write_geojson,
    ".csv": _write_csv,
    ".h5ad": _write_h5ad,
    **dict.fromkeys(_TIFF, _write_labels),
}


def write_table(path: Path, table: pa.Table, found_in: Provenance) -> None:
    """One that has no outlines."""
    refuse_to_replace(found_in.source, path)
    if path.suffix.lower() == ".h5ad":
        write_h5ad(path, table, found_in.channel_names, found_in.frame.pixel_size)
        return
    with atomic_path(path) as draft, open(draft, "wb") as file:
        if path.suffix.lower() == ".csv":
            pyarrow.csv.write_csv(spreadsheet_safe(table), file)
        else:
            pq.write_table(table, file)


class GeoParquet:
    """A file that `write` made. Going over it gives its batches."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in PARQUET_SUFFIXES:
            raise ValueError(f"the objects went to {path}, and only GeoParquet can be read back")
        self._file = pq.ParquetFile(path)
        if not {"label", GEOMETRY} <= set(self._file.schema_arrow.names):
            raise ValueError(f"{path} is no file of objects: it lacks the column label or geometry")

    def table(self) -> pa.Table:
        return self._file.read(self._file.schema_arrow.names[:-1]).replace_schema_metadata()

    def polygons(self) -> NDArray[np.object_]:
        return shapely.from_wkb(self._file.read([GEOMETRY])[GEOMETRY].to_numpy())

    def __iter__(self) -> Iterator[pa.Table]:
        groups = map(self._file.read_row_group, range(self._file.num_row_groups))
        for stored in itertools.chain([self._file.schema_arrow.empty_table()], groups):
            outlines = geometry.from_shapely(shapely.from_wkb(stored[GEOMETRY].to_numpy()))
            yield stored.drop_columns(GEOMETRY).append_column(GEOMETRY, [outlines])
