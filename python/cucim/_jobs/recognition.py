"""Which paths are slides, as far as their names and first bytes tell."""

import os
import re

from cucim._slides.stores.urls import is_url

SLIDE_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".ndpi", ".qptiff", ".dcm"),
    *(".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".vsi"),
    *(".zarr", ".zarr.zip", ".ozx"),
)
_ZARR_MARKS = ("zarr.json", ".zgroup")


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
    if not (
        re.fullmatch(r"|\.(\d+|dicom|ima)", os.path.splitext(name)[1]) and os.path.isfile(path)
    ):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def is_zarr_folder(path: str) -> bool:
    return any(os.path.isfile(os.path.join(path, name)) for name in _ZARR_MARKS)


def is_slide_folder(path: str) -> bool:
    if not os.path.isdir(path):
        return False
    return is_zarr_folder(path) or any(is_dicom_file(it.path) for it in os.scandir(path))
