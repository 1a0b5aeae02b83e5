"""A faster way to run a network is used only where it gives float32's results."""

import functools
import time

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

from cucim import pathology
from cucim.clara.cli import main

torch = pytest.importorskip("torch")

from cucim.pathology._models.pooling import features_of  # noqa: E402
from cucim.pathology._models.ways import COMPILED, WAYS, Runner, fastest_that_agrees  # noqa: E402

CPU = torch.device("cpu")


def way_of(network, pool="output", device=CPU, ways=WAYS[1:]):
    pixels = torch.randn(4, 3, 32, 32, generator=torch.Generator().manual_seed(0)).to(device)

    def run(runner):
        with runner.running(device):
            return features_of(runner.network, pixels.to(getattr(torch, runner.dtype)), pool)

    return fastest_that_agrees(ways, lambda way: Runner.of(network, way, device, pool), run)


class Misnamed(torch.nn.Module):
    """Its activation does not follow the layer that its name suggests."""

    def __init__(self, gain=1):
        super().__init__()
        torch.manual_seed(0)
        self.fc1, self.act, self.gain = torch.nn.Linear(3072, 16), torch.nn.GELU(), gain

    def forward(self, pixels):
        return self.fc1(self.act(pixels.flatten(1))) * self.gain


def test_each_way_gives_way_to_the_next():
    assert way_of(network := Misnamed()).way == "float16 weights"
    assert (network.fc1.weight.dtype, type(network.act)) == (torch.float32, torch.nn.GELU)
    assert way_of(network, ways=WAYS).way == "float16 weights"  # it has nothing to compile
    assert way_of(lambda pixels: network(pixels)).way == "mixed float16"
    assert way_of(Misnamed(1e6)).way in ("mixed bfloat16", "float32")  # float16 overflows
    assert way_of(lambda pixels: (network(pixels) * 1e4).sin()).way == "float32"


def vit(**options):
    torch.manual_seed(0)
    shape = {"img_size": 32, "patch_size": 8, "embed_dim": 64, "depth": 5, "num_heads": 2}
    kind = pytest.importorskip("timm").models.VisionTransformer
    network = kind(num_classes=0, init_values=0.7, **shape, **options).eval()
    for vector in (it for it in network.parameters() if it.ndim == 1):
        vector.data += 0.3 * torch.randn_like(vector)  # or biases would be 0, and gains 1
    return network


@pytest.mark.parametrize("pool", ["output", "class", "class+mean"])
@pytest.mark.parametrize("options", [{}, {"reg_tokens": 4, "dynamic_img_size": True}])
def test_a_transformer_is_fused(pool, options):
    runner = way_of(vit(**options), pool)
    kinds = {type(it).__name__ for it in runner.network.modules()}
    assert runner.way == "fused float16" and not kinds & {"GELU", "LayerScale", "Conv2d"}
    assert ("_ClassTokenOnly" in kinds) == (pool != "class+mean")


def test_blocks_are_compiled_once_for_all_batches(monkeypatch):
    graphs = []
    counting = functools.partial(torch.compile, backend=lambda it, _: graphs.append(it) or it)
    monkeypatch.setattr(torch, "compile", counting)
    runner = way_of(vit(), ways=WAYS)
    with runner.running(CPU):
        runner.network(torch.zeros(9, 3, 32, 32).half())
    assert (runner.way, len(graphs)) == (COMPILED, 1)


@pytest.mark.real_gpu
def test_compiling():
    assert way_of(vit(), device=torch.device("cuda"), ways=WAYS).way == COMPILED


@pytest.mark.real_gpu
def test_a_folder_keeps_its_way(cohort, tmp_path, monkeypatch):
    options = {"mask": None, "mean": 0.5, "std": 0.5, "device": "cuda"}
    pathology.embed(next(iter(cohort)), tmp_path, vit(), 32, **options)
    monkeypatch.setattr("cucim.pathology._tasks.embedding.task._LEAST_WORK_TO_COMPILE", 0)
    outcomes = pathology.embed(cohort, tmp_path, vit(), 32, **options)
    assert {h5py.File(it.files[0]).attrs["way"] for it in outcomes} == {"fused float16"}


class Alone(torch.nn.Module):
    """It fails if it is entered twice, and on its fifth batch."""

    is_busy, calls = False, 0

    def forward(self, pixels):
        assert not self.is_busy
        self.is_busy, self.calls = True, self.calls + 1
        time.sleep(0.01)
        self.is_busy = False
        assert self.calls != 5, "the fifth"
        return pixels.mean((2, 3))


def test_slides_take_turns_at_a_module_also_after_a_failure(cohort, tmp_path):
    options = {"mask": None, "batch_size": 2, "device": "cpu"}
    outcomes = pathology.embed(cohort, tmp_path / "a", Alone(), 32, **options)
    in_turn = pathology.embed(cohort, tmp_path / "b", lambda it: it.mean((2, 3)), 32, **options)
    assert ["the fifth" in it.error for it in outcomes if it.error] == [True]
    for pair in (it for it in zip(outcomes, in_turn, strict=True) if not it[0].error):
        np.testing.assert_array_equal(*(h5py.File(it.files[0])["features"] for it in pair))


def test_the_list_of_models():
    rows = [it.split() for it in CliRunner().invoke(main, ["models"]).output.splitlines()]
    assert len(rows) == 13
    assert ["uni", "1024", "256", "px", "0.5", "µm", "CC-BY-NC-ND-4.0"] in [it[:-1] for it in rows]
