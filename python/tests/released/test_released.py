"""What earlier releases promised. `record.py` made their folders, which must never change."""

import copy
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from cucim import CuImage
from cucim.clara import DLDataType, cache, io
from support.doubles import run_python
from support.extraction import extract, manifest, read_hdf5, times_of
from support.surface import broken_promises, surface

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


@pytest.mark.parametrize("format", ["hdf5", "webdataset"])
def test_an_extraction_resumes(release, format):
    folder, state = release / format, release / format / "extraction.json"
    (made_from,) = json.loads(state.read_text())["names"]
    state.write_text(state.read_text().replace(made_from, str(release / "slide.svs")))
    tifffile.imwrite("other.tif", np.full((32, 64, 3), 9, np.uint8))
    before = times_of(folder)

    result = extract("slide.svs", "other.tif", "-o", folder, "--mask=none", f"--format={format}")
    assert "1 of 2 slides were done before" in result.stderr
    assert times_of(folder).items() > before.items()
    assert manifest(folder, "name", "patches") == [("slide", "6"), ("other", "2")]
    if format == "hdf5":
        first = read_hdf5(folder, "slide")["imgs"][0]
        np.testing.assert_array_equal(first, tifffile.imread("slide.svs")[:32, :32])
