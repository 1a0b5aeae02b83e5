"""From slides to files of features."""

import threading

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

from cucim import pathology
from cucim.clara.cli import main
from support.extraction import manifest
from support.pathology import stained, write_slide

torch = pytest.importorskip("torch")

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.real_gpu)]
NETWORK = """
import torch

def build():
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 5, 32), torch.nn.Dropout(), torch.nn.Flatten()
    model = torch.nn.Sequential(*layers)
    model.pretrained_cfg = {"input_size": (3, 32, 32), "mean": (0.5,) * 3, "std": (0.25,) * 3}
    return model
"""


def mean_colour(pixels):
    return pixels.mean((2, 3))


def command(*arguments, status=0):
    result = CliRunner().invoke(main, ["embed", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def assert_features(path, pixels, model, size=32, mean=MEAN, std=STD):
    with h5py.File(path) as file:
        patches = np.array([pixels[y : y + size, x : x + size] for x, y in file["coords"]])
        assert len(patches) == np.prod(np.array(pixels.shape[:2]) // size)
        with torch.no_grad():
            expected = model(torch.tensor((patches / 255 - mean) / std).float().permute(0, 3, 1, 2))
        np.testing.assert_allclose(file["features"], expected, atol=1e-4)


@pytest.fixture
def network(tmp_path, monkeypatch):
    (tmp_path / "own_network.py").write_text(NETWORK)
    monkeypatch.chdir(tmp_path)
    exec(NETWORK, names := {})
    return names["build"]().eval()


@pytest.mark.parametrize("device", DEVICES)
def test_any_callable_and_resuming(cohort, tmp_path, device):
    options = {"batch_size": 2, "device": device}
    outcomes = pathology.embed([*cohort, "gone.tif"], tmp_path, mean_colour, 32, **options)
    assert [bool(it.error) for it in outcomes] == [False] * 5 + [True]
    for outcome in outcomes[:5]:
        assert_features(outcome.files[0], cohort[outcome.slide], mean_colour)
    made = outcomes[0].files[0].stat().st_mtime_ns
    pathology.embed(cohort, tmp_path, mean_colour, 32, **options)
    assert outcomes[0].files[0].stat().st_mtime_ns == made
    with pytest.raises(ValueError, match="other parameters: --model mean_colour"):
        pathology.embed(cohort, tmp_path, torch.nn.Flatten(), 32, **options)


@pytest.mark.parametrize("workers", [(), ("--workers", 2)])
def test_a_function_that_returns_a_model(cohort, network, workers):
    pytest.importorskip("distributed")
    command(*cohort, "-o", "out", "--model", "own_network:build", "--device", "cpu", *workers)
    for number, pixels in enumerate(cohort.values()):
        assert_features(f"out/features/{number}.h5", pixels, network, mean=0.5, std=0.25)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shapes", [None, [{0: torch.export.Dim.DYNAMIC}]])
def test_an_exported_program(cohort, network, shapes, device):
    program = torch.export.export(network, (torch.zeros(3, 3, 32, 32),), dynamic_shapes=shapes)
    torch.export.save(program, "model.pt2")
    path, pixels = next(iter(cohort.items()))
    with torch.backends.cudnn.flags(allow_tf32=False):
        command(
            path, "-o", "out", "--model", "model.pt2", "--device", device, "--precision=float32"
        )
    assert_features("out/features/0.h5", pixels, network)


def test_other_weights_are_refused(cohort, network):
    pathology.embed(cohort, "out", network, device="cpu")
    network[0].weight.data += 1
    with pytest.raises(ValueError, match="--weights"):
        pathology.embed(cohort, "out", network, device="cpu")


def test_layouts_and_a_level_as_it_is(tmp_path):
    path = write_slide(tmp_path / "a.tif", pixels := stained(64, 96), mpp=0.49)
    for layout in ("trident", "stamp"):
        options = {"mpp": 0.5, "layout": layout, "device": "cpu"}
        pathology.embed(path, tmp_path / layout, mean_colour, 32, **options)
    assert_features(tmp_path / "trident/features/a.h5", pixels, mean_colour)
    trident, stamp = (h5py.File(tmp_path / it / "features/a.h5") for it in ("trident", "stamp"))
    expected = {"patch_size": 32, "patch_size_level0": 32, "patch_level": 0, "overlap": 0}
    expected |= {"level0_width": 96, "level0_height": 64, "name": "a"}
    expected |= {"level0_magnification": 20, "target_magnification": 20}
    assert {key: trident["coords"].attrs[key] for key in expected} == expected
    assert trident["features"].attrs["encoder"] == stamp.attrs["extractor"] == "mean_colour"
    np.testing.assert_array_equal(stamp["feats"], np.float16(trident["features"]), strict=True)
    np.testing.assert_allclose(stamp["coords"], trident["coords"][:] * 0.49)
    assert (stamp.attrs["unit"], stamp.attrs["tile_size_um"]) == ("um", pytest.approx(32 * 0.49))


def test_the_next_mask_is_made_while_the_model_runs(cohort, tmp_path):
    masks = threading.Semaphore(0)

    def mask(slide):
        masks.release()

    def model(pixels):
        waits.append(len(waits) or (masks.acquire(timeout=60) and masks.acquire(timeout=60)))
        return mean_colour(pixels)

    waits = []
    pathology.embed(list(cohort)[:2], tmp_path, model, 32, mask=mask, device="cpu")
    assert waits[0] is True


@pytest.mark.parametrize(
    ("model", "message"),
    [(lambda it: it, "one vector for each"), (lambda it: mean_colour(it) / 0, "not finite")],
)
def test_a_bad_output_leaves_no_file(cohort, tmp_path, model, message):
    pathology.embed(next(iter(cohort)), tmp_path, model, 32, device="cpu")
    [(status, error)] = manifest(tmp_path, "status", "error")
    assert (status, message in error) == ("failed", True)
    assert not list(tmp_path.glob("features/*"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("weights/pytorch_model.bin", "must come from torch.export"),
        ("weights", "is no model's configuration"),
        ("gone.pt2", "no such file"),
        ("no_such_module:build", "No module named"),
    ],
)
def test_a_model_that_cannot_be_loaded_gets_one_line(cohort, tmp_path, monkeypatch, model, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").mkdir()
    for name in ("config.json", "pytorch_model.bin"):
        (tmp_path / "weights" / name).touch()
    [line] = command(*cohort, "-o", "out", "--model", model, status=1).splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()
