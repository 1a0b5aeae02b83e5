"""DICOM slides, and ordinary DICOM images."""

import json

import imagecodecs
import numpy as np
import pytest
from pydicom import uid

from cucim import CuImage
from cucim.clara import write_pyramid
from support.reading import assert_reads_as, counting, pixels
from synthetic_slides import cut_tiles, jpeg_page, tissue
from synthetic_vendors import dataset, raw_frames, save_dicom, write_dicom_level

PICTURE, SIZE = tissue(100, 150), (150, 100)
(FRAMES, _), DECODED = jpeg_page(PICTURE, (64, 64))


@pytest.mark.parametrize(
    "options",
    [{}, {"table": None}, {"table": "extended"}, {"fragments": 3}, {"fragments": 2, "table": None}],
)
def test_jpeg_frames(tmp_path, device, options):
    slide = CuImage(write_dicom_level(tmp_path / "a", SIZE, FRAMES, **options))
    assert (slide.mpp, slide.magnification, slide.channel_names) == (0.5, 20, ["R", "G", "B"])
    assert json.loads(json.dumps(slide.metadata))["dicom"]["Rows"] == "64"
    with counting() as used:
        assert_reads_as(slide, DECODED, device, fill=255)
    assert set(used) == {"kernels" if device == "cuda" else "cpu"}


@pytest.mark.parametrize(
    ("syntax", "encode", "elements"),
    [
        (uid.ExplicitVRLittleEndian, np.ndarray.tobytes, {}),
        (uid.ImplicitVRLittleEndian, np.ndarray.tobytes, {}),
        (
            uid.ExplicitVRLittleEndian,
            lambda it: it.transpose(2, 0, 1).tobytes(),
            {"PlanarConfiguration": 1},
        ),
        (uid.JPEG2000Lossless, lambda it: imagecodecs.jpeg2k_encode(it, codecformat="j2k"), {}),
    ],
)
def test_lossless_frames(tmp_path, device, syntax, encode, elements):
    frames = [encode(tile) for tile in cut_tiles(PICTURE, (64, 64))]
    path = write_dicom_level(tmp_path / "a", SIZE, frames, syntax, **elements)
    with counting() as used:
        assert_reads_as(CuImage(path), PICTURE, device, fill=255)
    is_for_kernels = device == "cuda" and syntax == uid.JPEG2000Lossless
    assert set(used) == {"kernels" if is_for_kernels else "cpu"}


def test_sparse_tiling(tmp_path, device):
    order = [5, 0, 2, 3]
    places = [
        dataset(
            ColumnPositionInTotalImagePixelMatrix=1 + n % 3 * 64,
            RowPositionInTotalImagePixelMatrix=1 + n // 3 * 64,
        )
        for n in order
    ]
    elements = {
        "DimensionOrganizationType": "TILED_SPARSE",
        "PerFrameFunctionalGroupsSequence": [
            dataset(PlanePositionSlideSequence=[it]) for it in places
        ],
    }
    path = write_dicom_level(tmp_path / "a", SIZE, [FRAMES[n] for n in order], **elements)
    expected = DECODED.copy()
    expected[:, 64:128] = 255
    assert_reads_as(CuImage(path), expected, device, fill=255)


def test_optical_paths_and_focal_planes(tmp_path):
    planes = np.random.default_rng(0).integers(0, 4096, (2, 3, 100, 150), np.uint16)
    elements = {
        "SamplesPerPixel": 1,
        "BitsAllocated": 16,
        "PhotometricInterpretation": "MONOCHROME2",
        "TotalPixelMatrixFocalPlanes": 3,
        "OpticalPathSequence": [dataset(OpticalPathIdentifier=it) for it in ("DAPI", "CK")],
    }
    frames = [frame for plane in planes.reshape(6, 100, 150) for frame in raw_frames(plane)]
    slide = CuImage(
        write_dicom_level(tmp_path / "a", SIZE, frames, uid.ExplicitVRLittleEndian, **elements)
    )
    assert (slide.shape, slide.channel_names) == ([3, 100, 150, 2], ["DAPI", "CK"])
    np.testing.assert_array_equal(slide.read_region(Z=2), planes[:, 2].transpose(1, 2, 0))


