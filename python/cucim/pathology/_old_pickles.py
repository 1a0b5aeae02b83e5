"""Lets the pickles of earlier releases load. They name modules that are gone."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Where the classes of each such module are now.
_SUCCESSORS = {
    "_annotations": "pathology._regions.annotations",
    "_annotations.drawing": "pathology._regions.annotations.drawing",
    "_assembly": "pathology._batches.assembly",
    "_cohort": "pathology._training.migration",
    "_dataset": "pathology._training.migration",
    "_grid": "pathology._training.migration",
    "_objects.files": "pathology._objects.migration",
    "_objects.result": "pathology._objects.migration",
    "_runner": "_jobs",
    "_slides": "pathology._training.migration",
    "_stains": "pathology._training.stains",
}


class _GoneModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name.lstrip("_")[:1].isupper():  # other code looks through all modules
            raise AttributeError(name)
        successor = _SUCCESSORS[self.__name__.removeprefix("cucim.pathology.")]
        module = importlib.import_module(f"cucim.{successor}")
        return getattr(module, "OLD_CLASSES", {}).get(name) or getattr(module, name)


def add_gone_modules() -> None:
    for name in _SUCCESSORS:
        module = sys.modules[f"cucim.pathology.{name}"] = _GoneModule(f"cucim.pathology.{name}")
        module.__spec__ = ModuleSpec(module.__name__, None)
