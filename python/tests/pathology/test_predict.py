"""``cucim predict``, and overlays."""

import csv
import json

import numpy as np
import pytest
import shapely
import tifffile
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from cucim import CuImage, pathology
from cucim.clara.cli import main
from support.objects import painted
from support.pathology import write_jpeg, write_slide

torch = pytest.importorskip("torch")

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.real_gpu)]
NAMES = ["other", "Tumor", "=Stroma"]
RAW = {"mean": 0, "std": 1, "precision": "float32"}


def blobs(height, width):
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).random((height, width, 3)), (5, 5, 0))
    return np.interp(smooth, (smooth.min(), smooth.max()), (0, 255)).astype(np.uint8)


def brightest_channel(pixels):
    """It refuses anything but whole squares, as a U-Net does."""
    assert pixels.shape[2] == pixels.shape[3] and not pixels.shape[2] % 8
    return 30 * pixels + torch.tensor([0.02, 0.01, 0], device=pixels.device)[:, None, None]


def areas_in(folder):
    with (folder / "areas.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=10)
@given(
    shape=st.tuples(st.integers(20, 150), st.integers(20, 150)),
    tile_size=st.sampled_from([32, 48, 256]),
    margin=st.integers(0, 7),
    batch_size=st.integers(1, 5),
    has_mask=st.booleans(),
)
def test_classes_areas_and_regions(tmp_path_factory, device, shape, has_mask, **options):
    folder, pixels = tmp_path_factory.mktemp("predict"), blobs(*shape)
    is_inside = np.ones(shape, bool)
    is_inside[:, : shape[1] // 2 * has_mask] = False
    mask = shapely.box(shape[1] // 2, 0, shape[1], shape[0]) if has_mask else None
    options |= {"class_names": NAMES, "mask": mask, "device": device, **RAW}
    slide = write_slide(folder / "a.tif", pixels)
    (outcome,) = pathology.predict(slide, folder, brightest_channel, **options)
    assert not outcome.error

    expected = pixels.argmax(axis=-1)
    np.testing.assert_array_equal(tifffile.imread(outcome.files[0]), expected * is_inside)
    assert (CuImage(outcome.files[0]).mpp, CuImage(outcome.files[0]).kind) == (0.5, "labels")
    counts = np.bincount(expected[is_inside], minlength=3)
    rows = areas_in(folder)
    assert [int(it["pixels"]) for it in rows] == counts.tolist()
    assert [float(it["area_mm2"]) for it in rows] == pytest.approx(counts * 0.25e-6)
    assert rows[2]["class_name"] == "'=Stroma"
    regions = pathology.read_annotations(outcome.files[1])
    numbers = [NAMES.index(it) for it in regions.classes]
    np.testing.assert_array_equal(painted(numbers, regions.polygons, shape), expected * is_inside)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", ["logits", "probabilities", "one channel", "dictionary"])
def test_probabilities_with_the_usual_normalisation(tmp_path, form, device):
    slide = write_slide(tmp_path / "a.tif", pixels := blobs(70, 90))
    model = {
        "logits": lambda it: it,
        "probabilities": lambda it: it.softmax(1),
        "one channel": lambda it: it[:, :1],
        "dictionary": lambda it: {"out": it},
    }[form]
    options = {"save": "probabilities", "tile_size": 32, "mask": None, "precision": "float32"}
    options |= {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
    (outcome,) = pathology.predict(slide, tmp_path, model, device=device, **options)
    scores = np.exp((pixels / 255 - options["mean"]) / options["std"])
    scores = np.dstack([np.ones((70, 90)), scores[..., 0]]) if form == "one channel" else scores
    expected = scores / scores.sum(axis=-1, keepdims=True)
    np.testing.assert_allclose(CuImage(outcome.files[0]).read_region(), expected, atol=1e-5)
    shown = pathology.prediction_overlay(outcome, opacity=1)
    is_clear = np.ptp(np.sort(expected)[..., -2:], axis=-1) > 1e-4
    assert ((shown != pixels).any(axis=-1) == (expected.argmax(axis=-1) > 0))[is_clear].all()


UNET = """
import torch
from monai.networks.nets import UNet

def build():
    torch.manual_seed(0)
    return UNet(2, 3, 3, (4, 8, 16), (2, 2), num_res_units=1, norm="batch")
"""


@pytest.mark.parametrize("device", DEVICES)
def test_a_u_net_of_monai_needs_no_glue(tmp_path, monkeypatch, device):
    pytest.importorskip("monai")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_unet.py").write_text(UNET)
    write_slide("a.tif", pixels := blobs(100, 140))
    arguments = "predict a.tif -o out --model own_unet:build --mask none --tile-size 96 --margin 24"
    arguments += f" --mean 0 --std 1 --save probabilities --device {device}"
    said = [CliRunner().invoke(main, arguments, catch_exceptions=False).stderr for _ in range(2)]
    assert "tiles of 96 px" in said[0] and "done before" in said[1]
    exec(UNET, names := {})
    with torch.no_grad():
        whole = names["build"]().eval()(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)
    got = np.asarray(CuImage("out/predictions/a.ome.tif").read_region())
    assert np.abs(got - whole.softmax(1)[0].permute(1, 2, 0).numpy())[:-16, :-16].mean() < 1e-3


def test_a_coarser_pixel_size_and_damage(tmp_path):
    slide = write_slide(tmp_path / "a.tif", blobs(96, 128))
    options = {"tile_size": 32, "margin": 0, "mask": None, "device": "cpu", **RAW}
    (outcome,) = pathology.predict(slide, tmp_path / "1", brightest_channel, mpp=1, **options)
    expected = np.asarray(CuImage(slide).read_region(mpp=1)).argmax(axis=-1)
    np.testing.assert_array_equal(tifffile.imread(outcome.files[0]), expected)
    assert sum(float(it["area_mm2"]) for it in areas_in(tmp_path / "1")) == pytest.approx(
        48 * 64e-6
    )
    regions = json.loads(outcome.files[1].read_text())["features"]
    assert {it["properties"]["objectType"] for it in regions} == {"annotation"}
    assert (
        sum(shapely.geometry.shape(it["geometry"]).area for it in regions)
        == 4 * (expected > 0).sum()
    )

    write_jpeg(slide, lost_tile=2)
    arguments = slide, tmp_path / "2", brightest_channel
    assert "tile 2" in pathology.predict(*arguments, **options)[0].error
    assert pathology.predict(*arguments, skip_damaged=True, **options)[0].patches == 20
    assert sum(int(it["pixels"]) for it in areas_in(tmp_path / "2")) == 5 * 64 * 64


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda it: it[:, 0], "scores of shape"),
        (lambda it: it[..., 2:-2, 2:-2], "not known where they lie"),
        (lambda it: it / 0 - it / 0, "not finite"),
        (lambda it: it[:, :2], "2 classes with class 0, and 3 are named"),
    ],
)
def test_a_bad_network_leaves_no_file(tmp_path, model, message):
    slide, options = write_slide(tmp_path / "a.tif", blobs(32, 32)), {"tile_size": 32, "mask": None}
    (outcome,) = pathology.predict(
        slide, tmp_path, model, class_names=NAMES, device="cpu", **options, **RAW
    )
    assert message in outcome.error
    assert not list(tmp_path.glob("predictions/*"))


@pytest.mark.parametrize("given", [{}, {"mean": 0.5}])
def test_a_normalisation_is_never_guessed(tmp_path, given):
    slide = write_slide(tmp_path / "a.tif", blobs(32, 32))
    with pytest.raises(ValueError, match="give the mean and std"):
        pathology.predict(slide, tmp_path / "out", brightest_channel, **given)
    assert not (tmp_path / "out").exists()


def test_attention_by_percentile_with_a_bar(tmp_path):
    slide = write_slide(tmp_path / "a.tif", blobs(100, 100))
    attention = np.exp(np.random.default_rng(0).normal(0, 3, (100, 100)))

    def share_of_blue(**options):
        shown = pathology.heat_map_overlay(slide, attention, opacity=1, **options).astype(int)
        return (shown[..., 2] > shown[..., 0]).mean()

    assert share_of_blue() > 0.99
    assert share_of_blue(scale="percentile") == pytest.approx(0.48, abs=0.02)
    plain, barred = (pathology.heat_map_overlay(slide, attention, colour_bar=it) for it in (0, 1))
    np.testing.assert_array_equal(barred[:, :100], plain)
    assert barred[[10, 89], 110].argmax(axis=-1).tolist() == [0, 2]  # red above, and blue below
    assert (barred[:, 124:] < 100).any()  # the numbers
