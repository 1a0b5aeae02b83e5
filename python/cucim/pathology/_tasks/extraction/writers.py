"""A slide's patches as one HDF5 file, or as WebDataset shards."""

import contextlib
import io
import itertools
import json
import os
import tarfile
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cucim._files import atomic_path
from cucim._jobs.task import FORMAT_VERSION, Assignment
from cucim._pipeline import ahead
from cucim._text import printable
from cucim._writing.encoders import JpegEncoder
from cucim.pathology._batches.runs import Run
from cucim.pathology._regions.slides import RGB, Locations, PixelKind
from cucim.pathology._tasks.hdf5 import coords_attributes, describe, patch_file

from .parameters import Parameters

_RUNS_AHEAD = 2
_BUFFER_BYTES = 1 << 20
_FOR_CLAMS_STITCHER = ("patch_level", "downsample", "level_dim", "downsampled_level_dim")


def write_coords(work: Assignment, parameters: Parameters, locations: Locations) -> list[Path]:
    path = work.folder / "patches" / f"{work.name}.h5"
    with patch_file(path, parameters, work) as file:
        describe(file.create_dataset("coords", data=locations), coords_attributes(parameters, work))
    return [path]


def write_hdf5(work: Assignment, parameters: Parameters, runs: Iterator[Run]) -> list[Path]:
    path, size = work.folder / "patches" / f"{work.name}.h5", parameters.size
    with patch_file(path, parameters, work) as file:
        dtype, channels = kind = PixelKind.of(work.slide)
        patch = (size, size, channels)
        patches = file.create_dataset(
            "imgs", (0, *patch), dtype, chunks=(1, *patch), maxshape=(None, *patch)
        )
        if kind != RGB:
            patches.attrs["channel_names"] = [*map(printable, work.slide.channel_names)]
        locations = [np.empty((0, 2), np.int64)]
        on_host = ((run.locations, run.on_host(channels)) for run in runs)
        with contextlib.closing(ahead(on_host, _RUNS_AHEAD)) as batches:
            for own_locations, pixels in batches:
                patches.resize((first := len(patches)) + len(pixels), axis=0)
                for number, patch_pixels in enumerate(np.ascontiguousarray(pixels), first):
                    patches.id.write_direct_chunk((number, 0, 0, 0), patch_pixels)
                locations.append(own_locations)
        coords = file.create_dataset("coords", data=np.concatenate(locations))
        describe(coords, attributes := coords_attributes(parameters, work))
        describe(patches, {key: attributes[key] for key in _FOR_CLAMS_STITCHER})
    return [path]


def write_shards(work: Assignment, parameters: Parameters, runs: Iterator[Run]) -> list[Path]:
    """No shard gets its name before all are whole."""
    names = (
        work.folder / "patches" / f"{work.name}-{number:06}.tar" for number in itertools.count()
    )
    paths, more = [], (parameters.shard_size or 1) - 1
    with (
        contextlib.ExitStack() as drafts,
        contextlib.closing(_samples(work, parameters, runs)) as samples,
    ):
        for first in samples:
            paths.append(next(names))
            with drafts.enter_context(atomic_path(paths[-1])).open("wb", _BUFFER_BYTES) as shard:
                for sample in itertools.chain([first], itertools.islice(samples, more)):
                    for name, content in sample.items():
                        padding = bytes(-len(content) % tarfile.BLOCKSIZE)
                        shard.writelines([_tar_header(name, len(content)), content, padding])
                shard.write(bytes(2 * tarfile.BLOCKSIZE))
                shard.write(bytes(-shard.tell() % tarfile.RECORDSIZE))
    for left_over in itertools.takewhile(Path.exists, names):  # from before the slide changed
        left_over.unlink()
    return paths


def _tar_header(name: str, size: int) -> bytes:
    """`TarFile.addfile` takes several times as long as a GPU does to encode the patch."""
    member = tarfile.TarInfo(name)
    member.size = size
    is_simple = name.isascii() and len(name) <= tarfile.LENGTH_NAME
    return member.tobuf(tarfile.USTAR_FORMAT if is_simple else tarfile.PAX_FORMAT)


def _samples(
    work: Assignment, parameters: Parameters, runs: Iterator[Run]
) -> Generator[dict[str, bytes], None, None]:
    quality, kind, size = parameters.jpeg_quality, PixelKind.of(work.slide), parameters.size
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
