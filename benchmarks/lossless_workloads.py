"""Builds the large lossless images of `lossless.py`, from the tissue in one small slide.

he     8-bit RGB in 512 px tiles, 24,576 px square; in TIFF, with the horizontal predictor
fluor  8 channels of 12-bit counts with shot noise in 1024 px tiles, 10,240 px square

Deflate, LZW and Zstandard are in TIFF. Blosc is in OME-Zarr, with LZ4 and the byte shuffle.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

CODECS = ("deflate", "lzw", "zstd", "blosc")
TIFF_ENCODERS = {
    "deflate": imagecodecs.zlib_encode,
    "lzw": imagecodecs.lzw_encode,
    "zstd": imagecodecs.zstd_encode,
}
POOL_SIZE = 96


class Workload:
    """An image whose tiles are drawn at random from a pool."""

    def __init__(self, kind: str, source: Path) -> None:
        self.kind = kind
        self.tile, planes, across = (512, 1, 48) if kind == "he" else (1024, 8, 10)
        self.side = across * self.tile
        self.picks = np.random.default_rng(0).integers(POOL_SIZE, size=(planes, across, across))

        tissue, rng = tifffile.imread(source, key=0)[700:, 600:1800], np.random.default_rng(2)
        tops, lefts = (rng.integers(it - self.tile, size=POOL_SIZE) for it in tissue.shape[:2])
        crops = [tissue[y:, x:][: self.tile, : self.tile] for y, x in zip(tops, lefts, strict=True)]
        if kind == "fluor":
            brightness = 40 + 3000 * (1 - np.arange(256) / 255) ** 4
            crops = [
                rng.poisson(brightness[crop[..., n % 3, None]]).astype("u2")
                for n, crop in enumerate(crops)
            ]
        self.pool = np.array(crops)

    def pixels(self, xp: Any) -> Any:
        """The whole image as (rows, columns, channels), by NumPy or CuPy."""
        tiles = xp.asarray(self.pool)[xp.asarray(self.picks)]
        return tiles.transpose(1, 3, 2, 4, 0, 5).reshape(self.side, self.side, -1)

    def streams(self, codec: str) -> list[bytes]:
        """The pool's tiles as TIFF stores them."""

        def encode(tile: NDArray[Any]) -> bytes:
            stored = imagecodecs.delta_encode(tile, axis=1) if self.kind == "he" else tile
            return bytes(TIFF_ENCODERS[codec](stored))

        with ThreadPoolExecutor() as threads:
            return list(threads.map(encode, self.pool))

    def build(self, codec: str, folder: Path) -> Path:
        """The path of the image, which is written unless it is there."""
        suffix = ".ome.zarr" if codec == "blosc" else ".tif" if self.kind == "he" else ".ome.tif"
        path, draft = folder / f"{self.kind}_{codec}{suffix}", folder / f"partial{suffix}"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            self._write_zarr(draft) if codec == "blosc" else self._write_tiff(draft, codec)
            draft.replace(path)
        return path

    def _write_tiff(self, path: Path, codec: str) -> None:
        square = (self.side, self.side)
        tags: dict[str, Any] = (
            {"shape": (*square, 3), "photometric": "rgb", "predictor": 2, "metadata": None}
            if self.kind == "he"
            else {"shape": (8, *square), "photometric": "minisblack", "metadata": {"axes": "CYX"}}
        )
        streams = self.streams(codec)
        tifffile.imwrite(
            path,
            (streams[pick] for pick in self.picks.flat),
            dtype=self.pool.dtype,
            tile=(self.tile, self.tile),
            compression=codec.replace("deflate", "zlib"),
            bigtiff=True,
            **tags,
        )

    def _write_zarr(self, path: Path) -> None:
        """Version 0.4, with a chunk for each channel, as bioformats2raw writes it."""
        samples, dtype = self.pool.shape[-1], self.pool.dtype
        blosc = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0}
        array = {
            "zarr_format": 2,
            "shape": [len(self.picks) * samples, self.side, self.side],
            "chunks": [1, self.tile, self.tile],
            "dtype": dtype.str,
            "compressor": blosc,
            "fill_value": 0,
            "filters": None,
            "order": "C",
        }
        axes = [{"name": "c", "type": "channel"}, *({"name": it, "type": "space"} for it in "yx")]
        level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1]}]}
        attributes = {"multiscales": [{"version": "0.4", "axes": axes, "datasets": [level]}]}
        (path / "0").mkdir(parents=True, exist_ok=True)
        documents = {".zgroup": {"zarr_format": 2}, ".zattrs": attributes, "0/.zarray": array}
        for name, document in documents.items():
            (path / name).write_text(json.dumps(document))
        for sample in range(samples):
            streams = [
                imagecodecs.blosc_encode(
                    it.tobytes(), 5, compressor="lz4", shuffle=1, typesize=dtype.itemsize
                )
                for it in self.pool[..., sample]
            ]
            for (plane, row, column), pick in np.ndenumerate(self.picks):
                (path / f"0/{plane * samples + sample}.{row}.{column}").write_bytes(streams[pick])
