"""A job deletes only what it wrote, knows a slide by its content, and stores no secret."""

import json
import os
import shutil

import h5py
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

from cucim import pathology
from cucim.clara import write_pyramid
from cucim.clara.cli import main
from support.extraction import extract, manifest, times_of
from support.pathology import stained, write_jpeg, write_slide
from support.web import serving


def convert(*arguments):
    return CliRunner().invoke(main, ["convert", *map(str, arguments), "--device", "cpu"])


def contents(folder):
    return {it: it.read_bytes() for it in folder.rglob("*") if it.is_file()}


def first_pixel(outcome):
    with h5py.File(outcome.files[0]) as file:
        return file["imgs"][0, 0, 0, 0]


@pytest.mark.parametrize("addition", ["labels/cells/zarr.json", "0/c/0/0/mine", "zarr.json"])
def test_a_store_that_was_added_to_is_not_replaced(tmp_path, addition):
    arguments = write_slide(tmp_path / "a.tif", stained(32, 32)), tmp_path, "--format=ome-zarr"
    convert(*arguments)
    (added := tmp_path / "a.ome.zarr" / addition).parent.mkdir(parents=True, exist_ok=True)
    with added.open("a") as file:
        file.write(" ")
    os.utime(added, ns=(0, (tmp_path / "manifest.csv").stat().st_mtime_ns + 1))
    before = contents(tmp_path / "a.ome.zarr")
    assert convert(*arguments).exit_code == (addition == "zarr.json")
    write_slide(tmp_path / "a.tif", stained(64, 64))
    assert str(added) in convert(*arguments).stderr
    assert contents(tmp_path / "a.ome.zarr") == before
    shutil.rmtree(tmp_path / "a.ome.zarr")
    assert convert(*arguments).exit_code == 0


def test_a_failed_run_claims_nothing(tmp_path):
    arguments = write_slide(tmp_path / "a.svs", stained(32, 32)), tmp_path / "out", "--format=tiff"
    assert convert(*arguments, "--compression=copy").exit_code == 1
    (tmp_path / "out/a.tif").write_text("mine")
    assert "no earlier run wrote it" in convert(*arguments).stderr
    assert (tmp_path / "out/a.tif").read_text() == "mine"


def test_an_edit_in_place_and_a_further_shard_are_kept(tmp_path):
    slide, out = write_slide(tmp_path / "a.tif", stained(32, 32)), tmp_path / "out"
    extract(slide, "-o", out, "--mask=none", "--format=webdataset")
    (out / "patches/a-000001.tar").write_text("mine")
    write_slide(slide, stained(32, 64))
    extract(slide, "-o", out, "--mask=none", "--format=webdataset")
    with (out / "patches/a-000000.tar").open("r+b") as file:
        file.write(b"b")
    before = contents(out / "patches")
    write_slide(slide, stained(64, 64))
    said = extract(slide, "-o", out, "--mask=none", "--format=webdataset", status=1).stderr
    assert "a-000000.tar has changed since it was written" in said
    assert contents(out / "patches") == before and len(before) == 2


def test_a_copied_folder_goes_on(tmp_path):
    slide = write_slide(tmp_path / "a.tif", stained(32, 32))
    extract(slide, "-o", tmp_path / "1", "--mask=none")
    shutil.copytree(tmp_path / "1", tmp_path / "2", copy_function=shutil.copyfile)
    write_slide(slide, stained(32, 64))
    extract(slide, "-o", tmp_path / "2", "--mask=none")
    assert manifest(tmp_path / "2", "patches", "unit") == [("2", "patches")]


