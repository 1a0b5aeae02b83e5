"""The family that iterates until nothing changes, and reconstruction, which is built on it."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from .arrays import Array, cp
from .geometry import coordinates
from .lattice import Footprint, Table, as_rows, share
from .launch import Kernel, Source, cached_template, ceil_div, struct
from .pointwise import contiguous
from .rehearsal import download

_SOURCE = Source(__file__, "relax.cuh")
_THREADS = _SOURCE.constant("kThreads")
_TILE_SIDE = _SOURCE.constant("kTileSide")
_MOST_UNCHECKED = 16


def until_stable(step: Callable[[Array], None], limit: int | None = None) -> bool:
    """Call `step(changed)` until it leaves that flag unset, or `limit` times. Did any set it?

    Reading the flag makes the host wait, so it is read ever more rarely: a step after the last
    change must be harmless.
    """
    done, batch = 0, 2
    while limit is None or done < limit:
        batch = batch if limit is None else min(batch, limit - done)
        flags = cp.zeros(batch, np.int32)
        for number in range(batch):
            step(flags[number:])
        if not (changes := download(flags, rehearsed=0)).all():
            return done > 0 or bool(changes[0])
        done, batch = done + batch, min(2 * batch, _MOST_UNCHECKED)
    return done > 0


class Neighbourhood:
    """The pixels that a footprint's steps lead from, in arrays of a shape with 2 axes or more."""

    def __init__(self, shape: tuple[int, ...], footprint: Footprint) -> None:
        self._tables = steps, flat, reaches = _plan(shape, footprint.as_rows())
        reach = coordinates(np.abs(steps.host).max(axis=0, initial=0).tolist())
        self.fields = struct(coordinates(shape), reach, steps.as_steps(), flat.gpu)
        tiles = (*shape[:-2], *(ceil_div(size, _TILE_SIDE) for size in shape[-2:]))
        self._tiles, self._tiling = math.prod(tiles), (coordinates(tiles), reaches.as_steps())

    def relax(self, kernel: Kernel, rule: np.ndarray) -> bool:
        """Run an instance of `relax` to its fixed point, and tell whether anything changed."""
        awake, rounds = [cp.zeros(self._tiles, np.uint8) for _ in range(2)], itertools.count()

        def step(changed: Array) -> None:
            waking = next(rounds) == 0, *awake
            kernel(self._tiles, _THREADS, rule, self.fields, *self._tiling, *waking, changed)
            awake.reverse()

        return until_stable(step)


def reconstruct(values: Array, limits: Array, footprint: Footprint, rising: bool) -> None:
    """Spread the contiguous `values` along the footprint's steps, as far as `limits` let."""
    if values.size == 0:
        return
    values, limits = as_rows(values), contiguous(limits)
    kernel = _SOURCE.kernel("relax", cached_template("Spread", values.dtype, rising), values.ndim)
    Neighbourhood(values.shape, footprint).relax(kernel, struct(values, limits))


def climbing_kernel() -> Kernel:
    return _SOURCE.kernel("climb", np.uint32)


def climb_to_roots(parents: Array) -> None:
    """Replace each uint32 parent in a forest by its root."""
    climb = climbing_kernel()
    until_stable(lambda changed: share(climb, parents.size, parents, parents.size, changed))


@functools.lru_cache(maxsize=64)
def _plan(shape: tuple[int, ...], footprint: Footprint) -> tuple[Table, Table, Table]:
    """The steps to where a pixel takes from, the same flat, and those to where a tile gives."""
    steps = footprint.steps()[::-1]
    steps = steps[steps.any(axis=1)]
    reaches = {(0,) * footprint.ndim}
    for *plane, y, x in steps.tolist():
        spans = ({at // _TILE_SIDE, ceil_div(at, _TILE_SIDE)} for at in (y, x))
        reaches.update((*plane, *tile) for tile in itertools.product(*spans))
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return Table(-steps), Table(-steps @ strides, np.int64), Table(sorted(reaches))
