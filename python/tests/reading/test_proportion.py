"""Work and memory are in proportion to what a file holds."""

import struct
import zlib

import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import uid

from cucim import CuImage
from cucim._slides import thumbnails
from support.doubles import run_python
from support.reading import counting, pixels
from synthetic_slides import image_tags, tissue, write_tiff
from synthetic_vendors import raw_frames, save_dicom, write_dicom_level


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(thumbnails, "_MOST_BYTES_AT_ONCE", 1 << 17)
    monkeypatch.setattr(thumbnails, "_BLOCK_SIDE", 128)


@pytest.mark.parametrize("cut", [{"tile": (48, 80)}, {"rowsperstrip": 37}, {"rowsperstrip": 999}])
def test_a_thumbnail_decodes_each_tile_once(tmp_path, device, little_memory, cut):
    picture = tissue(701, 903)
    tifffile.imwrite(tmp_path / "a", picture, compression="packbits", **cut)
    with counting() as used:
        small = pixels(CuImage(tmp_path / "a").thumbnail(50, device))
    assert sum(used.values()) == len(tifffile.TiffFile(tmp_path / "a").pages[0].dataoffsets)
    # Averaging by 4 first, on the way to 18, blurs a little more.
    np.testing.assert_allclose(
        small, Image.fromarray(picture).resize((50, 39), Image.BILINEAR), atol=2
    )


def test_absent_and_repeated_tiles_cost_nothing(tmp_path, little_memory):
    tile, side = np.full((128, 128), 200, np.uint8).tobytes(), 128 * 64
    counts = np.zeros((64, 64), int)
    counts[:, :32] = len(tile)
    tags = image_tags((side, side), (128, 128), 1, 1, 1) | {324: [8] * 64**2, 325: counts.ravel()}
    with counting() as used:
        small = np.asarray(CuImage(write_tiff(tmp_path / "a", ([tile], tags))).thumbnail(64))
    assert used == {"cpu": 2}  # one of the rows in the middle, and one of the last
    assert (small[:, :31] == (200, 200, 200, 255)).all()
    assert not small[:, 33:, :3].any()


def cut_nifti(path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((1024, 1024, 900))
    header.set_data_dtype("u1")
    path.write_bytes(header.binaryblock + bytes(40))


def xml_with(opening):
    def write(path):
        xml = opening.replace("LONG", "x" * 60000) + "".join(f"<a{n}/><a/>" for n in range(9000))
        tifffile.imwrite(path, tissue(8, 8), description=xml + "</OME>", metadata=None)

    return write


def deflated_dicom(in_header):
    def write(path):
        write_dicom_level(
            path, (64, 64), raw_frames(tissue(64, 64)), uid.DeflatedExplicitVRLittleEndian
        )
        stored = path.read_bytes()
        start = 144 + struct.unpack_from("<I", stored, 140)[0]
        element = b"\7\0\x10\x10OB\0\0" + struct.pack("<I", 1 << 28)
        pieces = [element, *[bytes(1 << 24)] * 16]
        pieces.insert(17 * in_header, zlib.decompress(stored[start:], -15))
        packer = zlib.compressobj(1, wbits=-15)
        path.write_bytes(stored[:start] + b"".join(map(packer.compress, pieces)) + packer.flush())

    return write


def oversized_tile(codec):
    def write(path):
        tile = getattr(imagecodecs, f"{codec}_encode")(np.zeros((15000, 15000), "u1"))
        tifffile.imwrite(
            path, iter([tile]), shape=(16, 16), dtype="u1", tile=(16, 16), compression=codec
        )

    return write


def short_rle(path):
    frame = b"\xfe\xff\0\xe0\0\0\0\0\xfe\xff\0\xe0\x42\0\0\0\1\0\0\0\x40" + bytes(61)
    save_dicom(path, uid.RLELossless, Rows=30000, Columns=30000, BitsAllocated=8, PixelData=frame)


def test_small_files_claim_little_memory(tmp_path):
    writers = [
        *(cut_nifti, short_rle, deflated_dicom(True), deflated_dicom(False)),
        *(
            xml_with('<!DOCTYPE OME [<!ATTLIST a b CDATA "LONG">]><OME>'),
            xml_with('<OME xmlns="LONG">'),
        ),
        *(oversized_tile("lerc"), oversized_tile("png")),
    ]
    for number, write in enumerate(writers):
        write(tmp_path / str(number))
    program = """
        import contextlib, pathlib, sys, imagecodecs, nibabel, pydicom, tifffile
        from cucim import CuImage
        def peak():
            return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        before = peak()
        for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
            with contextlib.suppress(RuntimeError, ValueError):
                print(path.name, CuImage(path).read_region((0, 0), (8, 8), Z=0).shape)
            assert peak() - before < 150 << 10, path
    """
    assert run_python(program, tmp_path) == "3 [8, 8, 3]\n"
