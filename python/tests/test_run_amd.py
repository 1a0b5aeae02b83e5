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


def rocm_in(folder, version):
    (folder / "rocm/.info").mkdir(parents=True)
    (folder / "rocm/.info/version").write_text(version + "\n")
    return {"CUCIM_EXTRA": "rocm", "ROCM_HOME": str(folder / "rocm")}


FROM_AMD = "amd-cupy>=14 --extra-index-url https://pypi.amd.com/rocm-{}/simple/"


@pytest.mark.parametrize(
    ("version", "cupy"),
    [("6.4.3-128", None), ("7.2.0-43", "cupy-rocm-7-0>=14"), ("10.0.0", FROM_AMD.format("10.0.0"))],
)
def test_cupy_is_chosen_by_the_rocm(build, tmp_path, version, cupy):
    done = build({"python3": 0, "python3.12": 0}, **rocm_in(tmp_path, version))
    assert done.stdout.startswith("python3.12 ")
    assert "--editable" in done.stdout
    installed = [
        line.partition(":all: ")[2] for line in done.stdout.splitlines() if ":all: " in line
    ]
    assert installed == ([cupy] if cupy else [])
    assert ("no CuPy for ROCm 6.4.3" in done.stderr) == (cupy is None)


def test_rocm_from_pip_chooses_too(build, tmp_path):
    packages = tmp_path / "any cim/.venv/lib/python3.12/site-packages"
    for name in "_rocm_sdk_core", "rocm_sdk_core-10.1.0.dist-info":
        (packages / name).mkdir(parents=True)
    assert FROM_AMD.format("10.1.0") in build({"python3": 0}, CUCIM_EXTRA="rocm").stdout


@pytest.mark.parametrize("installed", ["cupy-rocm-7-0", "amd-cupy", "cupy"])
def test_an_installed_cupy_for_rocm_is_not_replaced(build, tmp_path, installed):
    (info := tmp_path / f"{installed.replace('-', '_')}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {installed}\n")
    (info / "top_level.txt").write_text("cupy\n")
    done = build({"python3": 0}, PYTHONPATH=str(tmp_path), **rocm_in(tmp_path, "7.2.0"))
    assert "--editable" in done.stdout
    assert "cupy-rocm" not in done.stdout
