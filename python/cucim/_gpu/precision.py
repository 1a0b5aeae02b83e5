"""The switch between scikit-image's float types and cuCIM's."""

import functools
import os
import threading
import types
from typing import Self

from cucim._settings import using_settings

_NAMES = "auto", "double", "single"


class _Choice(threading.local):
    name: str | None = None


_of_this_thread = _Choice()
_of_the_process = types.SimpleNamespace(name=None)


class float_precision:
    """Choose the float type of images of booleans and of 8- and 16-bit integers.

    With "double" they give float64, as in scikit-image. With "single" they give float32, as in
    cuCIM, which takes half the memory and is much faster on consumer GPUs. The default is "auto":
    single for an image on the GPU, and double for a NumPy image. The choice holds from this call on
    or, in a `with` statement, until the end of the block. It overrides the variable `CUCIM_FLOAT`
    and the key `float` of the settings file.

    A choice in the main thread holds for every thread that has not made its own, so make it while
    no other thread is processing an image. Spawned processes see only the variable and the file.

    Examples
    --------
    >>> import numpy as np
    >>> from cucim.skimage import float_precision, img_as_float
    >>> with float_precision("single"):
    ...     print(img_as_float(np.zeros(4, np.uint8)).dtype)
    float32
    """

    def __init__(self, precision: str) -> None:
        self._previous = _exchange(_checked(precision, "the precision"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _exchange(self._previous)


def is_single(on_gpu: bool = True) -> bool:
    """Whether results have cuCIM's types, and not scikit-image's."""
    name = _of_this_thread.name or _of_the_process.name or _configured()
    return on_gpu if name == "auto" else name == "single"


def _exchange(name: str | None) -> str | None:
    is_main = threading.current_thread() is threading.main_thread()
    choice = _of_the_process if is_main else _of_this_thread
    previous, choice.name = choice.name, name
    return previous


@functools.cache
def _configured() -> str:
    if variable := os.environ.get("CUCIM_FLOAT"):
        return _checked(variable, "CUCIM_FLOAT")
    with using_settings() as settings:
        return _checked(settings.get("float", "auto"), "float")


def _checked(name: object, title: str) -> str:
    if not isinstance(name, str) or name.strip().lower() not in _NAMES:
        raise ValueError(f"{title} must be 'auto', 'single' or 'double', not {name!r}")
    return name.strip().lower()
