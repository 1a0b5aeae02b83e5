"""Times ``cucim convert`` and ``cucim extract`` on the rgb workload, and the GPU's JPEG encoder.

Each command runs in a process of its own, start-up included, and its output is read back and
checked against OpenSlide. libvips is timed too if `vips` is installed.
"""

import io
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import h5py
import numpy as np
import openslide
from PIL import Image

import workloads
from cucim import CuImage, _native
from cucim._writing.encoders import JpegEncoder

CUCIM = [sys.executable, "-P", "-c", "from cucim.clara.cli import main; main()"]
TILE = 256
MOST_MEAN_ERROR = 0.5  # grey levels, between two JPEG encodings of one quality

Check = Callable[[Any, Path], bool]  # given the source in OpenSlide, and the output's folder


def as_jpeg(picture: Image.Image, quality: int, subsampling: str) -> Any:
    picture.save(stream := io.BytesIO(), "JPEG", quality=quality, subsampling=subsampling)
    return Image.open(stream)


def is_pyramid(pattern: str, qualities: list[int | None], source: Any, folder: Path) -> bool:
    """Seeded tiles of each level must be exact, or like Pillow's JPEG of the level's quality."""
    converted, rng = CuImage(next(folder.glob(pattern))), np.random.default_rng(0)
    tile = converted.resolutions["level_tile_sizes"][0][0]
    for level, quality in [*enumerate(qualities)] * 8:
        side = tile * 2**level
        corner = (rng.integers(np.array(source.dimensions) // side) * side).tolist()
        expected = source.read_region(corner, 0, (side, side)).convert("RGB")
        for _ in range(level):
            expected = expected.reduce(2)
        got = np.asarray(converted.read_region(corner, (tile, tile), level), int)
        error = np.abs(got - (as_jpeg(expected, quality, "4:2:0") if quality else expected)).mean()
        if error > (MOST_MEAN_ERROR if quality else 0):
            return False
    return bool(converted.size("XY") == list(source.dimensions))


def patch_at(source: Any, corner: Any) -> Any:
    return source.read_region(tuple(map(int, corner)), 0, (TILE, TILE)).convert("RGB")


def is_hdf5(source: Any, folder: Path) -> bool:
    with h5py.File(next(folder.glob("patches/*.h5"))) as file:
        chosen = range(0, len(file["imgs"]), 997)
        return all(
            np.array_equal(file["imgs"][n], patch_at(source, file["coords"][n])) for n in chosen
        )


def are_shards(source: Any, folder: Path) -> bool:
    with tarfile.open(max(folder.glob("patches/*.tar"))) as shard:
        for member in shard.getmembers()[::100]:
            expected = as_jpeg(patch_at(source, Path(member.name).stem.split("_")), 90, "4:4:4")
            stream = shard.extractfile(member)
            if not stream or not np.array_equal(np.asarray(Image.open(stream)), expected):
                return False
    return True


CONVERT, EXTRACT = "convert SLIDE FOLDER", "extract SLIDE -o FOLDER --mask none"
JOBS: dict[str, tuple[str, Check]] = {
    "convert": (CONVERT, partial(is_pyramid, "*.tif", [95] * 3)),
    "copy": (f"{CONVERT} --compression copy", partial(is_pyramid, "*.tif", [None, 95, 95])),
    "zstd": (f"{CONVERT} --compression zstd", partial(is_pyramid, "*.tif", [None] * 3)),
    "dicom": (f"{CONVERT} --format dicom", partial(is_pyramid, "rgb*", [90] * 3)),
    "ome-zarr": (f"{CONVERT} --format ome-zarr", partial(is_pyramid, "*.zarr", [None] * 3)),
    "webdataset": (f"{EXTRACT} --format webdataset --jpeg-quality 90", are_shards),
    "hdf5": (EXTRACT, is_hdf5),
    "vips": (
        "tiffsave SLIDE FOLDER/a.tif --tile --tile-width 256 --tile-height 256 --pyramid --bigtiff"
        " --compression jpeg --Q 89",  # from 90 on, it stops subsampling
        partial(is_pyramid, "*.tif", [89]),
    ),
}


def run(command: list[str], environment: dict[str, str]) -> tuple[float, float, float]:
    """The seconds, the CPU seconds of it and its children, and the largest process's peak MiB."""
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def disk_rate(folder: Path) -> float:
    """In GB/s, for 2 GiB that are written in order and flushed."""
    piece = np.random.default_rng(0).bytes(16 << 20)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        start = time.perf_counter()
        count = sum(file.write(piece) for _ in range(128))
        os.fsync(file.fileno())
        return count / (time.perf_counter() - start) / 1e9


def encoder_rate(slide: Path, halves_chroma: bool) -> float:
    """In Gpx/s, from 4,096 tiles on the GPU to Python's bytes, some of which are checked."""
    region = np.asarray(CuImage(slide).read_region((0, 0), (64 * TILE, 64 * TILE)))
    pixels = _native.Pixels(region[None]).copy_to(0)
    encoder = JpegEncoder((TILE, TILE), True, 90, halves_chroma)
    for n, stream in list(enumerate(encoder.encode_on_gpu(pixels)))[::37]:
        if stream != encoder.encode(region[n // 64 * TILE :, n % 64 * TILE :][:TILE, :TILE]):
            raise click.ClickException("the GPU's bytes are not libjpeg-turbo's")
    seconds = timeit.repeat(lambda: encoder.encode_on_gpu(pixels), repeat=9, number=1)
    return (64 * TILE) ** 2 / statistics.median(seconds) / 1e9


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    default=Path(__file__).parent / "data",
    help="For the slide, and outputs of up to 8 GB.",
)
@click.option("--job", "chosen", type=click.Choice([*JOBS, "encoder"]), multiple=True)
@click.option(
    "--peer", metavar="DIR", help="The PYTHONPATH of cuCIM and OpenCV, to time its convert."
)
def main(source: Path, data: Path, chosen: tuple[str, ...], peer: str | None) -> None:
    slide = workloads.build("rgb", source, data)
    print(f"{len(os.sched_getaffinity(0))} cores; the disk writes {disk_rate(data):.2f} GB/s")
    jobs: list[tuple[str, dict[str, str]]] = [
        (it, {}) for it in chosen or JOBS if it in JOBS and (it != "vips" or shutil.which(it))
    ]
    print("| Job | Seconds | CPU seconds | Peak MiB | GB written |\n|---|---|---|---|---|")
    for name, environment in [*jobs, *([("convert", {"PYTHONPATH": peer})] if peer else [])]:
        arguments, check = JOBS[name]
        with tempfile.TemporaryDirectory(dir=data) as output:
            words = [
                it.replace("FOLDER", output).replace("SLIDE", str(slide))
                for it in arguments.split()
            ]
            costs = run([*(["vips"] if name == "vips" else CUCIM), *words], environment)
            if not check(openslide.OpenSlide(slide), Path(output)):
                raise click.ClickException(f"the pixels of {name} are wrong")
            size = sum(it.stat().st_size for it in Path(output).rglob("*")) / 1e9
        label = f"cuCIM's {name}" if environment else name
        print("| {} | {:.1f} | {:.1f} | {:,.0f} | {:.2f} |".format(label, *costs, size), flush=True)
    if "encoder" in chosen:  # last, or its memory would count as every command's
        rates = encoder_rate(slide, True), encoder_rate(slide, False)
        print("The encoder gives {:.1f} Gpx/s at 4:2:0, and {:.1f} at 4:4:4".format(*rates))


if __name__ == "__main__":
    main()
