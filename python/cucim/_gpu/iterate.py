"""The family that iterates until nothing changes, and reconstruction, which is built on it."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from .arrays import Array, contiguous, cp
from .geometry import coordinates
from .lattice import Footprint, Table, as_rows
from .launch import Source, ceil_div

_SOURCE = Source("lattice.cuh", "reconstruct.cu")
_THREADS = 256  # kThreads
_TILE_SIDE = 32  # kTileSide
_MOST_UNCHECKED = 16


def until_stable(step: Callable[[Array], None], limit: int | None = None) -> None:
    """Call `step(changed)` until it leaves that flag unset, or `limit` times.

    Reading the flag makes the host wait, so it is read ever more rarely: a step after the last
    change must be harmless.
    """
    done, batch = 0, 2
    while limit is None or done < limit:
        batch = batch if limit is None else min(batch, limit - done)
        flags = cp.zeros(batch, np.int32)
        for number in range(batch):
            step(flags[number:])
        if not flags.get().all():
            return
        done, batch = done + batch, min(2 * batch, _MOST_UNCHECKED)


def reconstruct(values: Array, limits: Array, footprint: Footprint, rising: bool) -> None:
    """Spread the contiguous float `values` along the footprint's steps, as far as `limits` let."""
    if values.size == 0:
        return
    values, limits = as_rows(values), contiguous(limits)
    tiles = (*values.shape[:-2], *(ceil_div(size, _TILE_SIDE) for size in values.shape[-2:]))
    sources, reaches = _plan(footprint.as_rows())
    awake = [cp.ones(tiles, np.uint8), cp.zeros(tiles, np.uint8)]
    kernel = _SOURCE.kernel("spread", values.dtype, values.ndim)
    lattices = coordinates(values.shape), sources.as_steps(), coordinates(tiles), reaches.as_steps()

    def step(changed: Array) -> None:
        kernel(awake[0].size, _THREADS, values, limits, *lattices, rising, *awake, changed)
        awake.reverse()

    until_stable(step)


@functools.lru_cache(maxsize=64)
def _plan(footprint: Footprint) -> tuple[Table, Table]:
    """The steps to the pixels that a pixel takes from, and to the tiles that a tile gives to."""
    steps = footprint.steps()
    steps = steps[steps.any(axis=1)]
    reaches = {(0,) * footprint.ndim}
    for *plane, y, x in steps.tolist():
        spans = ({at // _TILE_SIDE, ceil_div(at, _TILE_SIDE)} for at in (y, x))
        reaches.update((*plane, *tile) for tile in itertools.product(*spans))
    return Table(-steps), Table(sorted(reaches))
