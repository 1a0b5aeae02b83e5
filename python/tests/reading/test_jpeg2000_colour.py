"""JPEG 2000 gives the same colours whether OpenJPEG was linked or the fallback decodes it."""

import struct

import imagecodecs
import numpy as np
import pytest

from cucim import CuImage
from cucim._native import linked_codec_names
from synthetic_slides import image_tags, tissue, write_tiff

SIDE = 64
RGB = tissue(SIDE, SIDE)
TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])
YCBCR = np.rint(RGB @ np.linalg.inv(TO_RGB).T + (0, 128, 128)).astype(np.uint8)


def encode(picture, codecformat="j2k", **options):
    picture = np.ascontiguousarray(picture)
    return imagecodecs.jpeg2k_encode(
        picture, codecformat=codecformat, reversible=True, resolutions=1, **options
    )


def subsampled(across, down):
    """Spliced from three grey streams, since no encoder at hand subsamples."""
    planes = [YCBCR[..., 0], YCBCR[::down, ::across, 1], YCBCR[::down, ::across, 2]]
    streams = [encode(plane) for plane in planes]
    packets = b"".join(it[it.index(b"\xff\x93") + 2 : -2] for it in streams)
    luma, steps = streams[0], [7, 1, 1, 7, across, down, 7, across, down]
    return b"".join(
        [
            luma[:4] + struct.pack(">H", 47) + luma[6:40] + struct.pack(">H9B", 3, *steps),
            luma[45 : luma.index(b"\xff\x90")],
            struct.pack(">HHHIBBH", 0xFF90, 10, 0, 14 + len(packets), 0, 1, 0xFF93),
            packets + b"\xff\xd9",
        ]
    )


def read(tmp_path, stream, compression=33003):
    tags = image_tags((SIDE, SIDE), (SIDE, SIDE), compression, 2)
    return np.asarray(CuImage(write_tiff(tmp_path / "a.tif", ([stream], tags))).read_region())


def assert_is_converted_once(pixels, across=1, down=1):
    repeated = YCBCR[::down, ::across].repeat(down, 0).repeat(across, 1)
    repeated[..., 0] = YCBCR[..., 0]
    expected = np.rint((repeated - np.array([0, 128, 128])) @ TO_RGB.T).clip(0, 255)
    np.testing.assert_allclose(pixels, expected, rtol=0, atol=1)


@pytest.mark.parametrize("steps", [(1, 1), (2, 1), (2, 2)])
def test_usual_subsampling(tmp_path, steps):
    assert_is_converted_once(read(tmp_path, subsampled(*steps)), *steps)


@pytest.mark.parametrize("steps", [(1, 2), (4, 1)])
def test_rare_subsampling_needs_openjpeg(tmp_path, steps):
    if "jpeg2000" in linked_codec_names():
        assert_is_converted_once(read(tmp_path, subsampled(*steps)), *steps)
    else:
        with pytest.raises(RuntimeError, match="needs a build with OpenJPEG"):
            read(tmp_path, subsampled(*steps))


@pytest.mark.parametrize("compression", [33003, 33005])
def test_the_stream_wins_over_the_tag(tmp_path, compression):
    np.testing.assert_array_equal(read(tmp_path, encode(RGB, mct=True), compression), RGB)
    wrapped = encode(YCBCR, "jp2", colorspace=imagecodecs.JPEG2K.CLRSPC.SYCC, mct=False)
    assert_is_converted_once(read(tmp_path, wrapped, compression))


def test_a_cut_stream_is_an_error(tmp_path):
    with pytest.raises(RuntimeError, match="damaged JPEG 2000"):
        read(tmp_path, subsampled(2, 1)[:-99])
