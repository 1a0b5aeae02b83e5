"""A folder goes on only with the model that began it."""

import functools
import importlib
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

from cucim import pathology
from cucim.pathology._fingerprints import UNKNOWN, fingerprint
from cucim.pathology._models.model import Model
from support.pathology import stained, write_slide

torch = pytest.importorskip("torch")


class Network(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(3000, 4)
        self.layer.weight.data[1, 1234] = weight

    def forward(self, pixels):
        return self.layer(pixels)

    def encode_image(self, pixels):
        return self(pixels)


class Wrapper:
    def __init__(self, inner):
        self.parts = {"inner": [inner]}

    def __call__(self, pixels):
        return self.parts["inner"][0](pixels)


def closing_over(inner):
    return lambda pixels: inner(pixels)


WRAPPINGS = [
    lambda it: it,
    lambda it: it.encode_image,
    closing_over,
    lambda it: lambda pixels, inner=it: inner(pixels),
    lambda it: torch.inference_mode()(closing_over(it)),
    lambda it: functools.partial(Network.forward, it),
    lambda it: torch.jit.trace(it, torch.zeros(1, 3000)),
    lambda it: closing_over(it.layer.weight.detach().numpy()),
    lambda it: it.to(torch.bfloat16),
    Wrapper,
]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("wrap", WRAPPINGS)
def test_a_single_weight_counts_wherever_it_is(wrap):
    one, same, other = (fingerprint(wrap(Network(it))) for it in (1, 1, 2))
    assert one == same != other


SOURCE = """
import numpy as np
import helper
LIMIT = {limit}

def dark(tile):
    return tile[..., 0] {sign} LIMIT

def segment(tile):
    {comment}
    import late
    return (dark(tile) * helper.GAIN * late.GAIN * np.load("weights.npy")).astype(int)

def build():
    return segment
"""
USUAL = {"limit": 50, "sign": "<", "comment": "", "helper": 1, "late": 1, "weights": 1}


@pytest.fixture
def write_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("own_model", "helper", "late"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    def write(**changes):
        values = USUAL | changes
        (tmp_path / "own_model.py").write_text(SOURCE.format(**values))
        for name in ("helper", "late"):
            (tmp_path / f"{name}.py").write_text(f"GAIN = {values[name]}")
        np.save("weights.npy", values["weights"])
        forget()

    yield write
    forget()


@pytest.mark.parametrize(
    "change", [{"limit": 51}, {"sign": ">"}, {"helper": 2}, {"late": 2}, {"weights": 2}]
)
def test_an_edited_function_is_refused(write_model, change):
    def cells(model="own_model:segment"):
        (outcome,) = pathology.cells("a.tif", "out", model, mask=None, device="cpu")
        assert not outcome.error
        return outcome.files[0].stat().st_mtime_ns

    write_slide("a.tif", stained(32, 32))
    write_model()
    made = cells()
    write_model(comment="# only a comment")
    assert cells() == cells("own_model:build") == made
    write_model(**change)
    with pytest.raises(ValueError, match=r"other parameters.*--weights"):
        cells()


def test_another_process_finds_the_same(write_model):
    write_model()
    program = "from cucim.pathology._models.model import Model as M\n"
    program += "print(M('own_model:segment').fingerprint)"
    said = subprocess.run([sys.executable, "-Bc", program], capture_output=True, text=True)
    assert said.stdout.strip() == Model("own_model:segment").fingerprint


def test_what_cannot_be_compared_is_never_resumed(tmp_path):
    session = sqlite3.connect(":memory:")

    def model(pixels):
        return pixels.mean((2, 3)) + bool(session)

    assert fingerprint(model).startswith(UNKNOWN)
    arguments = write_slide(tmp_path / "a.tif", stained(32, 32)), tmp_path / "out", model, 32
    assert not pathology.embed(*arguments, mask=None, device="cpu")[0].error
    with pytest.raises(ValueError, match="Connection cannot be compared"):
        pathology.embed(*arguments, mask=None, device="cpu")
    session.close()


@pytest.mark.parametrize("name", ["function", "factory", "module", "Kind"])
def test_a_name_may_be_a_model_or_what_makes_one(tmp_path, monkeypatch, name):
    (tmp_path / "four_ways.py").write_text(
        "import torch\n"
        "def function(pixels): return pixels.flatten(1)\n"
        "def factory(pretrained=True): return function\n"
        "module, Kind = torch.nn.Flatten(), torch.nn.Flatten\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert Model(f"four_ways:{name}").network(torch.zeros(2, 3, 4)).shape == (2, 12)


def test_an_interruption_leaves_gradients_on(tmp_path, monkeypatch):
    def interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr("h5py.Dataset.resize", interrupt)
    path = write_slide(tmp_path / "a.tif", stained(64, 64))
    with pytest.raises(KeyboardInterrupt) as kept:
        pathology.embed(
            path, tmp_path, torch.nn.Flatten(), 8, mask=None, batch_size=2, device="cpu"
        )
    assert kept.traceback and torch.is_grad_enabled()
