"""Time the analysis of whole slides on the GPU beside its peers, and check its results.

python benchmarks/objects.py CMU-1-Small-Region.svs

It needs the extras `objects`, `openslide` and `zarr`, and PyTorch and OpenCV.
"""

import argparse
import functools
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.pool import Pool
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely
import tifffile

import objects_peers as peers
import workloads
from cucim import CuImage
from cucim.pathology import find_objects, map_slide, measure_objects, tissue_mask
from cucim.pathology._regions.tiler import TiledImage, gpu_for_arrays
from cucim.pathology._tasks.cells.nuclei import NucleusDetector

MPP, THRESHOLD = 0.5, 0.7
CELL, MARKER_TILE, MARKERS = 16, 256, 8
MAPPED_TILE = 2048
CORES = len(os.sched_getaffinity(0))

_HERE = Path(__file__).parent
# A command's peak counts the process that started it, so a small one stands between.
_WATCH = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@dataclass(frozen=True)
class Setting:
    slide: Path
    folder: Path
    device: str
    pool: Pool

    @property
    def side(self) -> int:
        return CuImage(self.slide).shape[0]

    def corners(self, tile: int, count: int) -> list[tuple[int, int]]:
        """The (x, y) of the first tiles that have whole margins. Peers are timed on these."""
        starts = range(tile, self.side - tile - peers.MARGIN, tile)
        return [(x, y) for y, x in itertools.product(starts, starts)][:count]

    def run_cells(self, name: str, *options: str) -> tuple[Path, float, float]:
        """The file that the command writes, its seconds, and its peak on the host in GiB."""
        command = [sys.executable, "-m", "cucim", "cells", str(self.slide), "--device", self.device]
        command += ["-o", str(self.folder / name), "--override-mpp", str(MPP), *options]
        report = subprocess.check_output([sys.executable, "-c", _WATCH, *command], cwd=_HERE)
        seconds, kibibytes = map(float, report.split()[-2:])
        (path,) = (self.folder / name / "cells").iterdir()
        return path, seconds, kibibytes / 2**20


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def time_cells(setting: Setting) -> None:
    """The second run has its kernels on disk. Some tiles are compared with the peers' results."""
    for name in "first", "second":
        path, seconds, peak = setting.run_cells(name, "--threshold", str(THRESHOLD))
        count = pq.read_metadata(path).num_rows
        print(f"cucim cells, {name} run: {count:,} cells in {seconds:.1f} s and {peak:.2f} GiB")

    corners = setting.corners(peers.TILE, CORES)

    def by_peers() -> pa.Table:
        work = functools.partial(peers.cells, setting.slide, THRESHOLD)
        table = pa.concat_tables(map(pa.table, setting.pool.imap(work, corners)))
        pq.write_table(table, setting.folder / "peers.parquet")
        return table

    seconds, expected = timed(by_peers)
    seconds *= setting.side**2 / (len(corners) * peers.TILE**2)
    print(f"  peers, scaled up from {len(corners)} tiles: {seconds:.0f} s")
    tissue = tissue_mask(setting.slide, device=setting.device)
    centres = (np.stack([expected["y"], expected["x"]]) + 0.5) * len(tissue) / setting.side
    expected = expected.filter(tissue[*centres.astype(int)])
    x, y = pc.field("x"), pc.field("y")
    tiles = ((x >= a) & (x < a + peers.TILE) & (y >= b) & (y < b + peers.TILE) for a, b in corners)
    table = pq.read_table(path, filters=functools.reduce(lambda a, b: a | b, tiles))
    polygons = shapely.from_wkb(table["geometry"].to_numpy())
    assert shapely.is_valid(polygons).all()
    assert shapely.area(polygons).tolist() == table["area"].to_pylist()
    print(f"  in those tiles: {len(table):,} cells, and {len(expected):,} by the peers")
    for ours, theirs in (
        (len(table), len(expected)),
        (np.sum(table["area"]), np.sum(expected["area"])),
    ):
        assert abs(ours - theirs) <= 0.01 * theirs


