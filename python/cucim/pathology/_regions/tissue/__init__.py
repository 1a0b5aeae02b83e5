"""Telling tissue from glass."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cucim._slides.devices import Device, gpu_ordinal
from cucim.pathology._door import SlideLike, as_slide
from cucim.pathology._regions.focus import blurred_part, check_max_blur
from cucim.pathology._regions.slides import extent_of, thumbnail_sides

from .finding import find_tissue


def tissue_mask(
    slide: SlideLike,
    size: int = 1024,
    *,
    device: Device | str = "cpu",
    keep_pen: bool = False,
    max_blur: float | None = None,
) -> NDArray[np.bool_]:
    """Where a slide has tissue, as a NumPy mask of the shape of its thumbnail.

    In bright field, glass, unscanned fill, films of stain, coverslip edges and pen marks are left
    out. Tissue that shows through ink is kept. In fluorescence, tissue is what glows in any
    channel.

    Parameters
    ----------
    size
        The longer side of the mask, at most. The tissue is found in the same way at any size.
    device
        Where the slide is decoded.
    keep_pen
        Whether pen marks count as tissue.
    max_blur
        Leave out tissue that is more blurred than this many micrometres; 1.5 is clearly blurred.
        All the tissue is then decoded at full resolution.

    Examples
    --------
    >>> share_of_tissue = tissue_mask("slide.svs").mean()
    """
    if size < 1:
        raise ValueError(f"size must be at least 1, not {size}")
    check_max_blur(max_blur)
    reader, gpu = as_slide(slide), gpu_ordinal(device)
    found = find_tissue(reader, gpu)
    mask = found.mask(keep_pen)
    if max_blur is not None:
        blurred = Image.fromarray(blurred_part(reader, found.overview.pixels, mask, max_blur, gpu))
        mask = mask & ~np.asarray(blurred.resize(mask.shape[::-1]))
    sides = thumbnail_sides(extent_of(reader), size).tolist()
    shares = Image.fromarray(mask * np.uint8(255)).resize(sides, Image.Resampling.BILINEAR)
    return np.asarray(shares) >= 128
