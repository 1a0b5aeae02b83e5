"""Telling tissue from glass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.devices import Device, gpu_ordinal
from cucim._slides.exchange import to_numpy
from cucim._slides.reader import SlideReader
from cucim._slides.thumbnails import read_thumbnail
from cucim._warnings import warn
from cucim.pathology._door import SlideLike, as_slide
from cucim.pathology._regions.slides import as_rgb_slide, extent_of, thumbnail_sides

from .colours import find_tissue

_BRIGHTEST_BLACK, _DARKEST_GLASS = 48, 190
_DARK_SHARE_OF_FLUORESCENCE, _LEAST_SHARE_OF_GLASS = 0.3, 0.005

# A damaged tile spoils only the squares of an overview that it touches.
_PIECE, _DAMAGE = 16, (255, 0, 255)


def tissue_mask(
    slide: SlideLike, size: int = 1024, *, device: Device | str = "cpu", keep_pen: bool = False
) -> NDArray[np.bool_]:
    """Where a bright-field slide has tissue, as a NumPy mask of the shape of its thumbnail.

    Tissue is what is tinted or darker than the slide's own glass. Unscanned fill, coverslip edges,
    specks and pen marks are left out.

    Parameters
    ----------
    size
        The longer side of the mask, at most.
    device
        Where the thumbnail is decoded.
    keep_pen
        Whether green, blue and black pen marks count as tissue.

    Examples
    --------
    >>> share_of_tissue = tissue_mask("slide.svs").mean()
    """
    return tissue_of(as_slide(slide), gpu_ordinal(device), keep_pen, False, size)


def tissue_of(
    slide: SlideReader, gpu: int | None, keep_pen: bool, past_damage: bool, size: int = 1024
) -> NDArray[np.bool_]:
    return find_tissue(_overview(as_rgb_slide(slide), size, gpu, past_damage), keep_pen)


def thumbnail_of(slide: SlideReader, size: int, gpu: int | None, past_damage: bool) -> NDArray[Any]:
    """With `past_damage`, what cannot be read has the colour of tissue."""
    try:
        return to_numpy(read_thumbnail(slide, (size, size), gpu))[0]
    except RuntimeError:
        if not past_damage:
            raise
        return _thumbnail_past_damage(slide, size)


def _overview(slide: SlideReader, size: int, gpu: int | None, past_damage: bool) -> NDArray[Any]:
    """The thumbnail of a bright-field slide, in RGB."""
    thumbnail = thumbnail_of(slide, size, gpu, past_damage)[..., :3]
    sample = thumbnail[::4, ::4]
    is_dark, is_glass = (
        sample.max(axis=-1) <= _BRIGHTEST_BLACK,
        sample.min(axis=-1) >= _DARKEST_GLASS,
    )
    if is_dark.mean() > _DARK_SHARE_OF_FLUORESCENCE and is_glass.mean() < _LEAST_SHARE_OF_GLASS:
        warn(
            f"{slide.described.path} is dark and shows no glass, so it seems to be fluorescence, "
            "but it is taken as a bright-field slide; give it a mask of its own"
        )
    return thumbnail


def _thumbnail_past_damage(slide: SlideReader, size: int) -> NDArray[Any]:
    width, height = sides = thumbnail_sides(extent_of(slide), size)
    scale = tuple(extent_of(slide) / sides)
    view = slide.view_at_scale(scale, None)
    corners = np.mgrid[:height:_PIECE, :width:_PIECE].reshape(2, -1)[::-1].T
    batch = view.reader(corners * scale, (_PIECE, _PIECE), len(corners)).next_with_failures()
    assert batch
    pieces = to_numpy(batch[0])
    pieces[list(batch[2])] = np.resize(_DAMAGE, pieces.shape[-1]).astype(pieces.dtype)
    rows = pieces.reshape(-(-height // _PIECE), -1, *pieces.shape[1:]).swapaxes(1, 2)
    return rows.reshape(len(rows) * _PIECE, -1, pieces.shape[-1])[:height, :width]
