"""Zarr's compressors, with a bound on what they give. The library's own set none."""

import bz2
import io
import lzma
from dataclasses import asdict, dataclass
from typing import Any, Self

import numcodecs
from zarr.abc.codec import BytesBytesCodec
from zarr.registry import register_codec

from cucim._slides.codecs import decode_picture, decompress_chunk

BOUNDED = "anycim_bounded"


@dataclass(frozen=True)
class _Bounded:
    codec: str
    settings: dict[str, Any]
    most_bytes: int

    def expand(self, stream: bytes) -> Any:
        if self.codec.startswith("imagecodecs_"):
            return decode_picture(self._decode_picture, stream, self.most_bytes)
        if self.codec == "bz2":
            content = bz2.BZ2File(io.BytesIO(stream)).read(self.most_bytes + 1)
        elif self.codec == "lzma":
            format = self.settings.get("format", lzma.FORMAT_AUTO)
            filters = self.settings.get("filters") if format == lzma.FORMAT_RAW else None
            with lzma.LZMAFile(io.BytesIO(stream), format=format, filters=filters) as file:
                content = file.read(self.most_bytes + 1)
        else:
            content = decompress_chunk(self.codec, stream, self.most_bytes)
        if len(content) > self.most_bytes:
            raise ValueError(f"its {self.codec} stream holds far more than the chunk's pixels")
        return content

    def _decode_picture(self, stream: bytes, out: Any) -> Any:
        from imagecodecs.numcodecs import register_codecs

        register_codecs(verbose=False)
        return numcodecs.get_codec({**self.settings, "id": self.codec}).decode(stream, out=out)


class _ForVersion2(_Bounded, numcodecs.abc.Codec):
    codec_id = BOUNDED

    def decode(self, buf: Any, out: Any = None) -> Any:
        return self.expand(bytes(buf))

    def encode(self, buf: Any) -> Any:
        raise NotImplementedError


class _ForVersion3(_Bounded, BytesBytesCodec):
    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**data["configuration"])

    def to_dict(self) -> dict[str, Any]:
        return {"name": BOUNDED, "configuration": asdict(self)}

    async def _decode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        return chunk_spec.prototype.buffer.from_bytes(bytes(self.expand(chunk_data.to_bytes())))

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError


numcodecs.register_codec(_ForVersion2)
register_codec(BOUNDED, _ForVersion3)
