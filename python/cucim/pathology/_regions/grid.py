"""Where the patches of a slide lie."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.view import warn_of_unlikely_pixel_size
from cucim._warnings import warn
from cucim.clara._image import CuImage, description_of

from .masks import mask_array
from .slides import Locations, Sampling, SlideLike, as_slide

_MOST_PLACES = 10**8
_BAND = 16  # rows of patches


def patch_grid(
    slide: SlideLike,
    size: int,
    *,
    mpp: float | None = None,
    overlap: int = 0,
    mask: Any = None,
    min_tissue: float = 0.25,
    slide_mpp: float | None = None,
    mpp_tolerance: float = 0,
    pad: bool = False,
) -> Locations:
    """The level-0 ``(x, y)`` of a grid of square patches, with shape (N, 2).

    Neighbours on the slide stay close in the order, so that a batch shares its tiles.

    Parameters
    ----------
    size, overlap
        The side of a patch, and how much of it the next one shares, in the patch's own pixels.
    mpp
        The size of those pixels in micrometres. The default is level 0 as it is.
    mask
        Where patches may lie. It is a 2-D array or a label image of any resolution that spans the
        slide; annotations, as `read_annotations` takes or gives them; or a function that makes one
        of those from the slide, like `tissue_mask`.
    min_tissue
        The share of a patch that the mask must cover. With 0, any part will do.
    slide_mpp
        The size of a level-0 pixel in micrometres, used if the file does not say.
    mpp_tolerance
        A level whose pixel size is within this share of `mpp` is used as it is.
    pad
        Whether to cover the right and bottom edges with patches that reach over them.

    Examples
    --------
    >>> locations = patch_grid("slide.svs", 256, mpp=0.5, mask=tissue_mask)
    """
    layout = Layout(Sampling(size, mpp, slide_mpp, mpp_tolerance), overlap, min_tissue, pad)
    return layout.grid(as_slide(slide), mask).locations()


@dataclass(frozen=True)
class Grid:
    """Takes a bit for each place, so that those of many slides can be kept."""

    shape: tuple[int, int]
    step: NDArray[np.float64]
    chosen: NDArray[np.uint8]

    def __len__(self) -> int:
        return int(np.bitwise_count(self.chosen).sum())

    def locations(self) -> Locations:
        """Band by band, and column by column in each."""
        chosen = np.unpackbits(self.chosen, count=math.prod(self.shape)).reshape(self.shape)
        bands = np.pad(chosen, ((0, -len(chosen) % _BAND), (0, 0)))
        bands = bands.reshape(len(bands) // _BAND, _BAND, self.shape[1]).swapaxes(1, 2)
        band, columns, rows = bands.astype(bool).nonzero()
        x, y = columns * self.step[0], (band * _BAND + rows) * self.step[1]
        return np.column_stack([x, y]).astype(np.int64)


@dataclass(frozen=True)
class Layout:
    sampling: Sampling
    overlap: int
    min_tissue: float
    pads: bool = False

    def __post_init__(self) -> None:
        if not 0 <= operator.index(self.overlap) < self.sampling.size:
            raise ValueError(
                f"overlap must be from 0 to {self.sampling.size - 1} pixels, not {self.overlap}"
            )
        if not 0 <= self.min_tissue <= 1:
            raise ValueError(f"min_tissue must be from 0 to 1, not {self.min_tissue}")

    def grid(self, slide: CuImage, mask: Any) -> Grid:
        warn_of_unlikely_pixel_size(description_of(slide))
        grid = self._grid(slide, mask)
        if not len(grid):
            side = self.sampling.footprint(slide).max()
            is_too_small = not all(grid.shape)
            cause = (
                f"it is smaller than a patch of {side:.0f} level-0 pixels"
                if is_too_small
                else "its mask covers none enough"
            )
            warn(f"{slide.path} gives no patches: {cause}")
        return grid

    def _grid(self, slide: CuImage, mask: Any) -> Grid:
        extent, footprint = np.array(slide.size("XY")), self.sampling.footprint(slide)
        step = (self.sampling.size - self.overlap) * np.array(self.sampling.scale(slide))
        if step.min() < 1:
            raise ValueError(f"the patches of {slide.path} would be less than a pixel apart")
        room = (extent - footprint) / step + 1
        counts = np.ceil(room - 1e-9).clip(1) if self.pads else np.floor(room + 1e-9).clip(0)
        across, down = map(int, counts)
        if across * down > _MOST_PLACES:
            raise ValueError(
                f"{slide.path} has room for {across * down:,} such patches; "
                f"the limit is {_MOST_PLACES:,}"
            )
        mask = mask_array(mask(slide) if callable(mask) else mask, slide, footprint)
        if mask is None:
            return Grid((down, across), step, np.packbits(np.ones(across * down, bool)))
        for axis, count in enumerate((across, down)):
            ratio = mask.shape[1] / extent[axis]
            starts = np.floor(np.arange(count) * step[axis]) * ratio
            mask = _means_between(mask.T, starts, starts + footprint[axis] * ratio)
        return Grid((down, across), step, np.packbits(mask > max(self.min_tissue - 1e-6, 1e-9)))


def _means_between(values: NDArray[Any], starts: NDArray[Any], ends: NDArray[Any]) -> NDArray[Any]:
    """The mean of the rows from each start to its end; rows that are cut count in part."""
    means = np.empty((len(starts), values.shape[1]))
    for mean, start, end in zip(means, starts, ends, strict=True):
        edges = np.arange(int(start), min(math.ceil(end), len(values)) + 1)
        weights = np.diff(edges.clip(start, end))
        mean[:] = weights @ values[edges[0] : edges[-1]] / weights.sum()
    return means
