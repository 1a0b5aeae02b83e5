"""Times whole commands on many small slides, and ``cucim qc`` on a large one. It checks each.

The slide should be CMU-1-Small-Region.svs.
"""

import argparse
import csv
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import openslide
import pyarrow.parquet

import workloads

RUNS = 2  # of which the first also compiles kernels


def timed(command: str, slides: Path, output: Path, device: str) -> float:
    shutil.rmtree(output, ignore_errors=True)
    words = [sys.executable, "-m", "cucim", command, slides, "-o", output, "--device", device]
    start = time.perf_counter()
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def check_extract(output: Path, reference: Path, slide: Path) -> str:
    """Every patch of every copy equals OpenSlide's, and they are those that the CPU chose."""
    with h5py.File(next(reference.glob("patches/*.h5"))) as file:
        corners = file["coords"][:]
    oracle = openslide.OpenSlide(slide)
    patches = np.array([oracle.read_region(tuple(it), 0, (256, 256)) for it in corners])[..., :3]
    for path in output.glob("patches/*.h5"):
        with h5py.File(path) as file:
            assert np.array_equal(file["coords"], corners)
            assert np.array_equal(file["imgs"], patches)
    return f"{len(corners)} patches each"


def check_cells(output: Path, reference: Path, slide: Path) -> str:
    """Every copy has the same number of cells, within 1% of the CPU's."""
    (wanted,), (found,) = (
        {pyarrow.parquet.read_metadata(it).num_rows for it in folder.glob("cells/*.parquet")}
        for folder in (reference, output)
    )
    assert abs(found / wanted - 1) < 0.01
    return f"{found} cells each; the CPU finds {wanted}"


def check_qc(output: Path, reference: Path, slide: Path) -> str:
    """Every row has the CPU's numbers."""
    names = "tissue_mm2", "pieces", "stain_strength", "blur_um", "blurred_share", "damaged_tiles"
    (wanted,) = rows_of(reference / "qc.csv")
    for row in rows_of(output / "qc.csv"):
        ours, cpus = ([float(it[name]) for name in names] for it in (row, wanted))
        np.testing.assert_allclose(ours, cpus, rtol=2e-3)
    return ", ".join(f"{name} {wanted[name]}" for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--copies", type=int, default=100)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--folder", type=Path, help="where to keep the large slide")
    parser.add_argument("--only", nargs="+", default=["extract", "cells", "qc", "large"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        copies, output, reference = (Path(scratch, it) for it in ("copies", "out", "reference"))
        copies.mkdir()
        for number in range(options.copies):
            shutil.copy(options.slide, copies / f"{number}{options.slide.suffix}")
        for name in options.only:
            command, slides, one, count = name, copies, options.slide, options.copies
            if name == "large":
                slides = one = workloads.build(
                    "rgb", options.slide, options.folder or Path(scratch)
                )
                command, count = "qc", 1
            seconds = [timed(command, slides, output, options.device) for _ in range(RUNS)]
            assert [it["status"] for it in rows_of(output / "manifest.csv")] == ["done"] * count
            on_cpu = timed(command, one, reference, "cpu")
            check = {"extract": check_extract, "cells": check_cells, "qc": check_qc}[command]
            times = ", then ".join(f"{it:.2f} s" for it in seconds)
            result = check(output, reference, one)
            print(f"{command} on {count}: {times}; one on the CPU {on_cpu:.2f} s; {result}")


if __name__ == "__main__":
    main()
