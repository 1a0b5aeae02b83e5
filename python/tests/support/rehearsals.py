"""Holds every `compiled_together` function to its rules, on each call and not only its first."""

import functools

import numpy as np

from cucim._gpu import rehearsal

from .cupy_stand_in import downloads_refused, ndarray


def _arrays(value):
    if isinstance(value, ndarray | np.ndarray):
        yield getattr(value, "_host", value)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _arrays(item)


def _checked(body):
    @functools.wraps(body)
    def function(*args, **kwargs):
        given = list(_arrays([*args, *kwargs.values()]))
        before = [array.tobytes() for array in given]
        with downloads_refused(f"{body.__qualname__} may be rehearsed, but reads from the GPU"):
            result = body(*args, **kwargs)
        if before != [array.tobytes() for array in given]:
            raise AssertionError(f"{body.__qualname__} may be rehearsed, but changes an argument")
        return result

    return function


def enforce_rules():
    """To be called before the image functions are imported. It needs the stand-in for CuPy."""
    original = rehearsal.compiled_together
    rehearsal.compiled_together = lambda body: original(_checked(body))
    rehearsal.download = downloads_refused(None)(rehearsal.download)
