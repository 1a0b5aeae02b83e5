"""Shortens the first call of a function that launches several kernels.

Compiling a kernel takes a few tenths of a second, and a function learns which one it needs next
only as it runs. So its first call is a rehearsal: it runs through without launching, which starts
all the compilers side by side, and then it runs again.
"""

import functools
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array

P = ParamSpec("P")
R = TypeVar("R")


class _ThisThread(threading.local):
    may_rehearse = False  # it is inside a `compiled_together` function
    is_rehearsing = False  # that function has met a new kernel, and launches nothing more


this_thread = _ThisThread()


def download(array: Array, *, rehearsed: ArrayLike) -> np.ndarray:
    """`array` on the host. A rehearsal gets `rehearsed`, which should lead it the usual way."""
    if this_thread.is_rehearsing:
        return np.full(array.shape, rehearsed, array.dtype)
    return array.get()


def compiled_together(body: Callable[P, R]) -> Callable[P, R]:
    """Let `body` be rehearsed when it meets a kernel that has never been launched.

    From there on its GPU arrays hold garbage, and it will run twice. So it may read from the GPU
    only with `download`, and may not change its arguments. The tests check both on every call.
    """

    @functools.wraps(body)
    def function(*args: P.args, **kwargs: P.kwargs) -> R:
        if this_thread.may_rehearse:
            return body(*args, **kwargs)
        this_thread.may_rehearse = True
        try:
            result = body(*args, **kwargs)
        finally:
            was_rehearsal = this_thread.is_rehearsing
            this_thread.may_rehearse = this_thread.is_rehearsing = False
        if not was_rehearsal:
            return result
        del result
        return body(*args, **kwargs)

    return function
