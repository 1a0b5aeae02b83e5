"""Set-up mistakes that are known to keep a GPU, or its JPEG engine, from being used."""

import grp
import os
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

_AMD_PCI_VENDOR = "0x1002"
_GPU_PCI_CLASSES = ("0x03", "0x12")  # display controllers, and accelerators
_ROCM_VA_DRIVER = "radeonsi"


class Problem(NamedTuple):
    cause: str
    cure: str


class Setup(NamedTuple):
    """What the checks look at."""

    root: Path  # of the file system
    vendor: str | None  # of the GPU runtime that started
    runtime_library: Path | None
    rocjpeg_fault: str  # empty if rocJPEG works, or is not installed


def find_problems(setup: Setup) -> list[Problem]:
    checks = [_other_cucim, _cupy_vendor]
    if setup.vendor == "amd" or (setup.vendor is None and _has_amd_gpu(setup.root)):
        checks += [_device_files, _va_driver_name, _va_driver, _jpeg_engine]
    return [problem for check in checks for problem in check(setup)]


def _has_amd_gpu(root: Path) -> bool:
    return (root / "dev/kfd").exists() or any(
        (device / "vendor").read_text().strip() == _AMD_PCI_VENDOR
        and (device / "class").read_text().startswith(_GPU_PCI_CLASSES)
        for device in root.glob("sys/bus/pci/devices/*")
    )


def _device_files(setup: Setup) -> Iterator[Problem]:
    for name, pattern in (("/dev/kfd", "dev/kfd"), ("/dev/dri", "dev/dri/renderD*")):
        nodes = sorted(setup.root.glob(pattern))
        if not nodes:
            yield Problem(
                f"{name} is missing",
                f"load the amdgpu driver, or start the container with --device {name}",
            )
        elif not any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
            number = nodes[0].stat().st_gid
            group = next((it.gr_name for it in grp.getgrall() if it.gr_gid == number), number)
            yield Problem(
                f"you may not use {name}: you are not in its group ({group}, usually render)",
                f"run `sudo usermod -aG {group} $USER` and log in again, "
                f"or start the container with --group-add {number}",
            )


def _va_driver_name(setup: Setup) -> Iterator[Problem]:
    name = os.environ.get("LIBVA_DRIVER_NAME", _ROCM_VA_DRIVER)
    if name != _ROCM_VA_DRIVER:
        yield Problem(
            f"LIBVA_DRIVER_NAME={name} does not name AMD's VA driver, which is {_ROCM_VA_DRIVER}",
            "unset LIBVA_DRIVER_NAME",
        )


def _va_driver(setup: Setup) -> Iterator[Problem]:
    if "VA-API" not in setup.rocjpeg_fault or not setup.runtime_library:
        return
    own = setup.runtime_library.parent / "rocm_sysdeps/lib"
    searched = os.environ.get("LIBVA_DRIVERS_PATH", "")
    if not own.is_dir():
        cure = "install ROCm's mesa-amdgpu-va-drivers, and set LIBVA_DRIVERS_PATH to their folder"
    elif own.resolve() not in [Path(folder).resolve() for folder in searched.split(":")]:
        cure = f"unset LIBVA_DRIVERS_PATH, or set it to {own}"
    else:
        return
    yield Problem(f"the VA driver comes from {searched or 'the distribution'}, not from ROCm", cure)


def _jpeg_engine(setup: Setup) -> Iterator[Problem]:
    if "no JPEG engine" not in setup.rocjpeg_fault:
        return
    is_guest = "hypervisor" in (setup.root / "proc/cpuinfo").read_text().split()
    yield Problem(
        "this virtual machine was given no JPEG engine"
        if is_guest
        else "the GPU has no JPEG engine",
        "nothing is lost, since anyCIM's kernels decode instead; "
        "set CUCIM_JPEG_DECODER=kernels to silence the warning",
    )


def _providers(module: str) -> list[str]:
    return sorted(set(metadata.packages_distributions().get(module, [])))


def _cupy_vendor(setup: Setup) -> Iterator[Problem]:
    foreign = {"amd": "cuda", "nvidia": "rocm"}.get(setup.vendor or "")
    for name in _providers("cupy"):
        if foreign and foreign in name.lower().replace("amd", "rocm"):
            extra = "rocm" if setup.vendor == "amd" else "cuda12 or cuda13"
            yield Problem(
                f"{name} is CuPy for the other vendor's GPUs",
                f"run `pip uninstall {name}`, and install anycim with its extra {extra}",
            )


def _other_cucim(setup: Setup) -> Iterator[Problem]:
    for name in _providers("cucim"):
        if name.lower() != "anycim":
            yield Problem(
                f"{name} also provides `cucim`, and the two overwrite each other's files",
                f"run `pip uninstall {name} anycim`, and install anycim again",
            )