def squares(tile: Any) -> Any:
    """A model that sees a square of 8 px everywhere."""
    xp = np if isinstance(tile, np.ndarray) else sys.modules["cupy"]
    y, x = (xp.arange(side, dtype=np.int32) // 8 for side in tile.shape[:2])
    return y[:, None] * tile.shape[1] + x + 1


def time_many_cells(setting: Setting) -> None:
    path, seconds, peak = setting.run_cells("many", "--model", "objects:squares", "--mask", "none")
    areas = pq.read_table(path, columns=["area"])["area"].to_numpy()
    assert len(areas) == (setting.side // 8) ** 2
    assert (areas == 64).all()
    print(f"cucim cells, small squares: {len(areas):,} in {seconds:.1f} s and {peak:.2f} GiB")


def time_geojson(setting: Setting) -> None:
    mask, path = np.pad([[1]], (0, 2)), setting.folder / "cells.geojson"
    detector = NucleusDetector(MPP, None, 8, THRESHOLD)
    objects = find_objects(setting.slide, detector, mask=mask, device=setting.device)
    seconds, _ = timed(lambda: objects.save(path))
    ours = path.read_text().splitlines()[1:-1]
    print(f"GeoJSON: {len(objects):,} cells at {len(objects) / seconds:,.0f} a second")

    table = objects.table.append_column("geometry", [shapely.to_wkb(objects.polygons)])
    batches = [batch.to_pydict() for batch in table.to_batches(4096)]
    seconds, _ = timed(
        lambda: path.write_text(",\n".join(setting.pool.imap(peers.geojson, batches)))
    )
    print(f"  peers: {len(objects) / seconds:,.0f} a second")
    theirs = path.read_text().splitlines()
    assert len(ours) == len(theirs) == len(objects)
    for pair in zip(ours[::100], theirs[::100], strict=True):
        first, second = (json.loads(line.rstrip(",")) for line in pair)
        assert first == second


def write_markers(paths: tuple[Path, Path], across: int) -> np.ndarray:
    """Square cells on a grid, over markers that repeat from tile to tile. Returns their means."""
    side, per_tile = across * MARKER_TILE, MARKER_TILE // CELL
    shape = MARKERS, MARKER_TILE, MARKER_TILE
    markers = np.random.default_rng(0).poisson(40, shape).astype(np.uint16)
    options: dict[str, Any] = {"tile": shape[1:], "compression": "zlib", "bigtiff": True}
    stamp = np.pad(np.ones((CELL - 4,) * 2, np.uint32), 2)
    numbers = np.arange(1, (side // CELL) ** 2 + 1, dtype=np.uint32).reshape(side // CELL, -1)
    tifffile.imwrite(paths[0], np.kron(numbers, stamp), **options)
    tiles = (tile for tile in map(imagecodecs.zlib_encode, markers) for _ in range(across**2))
    options |= {"shape": (MARKERS, side, side), "dtype": np.uint16, "metadata": {"axes": "CYX"}}
    tifffile.imwrite(paths[1], tiles, **options)
    cells = markers.reshape(MARKERS, per_tile, CELL, per_tile, CELL)[:, :, 2:-2, :, 2:-2]
    return np.tile(cells.mean(axis=(2, 4)), (across, across)).reshape(MARKERS, -1)


def time_measuring(setting: Setting) -> None:
    paths = setting.folder / "cells.tif", setting.folder / "markers.ome.tif"
    across = min(63, setting.side // MARKER_TILE)
    means = write_markers(paths, across)

    def read() -> None:
        pictures = [TiledImage(path, gpu_for_arrays(setting.device)) for path in paths]
        readers = [it.read([tile.core for tile in it.tiles(peers.TILE, 0)]) for it in pictures]
        for _ in zip(*readers, strict=True):
            pass

    reading = np.median([timed(read)[0] for _ in range(6)][1:])
    times = []
    for _ in range(6):
        seconds, table = timed(lambda: measure_objects(*paths, device=setting.device))
        times.append(seconds)
    np.testing.assert_allclose(table.columns[-MARKERS:], means)
    seconds = float(np.median(times[1:]))
    print(f"measure_objects: {len(table):,} cells in {seconds:.3f} s; reading {reading:.3f} s")

    corners = list(itertools.product(range(0, across * MARKER_TILE, peers.TILE), repeat=2))[:CORES]
    seconds, parts = timed(
        lambda: setting.pool.map(functools.partial(peers.means, *paths), corners)
    )
    for part in parts:
        np.testing.assert_allclose(part["intensity_mean-0"], means[0, part["label"] - 1])
    seconds *= len(table) / sum(len(part["label"]) for part in parts)
    print(f"  peers, scaled up from {len(corners)} tiles: {seconds:.1f} s")


def unet(widths: tuple[int, ...], device: str) -> Callable[[Any], Any]:
    """From a tile to the likeliest of three classes."""
    import torch

    from unet import UNet

    dtype = torch.float32 if device == "cpu" else torch.float16
    network = UNet(widths).to(device, dtype, memory_format=torch.channels_last)

    @torch.inference_mode()
    def classes(tile: Any) -> Any:
        pixels = torch.from_dlpack(tile)[None].permute(0, 3, 1, 2).to(dtype) / 128 - 1
        return network(pixels)[0].argmax(0).to(torch.uint8)

    return classes


def time_mapping(setting: Setting, widths: tuple[int, ...]) -> None:
    import torch

    network, path = unet(widths, setting.device), setting.folder / "classes.tif"
    shapes = [
        it.window.shape for it in TiledImage(setting.slide, None).tiles(MAPPED_TILE, peers.MARGIN)
    ]
    noise = {
        it: torch.randint(256, (*it, 3), dtype=torch.uint8).to(setting.device) for it in set(shapes)
    }

    def alone(wanted: Any) -> None:
        for shape in wanted:
            result = network(noise[shape])
        result.cpu()

    alone(noise)
    own, _ = timed(lambda: alone(shapes))
    options: dict[str, Any] = {"tile_size": MAPPED_TILE, "labels": True, "device": setting.device}
    map_slide(setting.slide, network, path, mask=np.pad([[1]], (0, 99)), **options)  # compiles
    seconds, _ = timed(lambda: map_slide(setting.slide, network, path, **options))
    print(f"map_slide, U-Net {widths}: {seconds:.2f} s, {own / seconds:.1%} of its own rate")

    corners = setting.corners(MAPPED_TILE, 4 * CORES)

    def by_peers() -> list[np.ndarray]:
        tiles = setting.pool.imap(
            functools.partial(peers.read, setting.slide, MAPPED_TILE), corners
        )
        core, results, streams = (slice(peers.MARGIN, -peers.MARGIN),) * 2, [], []
        with ThreadPoolExecutor(CORES) as encoders:
            for tile in tiles:
                results.append(
                    network(torch.from_numpy(tile).to(setting.device))[core].cpu().numpy()
                )
                streams.append(encoders.submit(peers.deflated, results[-1]))
        (setting.folder / "tiles").write_bytes(b"".join(it.result() for it in streams))
        return results

    seconds, expected = timed(by_peers)
    seconds *= setting.side**2 / (len(corners) * MAPPED_TILE**2)
    print(f"  peers, scaled up from {len(corners)} tiles: {seconds:.1f} s")
    written = CuImage(path)
    for corner, classes in zip(corners, expected, strict=True):
        assert classes.min() < classes.max()
        region = np.asarray(written.read_region(corner, (MAPPED_TILE,) * 2, channels=[0]))
        assert np.array_equal(region[..., 0], classes)


JOBS: dict[str, Callable[[Setting], None]] = {
    "cells": time_cells,
    "many": time_many_cells,
    "geojson": time_geojson,
    "measure": time_measuring,
    "map": functools.partial(time_mapping, widths=(32, 64, 128, 256)),
    "map-tiny": functools.partial(time_mapping, widths=(16, 32, 64)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("slide", type=Path, help="The source of the rgb workload's tiles.")
    parser.add_argument("--job", nargs="+", choices=JOBS, default=JOBS, help="The jobs to time.")
    parser.add_argument("--device", default="cuda", help="Where anyCIM and the network run.")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        multiprocessing.get_context("spawn").Pool(CORES, peers.start) as pool,
    ):
        slide = workloads.build("rgb", options.slide, folder := Path(name))
        pool.map(time.sleep, [0.5] * CORES, 1)
        for job in options.job:
            JOBS[job](Setting(slide, folder, options.device, pool))


if __name__ == "__main__":
    main()
