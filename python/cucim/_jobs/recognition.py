"""Which paths are slides, as far as their names and first bytes tell."""

import os
import re

from cucim import _native
from cucim._slides.formats.ome_zarr import is_zarr_folder
from cucim._slides.formats.signs import is_dicom
from cucim._slides.stores.urls import is_url

SLIDE_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".ndpi", ".qptiff", ".dcm"),
    *(".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".vsi"),
    *(".zarr", ".zarr.zip", ".ozx"),
)


def has_slide_suffix(path: str) -> bool:
    name = path.partition("?")[0] if is_url(path) else path
    return name.rstrip("/\\").lower().endswith(SLIDE_SUFFIXES)


def is_dicom_file(path: str) -> bool:
    """Archives name their files with no suffix, or with an identifier that ends in digits."""
    name = os.path.basename(path).lower()
    if name.startswith(".") or name == "dicomdir":
        return False
    if name.endswith(".dcm"):
        return True
    try:
        has_no_type = re.fullmatch(r"|\.(\d+|dicom|ima)", os.path.splitext(name)[1])
        return bool(has_no_type) and is_dicom(_native.open_file(os.fsencode(path)))
    except (RuntimeError, ValueError):
        return False


def is_slide_folder(path: str) -> bool:
    if not os.path.isdir(path):
        return False
    return is_zarr_folder(path) or any(is_dicom_file(it.path) for it in os.scandir(path))
