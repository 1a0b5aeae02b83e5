"""Two slides of any size that show one section, under a warp that is known.

The section is drawn from squares of real tissue, each from a random place of a scan, and is made
denser and thinner by another picture. So nothing repeats, and there is one true answer.
"""

from pathlib import Path
from typing import Any

import numpy as np
from skimage.color import rgb2gray, rgb2hed
from skimage.data import immunohistochemistry

from cucim import CuImage
from cucim.clara import write_pyramid

SQUARE, ANGLE = 192, np.radians(37)
# Where CMU-1-Small-Region.svs is all tissue.
SOURCE_CORNER, SOURCE_SIZE = (900, 1900), (560, 1000)
LOOKS = {  # the optical densities of haematoxylin and of eosin
    "he": ((0.65, 0.70, 0.29), (0.07, 0.99, 0.11)),
    "ihc": ((0.50, 0.45, 0.15), (0.10, 0.20, 0.30)),
}


def to_fixed(x: Any, y: Any, side: int, xp: Any = np) -> tuple[Any, Any]:
    """The moving slide is mirrored and turned, and bent by 0.5% of its side."""
    x, y, cos, sin = side / 2 - x, y - side / 2, float(np.cos(ANGLE)), float(np.sin(ANGLE))
    x, y = cos * x - sin * y + side / 2, sin * x + cos * y + side / 2
    return x + side / 200 * xp.sin(y * (9 / side)), y + side / 200 * xp.cos(x * (7 / side))


class Drawn:
    """An array that is computed as its rows are asked for."""

    def __init__(self, source: Path, side: int, look: str, xp: Any) -> None:
        self.shape, self.dtype = (side, side, 1 if look == "nuclei" else 3), np.dtype(np.uint8)
        self._look, self._xp = look, xp
        scan = np.asarray(CuImage(source).read_region(SOURCE_CORNER, SOURCE_SIZE))
        stains = rgb2hed(scan)[..., :2] * -np.log(1e-6)
        self._stains = xp.asarray(stains, "f4")
        room, count = np.subtract(SOURCE_SIZE, SQUARE + 2), side // SQUARE + 1
        self._corners = xp.asarray(
            np.random.default_rng(0).uniform(1, room, (count, count, 2)), "f4"
        )
        self._density = xp.asarray(2.2 * (1 - rgb2gray(immunohistochemistry()))[..., None], "f4")

    def __getitem__(self, rows: Any) -> Any:
        xp, side = self._xp, self.shape[0]
        rows = rows[0] if isinstance(rows, tuple) else rows
        x, y = (xp.arange(*it.indices(side), dtype="f4") + 0.5 for it in (slice(None), rows))
        x, y = xp.broadcast_arrays(x, y[:, None])
        if self._look != "he":
            x, y = to_fixed(x, y, side, xp)
        is_inside = xp.hypot(x - side / 2, y - side / 2) < 0.47 * side
        x, y = x.clip(0, side - 1), y.clip(0, side - 1)
        corner = self._corners[(y // SQUARE).astype("i4"), (x // SQUARE).astype("i4")]
        stains = _between(self._stains, corner[..., 0] + x % SQUARE, corner[..., 1] + y % SQUARE)
        stains *= _between(self._density, x * (510 / side), y * (510 / side)) * is_inside[..., None]
        if self._look == "nuclei":
            return (4 + 90 * stains[..., :1]).clip(0, 255).astype("u1")
        first, second = xp.asarray(LOOKS[self._look], "f4")
        return (243 * xp.exp(-stains[..., :1] * first - stains[..., 1:] * second)).astype("u1")


def _between(planes: Any, x: Any, y: Any) -> Any:
    left, top, right, lower = x.astype("i4"), y.astype("i4"), (x % 1)[..., None], (y % 1)[..., None]
    above, below = (
        planes[it, left] * (1 - right) + planes[it, left + 1] * right for it in (top, top + 1)
    )
    return above * (1 - lower) + below * lower


def build(source: Path, side: int, look: str, folder: Path, device: str) -> Path:
    path = folder / f"{look}-{side}{'.ome' * (look == 'nuclei')}.tif"
    if not path.exists():
        drawn = Drawn(source, side, look, np if device == "cpu" else __import__("cupy"))
        names = ["DAPI"] if look == "nuclei" else None
        write_pyramid(path, drawn, compression="jpeg", mpp=0.5, channel_names=names, device=device)
    return path
