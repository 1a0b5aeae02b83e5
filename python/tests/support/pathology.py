"""Slides for the tests of pathology."""

import numpy as np
import tifffile

from synthetic_slides import APERIO, jpeg_page, tissue, write_tiff

STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])


def stained(height, width, strength=(1, 1), stains=STAINS):
    """The same seeded concentrations of two stains, whatever the stains are."""
    amounts = np.random.default_rng(0).gamma(0.8, 0.35, (height, width, 2)) + 0.02
    return np.rint(240 * np.exp(-(amounts * strength) @ stains)).astype(np.uint8)


def write_slide(path, pixels, mpp=0.5):
    """Lossless, and with no pyramid."""
    description = APERIO.format(size="").replace("0.499", str(mpp)) if mpp else None
    tifffile.imwrite(path, pixels, tile=(64, 64), description=description, metadata=None)
    return path


def write_jpeg(path, lost_tile=None):
    """192 by 128 pixels, in tiles of 64. Returns the pixels."""
    (tiles, tags), expected = jpeg_page(tissue(128, 192), (64, 64))
    if lost_tile is not None:
        tiles[lost_tile] = bytes(len(tiles[lost_tile]))
    write_tiff(path, (tiles, tags))
    return expected
