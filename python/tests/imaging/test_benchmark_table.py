"""benchmarks/imaging_calls.toml must leave no function of the GPU untimed."""

import ast
import inspect
import pkgutil
import tomllib
from pathlib import Path

import cucim

TABLE = Path(__file__).parents[3] / "benchmarks" / "imaging_calls.toml"
DRAWS_A_FIGURE = {cucim.skimage.filters.try_all_threshold}


def functions_on_gpu(module):
    for member in (getattr(module, name) for name in module.__all__):
        if inspect.ismodule(member):
            yield from functions_on_gpu(member)
        elif getattr(member, "runs_on_gpu", False):
            yield member


def functions_timed():
    calls = [call for group in tomllib.loads(TABLE.read_text())["calls"] for call in group["of"]]
    for node in (node for call in calls for node in ast.walk(ast.parse(call))):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            name = ast.unparse(node.func)
            package = "core" if name.startswith("operations") else "skimage"
            yield pkgutil.resolve_name(f"cucim.{package}:{name}")


def test_every_function_of_the_gpu_is_timed():
    wanted = {*functions_on_gpu(cucim.skimage), *functions_on_gpu(cucim.core)}
    assert len(wanted) > 250
    assert wanted - set(functions_timed()) == DRAWS_A_FIGURE
