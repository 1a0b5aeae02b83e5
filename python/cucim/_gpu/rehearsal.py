"""Shortens the first call of a function that launches several kernels.

Compiling a kernel takes a few tenths of a second, and a function learns which one it needs next
only as it runs. So its first call is a rehearsal: it runs through without launching, which starts
all the compilers side by side, and then it runs again.
"""

import functools
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class _ThisThread(threading.local):
    may_rehearse = False  # it is inside a `compiled_together` function
    is_rehearsing = False  # that function has met a new kernel, and launches nothing more


this_thread = _ThisThread()


def compiled_together(body: Callable[P, R]) -> Callable[P, R]:
    """Let `body` be rehearsed when it meets a kernel that has never been launched.

    From there on its GPU arrays hold garbage, and it will run twice. So it must not read from the
    GPU, nor change its arguments. The tests check both on every call, rehearsed or not.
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
