"""run_amd's choice of interpreter and of extras, with interpreters that only say what they get."""

import shutil
import subprocess
import sys

import pytest

from support.emulator import ROOT

# It passes the check of its version or not, makes a copy of itself as a venv, and logs pip's calls.
PYTHON = """#!/bin/sh
case "$*" in
  *version_info*) exit {is_old} ;;
  "-m venv "*) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
  "-m pip "*) echo "{name} $*" ;;
  *) exec {real} -S "$@" ;;
esac
"""


@pytest.fixture
def build(tmp_path):
    """Runs the first step of every command, in a checkout whose path has a space."""
    checkout, tools = tmp_path / "any cim", tmp_path / "bin"
    (checkout / "cpp").mkdir(parents=True)
    tools.mkdir()
    shutil.copy(ROOT / "run_amd", checkout)
    for name in ["bash", "cp", "dirname", "find", "mkdir", "readlink", "rm", "touch"]:
        (tools / name).symlink_to(shutil.which(name))

    def run(pythons, **variables):
        for name, is_old in pythons.items():
            (tools / name).write_text(PYTHON.format(name=name, is_old=is_old, real=sys.executable))
            (tools / name).chmod(0o755)
        variables = {"PATH": str(tools), "CUCIM_EXTRA": "none", **variables}
        command = [checkout / "run_amd", "build_local", "hipcim"]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("pythons", "variables", "chosen"),
    [
        ({"python3": 0, "python3.12": 0}, {}, "python3"),
        ({"python3": 1, "python3.11": 0}, {}, "python3.11"),
        ({"python3": 0, "my python": 0}, {"PYTHON3": "my python"}, "my python"),
    ],
)
def test_the_interpreter(build, pythons, variables, chosen):
    done = build(pythons, **variables)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(f"{chosen} -m pip install")


def test_an_interpreter_that_is_too_old_is_named(build):
    done = build({"python3": 0, "python3.9": 1}, PYTHON3="python3.9")
    assert done.returncode == 2
    assert "no Python 3.11 or later among: python3.9;" in done.stderr


@pytest.mark.parametrize(
    ("installed", "gets_extra"),
    [(None, True), ("cupy-rocm-7-0", True), ("amd-cupy", False), ("cupy", False)],
)
def test_an_installed_cupy_for_rocm_is_not_replaced(build, tmp_path, installed, gets_extra):
    if installed:
        (info := tmp_path / f"{installed.replace('-', '_')}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {installed}\n")
        (info / "top_level.txt").write_text("cupy\n")
    done = build({"python3": 0}, CUCIM_EXTRA="rocm", PYTHONPATH=str(tmp_path))
    assert "--editable" in done.stdout
    assert ("any cim[rocm]" in done.stdout) == gets_extra
