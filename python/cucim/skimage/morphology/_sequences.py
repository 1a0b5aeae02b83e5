"""Reads a `footprint` argument: nothing, an array, or a sequence of (array, repeats) pairs."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from cucim._gpu.lattice import Footprint, neighbours


def footprints_in_turn(footprint: Any, ndim: int) -> list[Footprint]:
    """The footprints to apply, each as often as it is repeated, centred on `shape // 2`."""
    if footprint is None:
        return [neighbours(ndim, 1)]
    pairs = [(footprint, 1)] if hasattr(footprint, "shape") else footprint
    if not isinstance(pairs, Sequence) or not all(map(_is_pair, pairs)):
        raise ValueError("a footprint is an array, or a sequence of (array, repeats) pairs")
    found = [one for array, repeats in pairs for one in [Footprint.of(array)] * repeats]
    if not found:
        raise ValueError("the sequence of footprints is empty")
    if any(one.ndim != ndim for one in found):
        raise RuntimeError(f"the footprint must have {ndim} axes, as the image has")
    return found


def _is_pair(item: Any) -> bool:
    if not isinstance(item, Sequence) or len(item) != 2:
        return False
    return hasattr(item[0], "shape") and isinstance(item[1], Integral)
