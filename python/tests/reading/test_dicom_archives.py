"""DICOM as archives hold it."""

import os
import shutil

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from cucim import CuImage
from support.doubles import run_python
from support.reading import assert_reads_as, pixels
from synthetic_slides import cut_tiles, tissue
from synthetic_vendors import (
    dataset,
    pixel_spacing,
    raw_frames,
    save_dicom,
    sparse,
    write_dicom_level,
)

RAW = uid.ExplicitVRLittleEndian
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def write(path, size, values, syntax=RAW, **elements):
    """A level whose frames are each of one value."""
    frames = [bytes([it]) * 64 * 64 * elements.get("SamplesPerPixel", 3) for it in values]
    return write_dicom_level(path, size, frames, syntax, **elements)


def row(path, **options):
    return np.asarray(CuImage(path).read_region(**options))[0, ::64, 0].tolist()


def kind(name, made="NONE"):
    return {"ImageType": ["ORIGINAL", "PRIMARY", name, made]}


def at_height(z, x=0):
    offsets = {
        f"{axis}OffsetInSlideCoordinateSystem": it
        for axis, it in zip("XYZ", (x, 0, z), strict=True)
    }
    return {"TotalPixelMatrixOriginSequence": [dataset(**offsets)]}


def test_stray_and_half_made_copies(tmp_path):
    for number in (1, 2):
        parts = {"ConcatenationUID": "1.9", "InConcatenationNumber": number}
        write(tmp_path / f"{number}.dcm", (128, 64), [number], **parts)
    shutil.copy(tmp_path / "1.dcm", tmp_path / "1 (copy).dcm")
    (tmp_path / "0.part").write_bytes((tmp_path / "2.dcm").read_bytes()[:-999])
    small = write(tmp_path / "small.dcm", (64, 32), [3], **pixel_spacing(1))
    (tmp_path / "a.dcm").write_bytes(small.read_bytes()[:-999])
    (tmp_path / "._1.dcm").write_bytes(bytes(9))
    assert (row(tmp_path), row(tmp_path, level=1)) == ([1, 2], [3])


def test_two_files_for_one_place(tmp_path):
    for value in (1, 2):
        write(tmp_path / str(value), (64, 64), [value])
    with pytest.warns(UserWarning, match="claim the same level"):
        assert row(tmp_path) == [1]


@pytest.mark.parametrize(
    ("name", "length"), [("0.dcm", 0), ("0", 0), ("0", 100), ("0", 200), ("0", 700)]
)
def test_a_level_whose_copying_has_only_begun(tmp_path, name, length):
    write(tmp_path / "1", (64, 64), [2], **kind("VOLUME", "RESAMPLED"), **pixel_spacing(1))
    os.truncate(write(tmp_path / name, (128, 128), [1] * 4), length)
    with pytest.raises(ValueError, match=rf"/{name}\b"):
        CuImage(tmp_path)


@pytest.mark.parametrize("numbers", [[1], [2], [1, 3]])
def test_a_missing_part_of_a_sparse_concatenation(tmp_path, numbers):
    for n in numbers:
        parts = {"ConcatenationUID": "1.9", "InConcatenationNumber": n}
        write(tmp_path / str(n), (256, 64), [n], **parts, **sparse((64 * n, 0, 0)))
    with pytest.raises(ValueError, match=r"part \d is missing"):
        CuImage(tmp_path)


def test_a_localizer_is_no_level(tmp_path):
    write(tmp_path / "0", (128, 64), [1, 1])
    write(tmp_path / "1", (64, 32), [9], **kind("LOCALIZER"))
    slide = CuImage(tmp_path)
    assert (slide.resolutions["level_count"], slide.associated_images) == (1, {"macro"})


def test_two_regions_and_two_series(tmp_path):
    write(tmp_path / "0", (128, 128), [1] * 4, **at_height(0, x=10))
    write(tmp_path / "1", (64, 64), [2], **at_height(0, x=20), **pixel_spacing(1))
    with pytest.warns(UserWarning, match="2 series"):
        assert CuImage(tmp_path).resolutions["level_count"] == 1
    write(tmp_path / "2", (64, 64), [3], SeriesInstanceUID="1.2.4", SeriesDescription="rescan")
    with pytest.raises(ValueError, match="series=n"):
        CuImage(tmp_path)
    assert [np.max(CuImage(tmp_path, series=it).read_region()) for it in (0, 1, "rescan")] == [
        1,
        2,
        3,
    ]


