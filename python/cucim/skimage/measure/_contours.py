import itertools

import numpy as np

from cucim._gpu.arrays import Array, cp
from cucim._gpu.dispatch import dispatch
from cucim._gpu.lattice import share
from cucim._gpu.launch import Source, struct, template
from cucim._gpu.pointwise import contiguous, extremes
from cucim._gpu.scan import Scan, scan_kernels

_SOURCE = Source(__file__, "contours.cu", exact=True)
_MOST_SEGMENTS = 2**31 - 1


@dispatch("image", "mask", keeps_double=True)
def find_contours(
    image: Array,
    level: float | None = None,
    fully_connected: str = "low",
    positive_orientation: str = "low",
    *,
    mask: Array | None = None,
) -> list[Array]:
    """The lines along which a flat image has the value `level`, by default the middle of its range.

    Each is an array of (row, column) points that winds anticlockwise round the "low" or "high"
    values. Those that are `fully_connected` join across corners. Lines end at NaN and at `mask`.
    """
    for name, side in (
        ("fully_connected", fully_connected),
        ("positive_orientation", positive_orientation),
    ):
        if side not in ("low", "high"):
            raise ValueError(f"{name} must be 'low' or 'high', not {side!r}")
    if image.ndim != 2 or min(image.shape) < 2:
        raise ValueError(
            f"the image must have 2 axes of at least 2 pixels, not shape {image.shape}"
        )
    if mask is not None and mask.shape != image.shape:
        raise ValueError(f"the mask has shape {mask.shape}, and the image {image.shape}")
    if mask is not None and mask.dtype != bool:
        raise TypeError(f"the mask must be boolean, not {mask.dtype}")
    image, mask = contiguous(image), None if mask is None else contiguous(mask)
    level = _middle(image) if level is None else float(level)
    squares = struct(image, mask, *image.shape, level, fully_connected == "high")
    crossed = template("CrossedSquares", image.dtype)
    link, write, leap, close, *_ = _SOURCE.kernels(
        *((name, image.dtype) for name in ("link_segments", "write_points")),
        *(("leap",), ("find_firsts",), *scan_kernels(crossed), *scan_kernels("Contours")),
    )

    scan = Scan(_SOURCE, crossed, struct(squares, None, None), image.size)
    count = scan.total
    if count > _MOST_SEGMENTS:
        raise ValueError(f"the contours have {count} segments; the limit is {_MOST_SEGMENTS}")
    if count == 0:
        return []
    segments, numbers = cp.empty(count, np.int64), cp.empty(image.size, np.uint32)
    scan.place(struct(squares, segments, numbers))
    walks, spare = cp.empty((count, 4), np.uint32), cp.empty((count, 4), np.uint32)
    share(link, count, squares, segments, numbers, count, walks)
    for _ in range(count.bit_length()):
        share(leap, count, walks, count, spare)
        walks, spare = spare, walks
    summaries = cp.zeros((count, 2), np.uint32)
    share(close, count, walks, count, summaries)

    scan = Scan(_SOURCE, "Contours", struct(walks, summaries, None, None), count)
    lines, length = divmod(scan.total, 2**32)
    points = cp.empty((length, 2))
    ends, ends_by_last = cp.empty(lines, np.uint32), cp.empty(count, np.uint32)
    scan.place(struct(walks, summaries, ends, ends_by_last))
    backwards = positive_orientation == "high"
    share(write, count, squares, segments, walks, summaries, ends_by_last, count, backwards, points)
    return [points[start:end] for start, end in itertools.pairwise([0, *ends.get().tolist()])]


def _middle(image: Array) -> float:
    low, high = extremes(image).get()
    if np.isnan(low):
        low, high = cp.nanmin(image).get(), cp.nanmax(image).get()
    return float((low + high) / 2.0)
