"""The examples in the guide to pathology."""

import json
import re

import imagecodecs
import numpy as np
import pytest
import shapely

from cucim.pathology import read_annotations
from support.emulator import ROOT
from support.pathology import stained, write_slide

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pathology.md").read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def slides(tmp_path, monkeypatch):
    """Little haematoxylin on the left, much in the middle if there is tumour, and then glass."""
    monkeypatch.chdir(tmp_path)
    for folder in ("slides", "outlines"):
        (tmp_path / folder).mkdir()
    outline = shapely.box(256, 0, 512, 256).__geo_interface__
    tumour = {"type": "Feature", "geometry": outline, "properties": {"class": "Tumor"}}
    glass = np.full((256, 448, 3), 245, np.uint8)
    for name, strength, outlines in [("normal", 0.4, []), ("tumour", 2, [tumour])]:
        pixels = np.hstack([stained(256, 256, (0.4, 1)), stained(256, 256, (strength, 1)), glass])
        write_slide(f"slides/{name}.svs", pixels)
        (tmp_path / "outlines" / f"{name}.geojson").write_text(json.dumps(outlines))


def test_folder_to_heat_map():
    pytest.importorskip("timm")
    pytest.importorskip("torch").manual_seed(0)
    exec(EXAMPLES[0], names := {})
    assert names["loss"] < 0.1
    assert names["heat"][100, [50, 340]] == pytest.approx(names["attention"][:2, 0].tolist())
    assert np.isnan(names["heat"][100, 900])
    height, width, _ = imagecodecs.imread("heat.jpg").shape
    assert height == 256 and width > 960  # with its colour bar
    assert len(read_annotations("attention.geojson")) == len(names["attention"])


def test_training():
    pytest.importorskip("torch")
    exec(EXAMPLES[1], names := {})
    assert (names["pixels"].shape, names["masks"].shape) == ((16, 3, 128, 128), (16, 128, 128))
    share = np.mean([batch.masks.float().mean() for batch in names["patches"]])
    assert share == pytest.approx(0.5, abs=0.1)


def test_mask_grid_and_stains():
    exec(EXAMPLES[2], names := {})
    assert names["locations"].tolist() == [[0, 0], [256, 0]]
    assert names["pixels"].shape == (2, 256, 256, 3)