def test_a_folder_of_levels(tmp_path, device):
    for number, frames in ((2, FRAMES[4:]), (1, FRAMES[:4])):
        parts = {"ConcatenationUID": "1.9", "InConcatenationTotalNumber": 2}
        write_dicom_level(
            tmp_path / f"{9 - number}", SIZE, frames, InConcatenationNumber=number, **parts
        )
    raw = uid.ExplicitVRLittleEndian
    write_dicom_level(tmp_path / "1", (75, 50), raw_frames(PICTURE[::2, ::2]), raw)
    label = ["ORIGINAL", "PRIMARY", "LABEL", "NONE"]
    write_dicom_level(tmp_path / "2", (20, 10), raw_frames(PICTURE[:10, :20]), raw, ImageType=label)
    (tmp_path / "notes.txt").write_text("scanned twice")
    slide = CuImage(tmp_path)
    assert_reads_as(slide, DECODED, device, fill=255)
    assert_reads_as(slide, PICTURE[::2, ::2], device, level=1)
    np.testing.assert_array_equal(slide.associated_image("label"), PICTURE[:10, :20])
    assert CuImage(tmp_path / "8").resolutions == slide.resolutions
    (tmp_path / "7").rename(tmp_path / ".7")
    with pytest.raises(ValueError, match="part 2 is missing"):
        CuImage(tmp_path / "8")
    (tmp_path / ".7").rename(tmp_path / "7")
    write_dicom_level(tmp_path / "other", SIZE, FRAMES, SeriesInstanceUID="1.2.4")
    with pytest.raises(ValueError, match="one DICOM slide, not 2"):
        CuImage(tmp_path)


@pytest.mark.parametrize("table", ["basic", "extended", None])
def test_a_file_cut_short(tmp_path, device, table):
    path = write_dicom_level(tmp_path / "a", SIZE, FRAMES, table=table)
    path.write_bytes(path.read_bytes()[: -len(FRAMES[5]) - 200])
    slide = CuImage(path)
    for location in ((64, 64), (128, 64)):
        with pytest.raises(RuntimeError, match=r"level 0, tile [45]"):
            slide.read_region(location, (9, 9), device=device)
    np.testing.assert_array_equal(
        pixels(slide.read_region(size=(150, 64), device=device)), DECODED[:64]
    )


def test_headers_that_cannot_be_used(tmp_path):
    with pytest.raises(ValueError, match="needs 6 frames, and has 2"):
        CuImage(write_dicom_level(tmp_path / "a", SIZE, FRAMES[:2]))
    with pytest.raises(ValueError, match="holds no image"):
        CuImage(save_dicom(tmp_path / "a"))
    (tmp_path / "a").write_bytes(bytes(128) + b"DICM\x02\0\0\0OB\0\0\xff\xff\xff\x7f")
    with pytest.raises(ValueError, match="the DICOM header cannot be used"):
        CuImage(tmp_path / "a")


@pytest.mark.parametrize("frames", [1, 3])
def test_an_ordinary_image(tmp_path, device, frames):
    slices = np.random.default_rng(0).integers(-1000, 3000, (frames, 20, 30, 1), np.int16)
    elements = {"Rows": 20, "Columns": 30, "NumberOfFrames": frames, "SamplesPerPixel": 1}
    elements |= {"BitsAllocated": 16, "BitsStored": 16, "PixelRepresentation": 1}
    elements |= {
        "PixelSpacing": [0.5, 0.75],
        "ImagePositionPatient": [1, 2, 3],
        "PatientName": "Doe",
    }
    elements |= {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1], "PixelData": slices.tobytes()}
    image = CuImage(save_dicom(tmp_path / "a", PhotometricInterpretation="MONOCHROME2", **elements))
    assert (image.dims, image.coord_sys, image.origin) == ("ZYXC"[frames == 1 :], "LPS", [1, 2, 3])
    assert (image.spacing("YX"), image.spacing_units("X")) == ([0.5, 0.75], ["millimeter"])
    assert image.direction == [[0, 0, -1], [1, 0, 0], [0, -1, 0]]
    assert "Doe" not in json.dumps(image.metadata)
    np.testing.assert_array_equal(
        pixels(image.read_region(device=device)), slices.reshape(image.shape), strict=True
    )


def test_a_file_opens_with_the_smaller_levels_beside_it(tmp_path):
    for name, picture in {"a": tissue(128, 128), "b": 255 - tissue(128, 128)}.items():
        write_pyramid(tmp_path / name, picture, format="dicom", mpp=1, tile_size=32)
    for file in (tmp_path / "b").iterdir():
        file.rename(tmp_path / "a" / f"other-{file.name}")
    slide = CuImage(tmp_path / "a/level-1.dcm")
    assert (slide.resolutions["level_dimensions"], slide.mpp) == (((64, 64), (32, 32)), 2)
    expected = CuImage(tmp_path / "a/level-2.dcm").read_region()
    np.testing.assert_array_equal(slide.read_region(level=1), expected)
    (tmp_path / "a/level-2.dcm").write_bytes((tmp_path / "a/level-2.dcm").read_bytes()[:1500])
    with pytest.warns(UserWarning, match="left out"):
        assert CuImage(tmp_path / "a/level-1.dcm").resolutions["level_count"] == 1
