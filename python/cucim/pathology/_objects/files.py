"""GeoParquet, GeoJSON, CSV and label pyramids, written a batch of objects at a time."""

import itertools
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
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
from cucim.clara._image import description_of, reader_of
from cucim.clara._pyramid import write_pyramid
from cucim.pathology._regions.tiler import Picture

from . import geometry
from .painting import PaintedLabels

GEOMETRY = "geometry"

_FORMAT_VERSION = 1
_PARQUET, _TIFF = (".parquet", ".geoparquet"), (".tif", ".tiff")
_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"
_BATCHES_AHEAD = 3


class Frame(NamedTuple):
    """The picture in which objects were found."""

    source: Address | None
    shape: tuple[int, int]
    scale: tuple[float, float]  # level-0 pixels in one of its own
    pixel_size: tuple[float, float] | None  # level 0's, in micrometres

    @classmethod
    def of(cls, picture: Picture) -> "Frame":
        if picture.slide is None:
            return cls(None, picture.box.shape, picture.scale, None)
        pixel_size = description_of(picture.slide).pixel_size
        return cls(reader_of(picture.slide).address, picture.box.shape, picture.scale, pixel_size)


def outlines_of(batch: pa.Table) -> pa.Array:
    return batch[GEOMETRY].chunk(0)


def write(path: Path, batches: Iterable[pa.Table], frame: Frame) -> int:
    """Returns the number of objects. There is at least one batch, though it may be empty."""
    suffix, count = path.suffix.lower(), 0
    if suffix not in _WRITERS:
        raise ValueError(f"{path.name} must end in one of {', '.join(_WRITERS)}")
    refuse_to_replace(frame.source, path)

    def counted() -> Iterator[pa.Table]:
        nonlocal count
        for batch in batches:
            count += len(batch)
            yield batch

    _WRITERS[suffix](path, counted(), frame)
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


def _write_parquet(path: Path, batches: Iterator[pa.Table], frame: Frame) -> None:
    def encode(batch: pa.Table) -> pa.Table:
        return batch.set_column(
            batch.num_columns - 1, GEOMETRY, [geometry.to_wkb(outlines_of(batch))]
        )

    kinds = ["Polygon", "MultiPolygon"]
    column = {"encoding": "WKB", "geometry_types": kinds, "crs": None}
    notes = {
        "geo": {"version": "1.1.0", "primary_column": GEOMETRY, "columns": {GEOMETRY: column}},
        "anycim": {"version": _FORMAT_VERSION, "units": "level-0 pixels", "mpp": frame.pixel_size},
    }
    with atomic_path(path) as draft, open(draft, "wb") as file:
        first = next(batches)
        schema = encode(first).schema.with_metadata({k: json.dumps(v) for k, v in notes.items()})
        options = {"use_dictionary": False, "write_statistics": schema.names[:-1]}
        with pq.ParquetWriter(file, schema, **options) as writer:
            _encode_beside(itertools.chain([first], batches), encode, writer.write_table)


def _write_geojson(path: Path, batches: Iterator[pa.Table], frame: Frame) -> None:
    def encode(batch: pa.Table) -> pa.Buffer:
        parts = [',\n{"type":"Feature","geometry":', geometry.to_geojson(outlines_of(batch))]
        parts += [',"properties":{"objectType":"detection","measurements":{"label":']
        parts += [batch["label"].combine_chunks().cast(pa.string())]
        for name in batch.column_names[1:-1]:  # JSON has no NaN, so such a value is left out
            values = batch[name].combine_chunks()
            entries = pc.binary_join_element_wise(
                f",{json.dumps(name)}", values.cast(pa.string()), ":"
            )
            parts.append(pc.if_else(pc.is_finite(values), entries, "").fill_null(""))
        features = pc.binary_join_element_wise(*parts, "}}}", "")
        return pc.binary_join(pa.ListArray.from_arrays([0, len(features)], features), "")[
            0
        ].as_buffer()

    with atomic_path(path) as draft, open(draft, "wb") as file:
        start = file.write(b'{"type":"FeatureCollection","features":[')
        _encode_beside(batches, encode, lambda text: file.write(text[file.tell() == start :]))
        file.write(b"\n]}\n")


def _write_csv(path: Path, batches: Iterator[pa.Table], frame: Frame) -> None:
    def encode(batch: pa.Table) -> pa.Table:
        # A spreadsheet would run a channel's name that starts like a formula.
        names = ["'" * it.startswith(_FORMULA_STARTS) + it for it in batch.column_names[:-1]]
        return batch.drop_columns(GEOMETRY).rename_columns(names)

    with atomic_path(path) as draft, open(draft, "wb") as file:
        first = next(batches)
        with pyarrow.csv.CSVWriter(file, encode(first).schema) as writer:
            _encode_beside(itertools.chain([first], batches), encode, writer.write_table)


def _write_labels(path: Path, batches: Iterator[pa.Table], frame: Frame) -> None:
    """A band of rows needs objects from many batches, so they wait in a temporary file."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        spool = Path(folder, "objects.arrow")
        schema = pa.schema({"label": pa.int64(), GEOMETRY: geometry.OUTLINES})
        with pa.ipc.new_file(spool, schema) as writer:
            for batch in filter(len, batches):
                writer.write_table(batch.select(schema.names))
        with pa.OSFile(str(spool)) as file:
            image = PaintedLabels(pa.ipc.open_file(file), frame.shape, frame.scale)
            mpp = frame.pixel_size and tuple(np.multiply(frame.pixel_size, frame.scale))
            write_pyramid(path, image, labels=True, mpp=mpp)


_WRITERS = {
    **dict.fromkeys(_PARQUET, _write_parquet),
    ".geojson": _write_geojson,
    ".csv": _write_csv,
    **dict.fromkeys(_TIFF, _write_labels),
}


class GeoParquet:
    """A file that `write` made. Going over it gives its batches."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in _PARQUET:
            raise ValueError(f"the objects went to {path}, and only GeoParquet can be read back")
        self._file = pq.ParquetFile(path)

    def table(self) -> pa.Table:
        return self._file.read(self._file.schema_arrow.names[:-1]).replace_schema_metadata()

    def polygons(self) -> NDArray[np.object_]:
        return shapely.from_wkb(self._file.read([GEOMETRY])[GEOMETRY].to_numpy())

    def __iter__(self) -> Iterator[pa.Table]:
        groups = map(self._file.read_row_group, range(self._file.num_row_groups))
        for stored in itertools.chain([self._file.schema_arrow.empty_table()], groups):
            outlines = geometry.from_shapely(shapely.from_wkb(stored[GEOMETRY].to_numpy()))
            yield stored.drop_columns(GEOMETRY).append_column(GEOMETRY, [outlines])
