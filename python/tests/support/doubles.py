"""The stand-ins for the vendors' libraries, from cpp/tests/doubles."""

import ctypes
import functools
import os
import subprocess
import sys
import textwrap

from support.emulator import ROOT, build


@functools.cache
def folder():
    return build("doubles")


def environment(runtime, rocjpeg=False):
    """The variables that make a new process use the "cuda" or the "hip" doubles."""
    if runtime == "cuda":
        return {"CUCIM_GPU_RUNTIME": "cuda", "LD_LIBRARY_PATH": str(folder() / "cuda/lib")}
    return {
        "CUCIM_GPU_RUNTIME": "hip",
        "ROCM_HOME": str(folder() / "rocm"),
        "ROCM_PATH": str(folder() / "rocjpeg") if rocjpeg else "",
    }


def install(runtime):
    """Make this process and its children use the doubles."""
    os.environ.update(environment(runtime))
    if runtime == "cuda":  # the loader has already read LD_LIBRARY_PATH
        ctypes.CDLL(folder() / "cuda/lib/libcuda.so.1")


def run_python(program, *arguments, launcher=(), **variables):
    """Run `program` in a new process, which must succeed. Returns what it printed."""
    paths = [str(ROOT / "python/tests"), os.environ.get("PYTHONPATH", "")]
    done = subprocess.run(
        [*launcher, sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths)), **variables},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
