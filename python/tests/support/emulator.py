"""Builds the kernel emulator of cpp/tests/emulator, and runs kernels on it."""

import ctypes
import functools
import os
import subprocess
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).resolve().parents[3]


def build(name):
    """Bring the CMake project cpp/tests/NAME up to date, and return its build folder."""
    folder = ROOT / "build" / name
    folder.mkdir(parents=True, exist_ok=True)
    unsanitised = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
    run = functools.partial(subprocess.run, check=True, stdout=subprocess.DEVNULL, env=unsanitised)
    with FileLock(folder / "lock"):
        if not (folder / "cmake_install.cmake").exists():
            run(["cmake", "-S", ROOT / "cpp/tests" / name, "-B", folder])
        run(["cmake", "--build", folder, "--parallel", "4"])
    return folder


@functools.cache
def _library():
    library = ctypes.CDLL(build("emulator") / "libemulator.so")
    library.emulator_compile.restype = library.emulator_launch.restype = ctypes.c_char_p
    return library


def _check(error):
    if error is not None:
        raise RuntimeError(error.decode())


def _dim3(sizes):
    return (ctypes.c_uint * 3)(*(*sizes, 1, 1)[:3])


class _Description(ctypes.Structure):
    _fields_ = (
        ("run_thread", ctypes.c_void_p),
        ("wave_size", ctypes.c_int),
        ("argument_count", ctypes.c_int),
        ("argument_bytes", ctypes.c_uint * 64),
    )


class Kernel:
    """One kernel of `source`; `name` may be a template-id."""

    def __init__(self, source, name, wave_size):
        self.name = name
        self._kernel = ctypes.POINTER(_Description)()
        into = ctypes.byref(self._kernel)
        _check(_library().emulator_compile(source.encode(), name.encode(), wave_size, into))

    def launch(self, grid, block, arguments, shared_bytes=0):
        """Run it to its end. Each argument is the bytes of one parameter."""
        description = self._kernel.contents
        expected = description.argument_bytes[: description.argument_count]
        given = [len(argument) for argument in arguments]
        if given != expected:
            raise TypeError(f"{self.name} takes arguments of {expected} bytes, not {given}")
        pointers = (ctypes.c_char_p * len(arguments))(*arguments)
        launch = _library().emulator_launch
        _check(launch(self._kernel, _dim3(grid), _dim3(block), shared_bytes, pointers))
