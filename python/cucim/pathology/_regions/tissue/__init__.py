"""Telling tissue from glass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.devices import Device
from cucim._slides.exchange import to_numpy
from cucim._warnings import warn
from cucim.clara._image import CuImage, reader_of
from cucim.pathology._regions.slides import SlideLike, as_rgb_slide, thumbnail_sides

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
    return find_tissue(overview(as_rgb_slide(slide), size, device), keep_pen)


def thumbnail_of(
    slide: CuImage, size: int = 1024, device: Device | str = "cpu", past_damage: bool = False
) -> NDArray[Any]:
    """With `past_damage`, what cannot be read has the colour of tissue."""
    try:
        return np.from_dlpack(slide.thumbnail(size, device), device="cpu")
    except RuntimeError:
        if not past_damage:
            raise
        return _thumbnail_past_damage(slide, size)


def overview(
    slide: CuImage, size: int = 1024, device: Device | str = "cpu", past_damage: bool = False
) -> NDArray[Any]:
    """The thumbnail of a bright-field slide, in RGB."""
    thumbnail = thumbnail_of(slide, size, device, past_damage)[..., :3]
    sample = thumbnail[::4, ::4]
    is_dark, is_glass = (
        sample.max(axis=-1) <= _BRIGHTEST_BLACK,
        sample.min(axis=-1) >= _DARKEST_GLASS,
    )
    if is_dark.mean() > _DARK_SHARE_OF_FLUORESCENCE and is_glass.mean() < _LEAST_SHARE_OF_GLASS:
        warn(
            f"{slide.path} is dark and shows no glass, so it seems to be fluorescence, "
            "but it is taken as a bright-field slide; give it a mask of its own"
        )
    return thumbnail


def _thumbnail_past_damage(slide: CuImage, size: int) -> NDArray[Any]:
    width, height = sides = thumbnail_sides(slide, size)
    scale = tuple(slide.size("XY") / sides)
    view = reader_of(slide).view_at_scale(scale, None)
    corners = np.mgrid[:height:_PIECE, :width:_PIECE].reshape(2, -1)[::-1].T
    batch = view.reader(corners * scale, (_PIECE, _PIECE), len(corners)).next_with_failures()
    assert batch
    pieces = to_numpy(batch[0])
    pieces[list(batch[2])] = np.resize(_DAMAGE, pieces.shape[-1]).astype(pieces.dtype)
    rows = pieces.reshape(-(-height // _PIECE), -1, *pieces.shape[1:]).swapaxes(1, 2)
    return rows.reshape(len(rows) * _PIECE, -1, pieces.shape[-1])[:height, :width]
