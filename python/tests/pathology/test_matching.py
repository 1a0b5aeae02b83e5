"""Labels, classes, channels and masks find their slides by name, and never by position."""

import json

import h5py
import numpy as np
import pytest
import shapely
import tifffile
from click.testing import CliRunner

from cucim import CuImage, pathology
from cucim.clara import write_pyramid
from cucim.clara.cli import main
from support.pathology import stained, write_slide

torch = pytest.importorskip("torch")
pandas = pytest.importorskip("pandas")

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.real_gpu)]
VALUES = {"DAPI": 1000, "CD8": 5, "CD3": 70}


def dataset(slides, **options):
    return pathology.PatchDataset(slides, 32, **{"mask": None, "dtype": "stored", **options})


def write_slides(folder, *names):
    (folder := folder / "slides").mkdir()
    for name in names:
        write_slide(folder / name, stained(32, 32))
    return folder


def labels_of(slides, labels):
    patches = dataset(slides, labels=labels)
    (batch,) = patches
    return [patches.label_names[n] for n in batch.labels.tolist()]


def feature(name, *box):
    geometry = shapely.box(*box).__geo_interface__
    return {"type": "Feature", "geometry": geometry, "properties": {"class": name}}


@pytest.mark.parametrize("index", [[998877, 1065626, 7], [998877.0, 1065626.0, 7.0]])
def test_labels_by_numeric_id(tmp_path, index):
    folder = write_slides(tmp_path, "007.tif", "1065626.ome.tif", "998877.svs")
    series = pandas.Series(["normal", "tumour", "other"], index)
    for labels in (series, series.to_dict()):
        assert labels_of(folder, labels) == ["other", "tumour", "normal"]
    with pytest.raises(ValueError, match="more than once"):
        labels_of(folder, pandas.concat([series, series.iloc[:1].str.upper()]))
    with pytest.raises(ValueError, match=r"nothing for \S*007"):
        labels_of(folder, series.iloc[:2])


def test_row_numbers_are_no_ids(tmp_path):
    folder = write_slides(tmp_path, "0.tif", "1.tif", "2.tif")
    paths = [str(folder / f"{n}.tif") for n in (2, 0, 1)]
    table = pandas.DataFrame({"path": paths, "label": ["two", "zero", "one"]})
    assert labels_of(table["path"][::-1], table["label"]) == ["one", "zero", "two"]
    with pytest.raises(ValueError, match="names or only row numbers"):
        labels_of(paths, table["label"])


@pytest.mark.parametrize("device", DEVICES)
def test_classes_by_number_and_an_ignored_rest(tmp_path, device):
    folder = write_slides(tmp_path, "a.tif", "b.ome.tif", "normal.tif")
    drawn = [feature("Tumor", 0, 0, 8, 32), feature("stroma", 8, 0, 12, 32)]
    (tmp_path / "a.tif.GeoJSON").write_text(json.dumps(drawn))
    (tmp_path / "b.geojson").write_text(json.dumps([feature("Fat", 0, 0, 32, 4)]))
    options = {"annotations": tmp_path, "classes": {"Tumor": 3, "Stroma": 1, "Fat": 0}}
    with pytest.warns(UserWarning, match="no file for normal"):
        patches = dataset(folder, unannotated=-100, device=device, **options)
        balanced = dataset(folder, unannotated=255, balance="class", patches_per_epoch=6, **options)
    expected = np.full((3, 32, 32), -100)
    expected[0, :, :8], expected[0, :, 8:12], expected[1, :4] = 3, 1, 0
    np.testing.assert_array_equal(next(iter(patches)).masks.cpu(), expected)
    assert patches.class_names == ["Fat", "Stroma", "", "Tumor"]
    assert next(iter(balanced)).slides.tolist() == [0, 0, 0, 1, 1, 1]


def test_a_job_takes_a_slide_with_no_annotations(tmp_path):
    folder = write_slides(tmp_path, "a.ome.tif", "normal.tif")
    (tmp_path / "a.geojson").write_text(json.dumps(feature("Tumor", 0, 0, 32, 32)))
    with pytest.warns(UserWarning, match="no file for normal|gives no patches"):
        outcomes = pathology.extract(folder, tmp_path / "out", 32, mask=tmp_path)
    assert [(it.patches, it.error) for it in outcomes] == [(1, ""), (0, "")]
    (tmp_path / "normal.geojson").write_text(json.dumps(feature("Tumor", 0, 0, 32, 32)))
    outcomes = pathology.extract(folder, tmp_path / "out", 32, mask=tmp_path)
    assert [it.patches for it in outcomes] == [1, 1]


@pytest.fixture
def markers(tmp_path):
    orders = {"a": ["DAPI", "CD8"], "b": ["cd8", "DAPI"], "c": ["CD3", "DAPI"]}
    for name, order in orders.items():
        pixels = np.full((32, 32, 2), [VALUES[it.upper()] for it in order], np.uint16)
        write_pyramid(tmp_path / f"{name}.ome.tif", pixels, channel_names=order, mpp=0.5)
    return [tmp_path / f"{name}.ome.tif" for name in orders]


def test_channels_of_a_dataset(markers):
    (batch,) = dataset(markers[:2])
    assert batch.pixels[:, 0, 0].tolist() == [[1000, 5]] * 2
    with pytest.raises(ValueError, match="CD3, DAPI, and the first slide DAPI, CD8"):
        dataset(markers)
    (batch,) = dataset(markers, channels="DAPI")
    assert batch.pixels[:, 0, 0].tolist() == [[1000]] * 3


