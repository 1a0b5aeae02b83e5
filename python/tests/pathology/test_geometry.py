"""Every job agrees on where a patch lies, and on the pixels that it has."""

import json
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from cucim import CuImage, pathology
from cucim.clara import write_pyramid
from support.objects import components
from support.pathology import stained, write_slide
from synthetic_vendors import write_leica

pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*gives no patches")

CORNER = 128, 64  # of the scanned area of `write_leica`'s slide


def as_qupath_exports(shape):
    return {
        "type": "Feature",
        "geometry": shape.__geo_interface__,
        "properties": {"objectType": "annotation"},
    }


def bounds_in(path):
    features = json.loads(path.read_text())["features"]
    return shapely.bounds([shapely.geometry.shape(it["geometry"]) for it in features])


def write_any_slide(folder, data):
    """Its path, and the corner from which QuPath counts."""
    if data.draw(st.sampled_from([False, False, True])):
        write_leica(folder / "a.scn")
        return folder / "a.scn", CORNER
    shape = data.draw(st.tuples(st.integers(70, 260), st.integers(70, 260)))
    mpp = data.draw(st.sampled_from([0.25, 0.2527, 0.48, 0.5, (0.5, 0.6)]))
    write_pyramid(folder / "a.tif", stained(*shape), tile_size=32, compression="zstd", mpp=mpp)
    return folder / "a.tif", (0, 0)


@given(st.data())
def test_all_jobs_agree(data):
    with tempfile.TemporaryDirectory() as name:
        path, origin = write_any_slide(folder := Path(name), data)
        slide, size = CuImage(path), data.draw(st.integers(9, 24))
        scale = {
            "mpp": data.draw(st.sampled_from([None, 0.5, 0.52, 1.0])),
            "mpp_tolerance": data.draw(st.sampled_from([0, 0.05])),
        }
        grid = {"overlap": data.draw(st.integers(0, 4)), "pad": data.draw(st.booleans())}
        shape = shapely.Point(data.draw(st.tuples(*[st.integers(20, 60)] * 2))).buffer(45)
        (mask := folder / "a.geojson").write_text(json.dumps(as_qupath_exports(shape)))
        options = {**scale, **grid, "mask": data.draw(st.sampled_from([None, mask, folder]))}

        locations = pathology.patch_grid(path, size, **options)
        footprint = footprint_of(slide, size, **scale)
        if options["mask"]:
            every = pathology.patch_grid(path, size, **scale, **grid)
            assert_covered(locations, every - origin, footprint, shape, origin, slide)
        if not len(locations):
            return
        count = len(locations)
        (expected,) = slide.read_region(locations, (size, size), batch_size=count + 1, **scale)
        expected = np.asarray(expected)[..., :3]

        (cut,) = pathology.extract(path, folder / "cut", size, device="cpu", **options)
        raw = {"mean": [0] * 3, "std": [1 / 255] * 3, "device": "cpu"}
        layout = data.draw(st.sampled_from(["trident", "stamp"]))
        (embedded,) = pathology.embed(
            path,
            folder / "embedded",
            lambda it: it.flatten(1),
            size,
            layout=layout,
            **raw,
            **options,
        )
        with h5py.File(cut.files[0]) as patches, h5py.File(embedded.files[0]) as features:
            np.testing.assert_array_equal(patches["coords"], locations)
            np.testing.assert_array_equal(patches["imgs"], expected)
            planes = features["features" if layout == "trident" else "feats"][:]
            np.testing.assert_array_equal(planes, expected.transpose(0, 3, 1, 2).reshape(count, -1))

        batching = {"dtype": "uint8", "batch_size": count}
        alone = Path(embedded.files[0]).rename(folder / "alone.h5")
        saved = [cut, cut.files[0], folder / "cut", alone]
        datasets = [pathology.PatchDataset(it, **batching) for it in saved]
        for (batch,) in [pathology.PatchDataset(path, size, **options, **batching), *datasets]:
            np.testing.assert_array_equal(batch.locations, locations)
            np.testing.assert_array_equal(batch.pixels, expected)

        scores = np.arange(count)
        told = pathology.heat_map(path, locations, scores, size, **scale)
        for source in (cut, alone):
            np.testing.assert_array_equal(pathology.heat_map(source, scores), told)
            pathology.save_scores(folder / "scores.geojson", source, scores)
            boxes = np.hstack([locations, locations + footprint]) - np.tile(origin, 2)
            np.testing.assert_allclose(bounds_in(folder / "scores.geojson"), boxes, atol=0.006)


def footprint_of(slide, size, mpp, mpp_tolerance):
    if mpp is None:
        return np.array([size, size])
    region = slide.read_region((0, 0), (1, 1), mpp=mpp, mpp_tolerance=mpp_tolerance)
    return size * np.divide(region.spacing("XY"), slide.spacing("XY"))


def assert_covered(chosen, every, footprint, shape, origin, slide):
    """By exact areas, but for patches that are within a mask's pixel of the threshold."""
    whole = shapely.box(*np.negative(origin), *np.subtract(slide.size("XY"), origin))
    boxes = shapely.intersection(shapely.box(*every.T, *(every + footprint).T), whole)
    shares = shapely.area(shapely.intersection(boxes, shape)) / shapely.area(boxes)
    sides = np.diff(shapely.bounds(boxes).reshape(-1, 2, 2), axis=1).min(axis=(1, 2))
    doubt = np.maximum(footprint.max() / 32, 1) / sides
    is_chosen = np.isin((every + origin) @ [1, 10**6], chosen @ [1, 10**6])
    assert is_chosen[shares > 0.25 + doubt].all()
    assert not is_chosen[shares < 0.25 - doubt].any()


