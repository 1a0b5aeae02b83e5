"""Classes, values, nuclei and the further measures of objects, wherever the seams fall."""

import json
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
import skimage
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import ndimage

from cucim import pathology
from cucim._gpu.arrays import to_host
from cucim.clara import write_pyramid
from support.pathology import stained, write_slide

NAMES = ["other", "Tumor", "Immune"]
TILINGS = {"tile_size": st.integers(9, 70), "margin": st.integers(1, 9)}


def scene(seed):
    """Channel 0 marks cells, which may be large; 1 has classes, 2 nuclei, and 3 a marker."""
    random = np.random.default_rng(seed)
    cells, nuclei = (ndimage.gaussian_filter(random.normal(size=(50, 64)), 2) > 0.05 for _ in "12")
    noise = random.integers(0, 3, (50, 64)), random.integers(1, 999, (50, 64))
    return np.dstack([cells, noise[0], cells & nuclei, noise[1]]).astype(np.uint16)


def labels_of(tile, channel=0):
    return skimage.measure.label(to_host(tile)[..., channel]).astype(np.int32)


def in_order(objects, labels):
    """The rows of the table, in the order of the whole image's labels."""
    points = shapely.get_coordinates(shapely.point_on_surface(objects.polygons))
    own = labels[tuple(points.astype(int).T[::-1])]
    assert sorted(own) == list(range(1, labels.max() + 1))
    return objects.table.take(np.argsort(own))


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 99), **TILINGS)
def test_classes_nuclei_and_medians_survive_the_seams(device, seed, **tiling):
    image, wanted = scene(seed), ["intensity_mean", "intensity_median", "centroid_weighted"]
    labels = labels_of(image)

    def segment(tile):
        return {"cells": labels_of(tile), "nuclei": labels_of(tile, 2), "class": tile[..., 1]}

    options = {"properties": wanted, "device": device}
    objects = pathology.find_objects(image, segment, class_names=NAMES, **options, **tiling)
    table, regions = in_order(objects, labels), skimage.measure.regionprops(labels, image[..., 3])
    commonest = [np.bincount(image[..., 1][labels == it.label]).argmax() for it in regions]
    assert table["class"].to_pylist() == [NAMES[it] for it in commonest]
    measured = pathology.measure_objects(labels, image, tile_size=tiling["tile_size"], **options)
    for got in (table, measured):
        assert got["channel3_median"].to_pylist() == [it.intensity_median for it in regions]
        centres = np.column_stack([got["channel3_weighted_y"], got["channel3_weighted_x"]])
        np.testing.assert_allclose(centres, [it.centroid_weighted for it in regions])
    nuclei = [(labels == it.label) & (image[..., 2] > 0) for it in regions]
    assert table["nucleus_area"].to_pylist() == [it.sum() or None for it in nuclei]
    means = [image[..., 3][it].mean() if it.any() else None for it in nuclei]
    assert table["channel3_nucleus_mean"].to_pylist() == pytest.approx(means)
    outlines = shapely.from_wkb(table["nucleus_geometry"].to_pylist())
    np.testing.assert_array_equal(np.nan_to_num(shapely.area(outlines)), np.sum(nuclei, (1, 2)))


def as_stardist(tile):
    labels = labels_of(tile)
    count = labels.max() + 1  # with one that is hidden
    classes = np.array([*ndimage.maximum(tile[..., 1], labels, range(1, count)), 9], int)
    details = {"points": np.zeros((count, 2)), "coord": np.zeros((count, 2, 32))}
    return labels, details | {
        "prob": classes / 4,
        "class_id": classes,
        "class_prob": np.eye(10)[classes, :2],
    }


def as_instanseg(tile):
    torch = pytest.importorskip("torch")
    labels = torch.from_numpy(np.stack([labels_of(tile, 2), labels_of(tile)]))[None].float()
    return labels, torch.zeros(1, 3, *tile.shape[:2])


def dots():
    """Cells of 4 by 4 pixels, each of one class and with a nucleus; and a nucleus on its own."""
    image, (y, x) = np.zeros((40, 60, 4), np.uint8), np.indices((40, 60))
    image[..., 0] = (y % 10 < 4) & (x % 10 < 4) & (x > 15)
    image[..., 1], image[..., 2] = x // 10 % 3, (y % 10 < 2) & (x % 10 < 2) & (x > 15)
    image[25:27, 5:7, 2] = 1
    return image


