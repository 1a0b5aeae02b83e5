"""What a Zarr array's metadata says, in version 2 or 3."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cucim import _native
from cucim._slides.stores.sampling import spread

Shape = tuple[int, ...]
Json = dict[str, Any]

_MOST_AXES, _MOST_CHUNKS_IN_SHARD = 5, 1 << 24
_MOST_OVERHEAD = 64 << 10  # of a codec's headers and tables, in bytes
# What the core decodes, by the names that both versions and numcodecs give it.
_OUR_CODECS = frozenset({"blosc", "gzip", "lz4", "zlib", "zstd"})


class Shards(NamedTuple):
    chunks: Shape  # in one shard, along each axis
    index_type: np.dtype[Any]
    has_crc32c: bool
    is_index_first: bool

    @property
    def index_bytes(self) -> int:
        return 16 * math.prod(self.chunks) + 4 * self.has_crc32c


@dataclass(frozen=True)
class Array:
    path: str
    shape: Shape
    chunk_shape: Shape  # inside the shards, if there are any
    dtype: np.dtype[Any]  # in the stored byte order
    fill_value: Any
    key_prefix: str
    key_separator: str
    codec: str | None  # None if zarr must decode it
    has_crc32c: bool
    shards: Shards | None
    one_chunk: Json  # the metadata of an array that is a single chunk of this one

    def __post_init__(self) -> None:
        sides = (*self.shape, *self.chunk_shape)
        if not 2 <= len(self.shape) == len(self.chunk_shape) <= _MOST_AXES:
            raise ValueError(
                f"an array must have 2 to {_MOST_AXES} axes, not the shape {self.shape}"
            )
        if not all(type(it) is int and 0 < it < 2**31 for it in sides):
            raise ValueError(
                f"an array cannot have the shape {self.shape} in chunks of {self.chunk_shape}"
            )
        if self.dtype.kind not in "iuf" or self.dtype.itemsize > 8:
            raise ValueError(f"samples of type {self.dtype} are not supported")
        if math.prod(self.chunk_shape) * self.dtype.itemsize > _native.tile_limit():
            raise ValueError(
                f"a chunk of {self.chunk_shape} exceeds the limit (CUCIM_MAX_TILE_BYTES)"
            )

    def key(self, coordinates: Shape) -> str:
        name = self.key_prefix + self.key_separator.join(map(str, coordinates))
        return f"{self.path}/{name}".lstrip("/")

    def some_keys(self, most: int) -> list[str]:
        """Those of up to `most` chunks or shards, from all over the array."""
        chunks = self.shards.chunks if self.shards else (1,) * len(self.shape)
        grid = [
            -(-a // (b * n)) for a, b, n in zip(self.shape, self.chunk_shape, chunks, strict=True)
        ]
        numbers = spread(range(min(math.prod(grid), sys.maxsize)), most)
        steps = [math.prod(grid[axis + 1 :]) for axis in range(len(grid))]
        return [
            self.key(tuple(n // a % b for a, b in zip(steps, grid, strict=True))) for n in numbers
        ]

    @property
    def most_chunk_bytes(self) -> int:
        """What a chunk may take at any stage of its coding. A filter may widen its samples."""
        return max(8, 2 * self.dtype.itemsize) * math.prod(self.chunk_shape) + _MOST_OVERHEAD


def _dtype(name: str, byte_order: Any = "|") -> np.dtype[Any]:
    if not isinstance(name, str):
        raise ValueError(f"samples of type {name} are not supported")
    dtype = np.dtype(name)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder(byte_order)


def _fill_value(value: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(value, str) and value.startswith("0x"):
        return np.array(int(value, 16), f"u{dtype.itemsize}").view(dtype.newbyteorder("="))[()]
    return dtype.type(float(value) if isinstance(value, str) else value or 0)


def _separator(value: str) -> str:
    if value not in (".", "/"):
        raise ValueError(f"{value!r} cannot separate the parts of a chunk's name")
    return value


def version_2(path: str, metadata: Json) -> Array:
    dtype, compressor = _dtype(metadata["dtype"]), metadata.get("compressor")
    codec = compressor["id"] if compressor else "none"
    is_ours = codec in {*_OUR_CODECS, "none"} and not metadata.get("filters")
    return Array(
        path=path,
        shape=tuple(metadata["shape"]),
        chunk_shape=tuple(metadata["chunks"]),
        dtype=dtype,
        fill_value=_fill_value(metadata.get("fill_value"), dtype),
        key_prefix="",
        key_separator=_separator(metadata.get("dimension_separator") or "."),
        codec=codec if is_ours and metadata.get("order", "C") == "C" else None,
        has_crc32c=False,
        shards=None,
        one_chunk={**metadata, "shape": metadata["chunks"], "dimension_separator": "."},
    )


def _named(codecs: list[Any]) -> list[tuple[str, Json]]:
    spelled: Iterable[Json] = ({"name": it} if isinstance(it, str) else it for it in codecs)
    return [(it["name"], it.get("configuration") or {}) for it in spelled]


def _byte_order(codecs: list[tuple[str, Json]]) -> str:
    return ">" if dict(codecs).get("bytes", {}).get("endian") == "big" else "<"


def _shards(shard_shape: Shape, settings: Json) -> Shards:
    counts, rests = zip(*map(divmod, shard_shape, settings["chunk_shape"]), strict=True)
    index = _named(settings["index_codecs"])
    names = [name for name, _ in index]
    if any(rests) or not 0 < math.prod(counts) <= _MOST_CHUNKS_IN_SHARD:
        raise ValueError(
            f"a shard of {shard_shape} cannot hold chunks of {settings['chunk_shape']}"
        )
    if names not in (["bytes"], ["bytes", "crc32c"]):
        raise ValueError(f"a shard's index in the codecs {names} is not supported")
    index_type = np.dtype(f"{_byte_order(index)}u8")
    return Shards(counts, index_type, "crc32c" in names, settings.get("index_location") == "start")


def version_3(path: str, metadata: Json) -> Array:
    (grid, grid_settings), (keys, key_settings) = _named(
        [metadata["chunk_grid"], metadata["chunk_key_encoding"]]
    )
    if grid != "regular" or keys not in ("default", "v2") or metadata.get("storage_transformers"):
        raise ValueError("only a regular grid of chunks under their usual names is supported")
    chunk_shape, stored_codecs, shards = grid_settings["chunk_shape"], metadata["codecs"], None
    if [name for name, _ in _named(stored_codecs)] == ["sharding_indexed"]:
        ((_, settings),) = _named(stored_codecs)
        shards = _shards(chunk_shape, settings)
        chunk_shape, stored_codecs = settings["chunk_shape"], settings["codecs"]
    codecs = _named(stored_codecs)
    unchanged = {"order": list(range(len(chunk_shape)))}
    names = [
        name.removeprefix("numcodecs.")
        for name, it in codecs
        if (name, it) != ("transpose", unchanged)
    ]
    has_crc32c = codecs[-1][0] == "crc32c"
    first, codec, *more = [*names[: -1 if has_crc32c else None], "none"]
    is_ours = first == "bytes" and codec in {*_OUR_CODECS, "none"} and len(more) < 2
    dtype = _dtype(metadata["data_type"], _byte_order(codecs))
    separator = _separator(key_settings.get("separator", "/" if keys == "default" else "."))
    return Array(
        path=path,
        shape=tuple(metadata["shape"]),
        chunk_shape=tuple(chunk_shape),
        dtype=dtype,
        fill_value=_fill_value(metadata.get("fill_value"), dtype),
        key_prefix=f"c{separator}" if keys == "default" else "",
        key_separator=separator,
        codec=codec if is_ours else None,
        has_crc32c=has_crc32c,
        shards=shards,
        one_chunk={
            **metadata,
            "shape": chunk_shape,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
            "chunk_key_encoding": {"name": "v2", "configuration": {"separator": "."}},
            "codecs": stored_codecs,
        },
    )
