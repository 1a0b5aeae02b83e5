"""cucim doctor, and each set-up mistake that it knows."""

import json
from importlib import metadata

import pytest

from cucim._cli import setup_checks
from support import doubles


def doctor(*arguments, **variables):
    program = "from cucim.clara.cli import main; main()"
    variables = {
        **doubles.environment("hip", rocjpeg=True),
        "CUCIM_DOUBLE_DEVICES": "1",
        **variables,
    }
    return doubles.run_python(program, "doctor", *arguments, **variables)


def test_the_report():
    if not (doubles.folder() / "rocjpeg").exists():
        pytest.skip("the double of rocJPEG needs libjpeg's headers")
    report = json.loads(doctor("--json", CUCIM_DOUBLE_ROCJPEG_FAULT="no_engine"))
    assert (report["gpu"]["vendor"], report["gpu"]["devices"]) == ("amd", ["Emulated GPU 0"])
    assert report["gpu"]["runtime"]["version"] == "7.0.51831"
    assert "uncompressed" in report["native_codecs"]
    outcomes = [(it["name"], it["self_test"], it.get("largest_error")) for it in report["decoders"]]
    assert outcomes == [("rocjpeg", "failed", None), ("kernels", "passed", 0), ("cpu", "passed", 0)]
    assert report["decoders"][1]["patches_per_second"] > 0
    assert any("no JPEG engine" in problem["cause"] for problem in report["problems"])


def test_the_report_with_no_gpu():
    text = doctor(CUCIM_DOUBLE_DEVICES="0")
    assert "there is no usable GPU" in text
    assert "cpu on cpu" in text


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The files of a sound AMD machine."""
    files = {
        "dev/kfd": "",
        "dev/dri/renderD128": "",
        "proc/cpuinfo": "flags : fpu hypervisor",
        "sys/bus/pci/devices/0/vendor": "0x1002\n",
        "sys/bus/pci/devices/0/class": "0x120000\n",
        "rocm/lib/rocm_sysdeps/lib/radeonsi_drv_video.so": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.delenv("LIBVA_DRIVER_NAME", raising=False)
    monkeypatch.setattr(metadata, "packages_distributions", lambda: {"cucim": ["anycim"]})
    return tmp_path


def causes(root, vendor="amd", fault=""):
    setup = setup_checks.Setup(root, vendor, root / "rocm/lib/libamdhip64.so", fault)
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


def test_the_va_driver(root, monkeypatch):
    monkeypatch.setenv("LIBVA_DRIVERS_PATH", "/usr/lib/dri")
    assert "comes from /usr/lib/dri" in causes(root, fault="VA-API did not start")
    monkeypatch.setenv("LIBVA_DRIVERS_PATH", str(root / "rocm/lib/rocm_sysdeps/lib"))
    assert causes(root, fault="VA-API did not start") == ""
    monkeypatch.setenv("LIBVA_DRIVER_NAME", "amdgpu")
    assert "LIBVA_DRIVER_NAME=amdgpu" in causes(root)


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


def test_another_cucim(root, monkeypatch):
    monkeypatch.setattr(
        metadata, "packages_distributions", lambda: {"cucim": ["anycim", "amd-hipcim"]}
    )
    assert "amd-hipcim also provides" in causes(root)
