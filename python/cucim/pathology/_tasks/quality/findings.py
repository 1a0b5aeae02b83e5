"""What is worth a look: faults of a slide, and how it stands out from its cohort."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .measures import Measures

_MOST_BLURRED, _MOST_UNDER_PEN = 0.1, 0.05
_FEWEST_SLIDES, _FARTHEST = 8, 3.5  # in the cohort's robust standard deviations
_DEVIATIONS_IN_MAD = 1.4826


class Finding(NamedTuple):
    text: str
    weight: float  # a fault's is 1 or more, and an oddity's less


class _Trait(NamedTuple):
    below: str
    above: str
    of: Callable[[Measures], Any]  # a number, several, or None
    least_spread: float  # so that in a uniform cohort a trifle does not stand out


def _hue(measures: Measures) -> Any:
    if not measures.stain_colour or not measures.stain_strength:
        return None
    colour = np.frombuffer(bytes.fromhex(measures.stain_colour[1:]), np.uint8)
    density = np.log(256 / (colour + 0.5))
    return density / np.linalg.norm(density)


def _log(value: float | None) -> float | None:
    return np.log(value) if value else None


_TRAITS = (
    _Trait("pale stain", "dark stain", lambda it: _log(it.stain_strength), 0.1),
    _Trait("unusual colour", "unusual colour", _hue, 0.03),
    _Trait("little tissue", "much tissue", lambda it: _log(it.tissue_mm2), 0.3),
    _Trait("", "softer than the others", lambda it: it.blur_um, 0.15),
    _Trait("finer pixels", "coarser pixels", lambda it: _log(it.mpp), 0.1),
)


def findings_of(cohort: Sequence[Measures]) -> list[list[Finding]]:
    found = [list(_faults(it)) for it in cohort]
    for trait in _TRAITS:
        values = {n: value for n, it in enumerate(cohort) if (value := trait.of(it)) is not None}
        if len(values) < _FEWEST_SLIDES:
            continue
        table = np.reshape(list(values.values()), (len(values), -1))
        offsets = table - np.median(table, axis=0)
        distances = np.linalg.norm(offsets, axis=1)
        distances /= max(_DEVIATIONS_IN_MAD * np.median(distances), trait.least_spread)
        for number, distance, offset in zip(values, distances, offsets[:, 0], strict=True):
            if distance > _FARTHEST and (text := trait.above if offset > 0 else trait.below):
                found[number].append(Finding(text, float(1 - _FARTHEST / distance / 2)))
    return found


def _faults(it: Measures) -> Iterator[Finding]:
    if it.damaged_tiles or it.damaged_overview:
        yield Finding("damaged", 4)
    if not it.pieces:
        yield Finding("no tissue", 4)
    if it.blurred_share and it.blurred_share > _MOST_BLURRED:
        yield Finding("blurred", 2 + it.blurred_share)
    if it.pen_share and it.pen_share > _MOST_UNDER_PEN:
        yield Finding("pen on tissue", 1 + it.pen_share)
    if it.mpp is None:
        yield Finding("no pixel size", 1)
    elif it.pieces and it.blur_um is None:
        yield Finding("focus not measured", 1)
