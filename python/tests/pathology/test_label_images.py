"""Label images and markers, as other programs save them."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from cucim import CuImage
from cucim.pathology import find_objects, measure_objects, patch_grid
from support.extraction import extract, manifest
from support.pathology import stained, write_slide

LABELS = np.kron(np.array([[0, 1], [200, 0]], "u1"), np.ones((32, 32), "u1"))
PALETTE = np.full((3, 256), 65535, "u2")
PALETTE[:, [1, 200]] = [[0, 65535], [0, 0], [0, 0]]
NONE, SEEN = 0 * LABELS, np.where(LABELS, 255, 0).astype("u1")


def with_palette(path):
    picture = Image.fromarray(LABELS)
    picture.putpalette((PALETTE.T >> 8).astype("u1").tobytes())
    picture.save(path)


def picture(*planes):
    return lambda path: Image.fromarray(np.dstack(planes).squeeze()).save(path)


SAVERS = {
    "palette.tif": lambda path: tifffile.imwrite(path, LABELS, colormap=PALETTE),
    "palette.png": with_palette,
    "floats.tif": lambda path: tifffile.imwrite(path, LABELS.astype("f4"), imagej=True),
    "cellpose.png": picture(LABELS.astype("u2")),
    "grey.png": picture(LABELS, LABELS, LABELS),
    "grey.tif": picture(LABELS, LABELS, LABELS, NONE + 255),
    "red.tif": picture(LABELS, NONE, NONE),
    "blue.tif": picture(NONE, NONE, LABELS),
    "overlay.png": picture(*[LABELS | ~SEEN] * 3, SEEN),
}


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return write_slide(tmp_path_factory.mktemp("labels") / "a.tif", stained(64, 64))


@pytest.mark.parametrize("name", SAVERS)
def test_labels_serve_as_objects_masks_and_classes(slide, tmp_path, name):
    SAVERS[name](path := tmp_path / name)
    table = measure_objects(path, device="cpu").to_pydict()
    assert (table["label"], table["area"]) == ([1, 200], [1024, 1024])
    assert patch_grid(slide, 32, mask=path).tolist() == [[0, 32], [32, 0]]
    pytest.importorskip("torch")
    from cucim.pathology import PatchDataset

    (batch,) = PatchDataset(slide, 64, mask=None, annotations=[path], device="cpu")
    np.testing.assert_array_equal(batch.masks[0], LABELS)


def test_a_colour_for_each_label(slide, tmp_path):
    picture(LABELS, SEEN, NONE)(path := tmp_path / "a.png")
    assert measure_objects(path, device="cpu")["label"].to_pylist() == [0x01FF00, 0xC8FF00]
    picture(LABELS | ~SEEN, ~SEEN, ~SEEN)(path)
    with pytest.raises(ValueError, match="which is the background"):
        patch_grid(slide, 32, mask=path)


def test_fractions_are_no_labels():
    with pytest.raises(ValueError, match="not integers"):
        measure_objects(LABELS / 7, device="cpu")


@pytest.mark.parametrize(
    ("axes", "names"),
    [
        ("IYX", "Z0 Z1 Z2 Z3"),
        ("TYX", "T0 T1 T2 T3"),
        ("CYX", "C0 C1 C2 C3"),
        ("TCYX", "C0_T0 C1_T0 C0_T1 C1_T1"),
    ],
)
def test_every_marker_is_measured(tmp_path, axes, names):
    markers = np.arange(1, 5, dtype="u1").repeat(64 * 64).reshape(*[-1, 2][: len(axes) - 2], 64, 64)
    options = (
        {"photometric": "minisblack"}
        if axes == "IYX"
        else {"imagej": True, "metadata": {"axes": axes}}
    )
    tifffile.imwrite(path := tmp_path / "a.tif", markers, **options)
    row = measure_objects(LABELS, path, device="cpu").to_pylist()[0]
    assert [row[f"{it}_mean"] for it in names.split()] == [1, 2, 3, 4]
    if axes in ("IYX", "TYX"):
        with pytest.raises(ValueError, match="If they are markers"):
            find_objects(path, lambda pixels: pixels[..., 0], device="cpu")
        assert CuImage(path, kind="channels").channel_names == names.split()


def test_a_lists_column_of_pixel_sizes_is_used(slide, tmp_path):
    (tmp_path / "list.csv").write_text(f"wsi,MPP\n{slide},2\n")
    extract(tmp_path / "list.csv", "-o", tmp_path / "out", "--mpp=4", "--size=16", "--mask=none")
    assert manifest(tmp_path / "out", "patches") == [("4",)]
