"""Whether a level is a reduction of level 0, and by how much."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cucim._native import Level
from cucim._slides.description import Size
from cucim._slides.slide import Slide
from cucim._warnings import warn

_MOST_SIZES_SHOWN = 4
_ROUNDING = 1.5  # in a level's pixels
_ROUNDED_SPACING, _LIKE_SHAPE = 0.003, 0.01  # as shares


class Tiled(NamedTuple):
    size: Size
    tile: Size


class NoReduction(ValueError):
    pass


def downsample_of(level: Tiled, base: Tiled, stated: float | None) -> float | None:
    """None where the ratio of the sizes is right; otherwise the factor that padding hides.

    `stated` is what the file's pixel sizes give. Many writers repeat level 0's, which says nothing.
    """
    (width, height), (full_width, full_height) = level.size, base.size
    stated = stated if stated and stated > 1 + _LIKE_SHAPE else None
    if (
        stated
        and max(abs(width - full_width / stated), abs(height - full_height / stated)) <= _ROUNDING
    ):
        return None
    size, tile, whole = np.array(level.size), np.array(level.tile), np.array(base.size, float)
    if stated:
        is_whole = math.isclose(stated, round(stated), rel_tol=_ROUNDED_SPACING)
        factor = round(stated) if is_whole else stated
        padding = size - whole / factor
        if (abs(padding) <= _ROUNDING + (0 if is_whole else _ROUNDED_SPACING * size)).all():
            return None
        least = -np.array(base.tile) / factor - _ROUNDING  # level 0 may be the padded one
        if ((least <= padding) & (padding <= tile + _ROUNDING)).all():
            return float(factor)
    if abs(width * full_height - height * full_width) <= _ROUNDING * (full_width + full_height):
        return None
    # With nothing stated, only a single halving that explains the padding will do.
    halvings = [2.0**n for n in range(1, 32) if (np.ceil(whole / 2**n / tile) * tile == size).all()]
    if len(halvings) == 1:
        return halvings[0]
    if math.isclose(*(whole / size), rel_tol=_LIKE_SHAPE):
        return None
    raise NoReduction


def with_true_scales(slide: Slide, stated: Sequence[float | None], name: str) -> Slide:
    """The slide with only those levels that are reductions, and their downsamples."""
    base, *others = (Tiled(it.size, it.decoded_size) for it in slide.levels)
    factors: dict[int, float | None] = {0: None}
    strangers = []
    for number, level in enumerate(others, 1):
        try:
            if _kind(slide.levels[number]) != _kind(slide.levels[0]):
                raise NoReduction
            factors[number] = downsample_of(
                level, base, stated[number] if number < len(stated) else None
            )
        except NoReduction:
            strangers.append("{} x {}".format(*level.size))
    if strangers:
        sizes = ", ".join(strangers[:_MOST_SIZES_SHOWN])
        warn(
            f"{name}: {len(strangers)} image(s) are no reduction of level 0, "
            f"and are left out: {sizes}"
        )

    def kept(levels: Sequence[Level]) -> list[Level]:
        return [level for number, level in enumerate(levels) if number in factors]

    stack = slide.stack
    if stack and len(factors) < len(slide.levels):
        levels_at = stack.levels_at
        stack = replace(stack, levels_at=lambda z, t: kept(levels_at(z, t)))
    return replace(slide, levels=kept(slide.levels), stack=stack, downsamples=[*factors.values()])


def _kind(level: Level) -> tuple[int, str]:
    return level.stored_channel_count, level.typestr