@pytest.mark.parametrize("name", ["image.ome.zarr", "image.tif"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_second_patient_gets_results_of_their_own(tmp_path, name, is_remote):
    """The two differ in a single pixel, or else on a server in every one."""

    def write(patient, value):
        pixels = np.full((512, 512, 3), value if is_remote else 0, np.uint8)
        pixels[256, 256] = value
        (tmp_path / patient).mkdir(exist_ok=True)
        write_pyramid(tmp_path / patient / name, pixels, compression=None, tile_size=160)

    def run(patient):
        slide = f"{server.root if is_remote else tmp_path}/{patient}/{name}"
        return pathology.extract(slide, tmp_path / "out", 256, mask=np.diag([0, 1]))[0]

    with serving(tmp_path) as server:
        write("A", 10)
        write("B", 200)
        first = run("A")
        (tmp_path / "A").rename(tmp_path / "archived")
        assert [first_pixel(run("B")), first_pixel(first)] == [200, 10]
        write("B", 77)
        assert first_pixel(run("B")) == 77
        assert run("archived").files == first.files
    assert len(manifest(tmp_path / "out", "name")) == 2


def test_a_slides_own_folder_is_done_once(tmp_path):
    write_pyramid(own := tmp_path / "case", stained(32, 32), format="dicom", mpp=0.5)
    times = [pathology.cells(own, own, mask=None, device="cpu")[0].files[0].stat() for _ in "12"]
    assert times[0].st_mtime_ns == times[1].st_mtime_ns


@pytest.mark.parametrize("job", ["extract", "embed", "cells", "convert"])
def test_no_secret_is_stored_or_shown(tmp_path, job):
    write_slide(tmp_path / "a.tif", stained(32, 32))
    tifffile.imwrite(tmp_path / "mask.tif", np.ones((32, 32), np.uint8))
    if job == "embed":
        pytest.importorskip("torch")
    options = {
        "extract": ["--size=32", "-o"],
        "embed": ["--size=32", "--model=torch.nn:Flatten", "-o"],
        "cells": ["-o"],
        "convert": ["--format=ome-tiff"],
    }[job]

    def run(secret):
        signed = f"{server.root}/{{}}.tif?X-Amz-Date={secret}&X-Amz-Signature={secret}".format
        with_password = server.root.replace("//", f"//me:{secret}@") + "/gone.tif"
        rows = "slide,mask", f"{signed('a')},{signed('mask')}", with_password
        (tmp_path / "list.csv").write_text("\n".join(rows))
        arguments = job, tmp_path / "list.csv", *options, tmp_path / "out", "--device=cpu"
        return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False).output

    with serving(tmp_path) as server:
        said = run("SECRET-ONE"), run("SECRET-TWO")
    assert "1 of 2 slides were done before" in said[1]
    assert manifest(tmp_path / "out", "name", "status") == [("a", "done"), ("gone", "failed")]
    assert "SECRET" not in "".join(said)
    assert not [path for path, it in contents(tmp_path / "out").items() if b"SECRET" in it]


def test_an_outage_fails_the_slide_and_a_rerun_repairs_it(tmp_path):
    write_slide(tmp_path / "a.tif", stained(1024, 2048))
    with serving(tmp_path) as server:
        arguments = f"{server.root}/a.tif", "-o", tmp_path / "out", "--mask=none", "--skip-damaged"
        server.fault = lambda start: "failed" if 2**20 < start < 2**21 else None
        assert "503" in extract(*arguments, "--size=256", status=1).stderr
        server.fault = lambda start: None
        extract(*arguments, "--size=256")
    assert manifest(tmp_path / "out", "patches", "skipped") == [("32", "0")]


def test_cells_can_pass_over_damage(tmp_path):
    def whole(tile):
        return np.pad(np.ones((8, 8), int), [(20, it - 28) for it in tile.shape[:2]])

    write_jpeg(tmp_path / "a.tif", lost_tile=2)
    arguments, options = (tmp_path / "a.tif", tmp_path, whole), {"tile_size": 64, "margin": 1}
    assert "tile 2" in pathology.cells(*arguments, mask=None, device="cpu", **options)[0].error
    (outcome,) = pathology.cells(*arguments, mask=None, device="cpu", skip_damaged=True, **options)
    skipped = json.loads((tmp_path / "records/a.json").read_text())["skipped"]
    assert (outcome.patches, skipped) == (2, [[64, 0], [128, 0], [64, 64], [128, 64]])


def test_a_second_cohort_opens_each_slide_a_few_times(tmp_path, monkeypatch):
    from cucim._jobs.inputs import Entry

    for cohort, number in np.ndindex(2, 12):
        (folder := tmp_path / f"{cohort}/{number}").mkdir(parents=True)
        write_slide(folder / "image.tif", np.full((32, 32, 3), 12 * cohort + number, np.uint8))
    extract(tmp_path / "0", "-o", tmp_path / "out", "--mask=none")
    shutil.rmtree(tmp_path / "0")
    before, opened, open_slide = times_of(tmp_path / "out"), [], Entry.open
    monkeypatch.setattr(Entry, "open", lambda entry: opened.append(entry) or open_slide(entry))
    extract(tmp_path / "1", "-o", tmp_path / "out", "--mask=none")
    assert len(opened) == 24 and times_of(tmp_path / "out").items() > before.items()
