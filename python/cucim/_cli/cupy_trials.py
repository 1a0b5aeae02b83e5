"""Tries what image processing needs of CuPy, in a process of its own, since HIP may abort."""

import importlib.util
import json
import subprocess
import sys
from collections.abc import Callable

import numpy as np

from cucim._gpu.arrays import cp
from cucim._gpu.pointwise import extremes

IMPORT, OUR_KERNELS, CUPYS_KERNELS = "import", "anyCIM's kernels", "CuPy's kernels"
PREBUILT = SORTING, RANDOM_NUMBERS = "sorting", "random numbers"

_SECONDS_ALLOWED = 300
_VALUES = np.array([3, 1, 2], np.float32)
_TRIALS: dict[str, Callable[[], bool]] = {
    IMPORT: lambda: bool(cp.ndarray),
    OUR_KERNELS: lambda: extremes(cp.asarray(_VALUES)).tolist() == [1, 3],
    CUPYS_KERNELS: lambda: cp.add(cp.asarray(_VALUES), 1).tolist() == [4, 2, 3],
    SORTING: lambda: cp.sort(cp.asarray(_VALUES)).tolist() == [1, 2, 3],
    RANDOM_NUMBERS: lambda: len(set(cp.random.default_rng(0).random(3).tolist())) == 3,
}


def try_cupy(has_gpu: bool) -> dict[str, str]:
    """Each trial's error, which is empty if it passed. There are none if CuPy is not installed."""
    if not importlib.util.find_spec("cupy"):
        return {}
    errors: dict[str, str] = {}
    names = list(_TRIALS) if has_gpu else [IMPORT]
    while not errors.get(IMPORT) and (left := names[len(errors) :]):
        errors |= _run_until_a_crash(left)
    return errors


def _run_until_a_crash(names: list[str]) -> dict[str, str]:
    command = [sys.executable, "-P", "-m", __name__, *names]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_SECONDS_ALLOWED)
        output, ending = done.stdout, f"the process ended with status {done.returncode}"
        ending = ": ".join([ending, *done.stderr.decode(errors="replace").splitlines()[-1:]])
    except subprocess.TimeoutExpired as timeout:
        output, ending = timeout.stdout or b"", f"it did not end within {_SECONDS_ALLOWED} s"
    errors = dict(json.loads(line) for line in output.splitlines() if line.startswith(b'["'))
    if len(errors) < len(names) and not errors.get(IMPORT):
        errors[names[len(errors)]] = ending
    return errors


def _error_of(name: str) -> str:
    try:
        return "" if _TRIALS[name]() else "the result was wrong"
    except Exception as error:
        lines = str(error).splitlines()  # a compiler's log may be long
        gist = next((line for line in lines if "error:" in line), " ".join(lines))
        return f"{type(error).__name__}: {gist.split(' `cucim doctor`')[0]}"


if __name__ == "__main__":
    for trial in sys.argv[1:]:
        print(json.dumps([trial, failure := _error_of(trial)]), flush=True)
        if trial == IMPORT and failure:
            break
