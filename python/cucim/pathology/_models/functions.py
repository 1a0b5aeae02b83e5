"""A user's own model, given as ``package.module:name``. This needs no PyTorch."""

import inspect
import os
import pkgutil
import re
import sys
from typing import Any


def is_import_path(name: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", name)) and not name.startswith("hf_hub:")


def import_model(name: str) -> Any:
    """What it names; or, if that is a class or needs no argument, what it returns."""
    if os.getcwd() not in sys.path:  # an installed command does not look there
        sys.path.append(os.getcwd())
    found = pkgutil.resolve_name(name)
    return found() if _is_factory(found) else found


def _is_factory(found: Any) -> bool:
    if inspect.isclass(found):
        return True
    if not callable(found) or hasattr(found, "state_dict"):  # PyTorch's modules take anything
        return False
    try:
        signature = inspect.signature(found)
        signature.bind()
    except (TypeError, ValueError):
        return False
    return all(it.kind != it.VAR_POSITIONAL for it in signature.parameters.values())
