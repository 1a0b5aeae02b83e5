"""The binary morphology family: any chain of erosions and dilations, on packed bits."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array, cp
from .geometry import border, coordinates
from .lattice import WORD_BITS, Footprint, Table, as_bool, as_rows, share
from .launch import Source, ceil_div, struct

_SOURCE = Source(__file__, "binary_morphology.cu")
_ALL_BITS = 2**WORD_BITS - 1


class Pass(NamedTuple):
    """The least or the greatest value under a footprint; `mode` is one of SciPy's."""

    footprint: Footprint
    minimum: bool
    mode: str
    cval: float


class _Sweep(NamedTuple):
    runs: Table
    run_count: np.int32
    outside: np.ndarray
    flip: np.uint32


def binary_passes(image: Array, passes: Sequence[Pass]) -> Array:
    """A new boolean array: `image` after each of the passes, of which there is at least one."""
    out = cp.empty(image.shape, bool)
    if image.size == 0:
        return out
    image = as_rows(as_bool(image))
    sweeps, margin, lattice, packed = _plan(image.shape, tuple(passes))
    rows, words = image.size // image.shape[-1], ceil_div(image.shape[-1], WORD_BITS)
    bits = cp.empty(rows * (words + 2 * margin), np.uint32)
    spare = cp.empty(bits.size, np.uint32) if len(sweeps) > 1 else None
    wanted = ("pack", np.uint8), ("extend", np.uint32), ("sweep", image.ndim - 1)
    pack, extend, kernel = _SOURCE.kernels(*wanted)
    share(pack, bits.size, image, bits, packed, sweeps[0].outside)
    for number, sweep in enumerate(sweeps, 1):
        if number > 1:
            share(extend, rows * (2 * margin + 1), bits, packed, sweep.outside)
        target = spare if number < len(sweeps) else None
        share(kernel, rows * words, bits, target, out, lattice, packed, sweep.runs.gpu, *sweep[1:])
        bits, spare = spare, bits
    return out


@functools.lru_cache(maxsize=64)
def _plan(
    shape: tuple[int, ...], passes: tuple[Pass, ...]
) -> tuple[list[_Sweep], int, np.ndarray, np.ndarray]:
    reach = max(one.footprint.shape[-1] // 2 for one in passes)
    margin = reach // WORD_BITS + 2  # a run reads three words
    pitch = ceil_div(shape[-1], WORD_BITS) + 2 * margin
    sweeps = {one: _sweep(one, reach) for one in set(passes)}
    packed = struct(math.prod(shape[:-1]), shape[-1], margin, pitch)
    return [sweeps[one] for one in passes], margin, coordinates(shape[:-1]), packed


def _sweep(one: Pass, reach: int) -> _Sweep:
    runs = [(*row, start, length) for row, start, length in one.footprint.as_rows().runs(WORD_BITS)]
    outside = struct(border(one.mode), np.uint32(_ALL_BITS * bool(one.cval)), np.int32(reach))
    return _Sweep(Table(runs), np.int32(len(runs)), outside, np.uint32(_ALL_BITS * one.minimum))
