"""Chunks in codecs that the core lacks, which zarr decodes one at a time."""

import json
import re
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.formats.ome_zarr.array import Array

_COMPRESSORS = frozenset(
    {
        *("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"),
        *(
            f"imagecodecs_{it}"
            for it in ("jpeg", "jpeg2k", "jpegls", "jpegxl", "jpegxr", "png", "webp")
        ),
    }
)
_WIDENING, _MOST_WIDENING = ("astype", "delta", "fixedscaleoffset", "packbits", "quantize"), 2
# Listed, because numcodecs has others that would run code from the file, such as `pickle`.
_SAFE_CODECS = frozenset(
    {
        *("bytes", "transpose", "sharding_indexed"),
        *("bitround", "shuffle", *_WIDENING, *_COMPRESSORS),
        *("adler32", "crc32", "crc32c", "fletcher32", "jenkins_lookup3"),
    }
)


def _codec_names(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from [item] if isinstance(item, str) else _codec_names(item)
    elif isinstance(value, dict):
        yield from (str(value[key]) for key in ("id", "name") if key in value)
        yield from _codec_names([it for it in value.values() if not isinstance(it, str)])


def check_can_decode(array: Array) -> None:
    chain = [array.one_chunk.get(key) for key in ("filters", "compressor", "codecs")]
    names = [name.removeprefix("numcodecs.") for name in _codec_names(chain)]
    if unknown := set(names) - _SAFE_CODECS:
        raise ValueError(f"the codec {', '.join(sorted(unknown))} is not supported")
    if not find_spec("zarr"):
        raise ValueError(
            f"its chunks ({', '.join(names)}) need the extra `zarr`: pip install '.[zarr]'"
        )
    types = re.findall(r'"(?:\w*dtype|astype)": "([^"]*)"', json.dumps(chain))
    if sum(it in _WIDENING for it in names) > _MOST_WIDENING or any(
        np.dtype(it).kind not in "biuf" for it in types
    ):
        raise ValueError("its filters could make a chunk far larger than its pixels")


def _with_bounds(value: Any, array: Array) -> Any:
    """The same metadata, with each compressor behind the codec that bounds what it gives."""
    from cucim._slides.formats.ome_zarr.bounded_codec import BOUNDED

    if isinstance(value, list):
        return [_with_bounds(it, array) for it in value]
    if not isinstance(value, dict):
        return value
    name = str(value.get("id") or value.get("name")).removeprefix("numcodecs.")
    if name not in _COMPRESSORS:
        return {key: _with_bounds(it, array) for key, it in value.items()}
    own = value if "id" in value else value.get("configuration") or {}
    settings = {"codec": name, "settings": own, "most_bytes": array.most_chunk_bytes}
    return (
        {"id": BOUNDED, **settings}
        if "id" in value
        else {"name": BOUNDED, "configuration": settings}
    )


def decode_chunk(array: Array, stored: bytes) -> NDArray[Any]:
    import zarr
    from zarr.buffer.cpu import Buffer

    version = array.one_chunk.get("zarr_format", 2)
    objects = {
        "zarr.json" if version == 3 else ".zarray": json.dumps(
            _with_bounds(array.one_chunk, array)
        ).encode(),
        ".".join("0" * len(array.shape)): stored,
    }
    store = zarr.storage.MemoryStore({key: Buffer.from_bytes(it) for key, it in objects.items()})
    return zarr.open_array(store, mode="r", zarr_format=version)[...]
