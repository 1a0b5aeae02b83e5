"""Telling tissue from glass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cucim._slides.devices import Device
from cucim._slides.exchange import to_numpy
from cucim._warnings import warn
from cucim.clara._image import CuImage, reader_of

from ._slides import SlideLike, as_rgb_slide, thumbnail_sides

# The thresholds are fixed, because one that adapts, such as Otsu's, finds tissue on a blank slide
# and loses pale tissue beside dark tissue. They are shares of the light that passes the glass.
_LEAST_TINT = 0.03
_LEAST_SHADE = 0.12

# In 8-bit values.
_BRIGHTEST_BLACK, _DARKEST_GLASS, _MOST_TINT_OF_GREY = 48, 190, 16

_DARK_SHARE_OF_FLUORESCENCE, _LEAST_SHARE_OF_GLASS = 0.3, 0.005

_LARGEST_SPECK = 23  # in the mask's pixels

# A damaged tile spoils only the squares of an overview that it touches.
_PIECE, _DAMAGE = 16, (255, 0, 255)


def tissue_mask(
    slide: SlideLike, size: int = 1024, *, device: Device | str = "cpu"
) -> NDArray[np.bool_]:
    """Where a bright-field slide has tissue, as a NumPy mask of the shape of its thumbnail.

    Tissue is what is tinted or darker than the slide's own glass; black borders and specks are
    not. `size` is the mask's longer side at most, and `device` decodes the thumbnail.
    """
    return find_tissue(overview(as_rgb_slide(slide), size, device))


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


def find_tissue(thumbnail: NDArray[np.uint8]) -> NDArray[np.bool_]:
    planes = np.ascontiguousarray(np.moveaxis(thumbnail, -1, 0))
    brightest, darkest = planes.max(axis=0), planes.min(axis=0)
    is_grey = brightest - darkest <= _MOST_TINT_OF_GREY
    glass = _glass_colour(planes[:, is_grey & (darkest >= _DARKEST_GLASS)])

    light = ndimage.uniform_filter(planes / glass[:, None, None], (1, 3, 3))
    least = light.min(axis=0)
    is_tissue = (light.max(axis=0) - least > _LEAST_TINT) | (least < 1 - _LEAST_SHADE)

    # A border fades into the glass over a few pixels. Small black spots may be pigment.
    border = _without_specks(is_grey & (brightest <= _BRIGHTEST_BLACK))
    is_tissue &= ~ndimage.maximum_filter(border, 7)
    return ~_without_specks(~_without_specks(is_tissue))


def _glass_colour(candidates: NDArray[np.uint8]) -> NDArray[np.float32]:
    if not candidates.size:
        return np.full(3, 255, np.float32)
    brightness = candidates.sum(axis=0)
    brighter = candidates[:, brightness >= np.percentile(brightness, 80)]
    return np.median(brighter, axis=1).astype(np.float32)


def _without_specks(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    pieces, _ = ndimage.label(mask)
    return mask & (np.bincount(pieces.ravel()) > min(_LARGEST_SPECK, mask.size - 1))[pieces]
