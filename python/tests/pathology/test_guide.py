"""The examples in the guide to pathology."""

import re

import imagecodecs
import numpy as np
import pytest

from support.emulator import ROOT
from support.pathology import stained, write_slide

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pathology.md").read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def slide(tmp_path, monkeypatch):
    """Little haematoxylin on the left, much in the middle, and glass on the right."""
    glass = np.full((256, 448, 3), 245, np.uint8)
    pixels = np.hstack([stained(256, 256, (0.4, 1)), stained(256, 256, (2, 1)), glass])
    write_slide(tmp_path / "slide.svs", pixels)
    monkeypatch.chdir(tmp_path)


def test_slide_to_heat_map():
    pytest.importorskip("torch")
    exec(EXAMPLES[0], names := {})
    pale, dense, glass = names["heat"][100, [50, 340, 900]]
    assert pale < dense
    assert np.isnan(glass)
    red, _, blue = imagecodecs.imread("heat.jpg")[:200, 340:440].mean(axis=(0, 1))
    assert red > blue


def test_mask_grid_and_stains():
    exec(EXAMPLES[1], names := {})
    assert names["locations"].tolist() == [[0, 0], [256, 0]]
    assert names["pixels"].shape == (2, 256, 256, 3)
