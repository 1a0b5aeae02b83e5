"""The small picture of a slide that is judged, and what kind of picture it is."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._native import FetchError
from cucim._slides.exchange import to_numpy
from cucim._slides.reader import SlideReader
from cucim._slides.thumbnails import read_thumbnail
from cucim.pathology._regions.slides import extent_of, thumbnail_sides

Mask = NDArray[np.bool_]

_PIXEL_MICRONS = 20
_LARGEST_BELIEVED_MICRONS = 100  # more is a printer's resolution, or a placeholder
_FIELD_MICRONS, _FIELD_SIDE = 1000, 512
_UNMEASURED_SIDE, _LARGEST_SIDE = 1024, 4096
# A damaged tile spoils only the squares of an overview that it touches.
_PIECE, _DAMAGE = 16, (255, 0, 255)


class Overview(NamedTuple):
    pixels: NDArray[Any]
    is_damaged: Mask
    microns: float | None  # in a pixel


def read_overview(slide: SlideReader, gpu: int | None, past_damage: bool) -> Overview:
    """At one pixel size, so that a biopsy and a whole section are judged alike.

    A single field of view would be a few pixels at that size, and is shown larger.
    """
    described = slide.described
    side, length = _UNMEASURED_SIDE, None
    if described.pixel_size and max(described.pixel_size) <= _LARGEST_BELIEVED_MICRONS:
        length = max(np.multiply(described.level_sizes[0], described.pixel_size))
        side = min(round(length / _PIXEL_MICRONS), _LARGEST_SIDE)
        if length < _FIELD_MICRONS:
            longest = max(described.level_sizes[0])
            side = longest // max(1, longest // _FIELD_SIDE)
    pixels, is_damaged = _read(slide, side, gpu, past_damage)
    return Overview(pixels, is_damaged, length and length / max(is_damaged.shape))


def thumbnail_of(
    slide: SlideReader, size: int = 1024, gpu: int | None = None, past_damage: bool = False
) -> NDArray[Any]:
    """With `past_damage`, what cannot be read is magenta."""
    pixels, is_damaged = _read(slide, size, gpu, past_damage)
    if is_damaged.any():
        pixels[is_damaged] = np.resize(_DAMAGE, pixels.shape[-1]).astype(pixels.dtype)
    return pixels


def _read(
    slide: SlideReader, side: int, gpu: int | None, past_damage: bool
) -> tuple[NDArray[Any], Mask]:
    try:
        pixels = to_numpy(read_thumbnail(slide, (side, side), gpu))[0]
    except FetchError:
        raise
    except RuntimeError:
        if not past_damage:
            raise
        return _read_in_pieces(slide, side)
    return pixels, np.zeros(pixels.shape[:2], bool)


def _read_in_pieces(slide: SlideReader, side: int) -> tuple[NDArray[Any], Mask]:
    width, height = size = thumbnail_sides(extent_of(slide), side)
    across, down = extent_of(slide) / size
    corners = np.mgrid[:height:_PIECE, :width:_PIECE].reshape(2, -1)[::-1].T
    view = slide.view_at_scale((across, down), None)
    reader = view.reader(corners * (across, down), (_PIECE, _PIECE), len(corners))
    batch = reader.next_with_failures()
    assert batch
    pieces = to_numpy(batch[0])
    is_damaged = np.zeros((*pieces.shape[:3], 1), bool)
    is_damaged[list(batch[2])] = True

    def joined(squares: NDArray[Any]) -> NDArray[Any]:
        rows = squares.reshape(-(-height // _PIECE), -1, *squares.shape[1:]).swapaxes(1, 2)
        return rows.reshape(len(rows) * _PIECE, -1, squares.shape[-1])[:height, :width]

    return joined(pieces), joined(is_damaged)[..., 0]
