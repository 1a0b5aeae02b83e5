"""The table of calls: reading it, making a call, and checking its result."""

import functools
import importlib
import math
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from imaging_inputs import MAKERS, WORKLOADS, Inputs

_TABLE = Path(__file__).with_name("imaging_calls.toml")
_FLAT = "large", "odd", "view", "patch"
_MODULES = {
    *("color", "exposure", "feature", "filters", "measure", "metrics", "morphology"),
    *("registration", "restoration", "segmentation", "transform", "util"),
}
# Of the greatest magnitude plus 0.1, as in the tests.
_FLOAT_TOLERANCE, _RANDOM_TOLERANCE = 1e-5, 2e-2


class Case(NamedTuple):
    call: str
    workload: str
    shrink: int
    ties: float
    is_random: bool
    host_in_double: bool

    def __str__(self) -> str:
        return f"{self.call} on {self.workload}"


def read_cases() -> list[Case]:
    cases = []
    for group in tomllib.loads(_TABLE.read_text("utf-8"))["calls"]:
        on = group.get("on", _FLAT)
        checks = [group.get(name, 0) for name in ("ties", "is_random", "host_in_double")]
        for turn, call in enumerate(group["of"]):
            for workload in [on[turn % len(on)]] if group.get("in_turn") else on:
                shrink = 1 if workload == "patch" else group.get("shrink", 1)
                cases.append(Case(call, workload, shrink, *checks))
    return cases


def bind(case: Case, root: Path, xp: Any) -> tuple[Callable[[], Any], list[Any]]:
    """The call into whichever `cucim` is on the path, and its arrays, of NumPy or CuPy."""
    code = compile(f"lambda: {case.call}", _TABLE.name, "eval")
    names = code.co_consts[0].co_names
    arrays = {name: moved(root, *case[1:3], name, xp) for name in names if name in MAKERS}
    if case.host_in_double and xp is np:
        arrays |= {name: one.astype(float) for name, one in arrays.items() if one.dtype.kind == "f"}
    scope = {name: importlib.import_module(f"cucim.skimage.{name}") for name in _MODULES & {*names}}
    if "operations" in names:
        importlib.import_module(f"cucim.core.operations.{names[1]}")
        scope["operations"] = importlib.import_module("cucim.core.operations")
    height, width = Inputs(root, *case[1:3]).shape[-2:]
    dtype = np.dtype(WORKLOADS[case.workload].dtype)
    white = 1.0 if dtype.kind == "f" else np.iinfo(dtype).max
    constants = {"xp": xp, "height": height, "width": width, "white": white, "response": _response}
    return eval(code, scope | arrays | constants), list(arrays.values())


@functools.cache
def moved(root: Path, workload: str, shrink: int, name: str, xp: Any) -> Any:
    return Inputs(root, workload, shrink).moved(name, xp)


def _response(rows: Any, columns: Any) -> Any:
    return 0.3 * math.e ** (-(rows * rows + columns * columns))


def parts(result: Any) -> Iterator[Any]:
    """The arrays and numbers of a result."""
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple):
        for item in result:
            yield from parts(item)
    else:
        yield result


def share_wrong(case: Case, result: Any, expected: Any) -> float:
    """The share of the result's values that differ from the host's by more than rounding."""
    if isinstance(expected, list | tuple) != isinstance(result, list | tuple):
        result, expected = list(result), list(expected)  # such as cuCIM's tuple for a shift
    found, wanted = ([*map(_on_host, parts(one))] for one in (result, expected))
    if [one.shape for one in found] != [one.shape for one in wanted]:
        return 1
    if case.is_random:
        found, wanted = ([np.array([one.mean(), one.std()])] for (one,) in (found, wanted))
    tolerance = _RANDOM_TOLERANCE if case.is_random else _FLOAT_TOLERANCE
    wrong = sum(_count_wrong(*pair, tolerance) for pair in zip(found, wanted, strict=True))
    return wrong / max(sum(one.size for one in wanted), 1)


def _on_host(part: Any) -> np.ndarray:
    part = part.get() if hasattr(part, "get") and not hasattr(part, "keys") else part
    return part.toarray() if hasattr(part, "toarray") else np.asarray(part)


def _count_wrong(found: np.ndarray, wanted: np.ndarray, tolerance: float) -> int:
    if wanted.dtype.kind != "f":
        return int((found != wanted).sum())
    allowed = tolerance * (np.abs(wanted).max(initial=0, where=np.isfinite(wanted)) + 0.1)
    is_far = ~(np.abs(found - wanted) <= allowed)
    found, wanted = found[is_far], wanted[is_far]
    return int(((found != wanted) & ~(np.isnan(found) & np.isnan(wanted))).sum())
