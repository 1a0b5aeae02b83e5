"""Chunks in codecs that the core lacks, which zarr decodes one at a time."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from numpy.typing import NDArray

from cucim._slides.formats.ome_zarr.array import Array

# Listed, because numcodecs has others that would run code from the file, such as `pickle`.
_SAFE_CODECS = frozenset(
    {
        *("bytes", "transpose", "sharding_indexed"),
        *("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd", "zfpy", "pcodec"),
        *("astype", "bitround", "delta", "fixedscaleoffset", "packbits", "quantize", "shuffle"),
        *("adler32", "crc32", "crc32c", "fletcher32", "jenkins_lookup3"),
        *(
            f"imagecodecs_{it}"
            for it in ("jpeg", "jpeg2k", "jpegls", "jpegxl", "jpegxr", "png", "webp")
        ),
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
    if any(name.startswith("imagecodecs_") for name in names):
        from imagecodecs.numcodecs import register_codecs

        register_codecs(verbose=False)


def decode_chunk(array: Array, stored: bytes) -> NDArray[Any]:
    import zarr
    from zarr.core.buffer.cpu import Buffer

    version = array.one_chunk.get("zarr_format", 2)
    objects = {
        "zarr.json" if version == 3 else ".zarray": json.dumps(array.one_chunk).encode(),
        ".".join("0" * len(array.shape)): stored,
    }
    store = zarr.storage.MemoryStore({key: Buffer.from_bytes(it) for key, it in objects.items()})
    return zarr.open_array(store, mode="r", zarr_format=version)[...]