def found(segment, **options):
    objects = pathology.find_objects(
        dots(), segment, tile_size=13, margin=5, device="cpu", **options
    )
    return objects, (objects.table["x"].to_numpy() // 10 % 3).astype(int).tolist()


@pytest.mark.parametrize(
    "segment",
    [
        as_stardist,
        lambda tile: {"labels": labels_of(tile), "class": tile[..., 1]},
        lambda tile: (labels_of(tile), np.moveaxis(np.eye(3, dtype="f4")[tile[..., 1]], -1, 0)),
        lambda tile: (labels_of(tile) * 7, as_stardist(tile)[1]["class_id"][:-1]),
    ],
)
def test_classes_in_each_form(segment):
    objects, classes = found(segment)
    assert (len(objects), objects.table["class"].to_pylist()) == (16, classes)
    if segment is as_stardist:
        assert objects.table["prob"].to_pylist() == [it / 4 for it in classes]
        assert objects.table["class_prob-1"].to_pylist() == [it == 1 for it in classes]


def test_what_cellpose_gives():
    objects, _ = found(lambda tile: (labels_of(tile).astype("u2"), [tile, tile], np.zeros(256)))
    assert (len(objects), objects.table.column_names) == (16, ["label", "x", "y", "area"])


def test_cells_with_nuclei_reach_qupath(tmp_path):
    objects, _ = found(as_instanseg)
    assert sorted(objects.table["area"].to_pylist()) == [4] + [16] * 16
    for suffix in ("geojson", "parquet", "csv"):
        objects.save(tmp_path / f"a.{suffix}")
    for feature in json.loads((tmp_path / "a.geojson").read_text())["features"]:
        cell, nucleus = (
            shapely.geometry.shape(feature[it]) for it in ("geometry", "nucleusGeometry")
        )
        assert (feature["properties"]["objectType"], nucleus.area, cell.covers(nucleus)) == (
            "cell",
            4,
            True,
        )
    assert (
        "nucleus_geometry"
        in json.loads(pq.read_schema(tmp_path / "a.parquet").metadata[b"geo"])["columns"]
    )


@pytest.mark.parametrize(
    ("segment", "message"),
    [
        (lambda tile: {"labels": labels_of(tile), "score": [1] * 99}, "a value for each of the"),
        (
            lambda tile: {"labels": labels_of(tile), "area": dict.fromkeys(range(9), 1)},
            "a column already",
        ),
        (
            lambda tile: {"labels": labels_of(tile), "class": tile[..., 1] + np.uint8(5)},
            "is not among those that are named",
        ),
        (lambda tile: (labels_of(tile, 2), labels_of(tile)), "as a dictionary"),
        (lambda tile: [labels_of(tile, 2), labels_of(tile)[None] * 1.0], "as a dictionary"),
        (lambda tile: (labels_of(tile), {}, labels_of(tile, 2)), "as a dictionary"),
        (lambda tile: {"cells": labels_of(tile), "class": labels_of(tile) * 300}, "0 to 255"),
        (lambda tile: {"score": 1}, "must give labels"),
        (lambda tile: labels_of(tile) / 2, "not integers"),
    ],
)
def test_bad_results(segment, message):
    with pytest.raises(ValueError, match=message):
        found(segment, class_names=NAMES)


def test_optical_densities_and_square_micrometres(tmp_path, device):
    stains = np.array([[0.650, 0.704, 0.286], [0.268, 0.570, 0.776]])
    amounts = np.array([[[0.5, 0.1], [0.05, 0.8]]]).repeat(8, 0).repeat(8, 1)
    slide = write_slide(tmp_path / "a.tif", np.rint(255 * 10 ** -(amounts @ stains)).astype("u1"))
    labels = np.array([[1, 2]]).repeat(8, 0).repeat(8, 1)
    wanted = ["optical_density", "area_um2"]
    table = pathology.measure_objects(labels, slide, properties=wanted, tile_size=5, device=device)
    got = np.column_stack([table["haematoxylin_od"], table["dab_od"]])
    np.testing.assert_allclose(got, amounts[0, ::8], atol=0.01)
    assert table["area_um2"].to_pylist() == [16, 16]


def test_our_own_files_and_another_pixel_size_are_measured(tmp_path):
    marker = stained(80, 120)[..., :1].astype(np.uint16)
    write_pyramid(markers := tmp_path / "m.ome.tif", marker, mpp=0.5, channel_names=["CD8"])
    write_pyramid(
        slide := tmp_path / "a.tif", dots()[..., 0].repeat(2, 0).repeat(2, 1) * 255, mpp=0.5
    )
    objects = pathology.find_objects(slide, lambda tile: labels_of(tile > 127), mpp=1, device="cpu")
    objects.save(tmp_path / "cells.parquet")
    objects.save(tmp_path / "cells.tif")
    labels = labels_of(dots())
    expected = ndimage.mean(marker[..., 0], labels.repeat(2, 0).repeat(2, 1), range(1, 17))
    for source in (objects, tmp_path / "cells.parquet", tmp_path / "cells.tif", labels):
        table = pathology.measure_objects(source, markers, tile_size=33, device="cpu")
        np.testing.assert_allclose(table["CD8_mean"], expected)
        assert set(table["area"].to_pylist()) == {64}
    write_pyramid(tmp_path / "crop.tif", labels, mpp=0.5)
    for source in (tmp_path / "crop.tif", labels[:, :50], np.zeros((79, 119), int)):
        with pytest.raises(ValueError, match="not the same area"):
            pathology.measure_objects(source, markers, device="cpu")


def test_a_cohorts_cells_as_anndata(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # it would want more of CuPy than the stand-in has
        patch.setitem(sys.modules, "cupy", None)
        anndata = pytest.importorskip("anndata")
    names = ["DAPI", "CD3/CD4", "CK", "CD8"]
    write_pyramid(path := tmp_path / "a.ome.tif", dots(), mpp=0.5, channel_names=names)
    options = {"format": "h5ad", "mask": None, "device": "cpu", "properties": ["intensity_median"]}
    (outcome,) = pathology.cells(path, tmp_path, as_stardist, class_names=NAMES, **options)
    data = anndata.read_h5ad(outcome.files[0])
    classes = (data.obsm["spatial"][:, 0] // 10 % 3).astype(int)
    assert (data.shape, list(data.var_names)) == ((16, 4), names)
    np.testing.assert_array_equal(data[:, "CD3/CD4"].X[:, 0], classes)
    np.testing.assert_array_equal(data.layers["median"][:, 0], 1)
    assert (list(data.obs["class"]), set(data.obs["area_um2"])) == (
        [NAMES[it] for it in classes],
        {4},
    )
    pathology.measure_objects(labels_of(dots()), path, output=tmp_path / "m.h5ad", device="cpu")
    np.testing.assert_array_equal(anndata.read_h5ad(tmp_path / "m.h5ad").X, data.X)
