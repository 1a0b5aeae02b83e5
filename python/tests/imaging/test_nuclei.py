"""The example of docs/segmentation.md."""

import inspect
import re
import runpy
from pathlib import Path

import cupy as cp
import numpy as np
import skimage.color
import skimage.draw
import skimage.measure

from support.cases import assert_matches, noise

ROOT = Path(__file__).parents[3]
GUIDE = (ROOT / "docs" / "segmentation.md").read_text("utf-8")
find_nuclei = runpy.run_path(str(ROOT / "examples" / "nuclei.py"))["find_nuclei"]

CENTRES = [(14, 15), (17, 29), (44, 20), (40, 60), (53, 66), (15, 75)]  # two pairs touch


def tissue():
    stains = np.zeros((70, 90, 3))
    stains[..., 1] = 0.02 + 0.02 * noise(stains.shape[:2])
    for centre in CENTRES:
        stains[(*skimage.draw.disk(centre, 8), 0)] = 0.1
    return (skimage.color.hed2rgb(stains) * 255).astype(np.uint8)


def test_the_guide_shows_the_example_and_its_code_runs():
    assert inspect.getsource(find_nuclei) in GUIDE
    for example in re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL):
        exec(example, {})


def test_touching_nuclei_are_split_and_measured():
    labels, table = find_nuclei(cp.asarray(tissue()), cp)
    found = np.stack([table["centroid-0"].get(), table["centroid-1"].get()], axis=-1)
    assert len(found) == len(CENTRES)
    assert np.linalg.norm(found[:, None] - CENTRES, axis=-1).min(axis=0).max() < 1

    labels, (on_host, _) = labels.get(), find_nuclei(tissue(), np)
    np.testing.assert_array_equal(labels > 0, on_host > 0)
    assert (labels != on_host).sum() <= 10  # ties on the two necks
    assert_matches(table["area"], skimage.measure.regionprops_table(labels, None, ["area"])["area"])
