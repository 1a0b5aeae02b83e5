"""Measures how fast lossless images reach GPU memory, beside other readers, with pixels checked.

SOURCE is the slide whose tissue the workloads are made of: CMU-1-Small-Region.svs, of OpenSlide's
test data. nvCOMP is measured if its Python package is installed.
"""

import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

import click
import cupy
import numpy as np
import tifffile
import zarr

from cucim import CuImage
from lossless_workloads import CODECS, Workload

CORES = len(os.sched_getaffinity(0))
PATCH, BATCH = 256, 256
SECONDS_FOR_A_JOB = 0.3
SMALL_IMAGES = [
    ("1 tile", 256, 256),
    ("4 tiles", 512, 256),
    ("16 tiles", 1024, 256),
    ("64 tiles", 2048, 256),
    ("1 strip", 2048, None),
]


def median_seconds(read: Callable[[], Any], check: Callable[[Any], bool], runs: int = 3) -> float:
    """Of at least that many calls, after one that is not timed if there are several."""
    if runs > 1:
        read()
    seconds: list[float] = []
    while len(seconds) < runs or (runs > 1 and sum(seconds) < SECONDS_FOR_A_JOB):
        result, start = None, time.perf_counter()
        result = read()
        cupy.cuda.Device().synchronize()
        seconds.append(time.perf_counter() - start)
    if not check(result):
        raise click.ClickException("the pixels are wrong")
    return statistics.median(seconds)


def decoded_by(decoder: str) -> Any:
    return mock.patch.dict(os.environ, CUCIM_LOSSLESS_DECODER=decoder)


class Bench:
    def __init__(self, workload: Workload, codec: str, path: Path) -> None:
        self.workload, self.codec, self.path = workload, codec, path
        self.slide, self.expected = CuImage(path), workload.pixels(cupy)

    def is_image(self, pixels: Any) -> bool:
        return bool(cupy.array_equal(cupy.asarray(pixels), self.expected))

    def whole(self, decoder: str, workers: int = 0) -> float:
        read = partial(self.slide.read_region, device="cuda", num_workers=workers)
        with decoded_by(decoder):
            seconds = median_seconds(
                lambda: first_of(read()), self.is_image, runs=1 if decoder == "cpu" else 3
            )
        return float(self.expected.nbytes / seconds / 1e9)

    def patches(self, decoder: str) -> float:
        count = 4096 if decoder == "auto" and self.workload.kind == "he" else 512
        corners = np.random.default_rng(5).integers(self.workload.side - PATCH, size=(count, 2))

        def read() -> list[Any]:
            return list(
                self.slide.read_region(corners, (PATCH, PATCH), batch_size=BATCH, device="cuda")
            )

        def check(batches: list[Any]) -> bool:
            expected = cupy.stack(
                [self.expected[y:, x:][:PATCH, :PATCH] for x, y in corners.tolist()]
            )
            return bool(
                cupy.array_equal(cupy.concatenate(list(map(cupy.asarray, batches))), expected)
            )

        with decoded_by(decoder):
            return count / median_seconds(read, check, runs=1 if decoder == "cpu" else 3)

    def small_image(self, side: int, tile: int | None, decoder: str) -> float | None:
        """Milliseconds for a corner of the image, as a TIFF file with tiles or one strip."""
        if self.codec == "blosc":
            return None
        expected = self.expected[:side, :side, : self.workload.pool.shape[-1]]
        path = self.path.with_name(f"{self.workload.kind}_{self.codec}_{side}_{tile}.tif")
        if not path.exists():
            layout: Any = {"tile": (tile, tile)} if tile else {"rowsperstrip": side}
            codec, predictor = self.codec.replace("deflate", "zlib"), self.workload.kind == "he"
            tifffile.imwrite(
                path, expected.get().squeeze(), compression=codec, predictor=predictor, **layout
            )
        read = partial(CuImage(path).read_region, device="cuda")
        with decoded_by(decoder):
            return 1e3 * median_seconds(
                read, lambda it: cupy.array_equal(cupy.asarray(it), expected)
            )

    def host_peer(self) -> float:
        """zarr for OME-Zarr and tifffile for TIFF, on every core, into host memory."""

        def read() -> Any:
            if self.codec == "blosc":
                return zarr.open_array(self.path / "0", mode="r")[:]
            return tifffile.imread(self.path, maxworkers=CORES)

        def check(pixels: Any) -> bool:
            return self.is_image(cupy.moveaxis(cupy.asarray(pixels), np.argmin(pixels.shape), 2))

        return float(self.expected.nbytes / median_seconds(read, check, runs=1) / 1e9)

    def nvcomp(self) -> float | None:
        """Expanding alone: all the streams at once, already on the GPU, and nothing placed."""
        if self.codec not in ("deflate", "zstd") or not find_spec("nvidia.nvcomp"):
            return None
        from nvidia import nvcomp

        streams = self.workload.streams(self.codec)
        bare = slice(2, -4) if self.codec == "deflate" else slice(None)
        pool = [cupy.asarray(np.frombuffer(it[bare], "u1")) for it in streams]
        picks = self.workload.picks.ravel()
        sources = [nvcomp.as_array(pool[pick].copy()) for pick in picks]
        targets = cupy.zeros((len(picks), self.workload.pool[0].nbytes), "u1")
        outs = [nvcomp.as_array(it) for it in targets]
        codec = nvcomp.Codec(algorithm=self.codec.title(), bitstream_kind=nvcomp.BitstreamKind.RAW)

        def check(_: Any) -> bool:
            tiles = targets.view(self.expected.dtype).reshape(-1, *self.workload.pool.shape[1:])
            restored = tiles.cumsum(2, "u1") if self.workload.kind == "he" else tiles
            return bool(cupy.array_equal(restored, cupy.asarray(self.workload.pool)[picks]))

        seconds = median_seconds(lambda: codec.decode(sources, out=outs), check, runs=2)
        return float(targets.nbytes / seconds / 1e9)


