"""OME-Zarr 0.5 with shards, and 0.4 with a file for each chunk."""

import contextlib
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cucim import _native
from cucim._slides.exchange import to_numpy
from cucim._slides.kinds import Kind
from cucim._slides.slide import Frame
from cucim._warnings import warn
from cucim._writing.containers.files import (
    AddTiles,
    append,
    atomic_folder,
    side_pictures,
    warn_of_orientation,
)
from cucim._writing.containers.ome_zarr_attributes import (
    Json,
    Windows,
    image_label,
    multiscale,
    omero,
    outer_axes,
)
from cucim._writing.picture import Band, Picture
from cucim._writing.pyramid import LevelPlan, Pyramid
from cucim._writing.seals import BLANK_STORE_SEAL, checksum, seal_store
from cucim._writing.settings import Rules

_SHARD_SIDE = 4096  # in pixels, about
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_COMPRESSORS: dict[str, Json] = {"zstd": {"level": 3, "checksum": False}, "gzip": {"level": 6}}


def rules(picture: Picture) -> Rules:
    return Rules(
        "OME-Zarr", ("zstd", "deflate", "none"), has_page_for_each_channel=True, has_gzip=True
    )


@contextlib.contextmanager
def writing(path: Path, pyramid: Pyramid, version: str) -> Iterator[AddTiles]:
    picture, settings, sides = pyramid.picture, pyramid.settings, side_pictures(pyramid)
    warn_of_orientation(picture, "OME-Zarr")
    if picture.icc_profile:
        warn(f"{path}: OME-Zarr has no field for the colour profile, so only anyCIM will find it")
    with atomic_folder(path) as draft:
        store = _Store(draft, version)
        if sides:  # then the images are numbered, as bioformats2raw has them
            store.write_group(draft, {"bioformats2raw.layout": 3})
        for number, (name, side) in enumerate(sides.items(), 1):
            _Image(store, draft / str(number), Pyramid(side, rules(side), settings)).write(name)
        folder = draft / "0" if sides else draft
        yield (image := _Image(store, folder, pyramid)).add
        image.finish("image")
        if picture.label_images:
            store.write_group(folder / "labels", {"labels": list(picture.label_images)})
        for name, describe in picture.label_images.items():
            labels = _beside(describe(), picture)
            levels = Pyramid(labels, rules(labels), settings, len(pyramid.levels))
            _Image(store, folder / "labels" / name, levels).write(name)
        seal_store(draft, store.checksums)


def _beside(labels: Picture, image: Picture) -> Picture:
    """The labels in their image's units, since the user may have given that another pixel size."""
    ratio = 1 if labels.size == image.size else np.divide(labels.frame.step, image.frame.step)
    x, y = np.multiply(image.pixel_size or image.frame.step, ratio).tolist()
    return replace(
        labels, pixel_size=image.pixel_size and (x, y), frame=Frame((x, y), labels.frame.origin)
    )


class _Store:
    """It writes Zarr's metadata itself, so that the package zarr is not needed."""

    def __init__(self, folder: Path, version: str) -> None:
        self.folder, self.version, self.has_shards = folder, version, version != "0.4"
        self.checksums: dict[Path, int] = {}  # of the files with tiles, for the seal

    def write_group(self, folder: Path, attributes: Json) -> None:
        own = {"anycim": BLANK_STORE_SEAL} if folder == self.folder else {}
        if self.has_shards:
            attributes = {"ome": {"version": self.version, **attributes}, **own}
            group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
            _write_json(folder / "zarr.json", group)
        else:
            _write_json(folder / ".zgroup", {"zarr_format": 2})
            _write_json(folder / ".zattrs", attributes | own)

    def write_array(self, folder: Path, array: "_Array") -> None:
        if self.has_shards:
            _write_json(folder / "zarr.json", array.in_version_3())
        else:
            _write_json(folder / ".zarray", array.in_version_2())

    def append(self, path: Path, pieces: list[bytes], is_last: bool) -> int:
        """Returns where the first piece went."""
        for piece in pieces:
            self.checksums[path] = checksum(piece, self.checksums.get(path, 0))
        with path.open("ab", buffering=0) as file:
            start = append(file, pieces)
            if is_last:
                os.fsync(file.fileno())
        return start


def _write_json(path: Path, content: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1) + "\n", "ascii")


class _Array(NamedTuple):
    axes: list[str]
    shape: list[int]
    chunk: list[int]
    dtype: np.dtype[Any]
    codec: str = "none"
    shard: list[int] | None = None

    def in_version_3(self) -> Json:
        codecs = [_LITTLE_ENDIAN]
        if self.codec != "none":
            codecs.append({"name": self.codec, "configuration": _COMPRESSORS[self.codec]})
        sharding = {
            "chunk_shape": self.chunk,
            "codecs": codecs,
            "index_codecs": [_LITTLE_ENDIAN, {"name": "crc32c"}],
            "index_location": "end",
        }
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.dtype.name,
            "chunk_grid": {
                "name": "regular",
                "configuration": {"chunk_shape": self.shard or self.chunk},
            },
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": 0,
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}]
            if self.shard
            else codecs,
            "dimension_names": self.axes,
        }

    def in_version_2(self) -> Json:
        return {
            "zarr_format": 2,
            "shape": self.shape,
            "chunks": self.chunk,
            "dtype": self.dtype.str,
            "compressor": None
            if self.codec == "none"
            else {"id": self.codec, "level": _COMPRESSORS[self.codec]["level"]},
            "fill_value": 0,
            "filters": None,
            "order": "C",
            "dimension_separator": "/",
        }


