"""The cucim command."""

import json
import os

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image

from cucim import CuImage
from cucim._cli import measure
from cucim.clara.cli import main
from support import doubles
from synthetic_slides import jpeg_page, tissue, write_svs, write_tiff


def cucim(*arguments):
    return CliRunner().invoke(main, [str(it) for it in arguments], catch_exceptions=False)


def test_info(svs):
    text = cucim("info", svs.path).output
    assert "aperio" in text
    assert "0.499 x 0.499 micrometer" in text
    assert "531 x 403, downsample 1, tiles of 112 x 112" in text
    assert json.loads(cucim("info", "--json", svs.path).output) == CuImage(svs.path).metadata


def test_a_name_cannot_steer_the_terminal(tmp_path):
    write_svs(path := tmp_path / "a\x1b[2J\n.svs", (40, 40))
    assert "a\\x1b[2J\\n.svs" in cucim("info", path).output


@pytest.mark.parametrize(
    ("name", "load"), [("a.PNG", Image.open), ("a.tif", tifffile.imread), ("a.npy", np.load)]
)
def test_read(svs, tmp_path, device, name, load):
    options = ["--location", 0, 0, "--size", 30, 20, "--level", 1, "--device", device]
    assert cucim("read", svs.path, *options, "-o", tmp_path / name).exit_code == 0
    np.testing.assert_array_equal(load(tmp_path / name), svs.pixels[1][:20, :30])


def test_thumbnail(svs, tmp_path):
    assert cucim("thumbnail", svs.path, "--size", 100, "-o", tmp_path / "a.png").exit_code == 0
    np.testing.assert_array_equal(Image.open(tmp_path / "a.png"), CuImage(svs.path).thumbnail(100))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("info missing.svs", 2, "does not exist"),
        ("convert missing.svs", 2, "does not exist"),
        ("info page.svs", 1, "page.svs: not a"),
        ("read good.tif", 2, "--output"),
        ("read good.tif -o out.jpg", 2, ".png"),
        ("read good.tif -o good.tif", 1, "the slide itself"),
        ("read good.tif -o missing/out.png", 1, "missing/out.png"),
        ("read good.tif --level 9 -o out.png", 1, "level must be"),
        ("read good.tif --device tpu -o out.png", 1, "no device"),
        ("read damaged.tif -o out.png", 1, "tile 0"),
        ("--frobnicate", 2, "No such option"),
    ],
)
def test_errors_are_one_line_and_leave_nothing(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    tiles, tags = jpeg_page(tissue(32, 32), (32, 32))[0]
    write_tiff("good.tif", (tiles, tags))
    write_tiff("damaged.tif", ([bytes(9)], tags))
    (tmp_path / "page.svs").write_text("<html>")
    result = cucim(*arguments.split())
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, message in line) == (status, True), line
    assert len(os.listdir()) == 3


def test_the_demo_builds_a_slide_and_reads_it_on_the_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "_MOST_PATCHES", 16)
    text = cucim("demo", "-o", tmp_path / "demo.png").output
    for part in ("cuda:0", "GPU kernels", "patches of 256 px a second", "equal to the CPU's"):
        assert part in text
    assert np.std(Image.open(tmp_path / "demo.png")) > 20


def test_the_demo_with_no_gpu(svs, tmp_path):
    program = "import runpy; runpy.run_module('cucim', run_name='__main__')"
    variables = {**doubles.environment("cuda"), "CUCIM_DOUBLE_DEVICES": "0"}
    text = doubles.run_python(program, "demo", svs.path, "-o", tmp_path / "a.png", **variables)
    assert "no usable GPU" in text
    assert "the CPU (" in text
    assert Image.open(tmp_path / "a.png").size == (1040, 1040)


@pytest.mark.parametrize("name", main.commands)
def test_help_lists_each_option_once(name):
    lines = cucim(name, "--help").output.splitlines()
    options = [it for it in main.commands[name].params if it.param_type_name == "option"]
    assert sum(it.startswith("  -") for it in lines) == len(options) + 1
    assert len(options) < 12 or sum(it.endswith(":") and it[0] != " " for it in lines) > 2
