"""scikit-image's functions and classes that have no GPU version, and say so."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from cucim._gpu.arrays import is_on_gpu


def host_only(original: Any, module: str) -> Any:
    """`original` as a member of `module`, raising NotImplementedError for an array on the GPU.

    A class gives a subclass whose constructor and public methods do so.
    """
    name = original.__name__
    if inspect.isclass(original):
        member: Any = type(name, (original,), _guarded_methods(original))
        member.__doc__ = original.__doc__
    else:
        member = _guarded(original, name)
    member.__module__, member.runs_on_gpu = module, False
    return member


def _guarded_methods(original: type) -> dict[str, Any]:
    methods: dict[str, Any] = {}
    for name in dir(original):
        method, title = inspect.getattr_static(original, name), f"{original.__name__}.{name}"
        if name.startswith("_") and name not in ("__init__", "__call__"):
            continue
        if isinstance(method, classmethod):
            methods[name] = classmethod(_guarded(method.__func__, title))
        elif inspect.isroutine(method) and not isinstance(method, staticmethod):
            methods[name] = _guarded(method, title)
    return methods


def _guarded(function: Callable[..., Any], title: str) -> Any:
    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if _holds_gpu_array([*args, *kwargs.values()]):
            raise NotImplementedError(f"{title} has no GPU version: pass it NumPy arrays (.get())")
        return function(*args, **kwargs)

    return guarded


def _holds_gpu_array(value: object) -> bool:
    return (
        any(map(_holds_gpu_array, value)) if isinstance(value, tuple | list) else is_on_gpu(value)
    )
