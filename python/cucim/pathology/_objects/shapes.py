"""The region properties that need an object in one piece, such as its convex hull.

An object may come from many tiles, so it is painted again from its outline. Objects of like size
are painted one below the other, and `regionprops_table` measures them all at once.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cucim._gpu.arrays import to_host
from cucim.skimage import measure

from .painting import Sides, summed

Shapes = dict[str, NDArray[np.float64]]

POWERS_OF_LENGTH = {
    "area_convex": 2,
    "area_filled": 2,
    "euler_number": 0,
    "feret_diameter_max": 1,
    "moments_hu": 0,
    "perimeter": 1,
    "perimeter_crofton": 1,
    "solidity": 0,
}

_PIXELS_AT_ONCE, _LARGEST_BOX = 2**24, 2**28
_SIDE_OF_SMALL_OBJECTS = 32


def blank_shapes(names: Sequence[str], count: int) -> Shapes:
    """The columns that these properties give, with room for so many objects."""
    of_a_square = measure.regionprops_table(np.ones((2, 2), np.int32), properties=names)
    return {title: np.zeros(count) for title in of_a_square}


def measure_shapes(outlines: pa.Array, names: Sequence[str], pixel_side: float, xp: Any) -> Shapes:
    """Of traced outlines, on the device of the array module `xp`."""
    columns = blank_shapes(names, len(outlines))
    for members, steps in _sheets(outlines):
        masks = summed(xp.asarray(steps)).reshape(len(members), -1)
        labels = masks * xp.arange(1, len(members) + 1, dtype=np.int32)[:, None]
        table = measure.regionprops_table(labels.reshape(steps.shape), properties=names)
        for title, values in table.items():
            power = POWERS_OF_LENGTH[title.partition("-")[0]]
            columns[title][members] = to_host(values) * pixel_side**power
    return columns


def _sheets(outlines: pa.Array) -> Iterator[tuple[NDArray[Any], NDArray[np.int8]]]:
    """The places of some objects, and their marks in as many cells of equal height."""
    if not len(outlines):
        return
    owner, x, y = Sides.of(outlines)
    firsts = np.searchsorted(owner, np.arange(len(outlines)))
    x -= np.minimum.reduceat(x, firsts)[owner]
    y -= np.minimum.reduceat(y.min(axis=0), firsts)[owner]
    boxes = np.maximum.reduceat(np.stack([y.max(axis=0), x], axis=1), firsts)
    if (largest := boxes.prod(axis=1).max()) > _LARGEST_BOX:
        raise ValueError(
            f"the box of an object has {largest:,} pixels, and properties such as the perimeter "
            f"and the solidity are measured for up to {_LARGEST_BOX:,}"
        )
    size_class = np.log2(boxes // _SIDE_OF_SMALL_OBJECTS * 2 + 1).astype(int) @ [64, 1]
    for alike in (np.flatnonzero(size_class == it) for it in np.unique(size_class)):
        height, width = boxes[alike].max(axis=0) + 1
        count = max(_PIXELS_AT_ONCE // (height * width), 1)
        for members in np.split(alike, range(count, len(alike), count)):
            is_member = np.isin(owner, members, kind="table")
            cell = np.searchsorted(members, owner[is_member])
            steps = np.zeros((len(members) * height, width), np.int8)
            Sides(cell, x[is_member], y[:, is_member] + cell * height).mark(steps, 1)
            yield members, steps
