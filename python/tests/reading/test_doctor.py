"""cucim doctor, and each set-up mistake that it knows."""

import json
import re
import shutil
from importlib import metadata

import pytest

from cucim._cli import setup_checks
from support import doubles, rocm_cupy


def doctor(*arguments, **variables):
    program = "from cucim.clara.cli import main; main()"
    variables = {
        **doubles.environment("hip", rocjpeg=True),
        "CUCIM_DOUBLE_DEVICES": "1",
        **variables,
    }
    return doubles.run_python(program, "doctor", *arguments, **variables)


@pytest.fixture
def with_rocjpeg():
    if not (doubles.folder() / "rocjpeg").exists():
        pytest.skip("the double of rocJPEG needs libjpeg's headers")


def test_the_report(with_rocjpeg):
    report = json.loads(doctor("--json", CUCIM_DOUBLE_ROCJPEG_FAULT="no_engine"))
    assert (report["gpu"]["vendor"], report["gpu"]["devices"]) == ("amd", ["Emulated GPU 0"])
    assert report["gpu"]["runtime"]["version"] == "7.0.51831"
    assert "uncompressed" in report["native_codecs"]
    outcomes = [(it["name"], it["self_test"], it.get("largest_error")) for it in report["decoders"]]
    assert outcomes == [("rocjpeg", "failed", None), ("kernels", "passed", 0), ("cpu", "passed", 0)]
    assert report["decoders"][1]["patches_per_second"] > 0
    assert any("no JPEG engine" in problem["cause"] for problem in report["problems"])


def test_the_report_shows_both_speeds_and_the_choice(with_rocjpeg, tmp_path):
    (choice,) = json.loads(doctor("--json", CUCIM_KERNEL_CACHE=str(tmp_path)))["jpeg_choices"]
    speeds = choice["tiles_per_second"]
    assert choice["decoder"] == ("kernels", "rocjpeg")[speeds["kernels"] < 2 * speeds["rocjpeg"]]
    text = doctor(CUCIM_KERNEL_CACHE=str(tmp_path))
    assert f"rocjpeg {speeds['rocjpeg']:,}" in text
    assert f"goes first to {choice['decoder']}" in text


def test_a_va_api_failure_is_a_problem_with_a_cure(with_rocjpeg):
    report = json.loads(doctor("--json", CUCIM_DOUBLE_ROCJPEG_FAULT="no_system_driver"))
    (problem,) = (it for it in report["problems"] if "VA-API did not start" in it["cause"])
    assert "mesa-amdgpu-va-drivers" in problem["cure"]


@pytest.fixture
def rocm(tmp_path):
    """The variables for a ROCm whose hipcc is not on PATH, and for CuPy's wheel for it."""
    if shutil.which("hipcc"):
        pytest.skip("this machine has a hipcc")
    shutil.copytree(doubles.folder() / "rocm", tmp_path / "rocm")
    (tmp_path / "rocm/bin").mkdir()
    (tmp_path / "rocm/bin/hipcc").symlink_to(shutil.which("true"))
    variables = {"ROCM_HOME": str(tmp_path / "rocm"), "ROCM_PATH": ""}
    return {**doubles.environment("hip"), **variables, **rocm_cupy.importable_from(tmp_path)}


@pytest.mark.parametrize(
    ("lacks", "failures", "named"),
    [
        ("", [], None),
        ("rocfft", ["import"], "rocFFT"),
        ("hipcc", ["anyCIM's kernels", "CuPy's kernels", "sorting", "random numbers"], "hipcc"),
        ("rocthrust", ["CuPy's kernels", "sorting", "random numbers"], "rocThrust"),
        ("architecture", ["sorting", "random numbers"], "architecture"),
    ],
)
def test_what_cupy_lacks_on_rocm_is_named(rocm, tmp_path, lacks, failures, named):
    if lacks == "hipcc":
        (tmp_path / "rocm/bin/hipcc").unlink()
    report = json.loads(doctor("--json", CUCIM_DOUBLE_ROCM_LACKS=lacks, **rocm))
    trials = report["cupy"]["trials"]
    assert len(trials) == (1 if lacks == "rocfft" else 5)
    assert [trial["name"] for trial in trials if trial["error"]] == failures
    causes = [it["cause"] for it in report["problems"] if "CuPy" in it["cause"]]
    causes = [cause for cause in causes if "other vendor" not in cause]  # on an NVIDIA machine
    assert [named in cause for cause in causes] == [True] * bool(lacks)


