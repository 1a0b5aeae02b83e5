"""Reading outlines, and drawing them."""

import json

import cupy
import numpy as np
import pytest
import shapely
from skimage.measure import points_in_poly

from cucim import CuImage
from cucim.pathology import patch_grid, read_annotations
from cucim.pathology._regions.annotations.drawing import Outlines
from support.extraction import extract, read_hdf5
from support.pathology import stained, write_slide

SQUARE = [(0, 0), (64, 0), (64, 32), (0, 32)]


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return CuImage(write_slide(tmp_path_factory.mktemp("outlines") / "a.tif", stained(128, 128)))


def feature(geometry, **properties):
    return {"type": "Feature", "geometry": geometry.__geo_interface__, "properties": properties}


def points(tag, corners):
    return "".join(f'<{tag} X="{x}" Y="{y}"/>' for x, y in corners)


def test_classes_from_qupath(slide, tmp_path):
    features = [
        feature(shapely.box(0, 0, 32, 32), classification={"name": "Tumor"}, name="first"),
        feature(shapely.box(32, 0, 64, 32), classification={"names": ["Stroma", "Dense"]}),
        feature(shapely.box(64, 0, 96, 32)),
        feature(shapely.Point(1, 1)),
    ]
    (path := tmp_path / "a.geojson").write_text(json.dumps(features))
    with pytest.warns(UserWarning, match="1 points or lines"):
        annotations = read_annotations(path)
    assert annotations.classes.tolist() == ["Tumor", "Stroma: Dense", ""]
    assert patch_grid(slide, 32, mask=annotations.select("tumor")).tolist() == [[0, 0]]
    assert read_annotations(annotations.__geo_interface__).class_names == annotations.class_names
    with pytest.warns(UserWarning, match="no annotation has the class 'Tumour'"):
        assert not len(annotations.select("Tumour"))


def test_a_table_with_a_geo_interface_is_not_taken_for_pixels(slide):
    class Table:
        shape = (2, 2)
        __geo_interface__ = shapely.box(32, 32, 64, 64).__geo_interface__

        def __array__(self):
            return np.ones(self.shape)

    assert patch_grid(slide, 32, mask=Table()).tolist() == [[32, 32]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_asap(slide, tmp_path, encoding):
    corners = points("Coordinate", [(f"{x},0", y) for x, y in SQUARE])
    (path := tmp_path / "a.xml").write_text(
        '<ASAP_Annotations><Annotations><Annotation Type="Rectangle" PartOfGroup="métastase">'
        f"<Coordinates>{corners}</Coordinates></Annotation></Annotations></ASAP_Annotations>",
        encoding,
    )
    assert read_annotations(path).class_names == ["métastase"]
    assert patch_grid(slide, 32, mask=path).tolist() == [[0, 0], [32, 0]]


def test_image_scope(tmp_path):
    hole = [(8, 8), (16, 8), (16, 16), (8, 16)]
    (path := tmp_path / "a.xml").write_text(
        '<Annotations><Annotation Id="1" Name="Tumour"><Regions>'
        f'<Region Type="1"><Vertices>{points("Vertex", SQUARE)}</Vertices></Region>'
        f'<Region Type="0" NegativeROA="1"><Vertices>{points("Vertex", hole)}</Vertices></Region>'
        '</Regions></Annotation><Annotation Id="2" Name=""><Regions>'
        f'<Region Type="2"><Vertices>{points("Vertex", [(0, 0), (20, 10)])}</Vertices></Region>'
        "</Regions></Annotation></Annotations>"
    )
    annotations = read_annotations(path)
    assert annotations.classes.tolist() == ["Tumour", "Layer 2"]
    assert shapely.area(annotations.polygons) == pytest.approx([64 * 32 - 64, 50 * np.pi], 1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "Entities"),
        ("<OME/>", "neither ASAP nor ImageScope"),
        (
            '<Annotations><Annotation><Region><Vertex X="1"/></Region></Annotation></Annotations>',
            "no 'Y'",
        ),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1, 1], [0, 0]]]}', "fewer than three"),
        ('{"type": "Polygon", "coordinates": [[]]}', "fewer than three"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1, NaN], [2, 0]]]}', "not finite"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1], [2, 0]]]}', "not GeoJSON"),
        ("[" * 100_000, "not GeoJSON"),
    ],
    ids=range(8),
)
def test_bad_files(tmp_path, text, message):
    (path := tmp_path / "a.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_annotations(path)


def test_polygons_are_drawn_as_scikit_image_has_them():
    corners = np.random.default_rng(2).uniform(-10, 70, (15, 2))
    mask = Outlines(np.array([shapely.Polygon(corners)])).draw((0, 0), (1, 1), (40, 60))
    centres = np.argwhere(np.ones((40, 60)))[:, ::-1] + 0.5
    np.testing.assert_array_equal(mask.ravel(), points_in_poly(centres, corners))


@pytest.mark.sanitize
@pytest.mark.parametrize("pixel", [(1, 1), (1.7, 0.6)])
def test_the_gpu_draws_as_the_host_does(pixel):
    random = np.random.default_rng(0)
    polygons = [shapely.Polygon(it) for it in random.uniform(0, 150, (4, 9, 2))]
    polygons += [shapely.box(10, 10, 90, 90) - shapely.box(30, 30.5, 50.5, 50)]
    outlines = Outlines(np.array(polygons), [1, 2, 3, 1, 70000])
    corners = np.array([(0, 0), (-20, 35), (500, 500), (61, 40)])
    masks = cupy.full((4, 70, 70), -1, np.int64)
    outlines.draw_on_gpu(corners, pixel, 70, masks.data.ptr)
    expected = np.stack([outlines.draw(it, pixel, (70, 70)) for it in corners])
    assert set(np.unique(expected)) == {0, 1, 2, 3, 70000}
    np.testing.assert_array_equal(masks.get(), expected)
    for corner, alone in zip(corners, expected, strict=True):  # which needs fewer edges, or none
        outlines.draw_on_gpu(corner[None], pixel, 70, masks.data.ptr)
        np.testing.assert_array_equal(masks[0].get(), alone)


def test_extract_takes_a_class_from_a_folder_of_annotations(slide, tmp_path):
    features = [
        feature(shapely.box(0, 0, 32, 32), classification={"name": "Stroma"}),
        feature(shapely.box(32, 64, 64, 96), classification={"name": "Tumor"}),
    ]
    (tmp_path / "a.json").write_text(json.dumps(features))
    options = "--format=coords", "--mask", tmp_path, "--mask-class", "tumor"
    extract(slide.path, "-o", tmp_path / "out", *options)
    file = read_hdf5(tmp_path / "out", "a")
    assert (list(file), file["coords"][:].tolist()) == (["coords"], [[32, 64]])
    assert file["coords"].attrs["level0_width"] == 128
