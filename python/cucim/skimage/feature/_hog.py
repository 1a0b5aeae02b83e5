"""Histograms of oriented gradients."""

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.geometry import coordinates
from cucim._gpu.launch import Source, struct
from cucim._gpu.pointwise import contiguous
from cucim.skimage._shared.sample_types import as_float

SOURCE = Source(__file__, "descriptors.cu", exact=True)
_NORMS = {"L1": "l1", "L1-sqrt": "l1_root", "L2": "l2", "L2-Hys": "l2_clipped"}


@dispatch("image")
def hog(
    image: Array,
    orientations: int = 9,
    pixels_per_cell: tuple[int, int] = (8, 8),
    cells_per_block: tuple[int, int] = (3, 3),
    block_norm: str = "L2-Hys",
    visualize: bool = False,
    transform_sqrt: bool = False,
    feature_vector: bool = True,
    *,
    channel_axis: int | None = None,
) -> Array:
    """Each cell's histogram of gradient directions, normalised in overlapping blocks of cells.

    `visualize` also returns a picture of the histograms.
    """
    image = image[..., None] if channel_axis is None else cp.moveaxis(image, channel_axis, -1)
    if image.ndim != 3:
        raise ValueError("the image must have two spatial axes; for colour, give channel_axis")
    if block_norm not in _NORMS:
        raise ValueError(f"block_norm must be one of {', '.join(_NORMS)}, not {block_norm!r}")
    if min(orientations, *pixels_per_cell, *cells_per_block) < 1:
        raise ValueError("orientations, pixels_per_cell and cells_per_block must be at least 1")
    cells = np.floor_divide(image.shape[:2], pixels_per_cell).tolist()
    blocks = (np.subtract(cells, cells_per_block) + 1).tolist()
    if min(blocks) < 1:
        least = np.multiply(pixels_per_cell, cells_per_block).tolist()
        raise ValueError(f"the image is too small: one block takes {least} pixels")

    image = as_float(image, preserve_range=True)
    image = contiguous(cp.sqrt(image) if transform_sqrt else image)
    histograms = cp.zeros((*cells, orientations), np.float32)
    geometry = map(coordinates, (image.shape, pixels_per_cell, cells))
    SOURCE.kernel("histogram_cells", image.dtype).over(
        cells[0] * cells[1], image, *geometry, np.int32(orientations), histograms, threads=64
    )

    norm = SOURCE.constant(f"BlockNorm::{_NORMS[block_norm]}")
    sizes = cells_per_block[0], cells_per_block[1] * orientations, norm
    strides = coordinates((*blocks, orientations, cells[1] * orientations))
    layout, norms = struct(strides, np.array(sizes, np.int32)), cp.empty((*blocks, 2), float)
    SOURCE.kernel("find_block_norms").over(norms.size // 2, histograms, layout, norms)
    out = cp.empty((*blocks, *cells_per_block, orientations), image.dtype)
    SOURCE.kernel("normalize_blocks", out.dtype).over(
        out.size, histograms, layout, norms, out, out.size
    )
    out = out.ravel() if feature_vector else out
    return (out, _picture(histograms, pixels_per_cell, image)) if visualize else out


def _picture(histograms: Array, cell: tuple[int, int], image: Array) -> Array:
    """In each cell a line along the edge of each bin, as bright as the bin is full."""
    from skimage.draw import line

    rows, columns, bins = histograms.shape
    lines, radius = np.zeros((bins, *cell)), max(min(cell) // 2 - 1, 0)
    for canvas, angle in zip(lines, np.pi * (np.arange(bins) + 0.5) / bins, strict=True):
        arm = np.round(radius * np.array([-np.cos(angle), np.sin(angle)]), 12)
        ends = np.floor_divide(cell, 2) + np.array([arm, -arm])
        canvas[line(*ends.astype(int).ravel())] = 1
    drawn = cp.tensordot(histograms.astype(float), cp.asarray(lines), 1).transpose(0, 2, 1, 3)
    picture = cp.zeros(image.shape[:2], image.dtype)
    picture[: rows * cell[0], : columns * cell[1]] = drawn.reshape(rows * cell[0], -1)
    return picture