def first_of(region: Any) -> Any:
    """With `num_workers`, even one region comes from an iterator."""
    return next(region) if hasattr(region, "__next__") else region


Jobs = dict[str, Callable[[Bench], float | None]]
GROUPS: dict[str, Jobs] = {
    "gpu": {
        "Whole image, GB/s": partial(Bench.whole, decoder="auto"),
        "With 2 threads": partial(Bench.whole, decoder="auto", workers=2),
        "Patches a second": partial(Bench.patches, decoder="auto"),
    },
    "cpu": {
        "Decoded on the CPU, GB/s": partial(Bench.whole, decoder="cpu"),
        "On 2 threads": partial(Bench.whole, decoder="cpu", workers=2),
        "Its patches a second": partial(Bench.patches, decoder="cpu"),
    },
    "peers": {"tifffile or zarr, GB/s": Bench.host_peer, "nvCOMP, GB/s": Bench.nvcomp},
    "crossover": {
        f"{name} by {decoder}, ms": partial(
            Bench.small_image, side=side, tile=tile, decoder=decoder
        )
        for name, side, tile in SMALL_IMAGES
        for decoder in ("kernels", "cpu")
    },
}


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--kind", "kinds", type=click.Choice(["he", "fluor"]), multiple=True)
@click.option("--codec", "codecs", type=click.Choice(CODECS), multiple=True)
@click.option("--group", "groups", type=click.Choice(GROUPS), multiple=True)
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    default=Path(__file__).parent / "data",
    help="For 11 GB of images.",
)
def main(
    source: Path,
    kinds: tuple[str, ...],
    codecs: tuple[str, ...],
    groups: tuple[str, ...],
    data: Path,
) -> None:
    jobs = {name: job for group in groups or GROUPS for name, job in GROUPS[group].items()}
    print("| Workload |", " | ".join(jobs), "|\n|---|" + "---|" * len(jobs))
    for kind in kinds or ("he", "fluor"):
        workload = Workload(kind, source)
        for codec in codecs or CODECS:
            bench = Bench(workload, codec, workload.build(codec, data))
            values = [job(bench) for job in jobs.values()]
            cells = [
                "" if it is None else f"{it:,.0f}" if it >= 100 else f"{it:.3g}" for it in values
            ]
            print(f"| {kind}, {codec} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
