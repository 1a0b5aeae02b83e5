"""File formats. Each only describes a file; the core reads the pixels."""

import os

from cucim import _native
from cucim.clara._formats.slide import Slide
from cucim.clara._formats.tiff import open_tiff


def open_slide(path: str | bytes | os.PathLike[str]) -> Slide:
    """Open a file, whose format is found from its content."""
    return open_tiff(_native.TiffFile(_native.open_file(os.fsencode(path))))
