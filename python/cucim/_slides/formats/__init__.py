"""File formats. Each only describes a file; the core reads the pixels.

A format is a module with ``recognises(file)`` and ``open_slide(file)``, and a place in a table.
"""

import os
from typing import IO

from cucim import _native
from cucim._slides.formats import (
    aperio,
    dicom,
    generic_tiff,
    ndpi,
    nifti,
    ome,
    openslide_bridge,
    philips,
    qptiff,
)
from cucim._slides.slide import Slide
from cucim._slides.stores.opened_file import OpenedFile

# In order. A DICOM file may be a TIFF file too, and then says more as DICOM.
_TIFF_FORMATS = (dicom, ome, aperio, ndpi, philips, qptiff, openslide_bridge, generic_tiff)
_OTHER_FORMATS = (dicom, nifti, openslide_bridge)


def open_slide(where: str | IO[bytes]) -> Slide:
    """Open a file, whose format is found from its content, or a folder of DICOM files."""
    if isinstance(where, str) and os.path.isdir(where):
        return dicom.open_folder(where)
    file = OpenedFile(where)
    try:
        return _open_file(file)
    finally:
        # Formats pass over damage, such as a level that cannot be read. A lost reply is not that.
        if file.remote and file.remote.failure:
            raise ValueError(file.remote.failure)


def _open_file(file: OpenedFile) -> Slide:
    if file.source.size == 0:
        raise ValueError(f"{file.name}: the file is empty")
    for module in _TIFF_FORMATS if _native.TiffFile.recognises(file.source) else _OTHER_FORMATS:
        if module.recognises(file):
            return module.open_slide(file)
    raise ValueError(
        f"{file.name}: not a slide or an image of a known format{openslide_bridge.hint()}"
    )
