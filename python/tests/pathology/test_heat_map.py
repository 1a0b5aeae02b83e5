"""Scores, as a map and as a picture."""

import json

import cupy
import numpy as np
import pytest

from cucim import CuImage
from cucim.pathology import heat_map, heat_map_overlay, patch_grid, read_annotations, save_scores
from support.pathology import stained, write_slide


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return CuImage(write_slide(tmp_path_factory.mktemp("heat") / "a.tif", stained(400, 600)))


def test_overlaps_are_averaged_and_the_rest_is_unknown(slide):
    locations, scores = [(0, 0), (100, 0), (400, 200), (900, 0)], [1, 3, np.nan, 7]
    heat = heat_map(slide, locations, scores, 100, mpp=1, map_size=60)
    expected = np.full((40, 60), np.nan, np.float32)
    expected[:20, :30] = np.repeat([1, 2, 3], 10)
    np.testing.assert_array_equal(heat, expected, strict=True)


@pytest.mark.parametrize("map_size", [7, 97, 5000])
def test_a_grid_leaves_no_gaps_at_any_scale(slide, map_size):
    locations = patch_grid(slide, 20)
    heat = heat_map(slide, locations, locations[:, 0] >= 300, 20, map_size=map_size)
    assert heat.shape == tuple(slide.thumbnail(map_size).shape[:2])
    left, right = np.array_split(heat, [heat.shape[1] // 2], axis=1)
    assert (left == 0).all()
    assert (right[:, 1:] == 1).all()
    assert heat_map_overlay(slide, heat).shape == (*heat.shape, 3)


def test_scores_from_cupy_and_pytorch(slide):
    torch = pytest.importorskip("torch")
    locations, scores = np.array([(0, 0), (300, 200)]), np.array([0.5, 2])
    expected = heat_map(slide, locations, scores, 100)
    column = torch.tensor(scores[:, None], dtype=torch.bfloat16, requires_grad=True)
    for given in (column, cupy.asarray(scores)):
        np.testing.assert_array_equal(
            heat_map(slide, torch.tensor(locations), given, 100), expected
        )


def test_overlay(slide):
    heat = np.full((40, 60), np.nan)
    heat[0, :3] = 1, 2, 3
    thumbnail = np.asarray(slide.thumbnail(60))
    opaque = heat_map_overlay(slide, heat, opacity=1)
    assert (opaque[0, 0].argmax(), opaque[0, 2].argmax()) == (2, 0)  # blue, and red
    np.testing.assert_array_equal(opaque[1:], thumbnail[1:])
    np.testing.assert_allclose(heat_map_overlay(slide, heat), opaque / 2 + thumbnail / 2, atol=1)
    clipped = heat_map_overlay(slide, heat, limits=(1, 2), opacity=1)
    np.testing.assert_array_equal(clipped[0, :3], opaque[0, [0, 2, 2]])


def test_no_patches(slide):
    heat = heat_map(slide, np.empty((0, 2), int), [], 100, map_size=60)
    assert np.isnan(heat).all()
    np.testing.assert_array_equal(heat_map_overlay(slide, heat), np.asarray(slide.thumbnail(60)))


def test_bad_arguments(slide):
    with pytest.raises(ValueError, match="N scores"):
        heat_map(slide, [(0, 0)], [1, 2], 100)
    with pytest.raises(ValueError, match="map_size"):
        heat_map(slide, [(0, 0)], [1], 100, map_size=10**6)
    with pytest.raises(ValueError, match="does not span"):
        heat_map_overlay(slide, np.zeros((60, 40)))
    with pytest.raises(ValueError, match="limits"):
        heat_map_overlay(slide, np.zeros((40, 60)), limits=(1, 1))


def test_attention_and_classes_in_any_shape(slide):
    locations, scores = [(0, 0), (100, 0), (200, 100)], np.array([1.0, 2, 3])
    plain = heat_map(slide, locations, scores, 100)
    for shape in [(1, 3), (3, 1), (1, 1, 3), (1, 3, 1)]:
        np.testing.assert_array_equal(heat_map(slide, locations, scores.reshape(shape), 100), plain)
    for table in (np.stack([scores, -scores]), np.column_stack([scores, -scores])):
        got = heat_map(slide, locations, table, 100)
        np.testing.assert_array_equal(got, np.dstack([plain, -plain]))


def test_scores_as_geojson(slide, tmp_path):
    scores = [[0.25, 0.75], [0.5, np.nan]]
    path = tmp_path / "scores.geojson"
    save_scores(path, slide, [(0, 0), (100, 200)], scores, 100, names=["stroma", "tumour"])
    tiles = read_annotations(path)
    assert [it.bounds for it in tiles.polygons] == [(0, 0, 100, 100), (100, 200, 200, 300)]
    assert tiles.classes.tolist() == ["tumour", "stroma"]
    measured = [it["properties"]["measurements"] for it in json.loads(path.read_text())["features"]]
    assert measured == [{"stroma": 0.25, "tumour": 0.75}, {"stroma": 0.5}]
