"""Damage to the formats that Python parses gives the right pixels or a clear error.

An overwritten pixel that no checksum covers cannot be told from a right one, and nor can a number
in a header. So pixels are compared for files that are cut short, and for those with checksums.
"""

import gzip
import warnings
import zipfile

import nibabel
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from cucim import CuImage
from support.zarr_stores import write_ome_zarr
from synthetic_scanners import czi_bytes, write_bif, write_mrxs, write_vsi
from synthetic_slides import jpeg_page, tissue
from synthetic_vendors import (
    save_dicom,
    sparse,
    write_dicom_level,
    write_leica,
    write_philips,
    write_qptiff,
    write_ventana,
)

PLANES = np.random.default_rng(0).integers(0, 60000, (2, 3, 20, 30), np.uint16)
FRAMES = jpeg_page(tissue(64, 128), (64, 64))[0][0]


def write_nifti(path):
    stored = nibabel.Nifti1Image(PLANES[0], np.eye(4)).to_bytes()
    path.write_bytes(gzip.compress(stored, mtime=0))


def write_zipped_zarr(path):
    store = write_ome_zarr(path.with_name("store"), PLANES, "czyx", shards=(1, 1, 32, 32))
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(it for it in store.rglob("*") if it.is_file()):
            archive.writestr(zipfile.ZipInfo(str(file.relative_to(store))), file.read_bytes())


WRITERS = {
    "ome": lambda it: tifffile.imwrite(
        it, PLANES, ome=True, photometric="minisblack", compression="zlib", metadata={"UUID": "0"}
    ),
    "imagej": lambda it: tifffile.imwrite(it, PLANES, imagej=True, compression="zlib"),
    "qptiff": lambda it: write_qptiff(it, PLANES[0], "abc"),
    "philips": write_philips,
    "leica": write_leica,
    "ventana": lambda it: write_ventana(it, "LEFT"),
    "nifti": write_nifti,
    "dicom": lambda it: write_dicom_level(it, (128, 64), FRAMES, SOPInstanceUID="1.2"),
    "sparse dicom": lambda it: write_dicom_level(
        it, (128, 64), FRAMES, SOPInstanceUID="1.2", **sparse((64, 0, 0), (0, 0, 0))
    ),
    "deflated dicom": lambda it: save_dicom(
        it,
        uid.DeflatedExplicitVRLittleEndian,
        Rows=20,
        Columns=30,
        BitsAllocated=16,
        SOPInstanceUID="1.2",
        PixelData=PLANES[0, 0].tobytes(),
    ),
    "zarr": write_zipped_zarr,
    "bif": lambda it: write_bif(
        it, tissue(128, 128), np.array([[(0, 0), (5, 0)], [(0, 4), (6, 4)]])
    ),
    "czi": lambda it: it.write_bytes(
        czi_bytes(
            [{"pixels": PLANES[0, c, ..., None], "C": c, "compression": 6} for c in range(2)],
            label=tissue(4, 4),
        )
    ),
}
# Slides of several files: the name to open, a writer, and each file to damage.
SETS = {
    "slide.mrxs": (write_mrxs, ["slide/Index.dat", "slide/Slidedat.ini", "slide/Data0001.dat"]),
    "slide.vsi": (
        lambda it: write_vsi(it, {"a": PLANES[..., None]}, compression=3),
        ["slide.vsi", "_slide_/stack10001/frame_t.ets"],
    ),
}
CASES = {name: ("slide", write, "slide") for name, write in WRITERS.items()}
CASES |= {part: (name, write, part) for name, (write, parts) in SETS.items() for part in parts}


def read(path):
    """The usual plane; or None after an error or a warning, which must name the file."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            got = np.array(CuImage(path).read_region())
        except (RuntimeError, ValueError) as error:
            message = str(error)
        else:
            return None if any(path.name in str(it.message) for it in said) else got
    assert str(path.parent) in message or "CUCIM_MAX" in message
    return None


@pytest.fixture(scope="module", params=CASES)
def sound(request, tmp_path_factory):
    """The slide's path and pixels, and the file to damage with its bytes."""
    (name, write, part), folder = CASES[request.param], tmp_path_factory.mktemp("damage")
    write(path := folder / name)
    return path, np.array(CuImage(path).read_region()), folder / part, (folder / part).read_bytes()


@settings(max_examples=40)
@given(share=st.floats(0, 1))
def test_a_file_cut_short_gives_right_pixels_or_an_error(sound, share):
    path, expected, part, stored = sound
    part.write_bytes(stored[: int(share * len(stored))])
    if (got := read(path)) is not None:
        np.testing.assert_array_equal(got, expected)


@settings(max_examples=120)
@given(seed=st.integers(0, 2**32))
def test_overwritten_bytes_give_pixels_or_a_clear_error(sound, seed, low_limit):
    path, expected, part, stored = sound
    rng, damaged = np.random.default_rng(seed), bytearray(stored)
    # Headers are at the ends.
    start = int(
        rng.choice([rng.integers(len(stored)), rng.integers(900), -rng.integers(9, 400)])
    ) % len(stored)
    length = len(damaged[start : start + rng.integers(1, 9)])
    damaged[start : start + length] = rng.choice(
        [bytes(length), b"\xff" * length, b"9" * length, rng.bytes(length)]
    ).ljust(length, b"\0")
    part.write_bytes(damaged)
    got = read(path)
    if got is not None and stored.startswith(b"\x1f\x8b"):
        np.testing.assert_array_equal(got, expected)


@pytest.fixture(scope="module")
def low_limit():
    """So that a size which became huge is refused, and not filled."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUCIM_MAX_RASTER_BYTES", str(1 << 26))
        yield
