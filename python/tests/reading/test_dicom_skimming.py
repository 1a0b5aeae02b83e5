"""The quick way through a DICOM header, against pydicom."""

import io
import pickle
import warnings

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.datadict import dictionary_VR, keyword_for_tag
from pydicom.filereader import read_partial

from cucim import CuImage, _native
from cucim._slides.formats.dicom.skimming import ELEMENTS, FIRST_PIXEL_TAG, Skimmed, Unusual, skim
from support.doubles import run_python
from synthetic_slides import tissue
from synthetic_vendors import dataset, raw_frames, write_dicom_level


def write(path, has_lengths=True, **elements):
    origin = dataset(XOffsetInSlideCoordinateSystem="-1.5e1", YOffsetInSlideCoordinateSystem=None)
    elements = {
        "SeriesDescription": "odd",
        "ImageComments": "a\\b ",
        "PyramidUID": "",
        "TotalPixelMatrixOriginSequence": [origin],
        "OpticalPathSequence": [dataset(OpticalPathIdentifier="1", ICCProfile=bytes(40_000))],
        "SpecimenDescriptionSequence": [dataset(Rows=7, ContentSequence=[dataset(Columns=7)])],
        **elements,
    }
    frames = raw_frames(tissue(64, 128))
    write_dicom_level(path, (128, 64), frames, uid.ExplicitVRLittleEndian, **elements)
    stored = pydicom.dcmread(path)
    for element in (it for it in stored.iterall() if it.VR == "SQ" and not has_lengths):
        element.is_undefined_length = True
        for item in element.value:
            item.is_undefined_length_sequence_item = True
    stored.save_as(path)
    return path


def skimmed(path):
    skim(_native.open_file(bytes(path)), 132, found := Skimmed())
    return found


def assert_alike(found, wanted):
    for keyword, kind in ELEMENTS.values():
        value = wanted.get(keyword)
        if kind == b"SQ":
            for pair in zip(found.get(keyword) or (), value or (), strict=True):
                assert_alike(*pair)
        elif keyword != "TransferSyntaxUID":
            assert found.get(keyword) == value, keyword


def test_the_table_is_the_standards():
    assert {it: (keyword_for_tag(it), dictionary_VR(it).encode()) for it in ELEMENTS} == ELEMENTS


@pytest.mark.parametrize("has_lengths", [True, False])
def test_what_is_skimmed_is_what_pydicom_reads(tmp_path, has_lengths):
    path = write(tmp_path / "a", has_lengths, OpticalPathSequence=[dataset(ICCProfile=b"ab")])
    sound, rng, compared = path.read_bytes(), np.random.default_rng(0), 0
    assert_alike(skimmed(path), pydicom.dcmread(path))
    first, end = sound.index(b"\x08\0\x08\0CS"), sound.index(b"\xe0\x7f\x10\0")
    for at in rng.integers(first, end, 300):
        path.write_bytes(
            sound[:at] + rng.choice(list(b"\0 1A\\\xff")).astype("u1").tobytes() + sound[at + 1 :]
        )
        try:
            found = skimmed(path)
        except Unusual:
            continue
        with warnings.catch_warnings(action="ignore"):
            assert_alike(
                found,
                read_partial(io.BytesIO(path.read_bytes()), lambda tag, *_: tag >= FIRST_PIXEL_TAG),
            )
        compared += 1
    assert compared > 50


def test_other_alphabets_are_left_to_pydicom(tmp_path):
    path = write(tmp_path / "a", SpecificCharacterSet="ISO_IR 100", SeriesDescription="Färbung")
    assert CuImage(tmp_path).series == ["Färbung"]
    np.testing.assert_array_equal(CuImage(path).read_region(), tissue(64, 128))


def test_a_usual_slide_is_read_without_pydicom(tmp_path):
    program = """
        import sys
        import cucim.openslide as openslide
        slide = openslide.OpenSlide(sys.argv[1])
        print(slide.read_region((0, 0), 0, (9, 9)).size, slide.properties["openslide.mpp-x"])
        print("pydicom" in sys.modules)
    """
    assert run_python(program, write(tmp_path / "a")) == "(9, 9) 0.5\nFalse\n"


def test_the_metadata_outlives_the_file(tmp_path):
    slide = CuImage(path := write(tmp_path / "a"))
    slide.close()
    path.write_bytes(b"")
    assert pickle.loads(pickle.dumps(slide.metadata))["dicom"]["SeriesDescription"] == "odd"
