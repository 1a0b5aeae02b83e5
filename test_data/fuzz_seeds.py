"""Writes the inputs that each fuzzer starts from, into a folder named after it."""

import sys
import zlib
from functools import partial
from pathlib import Path

import imagecodecs
import numcodecs
import numpy as np
import tifffile

from synthetic_jpeg2000 import encode, splice
from synthetic_slides import encode_jpeg, jpeg_page, tissue, write_tiff
from synthetic_vendors import write_ndpi

TILE = np.ascontiguousarray(tissue(24, 40))


def tiff_files(folder):
    variants = [
        {},
        {"bigtiff": True, "byteorder": ">", "tile": (16, 16)},
        {"compression": "zlib", "predictor": True, "rowsperstrip": 5},
        {"compression": "zstd"},
    ]
    for number, options in enumerate(variants):
        tifffile.imwrite(folder / f"rgb{number}", TILE[:9, :9], metadata=None, **options)
    tifffile.imwrite(folder / "real", TILE[:9, :9, 0].astype("f4"), compression="zlib", predictor=3)
    tifffile.imwrite(
        folder / "planes", TILE[:3, :9, :].T.astype("u2"), photometric="rgb", planarconfig=2
    )
    tifffile.imwrite(folder / "palette", TILE[:9, :9, 0], colormap=np.zeros((3, 256), "u2"))
    tiles, tags = jpeg_page(TILE, (16, 16), shared_tables=True)[0]
    write_tiff(folder / "aperio", (tiles, {**tags, 270: "Aperio"}), (tiles, {**tags, 256: 20}))
    write_ndpi(folder / "ndpi", {0: tissue(16, 64)})


def jpeg_tiles(folder):
    for coding in ("rgb", "444", "422", "420", "440"):
        (folder / coding).write_bytes(encode_jpeg(TILE, coding, 95))
        (folder / f"{coding}-restarts").write_bytes(
            encode_jpeg(TILE, coding, optimize=True, restart_marker_blocks=2)
        )


def jpeg2000_tiles(folder):
    variants = [
        {"mct": 1, "no_jp2": False, "plt": True},
        {"mct": 1, "irreversible": True, "codeblock_size": (8, 4), "progression": "RLCP"},
        {"precinct_size": (16, 16), "progression": "RPCL"},
        {"offset": (3, 5), "tile_size": (24, 32), "progression": "PCRL"},
    ]
    common = {"num_resolutions": 3, "quality_layers": [12, 5]}
    for number, options in enumerate(variants):
        (folder / str(number)).write_bytes(encode(TILE, **common, **options))
    (folder / "422").write_bytes(splice(np.moveaxis(TILE, 2, 0), (2, 1), [common] * 3))


def lossless_tiles(encoders, folder):
    rng = np.random.default_rng(0)
    contents = {
        "tissue": TILE[:6].tobytes(),
        "counts": rng.poisson(30, 300).astype("u2").tobytes(),
        "skewed": rng.geometric(0.4, 900).astype("u1").tobytes(),
        "runs": np.repeat(
            rng.integers(4, size=30, dtype="u1"), rng.integers(600, size=30)
        ).tobytes(),
        "noise": rng.bytes(40),
    }
    for number, encode_bytes in enumerate(encoders):
        for name, content in contents.items():
            (folder / f"{name}{number}").write_bytes(encode_bytes(content))


def zlib_in_two_blocks(content, strategy):
    encoder = zlib.compressobj(strategy=strategy)
    first = encoder.compress(content[:300]) + encoder.flush(zlib.Z_SYNC_FLUSH)
    return first + encoder.compress(content[300:]) + encoder.flush()


def zstd_in_small_blocks(content):
    """A frame with no stated size, whose later blocks may repeat the first one's codes."""
    stream = bytes(imagecodecs.zstd_encode(content))
    blocks = stream[5 + (1 if len(content) < 256 else 2) :]
    return stream[:4] + bytes([0, 0x38, blocks[0] & 0xFE]) + blocks[1:] + blocks


LOSSLESS_ENCODERS = {
    "lzw": [imagecodecs.lzw_encode],
    "deflate": [
        imagecodecs.deflate_encode,
        imagecodecs.gzip_encode,
        partial(zlib_in_two_blocks, strategy=zlib.Z_FIXED),
        partial(zlib_in_two_blocks, strategy=zlib.Z_RLE),
    ],
    "lz4": [partial(imagecodecs.lz4_encode, header=True)],
    "zstd": [numcodecs.Zstd(19).encode, numcodecs.Zstd(1, True).encode, zstd_in_small_blocks],
    "blosc": [
        partial(imagecodecs.blosc_encode, compressor=name, shuffle=shuffle, typesize=2)
        for name, shuffle in [("lz4", 1), ("lz4", 2), ("zstd", 1), ("zlib", 0)]
    ],
}

SEEDS = {
    **{f"{name}_kernels": partial(lossless_tiles, it) for name, it in LOSSLESS_ENCODERS.items()},
    "tiff": tiff_files,
    "jpeg_header": jpeg_tiles,
    "jpeg_kernels": jpeg_tiles,
    "jpeg2000_parser": jpeg2000_tiles,
    "jpeg2000_kernels": jpeg2000_tiles,
}

if __name__ == "__main__":
    for name, write in SEEDS.items():
        (folder := Path(sys.argv[1], name)).mkdir(parents=True, exist_ok=True)
        write(folder)
