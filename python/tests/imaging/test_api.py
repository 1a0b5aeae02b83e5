"""The public surface: cuCIM's signatures, and a GPU test for every function and parameter."""

import ast
import doctest
import inspect
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import cucim
from support.cases import COVERED, load_every_table

HERE = Path(__file__).parent
ENTRIES = dict(
    line.split("(", 1)
    for line in (HERE / "cucim_api.txt").read_text().splitlines()
    if not line.startswith("#")
)
BEYOND_CUCIM = (HERE / "beyond_cucim.txt").read_text().splitlines()[1:]


def _public_functions(module):
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            yield from _public_functions(member)
        elif inspect.isclass(member) and member.__module__.startswith("skimage"):
            continue  # exceptions and protocols, passed on as they are
        elif name == "float_precision":
            continue  # it takes no image
        elif callable(member) and getattr(member, "runs_on_gpu", True):
            yield f"{module.__name__}.{name}", member


@pytest.mark.parametrize("name", ENTRIES)
def test_signature_is_cucims(name):
    """Parameters may be added, if they have a default and move no other."""
    ours = inspect.signature(pkgutil.resolve_name(":".join(name.rsplit(".", 1)))).parameters
    unknown = object()  # defaults that only cuCIM can spell
    definition = ast.parse(f"def theirs({ENTRIES[name].replace('=cp)', '=DEPRECATED)')}: pass")
    scope = {"cp": np, "np": np, "DEPRECATED": unknown}
    exec(compile(definition, name, "exec"), scope)
    theirs = inspect.signature(scope["theirs"]).parameters
    for position, expected in enumerate(theirs.values()):
        assert ours[expected.name].kind == expected.kind
        if expected.kind is expected.POSITIONAL_OR_KEYWORD:
            assert list(ours)[position] == expected.name
        if expected.default is not unknown and not inspect.isroutine(expected.default):
            assert ours[expected.name].default == expected.default, expected.name
    assert all(ours[added].default is not inspect.Parameter.empty for added in ours.keys() - theirs)


@pytest.mark.parametrize("name", BEYOND_CUCIM)
def test_what_cucim_lacks_of_scikit_image_is_there(name):
    assert pkgutil.resolve_name(f"cucim.{name}").__name__ == name.rpartition(".")[2]


@pytest.mark.parametrize("package", ["skimage", "core"])
def test_every_function_and_parameter_has_a_gpu_test(package):
    load_every_table()
    untested = {}
    for name, function in _public_functions(getattr(cucim, package)):
        assert function.__doc__, f"{name} has no docstring"
        missing = inspect.signature(function).parameters.keys() - COVERED.get(function, set())
        if missing or function not in COVERED:
            untested[name] = sorted(missing)
    assert not untested


@pytest.mark.parametrize(
    "function",
    [*dict.fromkeys(it for _, it in _public_functions(cucim.core)), cucim.skimage.float_precision],
    ids=lambda it: it.__name__,
)
def test_our_own_functions_have_an_example_that_runs(function):
    names = {"np": np, function.__name__: function}
    example = doctest.DocTestParser().get_doctest(
        function.__doc__, names, function.__name__, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0