class _Image:
    def __init__(self, store: _Store, folder: Path, pyramid: Pyramid) -> None:
        self._store, self._folder, self._pyramid = store, folder, pyramid
        self._outer, self._windows = outer_axes(pyramid.picture), Windows(pyramid.picture)
        self._rows_done: dict[tuple[int, int], int] = {}
        self._indices: dict[Path, Any] = {}  # of the shards that are not yet full
        pyramid.on_band = self._look_at

    def _look_at(self, band: Band, pixels: _native.Pixels) -> None:
        self._windows.look_at(to_numpy(pixels)[0], band.page.channel or 0)

    def write(self, name: str) -> None:
        """All of it, for an image that goes with the main one."""
        with (
            ThreadPoolExecutor(self._pyramid.settings.threads) as pool,
            contextlib.closing(self._pyramid.tiles(pool)) as runs,
        ):
            for run in runs:
                self.add(run.level, run.page, list(run.tiles))
        self.finish(name)

    def add(self, level: int, page: int, tiles: list[bytes]) -> None:
        plan, (t, z, channel) = self._pyramid.levels[level], self._pyramid.pages[page]
        outer = [str({"t": t, "c": channel, "z": z}[axis]) for axis in self._outer]
        folder = self._folder.joinpath(str(level), "c" if self._store.has_shards else "", *outer)
        for first in range(0, len(tiles), plan.grid[0]):
            row = self._rows_done[level, page] = self._rows_done.get((level, page), -1) + 1
            write = self._add_to_shards if self._store.has_shards else self._write_chunks
            write(folder, plan, row, tiles[first : first + plan.grid[0]])

    def _write_chunks(self, folder: Path, plan: LevelPlan, row: int, tiles: list[bytes]) -> None:
        (folder := folder / str(row)).mkdir(parents=True)
        for column, tile in enumerate(tiles):
            (path := folder / str(column)).write_bytes(tile)
            self._store.checksums[path] = checksum(tile)

    def _add_to_shards(self, folder: Path, plan: LevelPlan, row: int, tiles: list[bytes]) -> None:
        across, down = _chunks_in_shard(plan)
        (folder := folder / str(row // down)).mkdir(parents=True, exist_ok=True)
        for column in range(0, len(tiles), across):
            path, own = folder / str(column // across), tiles[column : column + across]
            # All ones mark a chunk that is not there.
            index = self._indices.setdefault(path, np.full((down, across, 2), 2**64 - 1, "<u8"))
            counts = np.array([len(it) for it in own], np.uint64)
            offsets = self._store.append(path, own, is_last=False) + counts.cumsum() - counts
            index[row % down, : len(own)] = np.column_stack([offsets, counts])
            if row % down == down - 1 or row == plan.grid[1] - 1:
                stored = self._indices.pop(path).tobytes()
                self._store.append(
                    path, [stored, _native.crc32c(stored).to_bytes(4, "little")], is_last=True
                )

    def finish(self, name: str) -> None:
        """The metadata comes last, since the windows follow from the pixels."""
        store, picture, ones = self._store, self._pyramid.picture, [1] * len(self._outer)
        for number, plan in enumerate(self._pyramid.levels):
            shape, chunk = [*self._outer.values(), *plan.size[::-1]], [*ones, *plan.tile[::-1]]
            shard = [*ones, *np.multiply(_chunks_in_shard(plan), plan.tile)[::-1].tolist()]
            store.write_array(
                self._folder / str(number),
                _Array(
                    [*self._outer, "y", "x"], shape, chunk, picture.dtype, plan.coding.codec, shard
                ),
            )
        version = {} if store.has_shards else {"version": store.version}
        described = multiscale(name, picture, self._pyramid.levels, self._write_profile())
        attributes = {"multiscales": [described | version], "omero": omero(picture, self._windows)}
        if picture.kind is Kind.LABELS:
            attributes["image-label"] = image_label(picture) | version
        store.write_group(self._folder, attributes)

    def _write_profile(self) -> Json:
        """As an array of bytes in one chunk, whose path our note gives."""
        if not (profile := self._pyramid.picture.icc_profile):
            return {}
        shape, key = (
            [len(profile)],
            "icc_profile/c/0" if self._store.has_shards else "icc_profile/0",
        )
        self._store.write_array(
            self._folder / "icc_profile", _Array(["byte"], shape, shape, np.dtype("u1"))
        )
        (self._folder / key).parent.mkdir(exist_ok=True)
        (self._folder / key).write_bytes(profile)
        return {"icc_profile": key}


def _chunks_in_shard(level: LevelPlan) -> tuple[int, int]:
    most = max(1, _SHARD_SIDE // level.tile[0])
    return min(most, level.grid[0]), min(most, level.grid[1])
