"""usage: PYTHONPATH=python/tests python python/tests/released/record.py

Records what the installed release promises, in a folder named after its version and commit: its
public surface, and things that users store, made from a synthetic slide. Run it once for each
release.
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
from cucim.pathology import StainNormalizer, find_objects, read_annotations
from support.surface import surface

SETTINGS = {
    "version": 1,
    "cache": {"type": "per_process", "memory_capacity": 77, "record_stat": True},
    "profiler": {"trace": False},
}
MODEL = """import torch


def build():
    layer = torch.nn.Conv2d(3, 2, 32)
    layer.weight.data = torch.arange(2 * 3 * 32 * 32).reshape(2, 3, 32, 32) / 2**20
    layer.bias.data.zero_()
    return layer
"""
OUTLINE = {
    "type": "Feature",
    "geometry": {"type": "Polygon", "coordinates": [[[0, 0], [64, 0], [64, 40], [0, 40], [0, 0]]]},
    "properties": {"class": "Tumor"},
}
# The arguments of each job, by the name of its folder.
JOBS = {
    "hdf5": "extract slide.svs -o hdf5 --size=32 --mask=none",
    "webdataset": "extract slide.svs -o webdataset --size=32 --mask=none --format=webdataset",
    "coords": "extract slide.svs -o coords --size=16 --mpp=1 --mask=slide.geojson --format=coords",
    "embedding": "embed slide.svs -o embedding --size=32 --mask=none --model=model:build",
    "stamp": "embed slide.svs -o stamp --size=32 --mask=none --model=model:build --layout=stamp",
    "cells": "cells slide.svs -o cells --mask=none --threshold=0.3",
    "ome-zarr": "convert slide.svs ome-zarr --format=ome-zarr",
    "dicom": "convert slide.svs dicom --format=dicom --compression=jpeg",
    "tiff": "convert slide.svs tiff --format=tiff --compression=zstd",
}


def make_datasets():
    """One as plain as can be, and one with every kind of state."""
    from cucim.pathology import PatchDataset  # which needs PyTorch

    yield PatchDataset("slide.svs", 32, mask=None, dtype="uint8")
    yield PatchDataset(
        "slide.svs",
        16,
        mpp=1.0,
        mask=None,
        batch_size=4,
        stain="reinhard",
        labels=["normal"],
        annotations=[OUTLINE],
        patches_per_epoch=8,
        balance="class",
        jitter=2,
        flips=True,
        shuffle=True,
    )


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
        "annotations": read_annotations(OUTLINE),
        "objects": find_objects(slide, lambda tile: (tile[..., 0] < 60).astype("i4"), device="cpu"),
        "datasets": list(make_datasets()),
    }
    for name, value in stored.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value))
    np.save("normalized.npy", stored["normalizer"](pixels[:8, :8]))
    write_pyramid("pyramid.ome.tif", slide, tile_size=32, compression="zstd")
    Path("settings.json").write_text(json.dumps(SETTINGS) + "\n")
    tensors = [it for dataset in stored["datasets"] for batch in dataset for it in batch]
    np.savez_compressed("batches.npz", *tensors)
    Path("model.py").write_text(MODEL)
    Path("slide.geojson").write_text(json.dumps(OUTLINE))
    os.utime("slide.geojson", (0, 0))
    for folder, job in JOBS.items():
        subprocess.run([sys.executable, "-Bm", "cucim", *job.split(), "--device=cpu"], check=True)
        Path(folder, ".lock").unlink()


def main():
    folder = Path(__file__).resolve().with_name(f"{cucim.__version__}+{cucim.__git_commit__[:7]}")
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
