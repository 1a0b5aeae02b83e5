"""Running ``cucim extract``, and reading what it wrote."""

import csv
import io

import h5py
import numpy as np
from click.testing import CliRunner

from cucim.clara.cli import main


def extract(*arguments, status=0):
    command = ["extract", "--size=32", *map(str, arguments)]
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def manifest(folder, *columns):
    with (folder / "manifest.csv").open(encoding="utf-8") as file:
        return [tuple(row[it] for it in columns) for row in csv.DictReader(file)]


def read_hdf5(folder, name):
    return h5py.File(io.BytesIO((folder / "patches" / f"{name}.h5").read_bytes()))


def times_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("patches/[!.]*")}


def assert_holds(folder, slides):
    """Every 32 px patch of `slides`, which are pixels by path, and nothing else."""
    rows = manifest(folder, "slide", "name", "status")
    assert sorted((path, status) for path, _, status in rows) == sorted(
        (it, "done") for it in slides
    )
    assert len(list(folder.glob("patches/*"))) == len(slides)
    for path, name, _ in rows:
        file, pixels = read_hdf5(folder, name), slides[path]
        assert len(np.unique(file["coords"], axis=0)) == np.prod(np.array(pixels.shape[:2]) // 32)
        for patch, (x, y) in zip(file["imgs"], file["coords"], strict=True):
            np.testing.assert_array_equal(patch, pixels[y : y + 32, x : x + 32])
