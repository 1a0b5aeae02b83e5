"""Reading outlines, and drawing them."""

import json

import cupy
import numpy as np
import pytest
import shapely
import tifffile
from skimage.measure import points_in_poly

from cucim import CuImage
from cucim.pathology import patch_grid, read_annotations
from cucim.pathology._regions.annotations.drawing import Outlines
from support.extraction import extract, read_hdf5
from support.pathology import stained, write_slide
from synthetic_slides import tissue
from synthetic_vendors import write_ndpi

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
        ("<OME/>", "no XML of ASAP"),
        (
            '<Annotations><Annotation><Region><Vertex X="1"/></Region></Annotation></Annotations>',
            "no 'Y'",
        ),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1, 1], [0, 0]]]}', "only points and lines"),
        ('{"elements": [{"type": "circle", "center": [1, 2]}]}', "'radius' is missing"),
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


def areas(source):
    found = read_annotations(source)
    return [(name, round(it.area)) for name, it in zip(found.classes, found.polygons, strict=True)]


def square(low, high):
    return [(low, low), (high, low), (high, high), (low, high)]


def layer(path, tag, *regions):
    text = "".join(
        f"<Region {it}><Vertices>{points(tag, ring)}</Vertices></Region>" for it, ring in regions
    )
    path.write_text(
        f'<Annotations><Annotation Name="T"><Regions>{text}</Regions></Annotation></Annotations>'
    )
    return path


def test_regions_inside_negative_regions_and_a_stray_click(tmp_path):
    nested = [(f'NegativeROA="{n % 2}"', square(10 * n, 100 - 10 * n)) for n in (2, 0, 3, 1)]
    with pytest.warns(UserWarning, match="1 points or lines"):
        found = areas(layer(tmp_path / "a.xml", "Vertex", *nested, ("", [(1, 1), (2, 1)])))
    assert found == [("T", 60**2 - 40**2), ("T", 100**2 - 80**2)]


def test_halo(tmp_path):
    regions = [
        ('Type="Polygon" HasEndcaps="0"', square(0, 100)),
        ('Type="Rectangle" NegativeROA="1"', [(30, 30), (10, 20)]),
        ('Type="Ellipse"', [(200, 0), (220, 10)]),
        ('Type="Polygon" HasEndcaps="1"', square(0, 9)),
        ('Type="Pin"', [(1, 1)]),
    ]
    with pytest.warns(UserWarning, match="2 points or lines"):
        assert areas(layer(tmp_path / "a.annotations", "V", *regions)) == [("T", 9800), ("T", 157)]


def test_a_spline_of_asap_is_a_curve_through_its_points(tmp_path):
    (path := tmp_path / "a.xml").write_text(
        f'<ASAP_Annotations><Annotation Type="Spline">{points("Coordinate", square(0, 80))}'
        "</Annotation></ASAP_Annotations>"
    )
    (polygon,) = read_annotations(path).polygons
    # Halfway between two points, the curve has the weights -1, 9, 9 and -1, in sixteenths.
    assert polygon.bounds == (-10, -10, 90, 90)
    assert shapely.distance(polygon.exterior, shapely.points(square(0, 80))).max() == 0


def test_ndpa_counts_nanometres_from_the_middle_of_the_glass(slide, tmp_path):
    write_ndpi(tmp_path / "a.ndpi", {0: tissue(64, 128)})
    scan = CuImage(tmp_path / "a.ndpi")
    middle = [float(scan.metadata["hamamatsu"][f"{it}OffsetFromSlideCentre"]) for it in "XY"]
    step = 1000 * np.array(scan.spacing("XY"))
    ring = "".join(
        f"<point><x>{x}</x><y>{y}</y></point>"
        for x, y in (np.array(square(32, 64)) - (64, 32)) * step + middle
    )
    drawn = {
        "T": f'<annotation type="freehand"><pointlist>{ring}</pointlist></annotation>',
        "C": '<annotation type="circle"><x>{}</x><y>{}</y><radius>{}</radius></annotation>'.format(
            *middle, step[0]
        ),
    }
    views = "".join(
        f"<ndpviewstate><title>{name}</title><x>5</x>{it}</ndpviewstate>"
        for name, it in drawn.items()
    )
    (path := tmp_path / "a.ndpi.ndpa").write_text(f"<annotations>{views}</annotations>")
    placed = read_annotations(path, slide=CuImage(scan.path, mpp=9))
    assert placed.classes.tolist() == ["T", "C"]
    assert placed.polygons[1].centroid.coords[0] == pytest.approx((64, 32))
    assert patch_grid(scan, 32, mask=tmp_path).tolist() == [[32, 32]]
    with pytest.raises(ValueError, match="middle of the glass"):
        patch_grid(slide, 32, mask=path)


def test_the_digital_slide_archive(tmp_path):
    box = {"center": [50, 50, 0], "width": 40, "height": 10}
    elements = [
        {"type": "rectangle", **box, "rotation": np.pi / 4, "group": "G", "label": {"value": "L"}},
        {"type": "ellipse", **box, "label": {"value": "L"}},
        {"type": "circle", "center": [0, 0, 0], "radius": 10, "group": "default"},
        {
            "type": "polyline",
            "closed": True,
            "points": [(*it, 0) for it in square(0, 9)],
            "holes": [square(1, 2)],
        },
        {"type": "polyline", "points": square(0, 9)},
    ]
    (path := tmp_path / "a.json").write_text(
        json.dumps([{"annotation": {"name": "N", "elements": elements}}])
    )
    with pytest.warns(UserWarning, match="1 points or lines"):
        assert areas(path) == [("G", 400), ("L", 314), ("N", 314), ("N", 80)]
        assert read_annotations(path).polygons[0].contains(shapely.Point(62, 62))


@pytest.mark.parametrize("is_file", [False, True])
def test_what_qupath_and_tables_make_of_classes(tmp_path, is_file):
    box = shapely.box(0, 0, 2, 2)
    children = [feature(box, objectType="detection", name="cell 1")]
    drawn = [
        feature(
            box, objectType="annotation", classification={"name": "Region"}, childObjects=children
        ),
        feature(box, classification="{'name': 'Tumor', 'color': array([200, 0, 0], dtype=int32)}"),
        feature(box, classification=float("nan")),
        {"type": "Polygon", "coordinates": [[(0, 0), (2, 2), (5, 5), (3, 3), (0, 0)]]},
    ]
    (path := tmp_path / "a.json").write_text(json.dumps(drawn))
    with pytest.warns(UserWarning, match="1 points or lines"):
        found = read_annotations(path if is_file else drawn)
    assert (found.classes.tolist(), found.class_names) == (
        ["Region", "", "Tumor", ""],
        ["Region", "Tumor"],
    )


@pytest.mark.parametrize("axis", "zt")
def test_only_the_outlines_of_the_plane_that_is_read_count(slide, tmp_path, axis):
    tifffile.imwrite(
        path := tmp_path / "a.ome.tif",
        np.stack([tissue(64, 64)] * 2),
        metadata={"axes": f"{axis.upper()}YXS"},
    )
    first, second = feature(shapely.box(0, 0, 32, 32)), feature(shapely.box(32, 32, 64, 64))
    second["geometry"]["plane"] = {"c": -1, axis: 1}
    with pytest.warns(UserWarning, match="another plane"):
        assert patch_grid(
            path, 32, mask=read_annotations([first, second]).__geo_interface__
        ).tolist() == [[0, 0]]
    with pytest.raises(ValueError, match="another plane"):
        patch_grid(path, 32, mask=[second])
    assert patch_grid(slide, 32, mask=[second]).tolist() == [[32, 32]]
