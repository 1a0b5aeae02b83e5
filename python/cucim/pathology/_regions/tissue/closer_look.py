"""Where the overview is in doubt, a finer level decides: ink and film have no cells."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cucim._slides.exchange import to_numpy
from cucim._slides.reader import SlideReader

from .overview import Mask

_MICRONS, _COARSEST_MICRONS = 2, 4  # in a pixel that shows cells
_SQUARE, _SQUARES = 8, 6  # a look is so many squares wide, each of about one cell
_MOST_LOOKS = 160
_LEAST_DETAIL = 1.5  # in grey levels; more than a camera's noise or a codec's


def shows_cells(slide: SlideReader, doubtful: Mask, microns: float | None, gpu: int | None) -> Mask:
    """The part of `doubtful` where there are cells. One look speaks for each block of it.

    `microns` is the size of its pixels. Where they show cells already, there is no closer look.
    """
    found = np.zeros_like(doubtful)
    sides = slide.described.pixel_size
    if not (sides and microns and max(sides) <= _COARSEST_MICRONS < microns and doubtful.any()):
        return found
    depth = ndimage.uniform_filter(doubtful * np.uint8(255), 5)
    rows, columns = np.nonzero(doubtful)
    deepest_first = np.argsort(~depth[rows, columns], kind="stable")
    rows, columns = rows[deepest_first], columns[deepest_first]
    for side in (8 << n for n in itertools.count()):
        blocks = rows // side * doubtful.shape[1] + columns // side
        _, firsts, block_of = np.unique(blocks, return_index=True, return_inverse=True)
        if len(firsts) <= _MOST_LOOKS:
            break
    spots = np.column_stack([columns[firsts], rows[firsts]]) + 0.5
    looks = _read_looks(slide, spots / doubtful.shape[::-1], sides, gpu)
    found[rows, columns] = _are_detailed(looks)[block_of]
    return found


def _read_looks(
    slide: SlideReader, spots: NDArray[np.float64], sides: tuple[float, float], gpu: int | None
) -> NDArray[np.float32]:
    across, down = scale = np.maximum(1, _MICRONS / np.array(sides))
    side, extent = _SQUARE * _SQUARES, np.array(slide.described.level_sizes[0])
    corners = np.minimum(spots * extent - scale * side / 2, extent - scale * side).clip(0)
    view = slide.view_at_scale((across, down), gpu)
    batch = view.reader(corners.astype(np.int64), (side, side), len(spots)).next_with_failures()
    assert batch
    looks = to_numpy(batch[0])[..., :3].astype(np.float32)
    looks[list(batch[2])] = 0
    return looks


def _are_detailed(looks: NDArray[np.float32]) -> Mask:
    """In most of their squares, since an edge or a speck has detail in a few."""
    fine, coarse = (ndimage.gaussian_filter(looks, it, axes=(1, 2)) for it in (0.8, 2))
    squares = np.square(fine - coarse).reshape(len(looks), _SQUARES, _SQUARE, _SQUARES, _SQUARE, -1)
    is_detailed = squares.mean((2, 4)).max(-1) > _LEAST_DETAIL**2
    return np.asarray(is_detailed.mean((1, 2)) > 0.5)
