"""Measures random patches of other scanners' formats and rarer codecs, with the pixels checked.

SOURCE is the slide whose tissue they are made of, as for reading.py.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import click
import imagecodecs
import numpy as np
import openslide
import tifffile
from numpy.typing import NDArray

import workloads
from cucim import CuImage
from cucim.clara import decoder_counts, write_pyramid

sys.path.append(str(Path(__file__).parents[1] / "test_data"))
import synthetic_scanners as scanners
import synthetic_vendors as vendors

Pixels = NDArray[np.uint8]
CORES = len(os.sched_getaffinity(0))
TILE, PERIOD, BATCH = 256, 1024, 256  # the tissue repeats, so few tiles need encoding


class Codec(NamedTuple):
    encode: Callable[[Pixels], Any]
    decode: Callable[[Any], Any]

    def streams(self, period: Pixels) -> list[list[bytes]]:
        starts = range(0, PERIOD, TILE)
        return [
            [bytes(self.encode(period[y : y + TILE, x : x + TILE].copy())) for x in starts]
            for y in starts
        ]

    def round_trip(self, period: Pixels) -> Pixels:
        return np.vstack([np.hstack([*map(self.decode, row)]) for row in self.streams(period)])


JPEG = Codec(partial(imagecodecs.jpeg8_encode, level=90), imagecodecs.jpeg8_decode)
ZSTD = Codec(imagecodecs.zstd_encode, imagecodecs.zstd_decode)
WEBP = Codec(partial(imagecodecs.webp_encode, level=90, lossless=False), imagecodecs.webp_decode)
JPEG_XL = Codec(partial(imagecodecs.jpegxl_encode, level=90), imagecodecs.jpegxl_decode)
HTJ2K = Codec(partial(imagecodecs.htj2k_encode, reversible=True), imagecodecs.jpeg2k_decode)


def repeated(period: Pixels, side: int) -> Pixels:
    return np.tile(period, (side // PERIOD, side // PERIOD, 1))


def write_tiff(codec: Codec, compression: int, path: Path, period: Pixels, side: int) -> None:
    streams, count = codec.streams(period), PERIOD // TILE
    tiles = (streams[y % count][x % count] for y, x in np.ndindex(side // TILE, side // TILE))
    layout: dict[str, Any] = {"shape": (side, side, 3), "dtype": "u1", "tile": (TILE, TILE)}
    tifffile.imwrite(path, tiles, **layout, photometric="rgb", compression=compression)


def write_czi(compression: int, path: Path, period: Pixels, side: int) -> None:
    images = [
        {"pixels": period[y % PERIOD :, x % PERIOD :][:TILE, :TILE], "X": x, "Y": y}
        for y in range(0, side, TILE)
        for x in range(0, side, TILE)
    ]
    images = [it | {"M": n, "compression": compression} for n, it in enumerate(images)]
    path.write_bytes(scanners.czi_bytes(images))


def write_vsi(path: Path, period: Pixels, side: int) -> None:
    scanners.write_vsi(path, {"20x": repeated(period, side)[None, None]}, TILE, 2, levels=1)


def write_mrxs(path: Path, period: Pixels, side: int) -> None:
    photos, stored = (side // (4 * TILE),) * 2, repeated(period, side)
    scanners.write_mrxs(path, (TILE, TILE), photos, 4, overlap=40, levels=1, stored=stored)


def write_bif(path: Path, period: Pixels, side: int) -> None:
    overlaps = np.random.default_rng(0).integers(20, 23, (side // 1024, side // 1024, 2))
    overlaps[:, 0, 0] = overlaps[0, :, 1] = 0
    scanners.write_bif(path, repeated(period, side), overlaps, 1024, levels=1)


def write_ndpi(path: Path, period: Pixels, side: int) -> None:
    vendors.write_ndpi(path, {0: repeated(period, side)})


def write_zarr(path: Path, period: Pixels, side: int) -> None:
    write_pyramid(path, repeated(period, side))


def write_blosc(path: Path, period: Pixels, side: int) -> None:
    import zarr

    axes = [{"name": "c", "type": "channel"}, *({"name": it, "type": "space"} for it in "yx")]
    multiscale = {"version": "0.4", "axes": axes, "datasets": [{"path": "0"}]}
    group = zarr.create_group(path, zarr_format=2, attributes={"multiscales": [multiscale]})
    group.create_array(
        "0",
        data=repeated(period, side).transpose(2, 0, 1),
        chunks=(1, 512, 512),
        compressors={"id": "blosc", "cname": "lz4"},
    )


class Workload(NamedTuple):
    write: Callable[[Path, Pixels, int], None]
    lossy: Codec | None = None
    is_openslides: bool = False  # OpenSlide says what its pixels are
    allowed_error: int = 0


WORKLOADS = {
    "jpeg.tif": Workload(partial(write_tiff, JPEG, 7), JPEG),
    "jpeg.czi": Workload(partial(write_czi, 1), JPEG),
    "jpeg.vsi": Workload(write_vsi, JPEG),
    "zstd.tif": Workload(partial(write_tiff, ZSTD, 50000)),
    "zstd.czi": Workload(partial(write_czi, 6)),
    "jpeg.mrxs": Workload(write_mrxs, is_openslides=True),
    "jpeg.bif": Workload(write_bif, is_openslides=True, allowed_error=2),
    "narrow.ndpi": Workload(write_ndpi, is_openslides=True),
    "zstd.zarr": Workload(write_zarr),
    "blosc.zarr": Workload(write_blosc),
    "htj2k.tif": Workload(partial(write_tiff, HTJ2K, 34712), HTJ2K),
    "webp.tif": Workload(partial(write_tiff, WEBP, 50001), WEBP),
    "jxl.tif": Workload(partial(write_tiff, JPEG_XL, 50002), JPEG_XL),
}


def median_seconds(action: Callable[[], Any]) -> tuple[float, Any]:
    """After a first call. Returns the last result too."""
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds[1:]) < 0.3:
        start = time.perf_counter()
        result = action()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]), result


class Trial:
    def __init__(self, path: Path, workload: Workload, period: Pixels) -> None:
        self.slide, self.error = CuImage(path), 0
        self.oracle = openslide.OpenSlide(path) if workload.is_openslides else None
        self.shown = workload.lossy.round_trip(period) if workload.lossy else period
        self.rng = np.random.default_rng(5)

    def corners(self, count: int, side: int) -> Any:
        return self.rng.integers(2 * TILE, min(self.slide.size("XY")) - side, (count, 2))

    def check(self, patch: Any, x: int, y: int) -> None:
        expected = np.roll(self.shown, (-y, -x), (0, 1))[:TILE, :TILE]
        if self.oracle:
            seen = np.asarray(self.oracle.read_region((x, y), 0, (TILE, TILE)))
            expected = np.where(seen[..., 3:] == 255, seen[..., :3], patch)
        self.error = max(self.error, int(np.abs(expected.astype(int) - patch).max()))

    def patches(self, device: str, count: int) -> tuple[float, float]:
        """Patches and tiles a second."""

        def read() -> Any:
            corners, before = self.corners(count, TILE), sum(decoder_counts().values())
            for batch in self.slide.read_region(
                corners, (TILE, TILE), batch_size=BATCH, device=device
            ):
                last = batch
            return corners, last, sum(decoder_counts().values()) - before

        seconds, (corners, last, tiles) = median_seconds(read)
        for patch, (x, y) in zip(on_host(last)[::16], corners[-BATCH::16].tolist(), strict=True):
            self.check(patch, x, y)
        return count / seconds, tiles / seconds

    def square(self, device: str, side: int) -> float:
        ((x, y),) = self.corners(1, side).tolist()
        read = partial(self.slide.read_region, (x, y), (side, side), device=device)
        seconds, region = median_seconds(read)
        self.check(on_host(region)[-TILE:, -TILE:], x + side - TILE, y + side - TILE)
        return seconds


def on_host(image: Any) -> Any:
    if not hasattr(image, "__cuda_array_interface__"):
        return np.asarray(image)
    import cupy

    return cupy.asnumpy(cupy.asarray(image))


def codec_rate(codec: Codec, period: Pixels) -> float:
    """Tiles a second, with a thread on each core."""
    streams = 2 * [it for row in codec.streams(period) for it in row]

    def decode_all(_: int) -> None:
        for stream in streams:
            codec.decode(stream)

    with ThreadPoolExecutor(CORES) as pool:
        seconds, _ = median_seconds(lambda: list(pool.map(decode_all, range(CORES))))
    return CORES * len(streams) / seconds


def report(path: Path, period: Pixels, side: int) -> bool:
    workload, device = WORKLOADS[path.name], "cuda" if find_spec("cupy") else "cpu"
    trial, is_for_cpu = Trial(path, workload, period), workload.lossy not in (None, JPEG)
    patches, tiles = trial.patches(device, (4 if is_for_cpu else 16) * BATCH)
    to_host, _ = trial.patches("cpu", 4 * BATCH)
    square = trial.square(device, side // 2)
    codec = workload.lossy if is_for_cpu else None
    share = f"{tiles / codec_rate(codec, period):.0%}" if codec else ""
    cells = f"{patches:,.0f}", f"{to_host:,.0f}", f"{square * 1e3:.1f} ms", share, trial.error
    print(f"| {path.name} | {' | '.join(map(str, cells))} |", flush=True)
    return trial.error <= workload.allowed_error


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, path_type=Path), required=False)
@click.option("--workload", "names", type=click.Choice(WORKLOADS), multiple=True)
@click.option("--side", default=16384, help="Of the slides: a multiple of 1,024.")
@click.option("--data", type=click.Path(path_type=Path), help="Where they go meanwhile.")
def main(source: Path | None, names: tuple[str, ...], side: int, data: Path | None) -> None:
    with tempfile.TemporaryDirectory(dir=data) as folder:
        picture = tifffile.imread(source or workloads.stand_in_source(Path(folder)))
        top, left = ((it - PERIOD) // 2 for it in picture.shape[:2])
        period = picture[top : top + PERIOD, left : left + PERIOD].copy()
        paths = [Path(folder, name) for name in names or WORKLOADS]
        with ProcessPoolExecutor(CORES) as pool:
            for job in [pool.submit(WORKLOADS[it.name].write, it, period, side) for it in paths]:
                job.result()
        print(f"| | Patches/s | To the host | {side // 2} px square | Share of codec | Error |")
        print("|---" * 6 + "|")
        if wrong := [it.name for it in paths if not report(it, period, side)]:
            raise click.ClickException(f"anyCIM gave wrong pixels in: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
