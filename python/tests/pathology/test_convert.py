"""``cucim convert --format``, which takes many slides."""

import csv
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from cucim import CuImage
from cucim.clara.cli import main
from synthetic_slides import write_svs


def convert(*arguments):
    return CliRunner().invoke(main, ["convert", *map(str, arguments), "--device", "cpu"])


def statuses(folder):
    with (folder / "manifest.csv").open() as file:
        return {row["name"]: row["status"] for row in csv.DictReader(file)}


@pytest.fixture
def slides(tmp_path):
    (folder := tmp_path / "slides").mkdir()
    write_svs(folder / "one.svs")
    shutil.copy(folder / "one.svs", folder / "two.svs")
    return folder


@pytest.mark.parametrize(
    ("format", "name", "compression"),
    [
        ("tiff", "one.tif", "copy"),
        ("OME-TIFF", "one.ome.tif", "zstd"),
        ("ome-zarr", "one.ome.zarr", "auto"),
        ("dicom", "one", "copy"),
    ],
)
def test_outputs_are_named_after_their_slides(tmp_path, slides, format, name, compression):
    arguments = slides, tmp_path / "out", "--format", format, "--compression", compression
    assert "2 of 2 slides" in convert(*arguments).stdout
    np.testing.assert_array_equal(
        CuImage(tmp_path / "out" / name).read_region(), CuImage(slides / "one.svs").read_region()
    )
    assert "2 of 2 slides were done before" in convert(*arguments).stderr


def test_a_folder_needs_a_format(tmp_path, slides):
    result = convert(slides, tmp_path)
    assert result.exit_code == 2 and "needs --format" in result.stderr


def test_a_run_goes_on_where_it_stopped(tmp_path, slides):
    (slides / "bad.svs").write_bytes(b"no slide")
    output = tmp_path / "out"
    arguments = slides, output, "--format", "ome-zarr"
    assert convert(*arguments).exit_code == 1
    assert statuses(output) == {"bad": "failed", "one": "done", "two": "done"}
    (slides / "bad.svs").unlink()
    shutil.rmtree(output / "two.ome.zarr")
    for draft in (".anycim-drafts/killed", ".of-another-writer.partial"):
        (output / draft).mkdir(parents=True)
    result = convert(*arguments)
    assert (result.exit_code, "1 of 2 slides were done before" in result.stderr) == (0, True)
    assert (output / "two.ome.zarr").exists() and not (output / ".anycim-drafts").exists()
    assert (output / ".of-another-writer.partial").exists()
    assert "--tile-size 256 (now 128)" in convert(*arguments, "--tile-size", 128).stderr


def test_the_slides_own_folder_loses_nothing(slides):
    assert convert(slides, slides, "--format", "ome-tiff").exit_code == 0
    assert (
        "2 of 2 slides were done before" in convert(slides, slides, "--format", "ome-tiff").stderr
    )


def test_a_file_of_the_same_name_is_kept(tmp_path, slides):
    (tmp_path / "one.tif").write_bytes(b"mine")
    assert "no earlier run wrote it" in convert(slides, tmp_path, "--format", "tiff").stderr
    assert (tmp_path / "one.tif").read_bytes() == b"mine"


def test_a_list_on_dask_workers(tmp_path, slides):
    (slides / "list.csv").write_text("slide\none.svs\n")
    options = "--format", "dicom", "--workers", 1, "--dicom-field", "PatientID=A=17"
    assert convert(slides / "list.csv", tmp_path / "out", *options).exit_code == 0
    assert CuImage(tmp_path / "out/one").metadata["dicom"]["PatientID"] == "A=17"


@pytest.mark.parametrize(
    "options",
    [
        ["--format", "tiff", "--output-filename", "a.tif"],
        ["--format", "tiff", "--dicom-field", "PatientID=1"],
        ["--format", "dicom", "--dicom-field", "PatientID"],
        ["--workers", 2],
    ],
)
def test_bad_usage(tmp_path, slides, options):
    assert convert(slides / "one.svs", tmp_path, *options).exit_code == 2