@pytest.mark.parametrize(
    "elements",
    [
        {},
        {"TotalPixelMatrixFocalPlanes": 2},
        sparse((0, 0, 0), (64, 0, 0), (0, 0, 1), (64, 0, 1)),
        sparse((0, 0, -0.4), (64, 0, 0.7), (0, 0, 0.6), (64, 0, 1.7)),
        {**sparse((0, 0, 0), (64, 0, 1), (0, 0, 1), (64, 0, 2)), "TotalPixelMatrixFocalPlanes": 2},
    ],
)
def test_focal_planes_in_one_file(tmp_path, elements):
    write(path := tmp_path / "a", (128, 64), [10, 11, 20, 21], **elements)
    assert [row(path, Z=z) for z in (0, 1)] == [[10, 11], [20, 21]]


def test_one_plane_that_follows_a_focus_map(tmp_path):
    write(path := tmp_path / "a", (128, 64), [10, 11], **sparse((0, 0, 0.3), (64, 0, 0.9)))
    assert (CuImage(path).dims, row(path)) == ("YXC", [10, 11])


def test_heights_that_name_no_planes(tmp_path):
    write(
        path := tmp_path / "a", (128, 64), [1, 2, 3], **sparse((0, 0, 0), (0, 0, 1), (64, 0, 0.5))
    )
    with pytest.raises(ValueError, match="which focal plane"):
        CuImage(path)


def test_a_file_for_each_focal_plane(tmp_path):
    for name, z in (("a", 1), ("b", -1), ("c", 0)):
        write(tmp_path / name, (128, 64), [10 + z] * 2, **at_height(z))
    write(tmp_path / "small", (64, 32), [10], **at_height(0), **pixel_spacing(1))
    assert [row(tmp_path, Z=z)[0] for z in range(3)] == [9, 10, 11]
    assert row(tmp_path, Z=1, level=1) == row(tmp_path, level=1) == [10]
    with pytest.raises(ValueError, match="only up to level 0"):
        row(tmp_path, Z=2, level=1)