def test_channels_of_a_folder_hold_from_run_to_run(markers, tmp_path):
    def brightness(pixels):
        return (pixels.mean((2, 3)) * 65535).round()

    for slides in (markers[:1], markers[::-1]):
        embedded = pathology.embed(slides, tmp_path / "e", brightness, 32, mask=None, device="cpu")
        cut = pathology.extract(slides, tmp_path / "x", 32, mask=None)
    assert "the first slide DAPI, CD8" in embedded[0].error
    assert [h5py.File(it.files[0])["features"][0].tolist() for it in embedded[1:]] == [
        [1000, 5]
    ] * 2
    firsts = [h5py.File(it.files[0])["imgs"][0, 0, 0].tolist() for it in cut]
    assert firsts == [[70, 1000], [1000, 5], [1000, 5]]


JOBS = {
    "extract": [],
    "embed": ["--model", "torch.nn:Flatten"],
    "predict": ["--model", "torch.nn:Identity", "--mean", "0", "--std", "1"],
    "cells": [],
}


def test_every_job_has_the_same_options():
    shared = {"mask", "mask_classes", "mask_origin", "keep_pen", "skip_damaged", "channels"}
    shared |= {"mpp", "mpp_tolerance", "resample", "slide_mpp", "override_mpp", "series", "device"}
    for job in JOBS:
        assert shared <= {it.name for it in main.commands[job].params}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--mask", "nowhere"], 1),
        (["--mask-class", "Tumor"], 1),
        (["--device", "abacus"], 1),
        (["missing.svs"], 1),
        (["--mpp", "-1"], 2),
        (["--workers", "1", "--scheduler", "x"], 2),
    ],
)
def test_every_job_has_the_same_exit_codes(cohort, tmp_path, job, options, status):
    arguments = job, next(iter(cohort)), "-o", str(tmp_path), "--device=cpu", *JOBS[job], *options
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status


def test_saved_patches_are_read_as_the_kind_that_they_were_cut_as(tmp_path):
    pages = np.array([7, 900], np.uint16)[:, None, None].repeat(32, 1).repeat(32, 2)
    tifffile.imwrite(path := tmp_path / "a.tif", pages, photometric="minisblack", metadata=None)
    options = {"kind": "channels", "mask": None, "device": "cpu"}
    (outcome,) = pathology.extract(path, tmp_path / "out", 32, **options)
    for saved in outcome, tmp_path / "out":
        (batch,) = pathology.PatchDataset(saved, dtype="stored")
        assert batch.pixels[0, 0, 0].tolist() == [7, 900]


@pytest.fixture
def two_scenes(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as writer:
        for side in (64, 32):
            size = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
            writer.write(stained(side, side), photometric="rgb", metadata=size)
    return str(path)


@pytest.mark.parametrize("job", [*JOBS, "qc"])
def test_no_job_leaves_out_a_scene_unasked(two_scenes, tmp_path, job):
    arguments = job, two_scenes, "-o", str(tmp_path / "out"), "--device=cpu", *JOBS.get(job, [])
    refused = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert refused.exit_code == 1 and "has other series too" in refused.output
    assert CliRunner().invoke(main, [*arguments, "--series", "1"]).exit_code == 0


@pytest.mark.filterwarnings("ignore:.*holds 2 series")
def test_a_dataset_leaves_out_no_scene_unasked(two_scenes):
    with pytest.raises(ValueError, match="has other series too"):
        pathology.PatchDataset(two_scenes, 16, mask=None)
    assert pathology.PatchDataset(CuImage(two_scenes, series=1), 16, mask=None).patch_counts == [4]


@pytest.mark.parametrize(
    "mask", [np.array([[0, 1]]), shapely.box(32, 0, 64, 32), lambda slide: np.array([[0, 1]])]
)
def test_every_job_takes_every_mask(tmp_path, mask):
    path, options = (
        write_slide(tmp_path / "a.tif", stained(32, 64)),
        {"mask": mask, "device": "cpu"},
    )
    jobs = [
        lambda **it: pathology.extract(path, tmp_path / "x", 32, **it),
        lambda **it: pathology.embed(path, tmp_path / "e", torch.nn.Flatten(), 32, **it),
    ]
    for job in jobs:
        assert job(**options) == job(**options)
        assert h5py.File(job(**options)[0].files[0])["coords"][:].tolist() == [[32, 0]]
        with pytest.raises(ValueError, match="--mask given"):
            job(mask=np.array([[1, 0]]))
    (found,) = pathology.cells(path, tmp_path / "c", halves, format="csv", **options)
    assert pandas.read_csv(found.files[0])["x"].tolist() == [47.5]


def halves(tile):
    return np.broadcast_to(1 + (np.arange(64) >= 32), tile.shape[:2])


def test_columns_that_are_added_to_objects_are_saved(tmp_path):
    objects = pathology.find_objects(np.zeros((4, 64)), halves, device="cpu")
    frame = objects.table.to_pandas().assign(**{"class": ["=Tumor", 'a"b'], "score": [0.5, None]})
    objects.table = frame.assign(note="é")[::-1].reset_index(drop=True)
    assert [it.bounds[0] for it in objects.polygons] == [32, 0]
    for suffix in ("csv", "geojson", "parquet"):
        objects.save(tmp_path / f"a.{suffix}")
    assert pandas.read_csv(tmp_path / "a.csv")["class"].tolist() == ['a"b', "'=Tumor"]
    assert pandas.read_parquet(tmp_path / "a.parquet")["score"][1] == 0.5
    first, second = (
        it["properties"] for it in json.load((tmp_path / "a.geojson").open())["features"]
    )
    assert (first["classification"], first["metadata"]) == ({"name": 'a"b'}, {"note": "é"})
    assert ("score" in first["measurements"], second["measurements"]["score"]) == (False, 0.5)
    with pytest.raises(ValueError, match="those of the objects"):
        objects.table = frame.assign(label=[1, 1])
