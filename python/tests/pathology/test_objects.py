"""Objects of whole slides: their outlines, the rules at seams, and their measures."""

import cupy as cp
import numpy as np
import pytest
import shapely
import skimage.measure
import skimage.segmentation
from hypothesis import given
from hypothesis import strategies as st

from cucim.clara import write_pyramid
from cucim.pathology import find_objects, labels_to_polygons, measure_objects
from cucim.skimage import measure
from support.cases import blobs, noise
from support.objects import components, painted
from support.pathology import stained, write_slide

on_both_devices = pytest.mark.parametrize("device", ["cpu", "cuda"])

SHAPES = "area_bbox axis_major_length axis_minor_length bbox eccentricity extent orientation"
INTENSITIES = "intensity_mean intensity_std intensity_min intensity_max"
OUTLINES = "area_convex area_filled euler_number feret_diameter_max moments_hu perimeter solidity"
PROPERTIES = f"{SHAPES} equivalent_diameter_area {OUTLINES} perimeter_crofton {INTENSITIES}".split()


def same_objects(first, second):
    """Whether two label images differ only in their numbers."""
    pairs = np.unique(np.stack([first.ravel(), second.ravel()]), axis=1)
    is_one_to_one = len(np.unique(first)) == len(np.unique(second)) == pairs.shape[1]
    return is_one_to_one and np.array_equal(first == 0, second == 0)


def assert_measures(table, labels, image, ring=0):
    """The table is that of scikit-image for the whole image."""
    properties = "label", "centroid", "area", *PROPERTIES
    expected = skimage.measure.regionprops_table(labels, image.astype(float), properties)
    expected["y"], expected["x"] = expected.pop("centroid-0"), expected.pop("centroid-1")
    around = np.where(labels, 0, skimage.segmentation.expand_labels(labels, ring))
    in_rings = (
        skimage.measure.regionprops_table(around, image.astype(float), properties) if ring else {}
    )
    for name in INTENSITIES.split():
        for channel in range(image.shape[-1]):
            measure = name.removeprefix("intensity_")
            expected[f"channel{channel}_{measure}"] = expected.pop(f"{name}-{channel}")
            if ring:
                by_label = dict(zip(in_rings["label"], in_rings[f"{name}-{channel}"], strict=True))
                values = [by_label.get(label, np.nan) for label in expected["label"]]
                expected[f"channel{channel}_ring_{measure}"] = values
    assert sorted(table.column_names) == sorted(expected)
    # An axis has no direction, and a round object has no axis.
    turn = table["orientation"].to_numpy() - expected.pop("orientation")
    is_oblong = (expected["eccentricity"] > 0.01) & (
        abs(np.cos(2 * table["orientation"].to_numpy())) > 1e-6
    )
    np.testing.assert_allclose(np.sin(turn[is_oblong]), 0, atol=1e-8)
    for name, values in expected.items():
        # The root of a difference that cancels has half the digits.
        allowed = 1e-6 if name in ("axis_minor_length", "eccentricity") else 1e-9
        np.testing.assert_allclose(table[name].to_numpy(), values, 1e-10, allowed, err_msg=name)


@pytest.mark.parametrize("xp", [np, cp], ids=["host", "gpu"])
@given(
    st.integers(1, 14), st.integers(1, 14), st.integers(1, 3), st.floats(0, 1), st.integers(0, 99)
)
def test_polygons_are_valid_and_enclose_exactly_their_pixels(xp, height, width, most, share, seed):
    shape = height, width
    labels = (noise(shape, "u1", seed) % most + 1) * (noise(shape, "f8", seed + 1) < share)
    present, polygons = labels_to_polygons(xp.asarray(labels))
    assert present.tolist() == np.unique(labels[labels > 0]).tolist()
    assert shapely.is_valid(polygons).all()
    assert shapely.area(polygons).tolist() == [np.sum(labels == label) for label in present]
    np.testing.assert_array_equal(painted(present, polygons, shape), labels)


@pytest.mark.parametrize("xp", [np, cp], ids=["host", "gpu"])
@pytest.mark.sanitize
def test_holes_corners_and_large_labels(xp):
    picture = np.array([[1, 1, 1, 0, 0], [1, 0, 1, 0, 2], [1, 1, 0, 2, 0]], np.uint64) << 40
    present, (ring, pair) = labels_to_polygons(xp.asarray(picture))
    assert present.tolist() == [2**40, 2**41]
    assert ring.wkt == "POLYGON ((0 0, 3 0, 3 2, 2 2, 2 3, 0 3, 0 0), (1 1, 1 2, 2 2, 2 1, 1 1))"
    assert (pair.geom_type, len(pair.geoms)) == ("MultiPolygon", 2)


@pytest.mark.parametrize(
    ("labels", "error", "cause"),
    [
        (np.ones((2, 2), bool), TypeError, "integers, not bool"),
        (np.full((2, 2), -1), ValueError, "negative"),
        (np.ones((2, 2, 2), int), ValueError, "2-D"),
    ],
)
def test_what_is_no_label_image(labels, error, cause):
    with pytest.raises(error, match=cause):
        labels_to_polygons(labels)


