"""cucim cells, its detector, and the guide."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import skimage.color
import skimage.draw
from click.testing import CliRunner
from PIL import Image

from cucim.clara import write_pyramid
from cucim.clara.cli import main
from support.cases import noise

GUIDE = (Path(__file__).parents[3] / "docs" / "cells.md").read_text("utf-8")
CENTRES = np.array([(14, 15), (17, 29), (44, 20), (40, 60), (53, 66), (15, 75)])  # two pairs touch


def nuclei(zoom=1):
    mask = np.zeros((70 * zoom, 90 * zoom), bool)
    for centre in CENTRES:
        mask[skimage.draw.disk(centre * zoom, 8 * zoom)] = True
    return mask


def write_stained(path, mask, mpp=0.5):
    stains = np.stack([0.1 * mask, 0.02 + 0.02 * noise(mask.shape), 0 * mask], axis=-1)
    rgb = (skimage.color.hed2rgb(stains) * 255).astype(np.uint8)
    write_pyramid(path, rgb, tile_size=32, compression="deflate", mpp=mpp)
    return path


def write_fluorescent(path, mask):
    channels = np.random.default_rng(0).normal(500, 30, (*mask.shape, 2))
    channels[..., 1] += 2000 * mask
    write_pyramid(path, channels.astype("u2"), tile_size=32, mpp=0.5, channel_names=["CD8", "DAPI"])
    return path


@pytest.fixture
def cells(tmp_path):
    def run(slide, *options, status=0):
        arguments = "cells", slide, "-o", tmp_path / "out", "--tile-size", 40, *options
        result = CliRunner().invoke(main, list(map(str, arguments)))
        assert result.exit_code == status, result.output
        return result.output

    return run


def assert_finds_the_nuclei(table, zoom=1):
    found = np.stack([table["y"], table["x"]], axis=-1) / zoom
    assert len(found) == len(CENTRES)
    assert np.linalg.norm(found[:, None] - CENTRES, axis=-1).min(axis=0).max() < 1


@pytest.mark.parametrize("zoom", [1, 2])
def test_touching_nuclei_are_split_at_any_pixel_size(cells, tmp_path, device, zoom):
    slide = write_stained(tmp_path / "a.tif", nuclei(zoom), 0.5 / zoom)
    assert "6 cells" in cells(slide, "--device", device)
    assert_finds_the_nuclei(pq.read_table(tmp_path / "out/cells/a.parquet"), zoom)
    red, green, _ = np.array(Image.open(tmp_path / "out/pictures/a.jpg"), int).T
    assert (green - red > 150).sum() > 6 * 25 * zoom


def test_a_named_channel_and_its_rings(cells, tmp_path, device):
    slide = write_fluorescent(tmp_path / "a.ome.tif", nuclei())
    cells(slide, "--channel", "dapi", "--ring", 1.5, "--device", device)
    (table,) = map(pq.read_table, (tmp_path / "out/cells").iterdir())
    assert_finds_the_nuclei(table)
    assert min(table["DAPI_mean"].to_numpy()) > 2200 > 700 > max(table["DAPI_ring_mean"].to_numpy())


@pytest.mark.parametrize("kind", ["glass", "eosin", "fluorescence"])
def test_a_slide_with_no_nuclei_gives_none(cells, tmp_path, kind):
    path, nothing = tmp_path / "a.ome.tif", np.zeros((200, 200), bool)
    if kind == "glass":
        write_pyramid(path, 236 + noise((200, 200, 3), "u1") // 32, mpp=0.5)
    else:
        {"eosin": write_stained, "fluorescence": write_fluorescent}[kind](path, nothing)
    channel = ["--channel", "DAPI"] * (kind == "fluorescence")
    assert ": 0 cells" in cells(path, "--mask", "none", "--device", "cpu", *channel)


def test_options_that_change_the_result_do_not_mix(cells, tmp_path):
    slide = write_stained(tmp_path / "a.tif", nuclei())
    cells(slide, "--format", "geojson", "--min-area", 1000, "--device", "cpu")
    assert json.loads((tmp_path / "out/cells/a.geojson").read_text())["features"] == []
    assert "--min-area 1000.0 (now 8.0)" in cells(slide, "--format", "geojson", status=1)


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--mask", "none"], 1, "name that of the nuclei with --channel"),
        (["--channel", "CD3"], 1, "CD8, DAPI, and no CD3"),
        (["--model", "absent:f"], 1, "--model absent:f cannot be loaded"),
        (["--model", "math:sqrt", "--channel", "0"], 2, "for the built-in detector"),
        (["--model", "math:sqrt", "--mask", "none"], 1, "This was in the tile at x=0, y=0"),
    ],
)
def test_mistakes_are_named_and_leave_no_results(cells, tmp_path, options, status, cause):
    assert cause in cells(
        write_fluorescent(tmp_path / "a.ome.tif", nuclei()), *options, status=status
    )
    assert not [*tmp_path.glob("out/cells/*"), *tmp_path.glob("out/pictures/*")]


def test_the_guide(cells, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr("cucim.pathology._regions.tiler.gpu_is_usable", lambda: False)
    write_stained("slide.svs", nuclei())
    write_fluorescent("markers.ome.tif", nuclei())
    names = {}
    for example in re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL):
        if example.startswith("# my_model.py"):
            Path("my_model.py").write_text(example)
        exec(example, names)
    assert len(names["objects"]) == len(names["table"]) == 4  # two pairs touch
    cells("slide.svs", "--model", "my_model:segment", "--device", "cpu")
    assert pq.read_table("out/cells/slide.parquet").column_names[:4] == ["label", "x", "y", "area"]
