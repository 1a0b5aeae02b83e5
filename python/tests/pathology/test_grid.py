"""Tissue masks and patch grids."""

import json

import numpy as np
import pytest
from PIL import Image

from cucim import CuImage
from cucim.pathology import patch_grid, tissue_mask
from support.pathology import stained, write_slide
from synthetic_slides import tissue


def glass(colour=(243, 241, 244)):
    noise = np.random.default_rng(0).normal(0, 1.5, (400, 600, 3))
    return (colour + noise).clip(0, 255).astype(np.uint8)


def places(locations):
    return set(map(tuple, locations.tolist()))


def square(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return CuImage(write_slide(tmp_path_factory.mktemp("grid") / "a.tif", glass()))


@pytest.mark.parametrize("colour", [(243, 241, 244), (255, 255, 255), (222, 220, 212)])
@pytest.mark.parametrize("has_border", [False, True])
@pytest.mark.parametrize("has_tissue", [False, True])
def test_mask_finds_strong_and_pale_tissue_alone(tmp_path, colour, has_border, has_tissue):
    pixels, truth = glass(colour), np.zeros((200, 300), bool)
    pixels[380:384, 300:304] = 90  # dust
    if has_border:
        pixels[:, :41] = pixels[:21] = 3
    if has_tissue:
        pixels[100:300, 100:260] = stained(200, 160)
        pixels[100:300, 360:520] = colour * (tissue(200, 160) / 255) ** 0.15
        truth[50:150, 50:130] = truth[50:150, 180:260] = True
    mask = tissue_mask(write_slide(tmp_path / "a.tif", pixels), 300)
    assert mask.dtype == bool
    assert (mask != truth).sum() <= 0.05 * truth.sum()


def test_mask_of_a_slide_with_no_glass(cohort, device):
    assert tissue_mask(next(iter(cohort)), device=device).all()


@pytest.mark.parametrize(
    ("options", "side", "step"),
    [({}, 100, 100), ({"overlap": 30}, 100, 70), ({"mpp": 1.0, "overlap": 50}, 200, 100)],
)
def test_grid(slide, options, side, step):
    locations = patch_grid(slide, 100, **options)
    expected = {(x, y) for x in range(0, 601 - side, step) for y in range(0, 401 - side, step)}
    assert locations.dtype == np.int64
    assert len(locations) == len(expected)
    assert places(locations) == expected


def test_batches_are_compact(slide):
    assert np.ptp(patch_grid(slide, 4)[:256], axis=0).tolist() == [60, 60]


def test_patch_larger_than_the_slide(slide):
    assert patch_grid(slide, 500, mask=np.ones((4, 6))).shape == (0, 2)


@pytest.mark.parametrize("min_tissue", [0, 0.3, 0.5, 1])
def test_coverage_is_exact(slide, min_tissue):
    mask = np.random.default_rng(1).random((20, 30)) < 0.5
    fine = mask.repeat(20, 0).repeat(20, 1)
    shares = {
        (x, y): fine[y : y + 30, x : x + 30].mean()
        for x, y in places(patch_grid(slide, 30, overlap=7))
    }
    got = patch_grid(slide, 30, overlap=7, mask=mask, min_tissue=min_tissue)
    assert places(got) == {at for at, share in shares.items() if share and share >= min_tissue}


def test_unknown_pixel_size(tmp_path):
    path = write_slide(tmp_path / "a.tif", glass(), mpp=None)
    with pytest.raises(ValueError, match="slide_mpp"):
        patch_grid(path, 100, mpp=1)
    assert len(patch_grid(path, 100, mpp=1, slide_mpp=0.5)) == 6


@pytest.mark.parametrize("form", ["collection", "list", "file"])
def test_qupath_annotations(slide, tmp_path, form):
    geometries = [
        {"type": "Polygon", "coordinates": [square(0, 0, 300, 300), square(100, 100, 200, 200)]},
        {"type": "MultiPolygon", "coordinates": [[square(200, 200, 400, 300)[::-1]]]},
        {"type": "Polygon", "coordinates": [square(500, 300, 900, 900)]},
        {"type": "Point", "coordinates": [450, 50]},
    ]
    mask = [{"type": "Feature", "geometry": it, "properties": {}} for it in geometries]
    if form != "list":
        mask = {"type": "FeatureCollection", "features": mask}
    if form == "file":
        (tmp_path / "a.geojson").write_text(json.dumps(mask), "utf-8-sig")
        mask = tmp_path / "a.geojson"
    ring = {(x, y) for x in (0, 100, 200) for y in (0, 100, 200)} - {(100, 100)}
    assert places(patch_grid(slide, 100, mask=mask)) == ring | {(300, 200), (500, 300)}


def test_padding_covers_the_edges(slide):
    expected = {(x, y) for x in (0, 256, 512) for y in (0, 256)}
    assert places(patch_grid(slide, 256, pad=True, mask=np.ones((4, 6)))) == expected
    assert len(patch_grid(slide, 200, pad=True)) == 6
    assert places(patch_grid(slide, 1000, pad=True)) == {(0, 0)}


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_a_label_image_is_a_mask(slide, tmp_path, suffix):
    labels = np.zeros((40, 60), np.uint8)
    labels[10:20, 30:50] = 3
    Image.fromarray(labels).save(path := tmp_path / f"labels.{suffix}")
    assert places(patch_grid(slide, 100, mask=path)) == {(300, 100), (400, 100)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "size must"),
        ({"overlap": 100}, "overlap must"),
        ({"min_tissue": 50}, "min_tissue must"),
        ({"mpp": -1}, "mpp must"),
        ({"mpp": 1e-5}, "less than a pixel apart"),
        ({"mask": np.ones((60, 40))}, "does not span"),
        ({"mask": np.ones((40, 60, 3))}, "2-D"),
        ({"mask": {"type": "Polygon", "coordinates": [[1, 2]]}}, "not GeoJSON"),
        ({"mask": {"type": "Point", "coordinates": [1, 2]}}, "only points and lines"),
    ],
)
def test_bad_grids(slide, options, message):
    with pytest.raises(ValueError, match=message):
        patch_grid(slide, **{"size": 100, **options})
