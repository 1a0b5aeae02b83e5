"""No description says where LEFT joints put overlapping tiles, so the pixels must confirm it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.exchange import to_numpy
from cucim._slides.formats.pieces import Pairs
from cucim._slides.formats.ventana.joints import Area
from cucim._slides.stores.sampling import spread

_MOST_JOINTS_TRIED, _WINDOW = 48, 256
_LEAST_CONTRAST = 3  # a standard deviation, in grey levels
_LEAST_LIKENESS, _LEAST_SHARE_CONFIRMED, _NEAR = 0.9, 0.9, 3


def _grey(level: _native.Level, corner: Any, size: Any) -> NDArray[np.float64]:
    width, height = map(int, size)
    pixels = _native.Reader(level, np.array([corner], np.int64), (width, height), None).next()
    assert pixels
    grey: NDArray[np.float64] = to_numpy(pixels)[0].mean(axis=-1)
    return grey


def _likeness(one: NDArray[Any], other: NDArray[Any]) -> float:
    one, other = one - one.mean(), other - other.mean()
    return float((one * other).sum() / (np.sqrt((one**2).sum() * (other**2).sum()) or 1))


def _is_confirmed(stored: _native.Level, cell: Pairs, before: Pairs, step: Pairs) -> bool | None:
    """Whether the tile lies `step` from its neighbour `before`. None if they show only glass."""
    tile = np.array(stored.tile_size)

    def shared(step: Pairs) -> list[NDArray[Any]]:
        if (size := tile - np.abs(step)).min() < 1:
            return [np.zeros(1)] * 2
        return [
            _grey(stored, it * tile + (way * step).clip(0), size)
            for it, way in ((before, 1), (cell, -1))
        ]

    one, other = shared(step)
    if min(one.std(), other.std()) < _LEAST_CONTRAST:
        return None
    rivals = (_likeness(*shared(step + way * _NEAR * (cell - before))) for way in (-1, 1))
    return _likeness(one, other) > max(_LEAST_LIKENESS, *rivals)


def confirmed_places(stored: _native.Level, areas: list[Area], places: list[Pairs]) -> list[Pairs]:
    """Those of some tiles that show tissue. Raises ValueError unless their overlaps match."""
    joints = [
        (area, own, np.array(it.cell), np.eye(2, dtype=int)[it.axis])
        for area, own in zip(areas, places, strict=True)
        for it in area.joints
        if it.overlap
    ]
    verdicts = []
    for area, own, cell, back in spread(joints, _MOST_JOINTS_TRIED):
        place, first = own[cell[1], cell[0]], area.first_cell
        step = (place - own[cell[1] - back[1], cell[0] - back[0]]).astype(int)
        if (verdict := _is_confirmed(stored, first + cell, first + cell - back, step)) is not None:
            verdicts.append((verdict, place))
    confirmed = [place for verdict, place in verdicts if verdict]
    if not verdicts:
        raise ValueError(
            "its tiles overlap at LEFT joints, and show too little there to check that"
        )
    if len(confirmed) < _LEAST_SHARE_CONFIRMED * len(verdicts):
        raise ValueError(
            f"its tiles overlap at LEFT joints, and at {len(verdicts) - len(confirmed)} of "
            f"{len(verdicts)} that were tried, the overlapping pixels do not match"
        )
    return confirmed


def likeness_of_levels(larger: _native.Level, smaller: _native.Level, places: list[Pairs]) -> float:
    """How well `smaller` shows `larger` at half its size, at the outermost `places`; or 0."""
    found = []
    for place in (max(places, key=lambda it: it[axis]) for axis in (0, 1)):
        size = np.minimum(_WINDOW, np.array(larger.size) // 2).clip(1)
        corner = np.minimum(place // 2, np.array(larger.size) // 2 - size).clip(0)
        halved = _grey(larger, 2 * corner, 2 * size).reshape(size[1], 2, size[0], 2).mean((1, 3))
        found.append(_likeness(halved, _grey(smaller, corner, size)))
    return min(found) if min(found) > _LEAST_LIKENESS else 0
