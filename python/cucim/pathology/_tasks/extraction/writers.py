"""A slide's patches as one HDF5 file, or as WebDataset shards."""

import contextlib
import io
import itertools
import json
import os
import tarfile
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cucim._pipeline import ahead
from cucim._writing.encoders import JpegEncoder
from cucim.pathology._batches.runs import Run
from cucim.pathology._regions.slides import RGB
from cucim.pathology._tasks.cutting import Plan
from cucim.pathology._tasks.hdf5 import FORMAT_VERSION, coords_attributes, describe, patch_file

_RUNS_AHEAD = 2
_BUFFER_BYTES = 1 << 20
_FOR_CLAMS_STITCHER = ("patch_level", "downsample", "level_dim", "downsampled_level_dim")


@dataclass(frozen=True)
class Packing:
    format: str
    shard_size: int | None
    jpeg_quality: int | None

    def __post_init__(self) -> None:
        if self.format not in ("hdf5", "webdataset", "coords"):
            raise ValueError(f"format must be hdf5, webdataset or coords, not {self.format!r}")
        if self.format != "webdataset":
            if self.jpeg_quality:
                raise ValueError("--jpeg-quality needs --format webdataset")
        elif (self.shard_size or 0) < 1:
            raise ValueError(f"shard_size must be at least 1, not {self.shard_size}")
        elif self.jpeg_quality not in (None, *range(1, 101)):
            raise ValueError(f"jpeg_quality must be from 1 to 100, not {self.jpeg_quality}")


def write_coords(plan: Plan, parameters: dict[str, Any]) -> None:
    with patch_file(f"patches/{plan.assignment.name}.h5", plan, parameters) as file:
        describe(file.create_dataset("coords", data=plan.locations), coords_attributes(plan))


def write_hdf5(plan: Plan, parameters: dict[str, Any], runs: Iterator[Run]) -> None:
    size, (dtype, channels, _) = plan.spec.size, plan.spec.kind
    with patch_file(f"patches/{plan.assignment.name}.h5", plan, parameters) as file:
        patch = (size, size, channels)
        patches = file.create_dataset(
            "imgs", (0, *patch), dtype, chunks=(1, *patch), maxshape=(None, *patch)
        )
        if plan.spec.channel_names != ("R", "G", "B"):
            describe(patches, {"channel_names": plan.spec.channel_names})
        locations = [np.empty((0, 2), np.int64)]
        on_host = ((run.locations, run.on_host(channels)) for run in runs)
        with contextlib.closing(ahead(on_host, _RUNS_AHEAD)) as batches:
            for own_locations, pixels in batches:
                patches.resize((first := len(patches)) + len(pixels), axis=0)
                for number, patch_pixels in enumerate(np.ascontiguousarray(pixels), first):
                    patches.id.write_direct_chunk((number, 0, 0, 0), patch_pixels)
                locations.append(own_locations)
        coords = file.create_dataset("coords", data=np.concatenate(locations))
        describe(coords, attributes := coords_attributes(plan))
        describe(patches, {key: attributes[key] for key in _FOR_CLAMS_STITCHER})


def write_shards(plan: Plan, packing: Packing, runs: Iterator[Run]) -> None:
    work, more = plan.assignment, (packing.shard_size or 1) - 1
    with contextlib.closing(_samples(plan, packing.jpeg_quality, runs)) as samples:
        for number, first in enumerate(samples):
            path = work.output(f"patches/{work.name}-{number:06}.tar")
            with path.open("wb", _BUFFER_BYTES) as shard:
                for sample in itertools.chain([first], itertools.islice(samples, more)):
                    for name, content in sample.items():
                        padding = bytes(-len(content) % tarfile.BLOCKSIZE)
                        shard.writelines([_tar_header(name, len(content)), content, padding])
                shard.write(bytes(2 * tarfile.BLOCKSIZE))
                shard.write(bytes(-shard.tell() % tarfile.RECORDSIZE))


def _tar_header(name: str, size: int) -> bytes:
    """`TarFile.addfile` takes several times as long as a GPU does to encode the patch."""
    member = tarfile.TarInfo(name)
    member.size = size
    is_simple = name.isascii() and len(name) <= tarfile.LENGTH_NAME
    return member.tobuf(tarfile.USTAR_FORMAT if is_simple else tarfile.PAX_FORMAT)


def _samples(
    plan: Plan, quality: int | None, runs: Iterator[Run]
) -> Generator[dict[str, bytes], None, None]:
    work, kind, size = plan.assignment, plan.spec.kind, plan.spec.size
    suffix = "npy" if kind != RGB else "jpg" if quality else "png"
    jpeg = JpegEncoder((size, size), True, quality, halves_chroma=False) if quality else None

    def encode(pixels: NDArray[np.uint8]) -> bytes:
        if jpeg:
            return jpeg.encode(pixels)
        pixels, stream = np.ascontiguousarray(pixels), io.BytesIO()
        if kind != RGB:
            np.save(stream, pixels)
        else:
            Image.fromarray(pixels).save(stream, "PNG", compress_level=1)
        return stream.getvalue()

    def encode_run(run: Run) -> list[tuple[list[int], bytes]]:
        if jpeg and jpeg.suits_gpu and run.pixels and run.pixels.device is not None:
            streams = jpeg.encode_on_gpu(run.pixels)[run.start : run.start + len(run)]
        else:
            streams = list(pool.map(encode, run.on_host(kind.channels)))
        return list(zip(run.locations.tolist(), streams, strict=True))

    with (
        ThreadPoolExecutor(work.threads or len(os.sched_getaffinity(0))) as pool,
        contextlib.closing(ahead(map(encode_run, runs), _RUNS_AHEAD)) as batches,
    ):
        for (x, y), stream in itertools.chain.from_iterable(batches):
            facts = {"slide": work.name, "x": x, "y": y, "format_version": FORMAT_VERSION}
            key = f"{work.name}/{x}_{y}"  # WebDataset allows dots only before the last slash
            yield {f"{key}.{suffix}": stream, f"{key}.json": json.dumps(facts).encode()}
