"""Warnings about a user's files, which point at the user's own line."""

import contextlib
import contextvars
import inspect
import os
import warnings
from collections.abc import Iterator

_PACKAGE = os.path.dirname(__file__) + os.sep
_collected: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar(
    "warnings", default=None
)


def warn(message: str) -> None:
    if (collected := _collected.get()) is not None:
        if message not in collected:
            collected.append(message)
        return
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


@contextlib.contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Keep this thread's warnings in a list, instead of showing them."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
