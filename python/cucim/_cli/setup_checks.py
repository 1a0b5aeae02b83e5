"""Set-up mistakes that are known to keep a GPU, its JPEG engine or CuPy from being used."""

import grp
import os
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from cucim._cli import cupy_trials

_AMD_PCI_VENDOR = "0x1002"
_GPU_PCI_CLASSES = ("0x03", "0x12")  # display controllers, and accelerators
_MISSING_FROM_ROCM = (  # what CuPy's error says, the part of ROCm that it lacks, and the package
    ("hipcc", "hipcc", "hipcc"),
    ("thrust/", "rocThrust's headers", "rocthrust-dev"),
    ("librocfft", "rocFFT", "rocfft"),
    ("libhipfft", "hipFFT and rocFFT", "hipfft"),
)


class Problem(NamedTuple):
    cause: str
    cure: str


class Setup(NamedTuple):
    """What the checks look at."""

    root: Path  # of the file system
    vendor: str | None  # of the GPU runtime that started
    rocjpeg_faults: list[str]  # each a cause and, after a semicolon, its cure
    cupy_errors: dict[str, str]  # as from `try_cupy`


def find_problems(setup: Setup) -> list[Problem]:
    checks = [_other_cucim, _empty_cupy, _cupy_vendor, _cupy_failures]
    if setup.vendor == "amd" or (setup.vendor is None and _has_amd_gpu(setup.root)):
        checks += [_device_files, _va_driver, _jpeg_engine]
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


def _va_driver(setup: Setup) -> Iterator[Problem]:
    for fault in setup.rocjpeg_faults:
        if "VA-API" in fault:
            yield Problem(*fault.split("; ", 1))


def _jpeg_engine(setup: Setup) -> Iterator[Problem]:
    if not any("no JPEG engine" in fault for fault in setup.rocjpeg_faults):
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


def _empty_cupy(setup: Setup) -> Iterator[Problem]:
    if not _providers("cupy") and any(metadata.distributions(name="amd-cupy")):
        yield Problem(
            "amd-cupy is PyPI's empty package of that name, and holds no CuPy",
            "with Python 3.12, install 'amd-cupy>=13' from AMD's index for your ROCm",
        )


def _cupy_vendor(setup: Setup) -> Iterator[Problem]:
    foreign = {"amd": "cuda", "nvidia": "rocm"}.get(setup.vendor or "")
    for name in _providers("cupy"):
        if foreign and foreign in name.lower().replace("amd", "rocm"):
            extra = "rocm" if setup.vendor == "amd" else "cuda12 or cuda13"
            yield Problem(
                f"{name} is CuPy for the other vendor's GPUs",
                f"run `pip uninstall {name}`, and install anycim with its extra {extra}",
            )


def _cupy_failures(setup: Setup) -> Iterator[Problem]:
    failed = {name: error for name, error in setup.cupy_errors.items() if error}
    missing = [row for row in _MISSING_FROM_ROCM if any(row[0] in it for it in failed.values())]
    for _, part, package in missing:
        yield Problem(
            f"CuPy needs {part}, which it cannot find",
            f"install ROCm's package {package}, or set ROCM_HOME to a ROCm that has it",
        )
    if missing or not failed:
        return
    if setup.vendor == "amd" and failed.keys() <= set(cupy_trials.PREBUILT):
        yield Problem(
            f"CuPy compiles kernels but fails at {' and '.join(failed)}, so its wheel probably has "
            "no code for this GPU's architecture",
            "install a CuPy that was built for this GPU: AMD's amd-cupy, or CuPy from source with "
            "HCC_AMDGPU_TARGET set to the name that rocminfo gives",
        )
    else:
        name, error = next(iter(failed.items()))
        yield Problem(
            f"CuPy fails at {name}: {error}",
            "install the CuPy that matches this machine's CUDA or ROCm, and its libraries",
        )


def _other_cucim(setup: Setup) -> Iterator[Problem]:
    for name in _providers("cucim"):
        if name.lower() != "anycim":
            yield Problem(
                f"{name} also provides `cucim`, and the two overwrite each other's files",
                f"run `pip uninstall {name} anycim`, and install anycim again",
            )
