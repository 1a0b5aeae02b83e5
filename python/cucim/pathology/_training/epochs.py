"""Which patches an epoch has, and how they are moved and turned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.launch import Source, ceil_div
from cucim.pathology._batches.tensors import on_torch_stream, torch

_SOURCE = Source(__file__, "turning.cu")
_WAYS_TO_TURN, _SIDE, _ROW_STEP = map(_SOURCE.constant, ("kWays", "kSide", "kRowStep"))


@dataclass(frozen=True)
class Draw:
    """A fixed number of patches, shared equally among groups. None repeats until all have come."""

    total: int
    groups: list[NDArray[np.int64]]  # of patches, numbered through all the slides
    firsts: NDArray[np.int64]  # of each slide, and the end

    @classmethod
    def of(
        cls,
        total: int,
        counts: Sequence[int],
        group_of_patch: NDArray[np.int64],
        left_out: int | None,
    ) -> "Draw":
        order = np.argsort(group_of_patch, kind="stable")
        order = order if left_out is None else order[group_of_patch[order] != left_out]
        if not len(order):
            raise ValueError("there are no patches to draw from")
        groups = np.split(order, np.flatnonzero(np.diff(group_of_patch[order])) + 1)
        return cls(total, groups, np.cumsum([0, *counts]))

    def patches(self, random: np.random.Generator) -> list[NDArray[np.int64]]:
        """For each slide, the numbers of its own."""
        each, extra = divmod(self.total, len(self.groups))
        shares = each + (random.permutation(len(self.groups)) < extra)
        drawn = []
        for group, share in zip(self.groups, shares, strict=True):
            rounds, rest = divmod(share, len(group))
            drawn += [np.tile(group, rounds), random.choice(group, rest, replace=False)]
        numbers = np.sort(np.concatenate(drawn))
        parts = np.split(numbers, np.searchsorted(numbers, self.firsts[1:-1]))
        return [part - first for part, first in zip(parts, self.firsts, strict=False)]


def turned(batch: torch.Tensor, ways: Sequence[int], rows: int) -> torch.Tensor:
    """Patch n is flipped and turned in ``ways[n % 8]``. `rows` is the axis of its rows."""
    batch = batch.contiguous()
    result = torch.empty_like(batch)
    if (gpu := batch.device.index) is not None:
        with on_torch_stream(gpu):
            addresses = batch.data_ptr(), result.data_ptr()
            turn_on_gpu(*addresses, batch.shape, batch.element_size(), ways, rows)
        return result
    for first, way in enumerate(ways):
        part = batch[first::_WAYS_TO_TURN]
        part = part.transpose(rows, rows + 1) if way & 4 else part
        axes = [rows + bit for bit in (0, 1) if way >> bit & 1]
        result[first::_WAYS_TO_TURN] = part.flip(axes) if axes else part
    return result


def turn_on_gpu(
    source: int, target: int, shape: Sequence[int], itemsize: int, ways: Sequence[int], rows: int
) -> None:
    """`turned` from one address to another, on CuPy's current stream."""
    planes, size, samples = math.prod(shape[1:rows]), shape[rows], math.prod(shape[rows + 2 :])
    _SOURCE.kernel("turn_patches", np.dtype(f"u{itemsize}"), samples)(
        (shape[0] * planes, ceil_div(size, _SIDE), ceil_div(size, _SIDE)),
        (_SIDE, _ROW_STEP),
        *map(np.uint64, (source, target)),
        np.uint32(planes),
        np.int32(size),
        np.array(ways, np.uint8).view(np.uint64)[0],
    )


def random_ways(random: np.random.Generator) -> list[int]:
    ways: list[int] = random.permutation(_WAYS_TO_TURN).tolist()
    return ways