def test_a_failed_import_of_cupy_says_its_real_cause(rocm):
    program = """
        from cucim._gpu.arrays import cp
        try:
            cp.ndarray
        except ImportError as error:
            print(error)
    """
    message = doubles.run_python(program, CUCIM_DOUBLE_ROCM_LACKS="rocfft", **rocm)
    assert "librocfft.so.0: cannot open" in message
    assert "install anycim" not in message


def test_the_report_with_no_gpu():
    text = doctor(CUCIM_DOUBLE_DEVICES="0")
    assert "there is no usable GPU" in text
    assert re.search(r"CPU decoder\W+self-test passed; [\d,]+ patches a second\n", text)


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The files of a sound AMD machine."""
    files = {
        "dev/kfd": "",
        "dev/dri/renderD128": "",
        "proc/cpuinfo": "flags : fpu hypervisor",
        "sys/bus/pci/devices/0/vendor": "0x1002\n",
        "sys/bus/pci/devices/0/class": "0x120000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(metadata, "packages_distributions", lambda: {"cucim": ["anycim"]})
    return tmp_path


def causes(root, vendor="amd", fault=""):
    setup = setup_checks.Setup(root, vendor, [fault] if fault else [], {})
    return " ".join(problem.cause for problem in setup_checks.find_problems(setup))


def test_a_sound_machine(root):
    assert causes(root) == ""


@pytest.mark.parametrize(("node", "name"), [("kfd", "kfd"), ("dri/renderD128", "dri")])
def test_a_device_that_was_not_passed_in(root, node, name):
    (root / "dev" / node).unlink()
    assert causes(root, vendor=None) == f"/dev/{name} is missing"
    assert causes(root, vendor="nvidia") == ""


def test_not_in_the_render_group(root, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: False)
    assert "not in its group" in causes(root, vendor=None)


def test_the_name_of_va_driver_that_hipcim_recommends_is_no_mistake(root, monkeypatch):
    monkeypatch.setenv("LIBVA_DRIVER_NAME", "amdgpu")
    assert causes(root) == ""


def test_a_guest_with_no_jpeg_engine(root):
    assert "virtual machine" in causes(root, fault="has no JPEG engine")


@pytest.mark.parametrize(
    ("vendor", "cupy", "is_wrong"),
    [
        ("amd", "cupy-cuda13x", True),
        ("amd", "cupy-rocm-7-0", False),
        ("nvidia", "amd-cupy", True),
        ("nvidia", "cupy-cuda12x", False),
    ],
)
def test_cupy_for_the_other_vendor(root, monkeypatch, vendor, cupy, is_wrong):
    monkeypatch.setattr(metadata, "packages_distributions", lambda: {"cupy": [cupy]})
    assert ("other vendor" in causes(root, vendor)) == is_wrong


def test_the_empty_amd_cupy(root, monkeypatch):
    (root / "amd_cupy-0.0.2.dist-info").mkdir()
    monkeypatch.syspath_prepend(root)
    assert "holds no CuPy" in causes(root)


def test_another_cucim(root, monkeypatch):
    monkeypatch.setattr(
        metadata, "packages_distributions", lambda: {"cucim": ["anycim", "amd-hipcim"]}
    )
    assert "amd-hipcim also provides" in causes(root)
