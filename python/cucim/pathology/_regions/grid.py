"""Where the patches of a slide lie."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.reader import SlideReader
from cucim._slides.view import warn_of_unlikely_pixel_size
from cucim._warnings import warn
from cucim.pathology._door import SlideLike, as_slide

from .coverage import means_between
from .frames import Box, Sampling
from .mask_choice import MaskChoice
from .masks import Mask
from .patches import Patching, PatchSpec
from .slides import Locations

_MOST_PLACES = 10**8
_BAND = 16  # rows of patches
_MASK_PIXELS_IN_PATCH, _MASK_SIDE_AT_ONCE = 32, 2048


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
        Where patches may lie. It is None or ``"none"`` for everywhere; ``"tissue"``; a 2-D array or
        a label image of any resolution that spans the slide; annotations, as `read_annotations`
        takes or gives them; a folder with a file of either kind named after the slide; or a
        function that makes one of those from the slide, like `tissue_mask`.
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
    reader = as_slide(slide)
    patching = Patching(size, Sampling(mpp, slide_mpp, mpp_tolerance), overlap, min_tissue, pad)
    spec = patching.on(reader)
    return Grid.of(reader, spec, MaskChoice.of(mask).on(reader, None)).locations()


@dataclass(frozen=True)
class Grid:
    """Takes a bit for each place, so that those of many slides can be kept."""

    shape: tuple[int, int]
    step: NDArray[np.float64]
    chosen: NDArray[np.uint8]

    @classmethod
    def of(cls, slide: SlideReader, spec: PatchSpec, mask: Mask | None) -> "Grid":
        warn_of_unlikely_pixel_size(slide.described)
        name = slide.described.path
        shape = _shape_of(spec, name)
        chosen = np.ones(shape, bool) if mask is None else _covered(spec, shape, mask)
        if not chosen.any():
            small = f"it is smaller than a patch of {spec.footprint.max():.0f} level-0 pixels"
            warn(
                f"{name} gives no patches: {'its mask covers none enough' if all(shape) else small}"
            )
        return cls(shape, spec.step, np.packbits(chosen))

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


def _shape_of(spec: PatchSpec, slide_name: str) -> tuple[int, int]:
    if spec.step.min() < 1:
        raise ValueError(f"the patches of {slide_name} would be less than a pixel apart")
    room = (spec.frame.extent - spec.footprint) / spec.step + 1
    counts = np.ceil(room - 1e-9).clip(1) if spec.pad else np.floor(room + 1e-9).clip(0)
    across, down = map(int, counts)
    if across * down > _MOST_PLACES:
        raise ValueError(
            f"{slide_name} has room for {across * down:,} such patches; "
            f"the limit is {_MOST_PLACES:,}"
        )
    return down, across


def _covered(spec: PatchSpec, shape: tuple[int, int], mask: Mask) -> NDArray[np.bool_]:
    """Which places the mask covers enough. It is drawn for a block of them at a time."""
    sides = mask.shape_for(max(1, spec.footprint.min() / _MASK_PIXELS_IN_PATCH))
    ratios = np.divide(sides, spec.frame.extent[::-1])
    steps, lengths = spec.step[::-1], spec.footprint[::-1] * ratios
    blocks = []
    for count, step, ratio in zip(shape, steps, ratios, strict=True):
        starts = np.floor(np.arange(count) * step) * ratio
        at_once = max(1, int(_MASK_SIDE_AT_ONCE / (step * ratio)))
        blocks.append([(n, starts[n : n + at_once]) for n in range(0, count, at_once)])
    chosen = np.zeros(shape, bool)
    for (row, tops), (column, lefts) in itertools.product(*blocks):
        bottom, right = math.ceil(tops[-1] + lengths[0]), math.ceil(lefts[-1] + lengths[1])
        box = Box(int(tops[0]), int(lefts[0]), bottom, right).overlap(Box(0, 0, *sides))
        shares: Any = mask.part(sides, box)
        if not isinstance(shares, bool):
            shares = means_between(shares, tops - box.top, tops - box.top + lengths[0])
            shares = means_between(shares.T, lefts - box.left, lefts - box.left + lengths[1]).T
        is_enough = shares > max(spec.min_tissue - 1e-6, 1e-9)
        chosen[row : row + len(tops), column : column + len(lefts)] = is_enough
    return chosen
