"""The stand-in for CuPy, with the needs of CuPy's wheel for ROCm.

That wheel loads hipFFT when it is imported, runs `hipcc` from PATH before it compiles anything,
includes rocThrust in its own kernels, and sorts and draws with code that was built for a few
architectures. CUCIM_DOUBLE_ROCM_LACKS takes away "rocfft", "rocthrust" or "architecture".
"""

import os
import subprocess
import sys

from . import cupy_stand_in

_LACKS = os.environ.get("CUCIM_DOUBLE_ROCM_LACKS")


def importable_from(folder):
    """The variable with which `import cupy` gives this in a new process."""
    (folder / "cupy.py").write_text("from support import rocm_cupy\nrocm_cupy.install()\n")
    paths = folder, cupy_stand_in.emulator.ROOT / "python/tests", os.environ.get("PYTHONPATH", "")
    return {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def _after(needs, function):
    def call(*args, **kwargs):
        needs()
        return function(*args, **kwargs)

    return call


def _compiler():
    subprocess.run(["hipcc"], check=True)


def _own_kernel():
    _compiler()
    if _LACKS == "rocthrust":
        raise RuntimeError("carray.cuh:76:10: fatal error: 'thrust/swap.h' file not found")


def _prebuilt_sort():
    _own_kernel()
    if _LACKS == "architecture":
        raise RuntimeError("hipErrorInvalidDeviceFunction: invalid device function")


def _prebuilt_draw():
    _own_kernel()
    if _LACKS == "architecture":
        os._exit(134)  # HIP may abort when it finds no code for the device


def install():
    if _LACKS == "rocfft":
        cause = ImportError("librocfft.so.0: cannot open shared object file")
        raise ImportError("\n====\nFailed to import CuPy.\n====\n") from cause
    cupy_stand_in.install()
    cupy = sys.modules["cupy"]
    cupy.cuda.runtime.is_hip = True
    cupy.cuda.get_hipcc_path = lambda: None  # it knows only PATH, ROCM_HOME and /opt/rocm
    cupy.RawModule.get_function = _after(_compiler, cupy.RawModule.get_function)
    cupy.add = _after(_own_kernel, cupy.add)
    cupy.sort = _after(_prebuilt_sort, cupy.sort)
    cupy.random.default_rng = _after(_prebuilt_draw, cupy.random.default_rng)
