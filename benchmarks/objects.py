"""Time the analysis of whole slides on the GPU, and check its results.

python benchmarks/objects.py CMU-1-Small-Region.svs
"""

import argparse
import functools
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pyarrow.parquet as pq
import shapely
import tifffile

import workloads
from cucim import CuImage
from cucim.pathology import find_objects, measure_objects
from cucim.pathology._cells.nuclei import NucleusDetector
from cucim.pathology._tiler import Picture

MPP, THRESHOLD = 0.5, 0.7
CHECKED = 1500, 2600  # both axes of a square that holds a corner of four tiles
CELL, TILE, MARKERS = 16, 256, 8


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def time_cells(slide: Path, folder: Path) -> None:
    """The second run has its kernels on disk. A square is compared with the host's detector."""
    command = [sys.executable, "-m", "cucim", "cells", str(slide), "--device", "cuda"]
    command += ["--override-mpp", str(MPP), "--threshold", str(THRESHOLD)]
    for name in "first", "second":
        run = functools.partial(subprocess.run, [*command, "-o", str(folder / name)], check=True)
        seconds, _ = timed(run)
        print(f"cucim cells, {name} run: {seconds:.1f} s", flush=True)
    gibibytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    (path,) = (folder / "second/cells").iterdir()
    print(f"{pq.read_metadata(path).num_rows:,} cells, at most {gibibytes:.1f} GiB on the host")

    low, high = CHECKED
    inside = [(axis, *limit) for axis in "xy" for limit in ((">=", low + 64), ("<", high - 64))]
    table = pq.read_table(path, filters=inside)
    polygons = shapely.from_wkb(table["geometry"].to_numpy())
    assert shapely.is_valid(polygons).all()
    assert shapely.area(polygons).tolist() == table["area"].to_pylist()
    region = np.asarray(CuImage(slide).read_region((low, low), (high - low,) * 2))
    whole = measure_objects(NucleusDetector(MPP, None, 8, THRESHOLD)(region), device="cpu")
    centres = np.stack([whole["x"], whole["y"]], axis=1) + low
    expected = int(((centres >= low + 64) & (centres < high - 64)).all(axis=1).sum())
    print(f"in the checked square: {len(table)} cells, and {expected} on the host in one piece")
    assert abs(len(table) - expected) <= 0.01 * expected


def time_geojson(slide: Path, folder: Path) -> None:
    mask = np.zeros((6, 6))
    mask[:2, :2] = 1
    detector = NucleusDetector(MPP, None, 8, THRESHOLD)
    objects = find_objects(slide, detector, mask=mask, device="cuda")
    seconds, _ = timed(lambda: objects.save(folder / "cells.geojson"))
    lines = (folder / "cells.geojson").read_text().splitlines()[1:-1]
    assert len(lines) == len(objects)
    assert shapely.geometry.shape(json.loads(lines[-1])["geometry"]) == objects.polygons[-1]
    print(f"GeoJSON: {len(objects):,} cells at {len(objects) / seconds:,.0f} a second", flush=True)


def time_measuring(folder: Path, across: int) -> None:
    """Square cells on a grid, over markers that repeat from tile to tile."""
    side, per_tile = across * TILE, TILE // CELL
    markers = np.random.default_rng(0).poisson(40, (MARKERS, TILE, TILE)).astype(np.uint16)
    stored = [imagecodecs.zlib_encode(plane) for plane in markers]
    options: dict[str, Any] = {"tile": (TILE, TILE), "compression": "zlib", "bigtiff": True}
    tiles = (tile for tile in stored for _ in range(across**2))
    paths = folder / "cells.tif", folder / "markers.ome.tif"
    layout: dict[str, Any] = {
        "shape": (MARKERS, side, side),
        "dtype": np.uint16,
        "metadata": {"axes": "CYX"},
    }
    tifffile.imwrite(paths[1], tiles, **layout, **options)
    stamp = np.pad(np.ones((CELL - 4,) * 2, np.uint32), 2)
    numbers = np.arange(1, (side // CELL) ** 2 + 1, dtype=np.uint32).reshape(side // CELL, -1)
    tifffile.imwrite(paths[0], np.kron(numbers, stamp), **options)

    def read() -> None:
        pictures = [Picture(path, "cuda") for path in paths]
        for _ in zip(
            *(it.read([tile.core for tile in it.tiles(2048, 0)]) for it in pictures), strict=True
        ):
            pass

    reading = min(timed(read)[0] for _ in range(2))
    runs = [timed(lambda: measure_objects(*paths, device="cuda")) for _ in range(2)]
    seconds, table = runs[-1]
    means = markers[-1].reshape(per_tile, CELL, per_tile, CELL)[:, 2:-2, :, 2:-2].mean(axis=(1, 3))
    np.testing.assert_allclose(table.columns[-1], np.tile(means, (across, across)).ravel())
    print(
        f"measure_objects: {len(table):,} cells in {seconds:.2f} s; reading alone {reading:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("slide", type=Path, help="the source of the rgb workload's tiles")
    parser.add_argument("--across", type=int, default=63, help="tiles on a side of the markers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        slide = workloads.build("rgb", options.slide, folder := Path(name))
        time_cells(slide, folder)
        time_geojson(slide, folder)
        time_measuring(folder, options.across)


if __name__ == "__main__":
    main()
