"""Imports CuPy, or says why that cannot be done."""

import functools
import os
import shutil
from pathlib import Path
from types import ModuleType


@functools.cache
def import_cupy() -> ModuleType:
    try:
        import cupy
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            message = "images on the GPU need CuPy: install anycim[cuda12], [cuda13] or [rocm]"
            raise ModuleNotFoundError(message, name="cupy") from error
        message = f"CuPy is installed, but cannot be imported: {error.__cause__ or error}"
        raise ImportError(f"{message}. `cucim doctor` looks further.") from error
    # Before it compiles anything for ROCm, CuPy runs `hipcc` by that bare name.
    lacks_hipcc = cupy.cuda.runtime.is_hip and not shutil.which("hipcc")
    if lacks_hipcc and (hipcc := cupy.cuda.get_hipcc_path() or _hipcc_beside_runtime()):
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(hipcc)])
    return cupy


def _hipcc_beside_runtime() -> str | None:
    from cucim import _native

    try:
        root = Path(_native.describe_machine().runtime_library).parents[1]
    except RuntimeError:
        return None
    return shutil.which("hipcc", path=root / "bin")