@on_both_devices
@given(
    tile_size=st.integers(3, 24),
    margin=st.integers(1, 12),
    connectivity=st.integers(1, 2),
    sigma=st.sampled_from([0, 0.6, 1.5]),
    level=st.floats(0.35, 0.65),
    seed=st.integers(0, 99),
)
def test_a_local_rule_gives_the_objects_of_the_whole_image(
    device, tile_size, margin, connectivity, sigma, level, seed
):
    image = blobs((23, 29), "f8", seed, sigma) > level
    objects = find_objects(
        image,
        lambda tile: measure.label(tile[..., 0], connectivity=connectivity),
        tile_size=tile_size,
        margin=margin,
        device=device,
    )
    labels = objects.table["label"].to_numpy()
    assert labels.tolist() == list(range(1, len(objects) + 1))
    assert shapely.is_valid(objects.polygons).all()
    assert shapely.area(objects.polygons).tolist() == objects.table["area"].to_pylist()
    expected = skimage.measure.label(image, connectivity=connectivity)
    assert same_objects(painted(labels, objects.polygons, image.shape), expected)


@on_both_devices
@given(tile_size=st.integers(4, 20), margin=st.integers(1, 12), seed=st.integers(0, 99))
def test_objects_never_overlap_however_the_tiles_disagree(device, tile_size, margin, seed):
    random = np.random.default_rng(seed)

    def segment(tile):
        seeds = random.integers(1, 1000, tile.shape[:2]) * (random.random(tile.shape[:2]) < 0.05)
        return skimage.segmentation.expand_labels(seeds, 3)

    objects = find_objects(
        np.zeros((24, 26)), segment, tile_size=tile_size, margin=margin, device=device
    )
    areas = objects.table["area"].to_numpy()
    assert (areas > 0).all()
    assert shapely.is_valid(objects.polygons).all()
    assert shapely.area(objects.polygons).tolist() == areas.tolist()
    assert shapely.union_all(objects.polygons).area == areas.sum() > 0


@pytest.mark.parametrize("margin", [4, 16])
def test_neighbours_come_once_each_when_tiles_see_them_a_pixel_apart(margin):
    """They are joined across tiles with the narrow margin, and taken whole with the wide one."""
    cells = np.kron(np.arange(1, 26).reshape(5, 5), np.ones((12, 12), int))
    shifts = iter(np.random.default_rng(0).integers(0, 2, (99, 2)))

    def segment(tile):
        down, across = next(shifts)
        return np.pad(tile[..., 0], ((down, 0), (across, 0)), "edge")[: len(tile), : tile.shape[1]]

    objects = find_objects(cells, segment, tile_size=30, margin=margin, device="cpu")
    assert len(objects) == 25
    assert (abs(objects.table["area"].to_numpy() - 144) <= 25).all()


@on_both_devices
@pytest.mark.parametrize(("tile_size", "margin"), [(16, 3), (9, 20), (64, 1)])
def test_found_objects_have_the_measures_of_the_whole_image(device, tile_size, margin):
    image = np.stack([blobs((40, 45), "u1", 3, 1.2), noise((40, 45), "u1")], axis=-1)

    def segment(tile):
        labels = components(tile[..., :1] < 128)
        tile[...] = 0
        return labels

    options = {"tile_size": tile_size, "margin": margin, "properties": PROPERTIES, "ring": 2}
    objects = find_objects(image, segment, device=device, **options)
    labels = painted(objects.table["label"].to_numpy(), objects.polygons, (40, 45))
    assert same_objects(labels, skimage.measure.label(image[..., 0] < 128))
    assert_measures(objects.table, labels, image, ring=2)


@on_both_devices
@pytest.mark.parametrize(
    ("tile_size", "ring", "dtype"), [(7, 0, "f4"), (16, 2.5, "u2"), (99, 1, "u1")]
)
def test_measure_objects_equals_regionprops_table(device, tile_size, ring, dtype):
    seeds = noise((37, 41), "u2") % 40 * (noise((37, 41), "f8", 1) < 0.03)  # some come twice
    labels, image = skimage.segmentation.expand_labels(seeds * 1000, 3), noise((37, 41, 2), dtype)
    options = {"properties": PROPERTIES, "ring": ring, "tile_size": tile_size, "device": device}
    assert_measures(measure_objects(labels, image, **options), labels, image, ring)


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_property_alone_is_as_among_the_others(name):
    labels, image = noise((9, 12), "u1").astype(int) % 4 * 2**30, noise((9, 12, 2), "u1")
    options = {"tile_size": 5, "device": "cpu"}
    alone = measure_objects(labels, image, properties=name, **options)
    together = measure_objects(labels, image, properties=PROPERTIES, **options)
    assert alone.num_columns > 4
    assert alone == together.select(alone.column_names)


