"""How each format is known. They stand apart, so that a file imports only its own format."""

import gzip
import os
import zlib
from collections.abc import Callable
from typing import Any

from cucim import _native
from cucim._slides.formats.tiff_tags import Tag
from cucim._slides.real_openslide import real_openslide
from cucim._slides.stores.opened_file import OpenedFile

CZI_SIGNATURE = b"ZISRAWFILE\0"
VSI_SIGNATURE, VSI_ROOT = b"\x18\0IS", 8  # of each list of fields; and where the first one begins

_NDPI_VERSION = 65420
# TIFF files that would open as generic pyramids, but with their pixels in the wrong places.
_LEFT_TO_OPENSLIDE = {
    "Ventana": (Tag.XMP, b"<iScan"),
    "Trestle": (Tag.SOFTWARE, b"MedScan"),
    "Argos": (65000, b"Argos.Scan.Metadata"),
}


def format_of(file: OpenedFile) -> str | None:
    """The name of the module that opens it."""
    if is_dicom(file.source):  # it may be a TIFF file too, but says more as DICOM
        return "dicom"
    return (_tiff_format if _native.TiffFile.recognises(file.source) else _other_format)(file)


def _first_that_fits(signs: dict[str, Callable[[], object]]) -> str | None:
    return next((name for name, fits in signs.items() if fits()), None)


def _tiff_format(file: OpenedFile) -> str | None:
    first = file.directories[0]
    description = first.text(Tag.DESCRIPTION)
    return _first_that_fits(
        {
            "ome": lambda: description.rstrip().endswith(b"OME>"),
            "vsi": lambda: _holds(file.source, VSI_ROOT, VSI_SIGNATURE),
            "ndpi": lambda: _NDPI_VERSION in first,
            "philips": lambda: (
                first.text(Tag.SOFTWARE).startswith(b"Philips") and b"DPUfsImport" in description
            ),
            "qptiff": lambda: b"<PerkinElmer-QPI-ImageDescription" in description[:200],
            "leica": lambda: b"leica-microsystems.com/scn" in description[:1000],
            "ventana": lambda: vendor_for_openslide(file) == "Ventana",
            "openslide_bridge": lambda: vendor_for_openslide(file),
            "aperio": lambda: file.tiff.find_layouts()[0].format != "generic-tiff",
            "generic_tiff": lambda: True,
        }
    )


def _other_format(file: OpenedFile) -> str | None:
    return _first_that_fits(
        {
            "nifti": lambda: nifti_version(file),
            "ome_zarr": lambda: _holds(file.source, 0, b"PK\3\4"),
            "czi": lambda: _holds(file.source, 0, CZI_SIGNATURE),
            "mirax": lambda: file.path.lower().endswith(".mrxs"),
            "openslide_bridge": lambda: _is_known_to_openslide(file),
        }
    )


def _holds(source: _native.Source, offset: int, signature: bytes) -> bool:
    return source.read(offset, len(signature)) == signature


def is_dicom(source: _native.Source) -> bool:
    return _holds(source, 128, b"DICM")


def vendor_for_openslide(file: OpenedFile) -> str | None:
    """Of a TIFF file."""
    first, signs = file.directories[0], _LEFT_TO_OPENSLIDE.items()
    return next((name for name, (tag, sign) in signs if sign in first.text(tag)), None)


def _is_known_to_openslide(file: OpenedFile) -> bool:
    if file.is_remote or not (openslide := real_openslide()):
        return False
    return openslide.OpenSlide.detect_format(os.fsencode(file.path)) is not None


def nifti_stream(file: OpenedFile) -> Any:
    is_gzipped = _holds(file.source, 0, b"\x1f\x8b")
    return gzip.GzipFile(fileobj=file.stream()) if is_gzipped else file.stream()


def nifti_version(file: OpenedFile) -> int | None:
    try:
        header = nifti_stream(file).read(348)
    except (EOFError, OSError, zlib.error):
        return None
    return {(True, False): 1, (False, True): 2}.get(
        (header[344:] == b"n+1\0", header[4:8] == b"n+2\0")
    )
