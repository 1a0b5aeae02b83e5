"""The second half of SLIC: making its clusters connected."""

import numpy as np

from cucim._gpu import label as label_family
from cucim._gpu.arrays import Array, cp
from cucim._gpu.iterate import climb_to_roots, climbing_kernel
from cucim._gpu.lattice import share
from cucim._gpu.launch import Source, struct
from cucim._gpu.pointwise import look_up
from cucim._gpu.scan import Scan, scan_kernels

_SOURCE = Source(__file__, "pieces.cu")
_SEARCH_THREADS = _SOURCE.constant("kSearchThreads")


def start_compiling() -> None:
    """Let the kernels of `connected_labels` compile while the clusters are found."""
    _SOURCE.kernels(("size_pieces",), ("join_pieces",), *scan_kernels("SortedPieces"))
    climbing_kernel()
    label_family.labelling_kernels(np.dtype(np.int32), np.uint32, 3)


def connected_labels(labels: Array, min_size: int, max_size: int, has_gaps: bool) -> Array:
    """Connected pieces of at most `max_size`, of which those below `min_size` join an earlier one.

    Label 0 stays. A small piece with no earlier neighbour gets the next large piece's label.
    """
    max_size = min(max(max_size, 1), labels.size)
    pieces = _Pieces(labels)
    while (large := pieces.sort(0, max_size)).size:
        pieces.search("cut_pieces", large, np.uint32(max_size))
        pieces = _Pieces(pieces.image)
    small, final = pieces.sort(min(min_size, labels.size + 1), labels.size), None
    while True:  # which neighbours a piece passes over depends on what earlier pieces chose
        pieces.search("join_pieces", small, final, pieces.numbers, pieces.parents)
        climb_to_roots(pieces.parents)
        before, final = final, look_up(pieces.numbers, pieces.parents)
        if not has_gaps or (before is not None and (before == final).all()):
            return look_up(final, pieces.image)


class _Pieces:
    def __init__(self, labels: Array) -> None:
        self.image, count = label_family.label(labels, 1)
        self._count = int(count)
        tables = cp.zeros((4, self._count + 1), np.uint32)
        self._sizes, self._firsts, self._queue_starts, self.parents = tables
        self.numbers = cp.zeros(self._count + 1, np.int64)
        sizing = self.image, labels.size, self._sizes, self._firsts
        share(_SOURCE.kernel("size_pieces"), labels.size, *sizing)

    def sort(self, least: int, most: int) -> Array:
        """Fill `numbers` for the pieces of `least` to `most` pixels, and give the others."""
        others = cp.empty(self._count, np.uint32)
        tables = self._queue_starts, others, self.parents, self.numbers
        fields = struct(self._sizes, least, most, *tables)
        scan = Scan(_SOURCE, "SortedPieces", fields, self._count + 1)
        scan.place(fields)
        return others[: self._count - scan.total % 2**32]

    def search(self, kernel: str, chosen: Array, *arguments: object) -> None:
        tables = self._sizes, self._firsts, self._queue_starts
        scratch = cp.empty(self.image.size, np.uint32), cp.zeros(self.image.size, np.uint32)
        search = struct(self.image, *self.image.shape, *tables, *scratch)
        _SOURCE.kernel(kernel)(chosen.size, _SEARCH_THREADS, search, chosen, *arguments)
