"""How blurred a slide's tissue is, from place to place.

Blur takes away more of the differences between near pixels than between far ones. Their ratio does
not depend on how strong the stain is, and hardly on how much detail it shows.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim._slides.description import Description
from cucim._slides.reader import SlideReader
from cucim._slides.slide import positive_number
from cucim.pathology._regions.channels import nuclear_channel
from cucim.pathology._regions.coverage import shares_covered
from cucim.pathology._regions.slides import extent_of

from .differences import SQUARE
from .scanning import scan

_PIXEL_MICRONS, _COARSEST_MICRONS, _LARGEST_BIN = 1, 2.1, 16
_SQUARES_IN_CELL, _FEWEST_SQUARES = 4, 3  # along a side; and of tissue, in all
# The ratio that real tissue has after a Gaussian blur of so many pixels.
_BLURS, _RATIOS = (0, 0.5, 1, 1.5, 2, 3, 5), (2.2, 2.8, 4.2, 5.6, 6.9, 8.6, 10.2)
_COARSER, _LEAST_COARSE_BLUR = 3, 2
_PIXELS_IN_CELL = 8  # of a mask, whose edges need not be those of the cells


class Focus(NamedTuple):
    blur: NDArray[np.float32]  # in micrometres for each cell; NaN with no tissue, or no detail
    cell: int  # its side, in level-0 pixels
    extent: NDArray[np.int64]
    damaged: NDArray[np.int64]  # tiles, as level-0 (left, top, right, bottom)

    def spanning(self, shape: Sequence[int]) -> NDArray[np.float32]:
        """The blur in a picture of the whole slide."""
        rows, columns = (
            ((np.arange(count) + 0.5) * length / count / self.cell).astype(int)
            for count, length in zip(shape, self.extent[::-1], strict=True)
        )
        return self.blur[np.ix_(rows, columns)]


def measure_focus(
    slide: SlideReader,
    thumbnail: NDArray[Any],
    tissue: NDArray[np.bool_],
    gpu: int | None,
    threads: int = 0,
    show: Callable[[int, int], None] = lambda done, total: None,
) -> Focus:
    """`tissue` spans the slide. Blur is not known without a pixel size, or with a coarse one."""
    described, extent = slide.described, extent_of(slide)
    microns = _microns_of(described)
    bin = min(max(1, round(_PIXEL_MICRONS / microns)), _LARGEST_BIN) if microns > 0 else 1
    if (channel := nuclear_channel(described)) is None:
        colours = np.nan_to_num(thumbnail[::4, ::4, : 3 if described.may_be_bright_field else None])
        channel = int(colours.std((0, 1)).argmax())
    differences, damaged = scan(slide, tissue, channel, bin, gpu, threads, show)
    shares = shares_covered(tissue, extent, SQUARE * bin)
    differences = differences[: len(shares), : shares.shape[1]]
    counts = (shares >= 0.5) & np.isfinite(differences).all(-1)
    blur = _blur_of(_cell_sums(np.where(counts[..., None], differences, 0))) * bin * microns
    blur[_cell_sums(counts) < _FEWEST_SQUARES] = np.nan
    return Focus(blur.astype(np.float32), _SQUARES_IN_CELL * SQUARE * bin, extent, damaged)


def check_max_blur(max_blur: float | None) -> None:
    if max_blur is not None and not positive_number(max_blur):
        raise ValueError(f"max_blur must be a positive number of micrometres, not {max_blur}")


def blurred_part(
    slide: SlideReader,
    thumbnail: NDArray[Any],
    tissue: NDArray[np.bool_],
    max_blur: float,
    gpu: int | None,
) -> NDArray[np.bool_]:
    """As a mask that spans the slide. What cannot be judged is not blurred."""
    if math.isnan(_microns_of(slide.described)):
        raise ValueError(
            f"measuring blur needs pixels of 2 micrometres or less, and {slide.described.path} "
            "does not say that it has them; give their size as mpp or --override-mpp"
        )
    focus = measure_focus(slide, thumbnail, tissue, gpu)
    return focus.spanning([_PIXELS_IN_CELL * it for it in focus.blur.shape]) > max_blur


def _microns_of(described: Description) -> float:
    side = math.sqrt(math.prod(described.pixel_size or [math.inf]))
    return side if side <= _COARSEST_MICRONS else math.nan


def _cell_sums(squares: NDArray[Any]) -> NDArray[np.float64]:
    for axis in 0, 1:
        starts = np.arange(0, squares.shape[axis], _SQUARES_IN_CELL)
        squares = np.add.reduceat(squares, starts, axis, np.float64)
    return squares


def _blur_of(differences: NDArray[np.float64]) -> NDArray[np.float64]:
    """In pixels. Strong blur leaves only noise between near pixels, so farther ones tell it."""
    one, two, three, six, eighteen = np.moveaxis(differences, -1, 0)
    fine, coarse = _blur_at(one, two, six), _blur_at(three, six, eighteen)
    return np.where(coarse >= _LEAST_COARSE_BLUR, np.fmax(fine, _COARSER * coarse), fine)


def _blur_at(near: NDArray[Any], twice: NDArray[Any], six_times: NDArray[Any]) -> NDArray[Any]:
    """Noise adds the same at every distance, so it is gone from these differences."""
    with np.errstate(divide="ignore", invalid="ignore"):
        blur = np.interp((six_times - near) / (twice - near), _RATIOS, _BLURS)
    return np.where((six_times > 1.5 * near) & (twice > near), blur, np.nan)