@pytest.mark.parametrize("tolerance", [0, 0.05])
@pytest.mark.parametrize("overlap", [0, 5])
def test_a_heat_map_tells_the_tolerance_from_the_grid(tmp_path, tolerance, overlap):
    path = write_slide(tmp_path / "a.tif", stained(260, 260), mpp=0.48)
    locations = pathology.patch_grid(path, 52, mpp=0.46, mpp_tolerance=tolerance, overlap=overlap)
    arguments = path, locations, np.arange(len(locations)), 52
    told = pathology.heat_map(*arguments, mpp=0.46, mpp_tolerance=tolerance)
    np.testing.assert_array_equal(pathology.heat_map(*arguments, mpp=0.46), told)


def test_saved_patches_refuse_another_size_and_a_changed_slide(tmp_path):
    path = write_slide(tmp_path / "a.tif", pixels := stained(64, 64))
    (outcome,) = pathology.extract(path, tmp_path / "out", 32, mask=None, format="webdataset")
    assert pathology.heat_map(outcome, [1, 2, 3, 4])[::32, ::32].tolist() == [[1, 3], [2, 4]]
    with pytest.raises(ValueError, match="a size of 32, not 224"):
        pathology.PatchDataset(tmp_path / "out", 224)
    pixels[40, 40] += 1
    write_slide(path, pixels)
    for saved in (outcome, tmp_path / "out"):
        with pytest.raises(ValueError, match="has changed since"):
            pathology.PatchDataset(saved)


def test_one_origin_for_every_file(tmp_path):
    write_leica(path := tmp_path / "a.scn")
    square = np.add([32, 16, 64, 48], np.tile(CORNER, 2))
    labels = np.zeros(CuImage(path).shape[:2], np.int32)
    labels[square[1] : square[3], square[0] : square[2]] = 1
    objects = pathology.find_objects(path, lambda tile: labels, device="cpu")
    for origin, corner in {"bounds": CORNER, "slide": (0, 0)}.items():
        objects.save(tmp_path / "objects.geojson", origin=origin)
        pathology.save_scores(
            tmp_path / "scores.geojson", path, [square[:2]], [1], 32, origin=origin
        )
        for file in (tmp_path / "objects.geojson", tmp_path / "scores.geojson"):
            assert bounds_in(file).tolist() == [(square - np.tile(corner, 2)).tolist()]
            found = pathology.patch_grid(path, 16, mask=file)
            assert [*found.min(axis=0), *(found.max(axis=0) + 16)] == square.tolist()

    drawn = shapely.box(0, 0, 32, 32)
    with pytest.raises(ValueError, match="--mask-origin"):
        pathology.patch_grid(path, 32, mask=drawn.__geo_interface__)
    for mask, expected in [
        (drawn, (0, 0)),
        (as_qupath_exports(drawn), CORNER),
        (pathology.read_annotations(drawn, origin="bounds"), CORNER),
        (pathology.read_annotations(as_qupath_exports(drawn), origin="slide"), (0, 0)),
        (pathology.read_annotations(drawn, origin=(32, 96)), (32, 96)),
    ]:
        assert pathology.patch_grid(path, 32, mask=mask).tolist() == [list(expected)]


@settings(max_examples=8)
@pytest.mark.parametrize("form", ["outline", "label image", "array", "function"])
@given(left=st.integers(0, 180), width=st.integers(1, 30), tile_size=st.integers(32, 300))
def test_an_object_counts_by_its_centre(tmp_path_factory, form, left, width, tile_size):
    folder, dots = tmp_path_factory.mktemp("dots"), np.zeros((40, 210), np.uint8)
    dots[np.arange(40) % 5 < 3] = np.arange(210) % 5 < 3
    write_pyramid(path := folder / "a.tif", dots, tile_size=32)
    band = np.zeros_like(dots)
    band[:, left : left + width] = 1
    tifffile.imwrite(folder / "band.tif", band, tile=(16, 16))
    outline = shapely.box(left, 0, left + width, 40)
    mask = {"outline": outline, "label image": folder / "band.tif", "array": band}.get(
        form, lambda slide: outline
    )
    options = {"tile_size": tile_size, "margin": 4, "device": "cpu"}
    table = pathology.find_objects(path, components, mask=mask, **options).table
    expected = [x for x in range(1, 210, 5) if left <= x < left + width] * 8
    assert sorted(table["x"].to_pylist()) == sorted(expected)
    assert set(table["area"].to_pylist()) <= {9}


def test_a_mask_is_as_fine_on_a_huge_slide(tmp_path):
    tiles = (bytes(1) for _ in range(32 * 32))  # none is read
    options = {"dtype": "u1", "tile": (2**12,) * 2, "compression": "zlib"}
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(2**17,) * 2, **options)
    sliver = shapely.box(64 * 1000 + 20, 640, 64 * 1000 + 26, 640 + 128)
    found = pathology.patch_grid(tmp_path / "a.tif", 64, mask=sliver, min_tissue=0.05)
    assert found.tolist() == [[64000, 640], [64000, 704]]


def test_a_given_pixel_size_reaches_the_outputs(tmp_path):
    path = write_slide(tmp_path / "a.tif", stained(64, 64), mpp=None)
    options = {"mpp": 1.0, "slide_mpp": 0.5, "device": "cpu"}
    pathology.map_slide(path, lambda tile: tile[..., 0], tmp_path / "map.tif", **options)
    pathology.find_objects(path, components, output=tmp_path / "objects.tif", **options)
    assert [CuImage(tmp_path / it).mpp for it in ("map.tif", "objects.tif")] == [1, 1]