@pytest.mark.parametrize(
    "syntax", [RAW, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
@pytest.mark.parametrize("has_lengths", [True, False])
def test_the_places_of_frames_in_every_encoding(tmp_path, syntax, has_lengths):
    order = np.random.default_rng(0).permutation(30)[:25].tolist()
    elements = sparse(*((64 * n, 0, 0) for n in order))
    header = pydicom.dcmread(
        write(path := tmp_path / "a", (64 * 30, 64), order, syntax, **elements)
    )
    for group in header.PerFrameFunctionalGroupsSequence:
        group.FrameContentSequence = [
            dataset(DimensionIndexValues=[1, 2], FrameComments="x" * 9000)
        ]
    for element in (it for it in header.iterall() if it.VR == "SQ"):
        element.is_undefined_length = not has_lengths
        for item in element.value:
            item.is_undefined_length_sequence_item = not has_lengths
    header.save_as(path)
    assert row(path) == [n if n in order else 255 for n in range(30)]


def lossless_jpeg(picture):
    as_stored = {"colorspace": "RGB", "outcolorspace": "RGB"} if picture.ndim == 3 else {}
    return imagecodecs.jpeg8_encode(
        picture, lossless=True, bitspersample=8 * picture.itemsize, **as_stored
    )


CODECS = {
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLosslessSV1: lossless_jpeg,
    uid.HTJ2KLossless: lambda it: imagecodecs.htj2k_encode(it, reversible=True),
    uid.JPEG2000Lossless: lambda it: imagecodecs.jpeg2k_encode(it, codecformat="j2k"),
}


@pytest.mark.parametrize("syntax", CODECS)
def test_slides_in_the_codecs_that_pydicom_lacks(tmp_path, device, syntax):
    frames = [bytes(CODECS[syntax](tile.copy())) for tile in cut_tiles(tissue(70, 90), (64, 64))]
    slide = CuImage(write_dicom_level(tmp_path / "a", (90, 70), frames, syntax))
    assert_reads_as(slide, tissue(70, 90), device, fill=255, windows=1)


@pytest.mark.parametrize("syntax", CODECS)
def test_signed_slices_in_those_codecs(tmp_path, syntax):
    slices = np.random.default_rng(0).integers(-2000, 2000, (2, 40, 50), np.int16)
    frames = [bytes(CODECS[syntax](it.view(np.uint16) & 0xFFF)) for it in slices]
    elements = {
        "Rows": 40,
        "Columns": 50,
        "NumberOfFrames": 2,
        "BitsAllocated": 16,
        "BitsStored": 12,
    }
    save_dicom(
        tmp_path / "a", syntax, PixelRepresentation=1, PixelData=encapsulate(frames), **elements
    )
    np.testing.assert_array_equal(
        CuImage(tmp_path / "a").read_region(), slices[..., None], strict=True
    )


@pytest.mark.parametrize("syntax", [RAW, uid.RLELossless, *CODECS])
def test_monochrome1_in_any_codec(tmp_path, device, syntax):
    grey = tissue(64, 64)[..., 0].copy()
    elements = {
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME1",
        **sparse((0, 0, 0)),
    }
    frame = bytes(CODECS[syntax](grey)) if syntax in CODECS else grey.tobytes()
    write_dicom_level(
        path := tmp_path / "a", (128, 64), [frame], syntax if syntax in CODECS else RAW, **elements
    )
    if syntax == uid.RLELossless:
        (header := pydicom.dcmread(path)).compress(syntax)
        header.save_as(path)
    got = pixels(CuImage(path).read_region(channels=0, device=device))[..., 0]
    np.testing.assert_array_equal(got, np.hstack([255 - grey, 0 * grey]))


def test_a_deflated_slice_of_several_blocks(tmp_path):
    slices = np.random.default_rng(0).integers(0, 4, (5, 1000, 1000), np.uint16)
    elements = {"Rows": 1000, "Columns": 1000, "NumberOfFrames": 5, "BitsAllocated": 16}
    save_dicom(
        path := tmp_path / "a",
        uid.DeflatedExplicitVRLittleEndian,
        PixelData=slices.tobytes(),
        **elements,
    )
    np.testing.assert_array_equal(CuImage(path).read_region(), slices[..., None])
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(ValueError, match="cut short"):
        CuImage(path)


@pytest.mark.parametrize(
    "keyword",
    [
        *("ImageType", "DimensionOrganizationType", "SeriesInstanceUID", "PlanarConfiguration"),
        *("PixelRepresentation", "BitsStored", "SamplesPerPixel", "PhotometricInterpretation"),
        *("SharedFunctionalGroupsSequence", "OpticalPathSequence", "NumberOfFrames"),
        "TotalPixelMatrixColumns",
    ],
)
def test_an_attribute_that_is_left_out(tmp_path, keyword):
    write_dicom_level(tmp_path / "a", (64, 64), raw_frames(tissue(64, 64)), RAW, **{keyword: None})
    np.testing.assert_array_equal(CuImage(tmp_path).read_region(), tissue(64, 64))


def test_a_value_of_zero(tmp_path):
    section = CuImage(write(tmp_path / "a", (64, 64), [1], StudyID="")).metadata["dicom"]
    assert (section["PixelRepresentation"], section["StudyID"]) == ("0", "")


def test_more_files_than_descriptors(tmp_path):
    for z in range(80):
        write(tmp_path / f"{z:02}", (64, 64), [z], **at_height(z))
    program = """
        import os, resource, sys, numpy, pytest, cucim
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        os.chdir(sys.argv[1])
        slide = cucim.CuImage(".")
        os.chdir("/")
        assert [numpy.max(slide.read_region(Z=z)) for z in range(80)] == list(range(80))
        os.replace(sys.argv[1] + "/78", sys.argv[1] + "/79")
        with pytest.raises(RuntimeError, match="has changed"):
            slide.read_region(Z=79)
    """
    run_python(program, tmp_path)
