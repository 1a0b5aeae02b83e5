"""usage: PYTHONPATH=python/tests python python/tests/released/record.py

Records what the installed release promises, in a folder named after its version: its public
surface, and things that users store, made from a synthetic slide. Run it once for each release.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile

import cucim
from cucim.clara import write_pyramid
from cucim.pathology import StainNormalizer
from support.surface import surface

SETTINGS = {
    "version": 1,
    "cache": {"type": "per_process", "memory_capacity": 77, "record_stat": True},
    "profiler": {"trace": False},
}


def make_files():
    amounts = np.random.default_rng(0).gamma(0.8, 0.35, (64, 96, 2)) + 0.02
    stains = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
    pixels = np.rint(240 * np.exp(-amounts @ stains)).astype(np.uint8)
    description = "Aperio Image Library|AppMag = 20|MPP = 0.5"
    tifffile.imwrite("slide.svs", pixels, tile=(32, 32), description=description, metadata=None)
    os.utime("slide.svs", (0, 0))

    slide = cucim.CuImage("slide.svs")
    slide.note = "kept"
    stored = {
        "slide": slide,
        "region": slide.read_region((8, 4), (16, 12)),
        "empty": slide.associated_image("label"),
        "values": (slide.dtype, slide.device, slide.device.type, slide.cache().type),
        "normalizer": StainNormalizer(pixels, "macenko"),
    }
    for name, value in stored.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value))
    np.save("normalized.npy", stored["normalizer"](pixels[:8, :8]))
    write_pyramid("pyramid.ome.tif", slide, tile_size=32, compression="zstd")
    Path("settings.json").write_text(json.dumps(SETTINGS) + "\n")
    for format in ("hdf5", "webdataset"):
        options = ["--size=32", "--mask=none", "--device=cpu", f"--format={format}"]
        command = [sys.executable, "-m", "cucim", "extract", "slide.svs", "-o", format, *options]
        subprocess.run(command, check=True)
        Path(format, ".lock").unlink()


def main():
    folder = Path(__file__).resolve().with_name(cucim.__version__)
    rows = (f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in surface().items())
    # An extraction names its slides by absolute path, so it is made where that says nothing.
    scratch = Path(tempfile.gettempdir(), "slides")
    scratch.mkdir()
    try:
        os.chdir(scratch)
        make_files()
        shutil.copytree(scratch, folder, dirs_exist_ok=True)
    finally:
        shutil.rmtree(scratch)
    (folder / "surface.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main()
