"""OpenSlide itself, also where ``import openslide`` gives ours."""

import builtins
import functools
import importlib
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

STAND_IN_FOLDER = Path(__file__).parents[1] / "openslide" / "_stand_in"

_NAME, _PRIVATE_NAME = "openslide", "_real_openslide"


@functools.cache
def real_openslide() -> Any:
    """The module, or None if it is not installed. A second copy would break the first."""
    spec = find_spec(_NAME)
    if spec and (spec.name != _NAME or _is_stand_in(Path(spec.origin or "").parent)):
        return _under_a_private_name()
    return spec and importlib.import_module(_NAME)


def _is_stand_in(folder: Path) -> bool:
    """The parent process may have named that of another installation."""
    return folder.parts[-2:] == STAND_IN_FOLDER.parts[-2:]


def _under_a_private_name() -> Any:
    spec = PathFinder.find_spec(_NAME, [it for it in sys.path if not _is_stand_in(Path(it))])
    if not (spec and spec.origin):
        return None
    spec = spec_from_file_location(_PRIVATE_NAME, spec.origin)
    assert spec and spec.loader
    module = sys.modules[_PRIVATE_NAME] = module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import_renamed}
    spec.loader.exec_module(module)
    return module


def _import_renamed(name: str, *more: Any) -> Any:
    """It imports its own parts by their full names."""
    package, dot, part = name.partition(".")
    return __import__(_PRIVATE_NAME + dot + part if package == _NAME else name, *more)
