"""OME-Zarr 0.5 with shards, and 0.4 with a file for each chunk."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cucim import _native
from cucim._warnings import warn
from cucim._writing.containers.files import AddTiles, append, atomic_folder, side_pictures
from cucim._writing.picture import Picture
from cucim._writing.pyramid import Layout, Pyramid
from cucim._writing.settings import Rules

Json = dict[str, Any]

_SHARD_SIDE = 4096  # in pixels, about
_AXIS_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_RGB = ((255, 0, 0), (0, 255, 0), (0, 0, 255), None)
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_COMPRESSORS: dict[str, Json] = {"zstd": {"level": 3, "checksum": False}, "gzip": {"level": 6}}


def rules(picture: Picture) -> Rules:
    return Rules(
        "OME-Zarr", ("zstd", "deflate", "none"), has_page_for_each_channel=True, has_gzip=True
    )


@contextlib.contextmanager
def writing(path: Path, pyramid: Pyramid, version: str) -> Iterator[AddTiles]:
    def is_store(folder: Path) -> bool:
        return any((folder / it).is_file() for it in ("zarr.json", ".zgroup"))

    if pyramid.picture.icc_profile:
        warn(f"{path}: OME-Zarr has no place for the colour profile, so it is left out")
    with atomic_folder(path, is_store) as draft:
        sides = side_pictures(pyramid)
        if sides:  # then the images are numbered, as bioformats2raw has them
            _write_group(draft, {"bioformats2raw.layout": 3}, version)
        for number, (name, side) in enumerate(sides.items(), 1):
            _write_side_image(draft / str(number), name, side, pyramid, version)
        yield _Image(draft / "0" if sides else draft, "image", pyramid, version).add


def _write_side_image(folder: Path, name: str, side: Picture, main: Pyramid, version: str) -> None:
    pyramid = Pyramid(side, rules(side), dataclasses.replace(main.settings, labels=False))
    image = _Image(folder, name, pyramid, version)
    with ThreadPoolExecutor(1) as pool, contextlib.closing(pyramid.tiles(pool)) as runs:
        for run in runs:
            image.add(run.level, run.page, list(run.tiles))


def _write_json(path: Path, content: Json) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, indent=1) + "\n", "ascii")


def _write_group(folder: Path, attributes: Json, version: str) -> None:
    if version == "0.4":
        _write_json(folder / ".zgroup", {"zarr_format": 2})
        _write_json(folder / ".zattrs", attributes)
    else:
        ome = {"ome": {"version": version, **attributes}}
        _write_json(
            folder / "zarr.json", {"zarr_format": 3, "node_type": "group", "attributes": ome}
        )


class _Image:
    def __init__(self, folder: Path, name: str, pyramid: Pyramid, version: str) -> None:
        self._folder, self._pyramid, self._has_shards = folder, pyramid, version != "0.4"
        picture = pyramid.picture
        lengths = {"t": picture.duration, "c": len(picture.channel_names), "z": picture.depth}
        self._outer = {
            axis: length for axis, length in lengths.items() if length > 1 or axis == "c"
        }
        self._rows_done: dict[tuple[int, int], int] = {}
        self._indices: dict[Path, Any] = {}  # of the shards that are not yet full

        multiscale = self._multiscale(name) | ({} if self._has_shards else {"version": version})
        _write_group(folder, {"multiscales": [multiscale], "omero": _display(picture)}, version)
        for number, level in enumerate(pyramid.levels):
            describe = self._sharded_array if self._has_shards else self._chunked_array
            file_name = "zarr.json" if self._has_shards else ".zarray"
            _write_json(folder / str(number) / file_name, describe(level))

    def add(self, level: int, page: int, tiles: list[bytes]) -> None:
        layout, (t, z, channel) = self._pyramid.levels[level], self._pyramid.pages[page]
        outer = [str({"t": t, "c": channel, "z": z}[axis]) for axis in self._outer]
        folder = self._folder.joinpath(str(level), "c" if self._has_shards else "", *outer)
        for first in range(0, len(tiles), layout.grid[0]):
            row = self._rows_done[level, page] = self._rows_done.get((level, page), -1) + 1
            write = self._add_to_shards if self._has_shards else _write_chunks
            write(folder, layout, row, tiles[first : first + layout.grid[0]])

    def _add_to_shards(self, folder: Path, layout: Layout, row: int, tiles: list[bytes]) -> None:
        across, down = _chunks_in_shard(layout)
        (folder := folder / str(row // down)).mkdir(parents=True, exist_ok=True)
        for column in range(0, len(tiles), across):
            path, own = folder / str(column // across), tiles[column : column + across]
            # All ones mark a chunk that is not there.
            index = self._indices.setdefault(path, np.full((down, across, 2), 2**64 - 1, "<u8"))
            counts = np.array([len(it) for it in own], np.uint64)
            with path.open("ab", buffering=0) as file:
                offsets = append(file, own) + counts.cumsum() - counts
                index[row % down, : len(own)] = np.column_stack([offsets, counts])
                if row % down == down - 1 or row == layout.grid[1] - 1:
                    stored = self._indices.pop(path).tobytes()
                    append(file, [stored, _native.crc32c(stored).to_bytes(4, "little")])
                    os.fsync(file.fileno())

    def _shape(self, size: tuple[int, int], is_whole: bool = False) -> list[int]:
        return [*(it if is_whole else 1 for it in self._outer.values()), *size[::-1]]

    def _sharded_array(self, level: Layout) -> Json:
        codec, (across, down) = level.coding.codec, _chunks_in_shard(level)
        compressors = (
            [{"name": codec, "configuration": _COMPRESSORS[codec]}] if codec != "none" else []
        )
        sharding = {
            "chunk_shape": self._shape(level.tile),
            "codecs": [_LITTLE_ENDIAN, *compressors],
            "index_codecs": [_LITTLE_ENDIAN, {"name": "crc32c"}],
            "index_location": "end",
        }
        shard = self._shape((across * level.tile[0], down * level.tile[1]))
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self._shape(level.size, is_whole=True),
            "data_type": self._pyramid.picture.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": 0,
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "dimension_names": [*self._outer, "y", "x"],
        }

    def _chunked_array(self, level: Layout) -> Json:
        codec = level.coding.codec
        return {
            "zarr_format": 2,
            "shape": self._shape(level.size, is_whole=True),
            "chunks": self._shape(level.tile),
            "dtype": self._pyramid.picture.dtype.str,
            "compressor": None
            if codec == "none"
            else {"id": codec, "level": _COMPRESSORS[codec]["level"]},
            "fill_value": 0,
            "filters": None,
            "order": "C",
            "dimension_separator": "/",
        }

    def _multiscale(self, name: str) -> Json:
        picture = self._pyramid.picture
        spacings = {axis.lower(): (it.step, it.unit) for axis, it in picture.spacings.items()}
        spacings |= {
            axis: (it, "micrometer")
            for axis, it in zip("xy", picture.pixel_size or (), strict=False)
        }
        letters = [*self._outer, "y", "x"]
        axes = [
            {"name": it, "type": _AXIS_TYPES[it]}
            | ({"unit": spacings[it][1]} if it in spacings else {})
            for it in letters
        ]

        def dataset(number: int, level: Layout) -> Json:
            scale = [
                spacings.get(it, (1.0, ""))[0] * (level.downsample if it in "xy" else 1)
                for it in letters
            ]
            return {
                "path": str(number),
                "coordinateTransformations": [{"type": "scale", "scale": scale}],
            }

        own = {"format_version": 1, "magnification": picture.magnification}
        datasets = [dataset(*it) for it in enumerate(self._pyramid.levels)]
        return {"name": name, "axes": axes, "datasets": datasets, "metadata": {"anycim": own}}


def _chunks_in_shard(level: Layout) -> tuple[int, int]:
    most = max(1, _SHARD_SIDE // level.tile[0])
    return min(most, level.grid[0]), min(most, level.grid[1])


def _write_chunks(folder: Path, layout: Layout, row: int, tiles: list[bytes]) -> None:
    (folder := folder / str(row)).mkdir(parents=True)
    for column, tile in enumerate(tiles):
        (folder / str(column)).write_bytes(tile)


def _display(picture: Picture) -> Json:
    """The channels' names and colours, and the range of their type."""
    is_real = picture.dtype.kind == "f"
    low, high = (
        (0, 1) if is_real else (int(np.iinfo(picture.dtype).min), int(np.iinfo(picture.dtype).max))
    )
    colours = dict(enumerate(_RGB if picture.is_rgb else picture.channel_colours))
    channels = [
        {
            "label": name,
            "color": bytes(colours.get(number) or (255, 255, 255)).hex().upper(),
            "active": True,
            "window": {"min": low, "max": high, "start": low, "end": high},
        }
        for number, name in enumerate(picture.channel_names)
    ]
    return {"channels": channels}
