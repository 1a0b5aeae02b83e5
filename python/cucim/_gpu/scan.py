"""The scan family: items of any weight get places one after another, as `scan.cuh` describes."""

import numpy as np

from .arrays import cp
from .launch import Source, ceil_div

_THREADS = Source(__file__, "scan.cuh").constant("kScanThreads")
_MOST_BLOCKS = 1024


def scan_kernels(items: str) -> tuple[tuple[str, str], ...]:
    return ("weigh_items", items), ("place_items", items)


class Scan:
    """Weighs `count` (at least one) items of the struct `items`, and waits for their `total`."""

    def __init__(self, source: Source, items: str, fields: np.ndarray, count: int) -> None:
        weigh, self._place = source.kernels(*scan_kernels(items))
        span = ceil_div(count, _THREADS * _MOST_BLOCKS) * _THREADS
        self._blocks = ceil_div(count, span)
        totals = cp.ndarray(self._blocks, np.uint64)
        self._arguments = count, span, totals
        weigh(self._blocks, _THREADS, fields, *self._arguments)
        self.total = int(totals.get().sum())

    def place(self, fields: np.ndarray) -> None:
        """Let the items take their places. By now `fields` can point to room for them."""
        self._place(self._blocks, _THREADS, fields, *self._arguments)
