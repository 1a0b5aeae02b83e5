"""What earlier releases promised. `record.py` made their folders, which must never change."""

import copy
import hashlib
import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

from cucim import CuImage
from cucim.clara import DLDataType, cache, io
from cucim.clara.cli import main
from released.record import JOBS
from support.doubles import run_python
from support.extraction import extract, manifest, read_hdf5, times_of
from support.surface import broken_promises, surface
from support.web import serving

RELEASES = sorted(it.parent for it in Path(__file__).parent.glob("*/surface.json"))


@pytest.fixture(params=RELEASES, ids=lambda it: it.name)
def release(request, tmp_path, monkeypatch):
    """A copy of a release's files, as the working folder."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))
    os.utime("slide.svs", (0, 0))
    return Path.cwd()


@pytest.fixture(scope="module")
def today():
    pytest.importorskip("torch")
    return surface()


def load(name):
    """With the folder in which it was made swapped for this one, in as many letters."""
    stored = Path(f"{name}.pickle").read_bytes()
    return pickle.loads(stored.replace(b"/tmp/slides/", b"././././././"))


def test_no_name_argument_default_or_flag_has_gone(release, today):
    assert broken_promises(json.loads(Path("surface.json").read_text()), today) == []


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("cucim.CuImage.thumbnail", lambda facts: facts["parameters"].pop()),
        ("cucim.CuImage.thumbnail", lambda facts: facts["parameters"].reverse()),
        ("cucim.CuImage.thumbnail", lambda facts: facts["parameters"][1].__setitem__(2, "512")),
        (
            "cucim.CuImage.close",
            lambda it: it["parameters"].append(["x", "KEYWORD_ONLY", "required"]),
        ),
        ("$ cucim extract --size", lambda facts: facts.update(default="224")),
        ("$ cucim extract --format", lambda facts: facts["choices"].pop()),
        ("$ cucim info", lambda facts: facts["arguments"].append(True)),
    ],
)
def test_the_guard_sees_a_break(today, name, change):
    changed = copy.deepcopy(today)
    change(changed[name])
    assert broken_promises(today, changed)[0].startswith(name)
    del changed[name]
    assert broken_promises(today, changed) == [f"{name} is gone"]


def test_pickles_open(release):
    pixels = tifffile.imread("slide.svs")
    slide, region = load("slide"), load("region")
    assert (slide.note, slide.path, slide.mpp) == ("kept", "slide.svs", 0.5)
    np.testing.assert_array_equal(slide.read_region(), pixels)
    np.testing.assert_array_equal(region, pixels[4:16, 8:24])
    np.testing.assert_array_equal(region.read_region((2, 2), (4, 4)), pixels[6:10, 10:14])
    assert (region.mpp, region.magnification, region.locations.tolist()) == (0.5, 20, [[8, 4]])
    assert region.metadata == slide.read_region((8, 4), (16, 12)).metadata
    assert not load("empty")
    kinds = (io.DeviceType.CPU, cache.CacheType.NoCache)
    assert load("values") == (DLDataType(1, 8, 1), io.Device("cpu"), *kinds)
    np.testing.assert_allclose(
        load("normalizer")(pixels[:8, :8]), np.load("normalized.npy"), atol=1
    )


def test_the_pyramid_opens(release):
    pyramid = CuImage("pyramid.ome.tif")
    assert (pyramid.mpp, pyramid.resolutions["level_downsamples"]) == (0.5, (1, 2))
    np.testing.assert_array_equal(pyramid.read_region(), tifffile.imread("slide.svs"))


def test_the_settings_apply(release):
    program = "from cucim import CuImage; c = CuImage.cache(); print(c.memory_capacity, c.record())"
    assert run_python(program, CUCIM_CONFIG_PATH="settings.json") == f"{77 << 20} True\n"


def move_here(folder):
    """As if it had been made where it now is, since git keeps neither paths nor times."""
    for path in (*folder.glob("*.json"), *folder.glob("records/*.json")):
        path.write_text(path.read_text().replace("/tmp/slides", str(folder.parent)))


@pytest.mark.parametrize("format", ["hdf5", "webdataset"])
def test_an_extraction_resumes(release, format):
    move_here(folder := release / format)
    tifffile.imwrite("other.tif", np.full((32, 64, 3), 9, np.uint8))
    before = times_of(folder)

    result = extract("slide.svs", "other.tif", "-o", folder, "--mask=none", f"--format={format}")
    assert "1 of 2 slides were done before" in result.stderr
    assert times_of(folder).items() > before.items()
    assert manifest(folder, "name", "patches") == [("slide", "6"), ("other", "2")]
    if format == "hdf5":
        first = read_hdf5(folder, "slide")["imgs"][0]
        np.testing.assert_array_equal(first, tifffile.imread("slide.svs")[:32, :32])


@pytest.fixture
def later_release(release):
    if not (release / "embedding").exists():
        pytest.skip("that release had only extractions")
    pytest.importorskip("torch")
    os.utime("slide.geojson", (0, 0))
    return release


def outputs_of(folder):
    files = (it for it in folder.glob("*/**/*") if it.is_file() and "records" not in it.parts)
    return {it: it.stat().st_mtime_ns for it in [*files, *folder.glob("*.tif")]}


@pytest.mark.parametrize("name", JOBS)
def test_every_job_goes_on_and_replaces_its_own(later_release, monkeypatch, name):
    def run():
        result = CliRunner().invoke(main, [*JOBS[name].split(), "--device=cpu"])
        assert result.exit_code == 0, result.output
        return result.stderr

    monkeypatch.setattr(sys, "path", sys.path.copy())
    move_here(folder := later_release / name)
    before = outputs_of(folder)
    assert all("1 of 1 slides were done before" in run() for _ in range(2))
    assert outputs_of(folder) == before and before
    assert manifest(folder, "status", "format_version") == [("done", "2")]
    with open("slide.svs", "ab") as file:
        file.write(b"changed")
    assert "done before" not in run()


def test_saved_patches_are_understood(later_release):
    from cucim.pathology import PatchDataset, heat_map

    pixels = tifffile.imread("slide.svs")
    for name, file in {"hdf5": "patches", "embedding": "features", "stamp": "features"}.items():
        move_here(later_release / name)
        (batch,) = PatchDataset(later_release / name, dtype="uint8")
        np.testing.assert_array_equal(batch.pixels[1], pixels[32:, :32])
        heat = heat_map(f"{name}/{file}/slide.h5", np.arange(6))
        assert heat[::32, ::32].tolist() == [[0, 2, 4], [1, 3, 5]]


def test_datasets_annotations_and_objects_load(later_release):
    from cucim.pathology import Objects, PatchDataset

    datasets = pickle.loads(pickle.dumps(load("datasets")))
    assert [type(it) for it in datasets] == [PatchDataset] * 2
    assert (datasets[1].class_names, datasets[1].label_names) == (
        ["background", "Tumor"],
        ["normal"],
    )
    tensors = [it for dataset in datasets for batch in dataset for it in batch]
    for got, expected in zip(tensors, np.load("batches.npz").values(), strict=True):
        np.testing.assert_allclose(got, expected, atol=0.02)  # a grey level, after restaining
    assert load("annotations").polygons[0].area == 64 * 40
    objects = load("objects")
    objects.save("objects.tif")
    assert type(objects) is Objects
    is_dark = tifffile.imread("slide.svs")[..., 0] < 60
    np.testing.assert_array_equal(tifffile.imread("objects.tif") > 0, is_dark)


def test_an_older_folder_loses_its_secrets(later_release):
    folder = later_release / "hdf5"
    with serving(later_release) as server:
        old, new = (f"{server.root}/slide.svs?X-Amz-Signature=SECRET-{n}" for n in (1, 2))
        for path in (folder / "extraction.json", folder / "manifest.csv"):
            path.write_text(path.read_text().replace("/tmp/slides/slide.svs", old))
        with h5py.File(folder / "patches/slide.h5", "r+") as file:
            file.attrs["slide"] = old
        record = json.loads((folder / "records/slide.json").read_text())
        status = os.stat("slide.svs")
        version = hashlib.sha256(f"{status.st_size} {status.st_mtime_ns}".encode()).hexdigest()
        record["sources"][3]["fingerprint"], record["warnings"] = version, [f"{old} is odd"]
        record["files"]["patches/slide.h5"] = (folder / "patches/slide.h5").stat().st_size
        (folder / "records/slide.json").write_text(json.dumps(record))
        said = extract(new, "-o", folder, "--mask=none").stderr
    assert "1 of 1 slides were done before" in said and "still in patches/slide.h5" in said
    holding = [it.name for it in folder.rglob("*.*") if b"SECRET" in it.read_bytes()]
    assert holding == ["slide.h5"]
