"""The numbers that describe one slide."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cucim._slides.reader import SlideReader
from cucim.pathology._regions.focus import Focus
from cucim.pathology._regions.tissue.finding import Tissue
from cucim.pathology._regions.tissue.lighting import USUAL_GLASS

_SMALLEST_PIECE = 0.01  # in square millimetres; or without a pixel size,
_FEWEST_PIXELS = 25  # in pixels of the overview
_DARKEST_GLASS, _MOST_SAMPLES = 150, 100_000


class Measures(NamedTuple):
    """What cannot be known is None. Shares are of the tissue."""

    mpp: float | None
    tissue_mm2: float | None
    pieces: int
    pen_share: float | None
    stain_colour: str | None
    stain_strength: float | None
    blur_um: float | None
    blurred_share: float | None
    damaged_tiles: int
    damaged_overview: bool


def measures_of(slide: SlideReader, tissue: Tissue, focus: Focus, max_blur: float) -> Measures:
    present, sides = tissue.present, slide.described.pixel_size
    pixel_area = sides and math.prod(sides) * focus.extent.prod() / present.size / 1e6
    sizes = np.bincount(ndimage.label(present, np.ones((3, 3)))[0].ravel())[1:]
    smallest = _SMALLEST_PIECE / pixel_area if pixel_area else _FEWEST_PIXELS
    blur = focus.spanning(present.shape)[present]
    known = blur[np.isfinite(blur)]
    is_bright_field = tissue.picture is not None
    return Measures(
        sides and _rounded(math.sqrt(math.prod(sides))),
        pixel_area and _rounded(pixel_area * present.sum()),
        int((sizes >= min(smallest, present.size / 10)).sum()),
        _rounded(tissue.ink[present].mean()) if present.any() and is_bright_field else None,
        *_stain(tissue),
        _rounded(np.median(known)) if known.size else None,
        _rounded((known > max_blur).sum() / blur.size) if known.size else None,
        len(focus.damaged),
        bool(tissue.overview.is_damaged.any()),
    )


def _stain(tissue: Tissue) -> tuple[str | None, float | None]:
    """The tissue's mean colour on white glass, and its mean optical density."""
    is_clear = ~(tissue.ink | tissue.overview.is_damaged)
    if tissue.picture is None or not (tissue.present & is_clear).any():
        return None, None
    stained, bare = (
        _sample(tissue.picture, is_clear & it) for it in (tissue.present, ~tissue.present)
    )
    is_glass, is_fill = bare.min(-1) >= _DARKEST_GLASS, bare.min(-1) == 255
    bare = bare[is_glass & ~is_fill] if (is_glass & ~is_fill).any() else bare[is_glass]
    glass = np.median(bare, axis=0) if len(bare) else USUAL_GLASS
    density = np.log10(glass / stained.clip(1)).mean(0).clip(0)
    colour = np.rint(255 * 10**-density).astype(np.uint8)
    return f"#{colour.tobytes().hex()}", _rounded(density.mean())


def _sample(picture: NDArray[np.uint8], where: NDArray[np.bool_]) -> NDArray[np.uint8]:
    rows, columns = np.nonzero(where)
    step = len(rows) // _MOST_SAMPLES + 1
    return picture[rows[::step], columns[::step]]


def _rounded(value: Any) -> float:
    return float(f"{value:.4g}")
