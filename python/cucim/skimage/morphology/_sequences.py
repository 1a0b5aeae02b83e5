"""Reads a `footprint` argument: nothing, an array, or a sequence of (array, repeats) pairs."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from cucim._gpu.lattice import Footprint, neighbours


def footprints_in_turn(footprint: Any, ndim: int) -> tuple[Footprint, ...]:
    """The footprints to apply, each as often as it is repeated, centred on `shape // 2`."""
    if footprint is None:
        return (neighbours(ndim, 1),)
    if hasattr(footprint, "shape"):
        found = [Footprint.of(footprint)]
    elif isinstance(footprint, Sequence) and all(map(_is_pair, footprint)):
        found = [one for array, repeats in footprint for one in [Footprint.of(array)] * repeats]
    else:
        raise ValueError("a footprint is an array, or a sequence of (array, repeats) pairs")
    if not found:
        raise ValueError("the sequence of footprints is empty")
    if any(one.ndim != ndim for one in found):
        raise RuntimeError(f"the footprint must have {ndim} axes, as the image has")
    return tuple(found)


def _is_pair(item: Any) -> bool:
    if not isinstance(item, Sequence) or len(item) != 2:
        return False
    return hasattr(item[0], "shape") and isinstance(item[1], Integral)
