"""Saving objects, and streaming them to a file."""

import csv
import doctest
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
import tifffile

from cucim import CuImage, pathology
from cucim.clara import write_pyramid
from cucim.pathology import find_objects
from support.cases import blobs
from support.doubles import run_python
from support.objects import components, painted

SHAPE = 70, 90
SUFFIXES = ".parquet", ".geojson", ".csv", ".tif"


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("objects") / "a.ome.tif"
    grey = blobs(SHAPE, "f4", sigma=1)
    image = np.stack([grey > 0.5, np.where(grey > 0.9, np.nan, grey)], axis=-1)
    write_pyramid(path, image.astype("f4"), tile_size=16, channel_names=['=1+"2"', "é"], mpp=0.5)
    return path


def find(slide, segment=lambda tile: components(tile > 0.5), **options):
    return find_objects(
        slide,
        segment,
        tile_size=32,
        margin=6,
        properties=["intensity_mean"],
        device="cpu",
        **options,
    )


@pytest.fixture(scope="module")
def objects(slide):
    found = find(slide)
    assert {it.geom_type for it in found.polygons} == {"Polygon", "MultiPolygon"}
    assert shapely.get_num_interior_rings(shapely.get_parts(found.polygons)).any()
    return found


def assert_same_table(columns, objects):
    np.testing.assert_equal(columns, objects.table.to_pydict())


def test_geoparquet(slide, objects, tmp_path):
    streamed = find(slide, output=tmp_path / "a.parquet")
    stored = pq.read_table(tmp_path / "a.parquet")
    geo, ours = (json.loads(stored.schema.metadata[key]) for key in (b"geo", b"anycim"))
    assert geo["columns"][geo["primary_column"]]["encoding"] == "WKB"
    assert (ours["version"], ours["mpp"]) == (1, [0.5, 0.5])
    assert stored["geometry"].to_pylist() == shapely.to_wkb(objects.polygons).tolist()
    assert (len(streamed), streamed.polygons.tolist()) == (len(objects), objects.polygons.tolist())
    assert_same_table(streamed.table.to_pydict(), objects)


@pytest.mark.parametrize("mpp", [None, 0.7])
def test_geojson_has_qupaths_detections(slide, tmp_path, mpp):
    (objects := find(slide, mpp=mpp)).save(tmp_path / "a.GeoJSON")
    features = json.loads((tmp_path / "a.GeoJSON").read_text(), parse_constant=pytest.fail)[
        "features"
    ]
    for feature, row, polygon in zip(
        features, objects.table.to_pylist(), objects.polygons, strict=True
    ):
        measurements = {name: value for name, value in row.items() if np.isfinite(value)}
        assert feature["properties"] == {"objectType": "detection", "measurements": measurements}
        assert shapely.geometry.shape(feature["geometry"]).equals_exact(polygon, 1e-3)
        assert all(part.exterior.is_ccw for part in shapely.get_parts(polygon))


def test_names_stay_text_in_csv(objects, tmp_path):
    objects.save(tmp_path / "a.csv")
    names, *rows = csv.reader((tmp_path / "a.csv").read_text("utf-8").splitlines())
    assert names[4:] == ['\'=1+"2"_mean', "é_mean"]
    np.testing.assert_array_equal(np.array(rows, float).T, objects.table.columns)


def test_the_label_pyramid(objects, tmp_path):
    objects.save(tmp_path / "labels.tif")
    expected = painted(objects.table["label"].to_numpy(), objects.polygons, SHAPE)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "labels.tif"), expected)
    assert CuImage(tmp_path / "labels.tif").spacing("X") == [0.5]


def test_a_label_pyramid_of_several_bands(tmp_path):
    image = np.kron(blobs((60, 9), "bool", sigma=1), np.ones((10, 3), bool))
    find_objects(
        image, components, tile_size=100, margin=20, output=tmp_path / "a.tif", device="cpu"
    )
    labels = tifffile.imread(tmp_path / "a.tif")
    assert np.array_equal(labels > 0, image)
    assert labels.max() == components(image[..., None]).max() == len(np.unique(labels)) - 1


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_streaming_saving_and_converting_give_one_file(slide, objects, tmp_path, suffix):
    paths = [tmp_path / f"{name}{suffix}" for name in ("streamed", "saved", "converted")]
    assert len(find(slide, output=paths[0])) == len(objects)
    objects.save(paths[1])
    find(slide, output=tmp_path / "between.parquet").save(paths[2])
    assert len({path.read_bytes() for path in paths}) == 1


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("mask", [None, np.zeros(SHAPE)], ids=["blank", "masked"])
def test_no_objects(slide, tmp_path, suffix, mask):
    objects = find(slide, lambda tile: np.zeros(tile.shape[:2], int), mask=mask)
    assert (len(objects), len(objects.polygons), objects.table.shape) == (0, 0, (0, 6))
    objects.save(path := tmp_path / f"a{suffix}")
    readers = {
        ".parquet": lambda: pq.read_table(path),
        ".geojson": lambda: json.loads(path.read_text())["features"],
        ".csv": lambda: path.read_text("utf-8").splitlines()[1:],
        ".tif": lambda: np.flatnonzero(tifffile.imread(path)),
    }
    assert len(readers[suffix]()) == 0


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_error_names_its_tile_and_leaves_no_file(slide, tmp_path, suffix):
    turns = iter(range(4, -1, -1))
    with pytest.raises(ZeroDivisionError, match=r"tile at x=32, y=32 of .*a\.ome\.tif"):
        find(
            slide,
            lambda tile: components(tile > 0.5) * (1 // next(turns) + 1),
            output=tmp_path / f"a{suffix}",
        )
    assert list(tmp_path.iterdir()) == []


def test_simplified_outlines(slide, objects, tmp_path):
    simple = find(slide, simplify=1)
    assert shapely.is_valid(simple.polygons).all()
    assert (
        len(shapely.get_coordinates(simple.polygons))
        < len(shapely.get_coordinates(objects.polygons)) / 2
    )
    assert_same_table(simple.table.to_pydict(), objects)
    with pytest.raises(ValueError, match="simplified or warped outlines cannot be saved as labels"):
        simple.save(tmp_path / "a.tif")


def test_outputs_that_are_refused(slide, tmp_path):
    with pytest.raises(ValueError, match=r"a\.xml must end in one of"):
        find(slide, pytest.fail, output=tmp_path / "a.xml")
    with pytest.raises(ValueError, match="is the slide itself"):
        find(slide, pytest.fail, output=slide)
    with pytest.raises(FileNotFoundError):
        find(slide, pytest.fail, output=tmp_path / "absent/a.parquet")
    with pytest.raises(ValueError, match="only GeoParquet can be read back"):
        _ = find(slide, output=tmp_path / "a.csv").table


def test_a_missing_library_is_named_and_hinders_nothing_else():
    program = """
        import sys
        sys.modules["pyarrow"] = None
        from cucim.pathology import *
        try:
            from cucim.pathology import find_objects
        except ImportError as error:
            print(error)
    """
    assert (
        run_python(program) == "working with objects needs pyarrow: install the extra `objects`\n"
    )


@pytest.mark.parametrize(
    "name", ["find_objects", "labels_to_polygons", "map_slide", "measure_objects"]
)
def test_the_examples(name):
    example = doctest.DocTestParser().get_doctest(
        getattr(pathology, name).__doc__, {}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0
