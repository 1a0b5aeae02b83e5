"""From a slide to its tissue."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cucim._slides.reader import SlideReader

from .closer_look import shows_cells
from .fluorescence import glowing_tissue
from .lighting import as_bright_field
from .network import tissue_and_ink
from .overview import Mask, Overview, read_overview

Odds = NDArray[np.float32]

_IN_DOUBT_KEEP, _SURE = -0.5, 2.5  # in log odds
_SHARE_ON_GLASS = 0.25
_OPAQUE = 40  # nothing shows through ink that is this dark
_SHORTEST_STROKE = 100  # in pixels, so 2 mm


class Tissue(NamedTuple):
    """Masks of the shape of the overview, which spans the slide."""

    overview: Overview
    picture: NDArray[np.uint8] | None  # the overview as RGB, if it is in bright field
    present: Mask  # under ink too
    ink: Mask
    visible: Mask

    def mask(self, keep_pen: bool = False) -> Mask:
        return self.present | ndimage.maximum_filter(self.ink, 5) if keep_pen else self.visible


def find_tissue(slide: SlideReader, gpu: int | None, past_damage: bool = False) -> Tissue:
    """With `past_damage`, what cannot be read counts as tissue."""
    overview = pixels, is_damaged, microns = read_overview(slide, gpu, past_damage)
    picture = as_bright_field(pixels, slide.described)
    if picture is None:
        present = glowing_tissue(pixels, microns) | is_damaged
        return Tissue(overview, None, present, np.zeros_like(present), present)
    odds, ink_odds = np.moveaxis(tissue_and_ink(picture), -1, 0)
    is_stray, is_hidden = _under_strokes(picture, odds, ink_odds)
    present = (odds > _IN_DOUBT_KEEP) & ~is_stray | is_damaged
    ink, visible = (ink_odds > 0) & ~is_damaged, present & ~is_hidden | is_damaged
    if pixels.dtype == np.uint8:
        doubtful = _without_rims(((odds > -_SURE) | ink) & ~visible)
        visible |= shows_cells(slide, doubtful, microns, gpu)
    return Tissue(overview, picture, present | visible, ink, visible)


def _under_strokes(picture: NDArray[np.uint8], odds: Odds, ink_odds: Odds) -> tuple[Mask, Mask]:
    """Where a mark that also lies on glass shows no sure tissue, and where a long one is opaque.

    Bone, blood and clumps of cells can look like ink, but are neither.
    """
    is_stray, is_hidden = np.zeros((2, *odds.shape), bool)
    if (is_marked := ink_odds > -_SURE / 2).any():
        labels, _ = ndimage.label(is_marked)
        marks, odds = labels[is_marked] - 1, odds[is_marked]
        share_on_glass = np.bincount(marks, odds < -_SURE) / np.bincount(marks)
        is_stray[is_marked] = (share_on_glass > _SHARE_ON_GLASS)[marks] & (odds < _SURE)
        lengths = [max(it.stop - it.start for it in box) for box in ndimage.find_objects(labels)]
        is_opaque = (picture[is_marked].max(-1) < _OPAQUE) & (ink_odds[is_marked] > 0)
        is_hidden[is_marked] = (np.array(lengths) >= _SHORTEST_STROKE)[marks] & is_opaque
    return is_stray, is_hidden


def _without_rims(doubtful: Mask) -> Mask:
    """The odds pass through doubt at every edge of the tissue."""
    return np.asarray(ndimage.maximum_filter(ndimage.minimum_filter(doubtful, 3), 3))
