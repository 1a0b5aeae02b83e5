"""NumPy and SciPy let go of the GIL, so their work can be shared among threads."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

_MOST_THREADS = 8


def in_threads(function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    if len(items := list(items)) == 1:
        return [function(items[0])]
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_THREADS)) as pool:
        return list(pool.map(function, items))