@on_both_devices
def test_shapes_of_objects_of_very_different_sizes_in_level_0_pixels(tmp_path, device):
    labels = np.zeros((80, 150), np.uint8)
    labels[2:5, 3:140] = labels[10:75, 20:90] = labels[8:70, 100:103] = labels[77, 149] = 1
    labels[30:40, 30:50] = labels[10:20, 20:40] = 0
    write_pyramid(tmp_path / "a.tif", labels.repeat(2, 0).repeat(2, 1), mpp=0.25)
    names = ["area_filled", "perimeter", "solidity"]
    options = {"tile_size": 64, "margin": 4, "mpp": 0.5, "device": device}
    table = find_objects(tmp_path / "a.tif", components, properties=names, **options).table
    expected = skimage.measure.regionprops_table(measure.label(labels), None, names, spacing=2)
    for name in names:
        np.testing.assert_allclose(np.sort(table[name]), np.sort(expected[name]))


def test_a_box_too_large_to_paint_is_refused(monkeypatch):
    monkeypatch.setattr("cucim.pathology._objects.shapes._LARGEST_BOX", 99)
    labels = np.eye(10, dtype=int)
    with pytest.raises(ValueError, match="box of an object has 100 pixels"):
        measure_objects(labels, properties="solidity", device="cpu")


@on_both_devices
@pytest.mark.parametrize("dtype", ["u1", "u4"])
def test_markers_of_slides_get_columns_by_name(tmp_path, device, dtype):
    labels, image = (noise((40, 50), "u1") % 3).astype(dtype), noise((40, 50, 3), "u2")
    write_pyramid(tmp_path / "cells.tif", labels, tile_size=16, labels=True)
    write_pyramid(
        tmp_path / "a.ome.tif", image, tile_size=16, channel_names=["DAPI", "CD8", "DAPI"]
    )
    paths = tmp_path / "cells.tif", tmp_path / "a.ome.tif"
    table = measure_objects(*paths, tile_size=32, device=device)
    assert table.column_names == [
        "label",
        "x",
        "y",
        "area",
        "DAPI_mean",
        "CD8_mean",
        "DAPI (2)_mean",
    ]
    expected = [image[labels == label, 1].mean() for label in (1, 2)]
    np.testing.assert_allclose(table["CD8_mean"], expected)
    assert measure_objects(*paths, channels="CD8", device=device).column_names[4:] == ["CD8_mean"]
    assert measure_objects(paths[0], device=device)["area"] == table["area"]


@on_both_devices
def test_a_slide_at_another_pixel_size_and_under_a_mask(tmp_path, device):
    image = np.zeros((96, 128, 3), np.uint8)
    image[8:24, 56:80] = image[72:88, 8:16] = image[40:44, 8:16] = 200
    write_pyramid(tmp_path / "a.tif", image, tile_size=16, compression="deflate", mpp=0.25)
    seen, mask = [], np.arange(12)[:, None].repeat(16, 1) < 5

    def segment(tile):
        seen.append(tile.shape)
        return components(tile > 100)

    options = {"tile_size": 32, "margin": 2, "mpp": 0.5, "properties": ["bbox"], "device": device}
    objects = find_objects(tmp_path / "a.tif", segment, mask=mask, **options)
    assert seen == [(34, 34, 3)] * 2
    assert list(objects.table.to_pylist()[0].values()) == [1, 67.5, 15.5, 384, 8, 56, 24, 80]
    assert [it.bounds for it in objects.polygons] == [(56, 8, 80, 24)]


def test_labels_may_be_a_tensor():
    torch = pytest.importorskip("torch")
    objects = find_objects(
        np.eye(5, dtype=int), lambda it: torch.from_numpy(it[..., 0]), device="cpu"
    )
    assert objects.table["area"].to_pylist() == [5]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"margin": 0}, "margin must be at least 1"),
        ({"tile_size": 20000}, "1 to 16384 pixels wide"),
        ({"properties": ["roundness"]}, "'roundness' is not among the properties"),
        ({"ring": 2}, "needs a property of intensity"),
        ({"mpp": 0.5}, "mpp and channels are for slides"),
        (
            {"segment": lambda tile: tile},
            r"labels of shape \(4, 4\), not ndarray of shape \(4, 4, 1\)",
        ),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        find_objects(np.ones((4, 4), int), **{"segment": components, "device": "cpu", **options})


def test_images_that_do_not_fit_together():
    with pytest.raises(ValueError, match=r"of \(2, 3\), and the image \(3, 2\)"):
        measure_objects(np.ones((2, 3), int), np.ones((3, 2)))
    with pytest.raises(ValueError, match="labels need one channel"):
        measure_objects(np.ones((2, 3, 3), int))


def test_a_level_near_the_wanted_pixel_size_is_segmented_as_it_is(tmp_path):
    pixels, seen = stained(64, 64), []

    def segment(tile):
        seen.append(tile)
        return np.zeros(tile.shape[:2], int)

    find_objects(write_slide(tmp_path / "a.tif", pixels, 0.49), segment, mpp=0.5, device="cpu")
    np.testing.assert_array_equal(seen, [pixels])
