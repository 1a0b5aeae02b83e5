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
    "_cohort": "pathology._training.cohort",
    "_dataset": "pathology._training.dataset",
    "_grid": "pathology._regions.grid",
    "_runner": "_jobs",
    "_slides": "pathology._regions.slides",
    "_stains": "pathology._training.stains",
}


class _GoneModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        successor = _SUCCESSORS[self.__name__.removeprefix("cucim.pathology.")]
        return getattr(importlib.import_module(f"cucim.{successor}"), name)


def add_gone_modules() -> None:
    for name in _SUCCESSORS:
        module = sys.modules[f"cucim.pathology.{name}"] = _GoneModule(f"cucim.pathology.{name}")
        module.__spec__ = ModuleSpec(module.__name__, None)
