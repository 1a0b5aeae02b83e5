"""Philips, Hamamatsu, QPTIFF, Aperio's variants, and what OpenSlide reads for us."""

import json

import numpy as np
import openslide
import pytest

from cucim import CuImage
from cucim._slides.formats import openslide_bridge
from support.reading import assert_reads_as, counting, pixels
from synthetic_slides import decode_jpeg, encode_jpeg, jpeg_page, tissue, write_tiff
from synthetic_vendors import write_leica, write_ndpi, write_philips, write_qptiff


def test_philips(tmp_path, device):
    path = write_philips(tmp_path / "a")
    slide, reference = CuImage(path), openslide.OpenSlide(path)
    assert (
        slide.resolutions["level_dimensions"]
        == ((384, 256), (192, 128))
        == reference.level_dimensions
    )
    for level, size in enumerate(reference.level_dimensions):
        rgba = np.asarray(reference.read_region((0, 0), level, size))
        assert_reads_as(slide, np.where(rgba[..., 3:], rgba[..., :3], 255), device, level, fill=255)
    assert (pixels(slide.read_region((384, 0), (9, 9), 1, device=device)) == 255).all()
    label = pixels(slide.associated_image("label", device))
    np.testing.assert_array_equal(label, decode_jpeg(encode_jpeg(tissue(24, 40))))
    assert slide.mpp == 0.25
    assert slide.metadata["philips"] == {
        "DICOM_SERIAL": "007",
        "PIM_DP_IMAGE_TYPE": "WSI",
        "DICOM_PIXEL_SPACING": [0.00025, 0.00025],
        "DICOM_BITS_STORED": 8,
    }


@pytest.mark.parametrize(
    "xml",
    [
        '<DataObject ObjectType="DPUfsImport">',
        '<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><a id="DPUfsImport">&b;</a>',
    ],
)
def test_xml_that_is_broken_or_expands(tmp_path, xml):
    tiles, tags = jpeg_page(tissue(8, 8), (16, 16))[0]
    with pytest.raises(ValueError, match="its XML cannot be read"):
        CuImage(write_tiff(tmp_path / "a", (tiles, {**tags, 270: xml, 305: "Philips"})))


@pytest.mark.parametrize("options", [{}, {"lists_restarts": False}, {"start": 5 << 30}])
def test_ndpi_restart_intervals_are_tiles(tmp_path, device, options):
    streams = write_ndpi(tmp_path / "a", {0: tissue(45, 128)}, **options)
    slide = CuImage(tmp_path / "a")
    assert (slide.mpp, slide.magnification) == (0.25, 40)
    assert slide.resolutions["level_tile_sizes"] == ((32, 8),)
    with counting() as used:
        assert_reads_as(slide, decode_jpeg(streams[0]), device, fill=255)
    assert set(used) == {"kernels" if device == "cuda" else "cpu"}


def test_ndpi_whose_intervals_wrap_round_rows_is_one_strip(tmp_path, device):
    streams = write_ndpi(tmp_path / "a", {0: tissue(40, 100)}, "420")
    assert_reads_as(CuImage(tmp_path / "a"), decode_jpeg(streams[0]), device, fill=255)


def test_ndpi_focal_planes(tmp_path):
    planes = {0: tissue(16, 64), -500: tissue(16, 64)[::-1], 500: tissue(16, 64)[:, ::-1]}
    streams = write_ndpi(tmp_path / "a", planes)
    slide = CuImage(tmp_path / "a")
    assert (slide.dims, slide.shape) == ("ZYXC", [3, 16, 64, 3])
    np.testing.assert_array_equal(slide.read_region(), decode_jpeg(streams[0]))
    np.testing.assert_array_equal(slide.read_region(Z=0), decode_jpeg(streams[-500]))


def test_an_ndpi_interval_that_lost_its_marker(tmp_path, device):
    write_ndpi(path := tmp_path / "a", {0: tissue(16, 64)})
    path.write_bytes(path.read_bytes().replace(b"\xff\xd1", b"\x12\x34", 1))
    with pytest.raises(RuntimeError, match="tile 1: it does not end in its restart marker"):
        CuImage(path).read_region(device=device)


def test_qptiff(tmp_path, device):
    channels = np.random.default_rng(0).integers(0, 60000, (2, 30, 40), np.uint16)
    slide = CuImage(write_qptiff(tmp_path / "a", channels, ["DAPI", "CD8"]))
    assert (slide.channel_names, slide.mpp, slide.magnification) == (["DAPI", "CD8"], 0.5, 20)
    assert_reads_as(slide, channels.transpose(1, 2, 0), device)
    assert_reads_as(slide, channels.transpose(1, 2, 0)[::2, ::2], device, level=1)
    np.testing.assert_array_equal(slide.associated_image("thumbnail"), tissue(10, 12))


def test_the_gt450_names_side_images_by_their_type(tmp_path):
    def strip(height, subfile_type):
        return [bytes(height * 24)], {
            254: subfile_type,
            256: 8,
            257: height,
            258: 8,
            277: 3,
            262: 2,
        }

    tiles, tags = jpeg_page(tissue(64, 64), (64, 64))[0]
    pages = [
        (tiles, {**tags, 270: "Aperio Leica Biosystems GT450"}),
        strip(1, 0),
        strip(2, 1),
        strip(3, 9),
    ]
    slide = CuImage(write_tiff(tmp_path / "a", *pages))
    assert [slide.associated_image(it).shape[0] for it in ("thumbnail", "label", "macro")] == [
        1,
        2,
        3,
    ]


def test_aperio_focal_planes(tmp_path):
    (tiles, tags), _ = jpeg_page(tissue(64, 64), (64, 64))
    second, expected = jpeg_page(tissue(64, 64)[::-1], (64, 64))
    slide = CuImage(write_tiff(tmp_path / "a", (tiles, {**tags, 270: "Aperio"}), second))
    np.testing.assert_array_equal(slide.read_region(Z=1), expected)


def test_leica_through_openslide(tmp_path, device):
    scan = write_leica(tmp_path / "a")
    slide = CuImage(tmp_path / "a")
    assert (slide.metadata["cucim"]["format"], slide.associated_images) == ("leica", {"macro"})
    assert slide.metadata["openslide"]["vendor"] == "leica"
    expected = np.pad(scan, ((64, 64), (128, 128), (0, 0)), constant_values=255)
    assert_reads_as(slide, expected, device, fill=255)


def test_a_damaged_tile_does_not_spoil_openslides_handle(tmp_path):
    scan = write_leica(path := tmp_path / "a")
    stored = path.read_bytes()
    last = stored.rindex(b"\xff\xd8\xff")
    path.write_bytes(stored[:last] + bytes(50) + stored[last + 50 :])
    slide = CuImage(path)
    with pytest.raises(RuntimeError, match="level 0, tile 1"):
        slide.read_region()
    np.testing.assert_array_equal(slide.read_region((128, 64), (64, 64)), scan[:64, :64])


def test_without_openslide_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(openslide_bridge, "find_spec", lambda name: None)
    write_leica(tmp_path / "a.scn")
    (tmp_path / "a.mrxs").write_bytes(encode_jpeg(tissue(8, 8)))
    for name in ("a.scn", "a.mrxs"):
        with pytest.raises(ValueError, match=r"\[openslide\]"):
            CuImage(tmp_path / name)


def test_every_outside_slide_reads_the_same_on_both_devices(outside_slides):
    paths = [path for path in outside_slides.iterdir() if path.suffix != ".md"]
    assert paths
    for path in paths:
        slide = CuImage(path)
        json.dumps(slide.metadata, allow_nan=False)
        middle = [side // 2 for side in slide.size("XY")]
        on_gpu, on_cpu = (
            pixels(slide.read_region(middle, (300, 200), device=it)) for it in ("cuda", "cpu")
        )
        # Irreversible JPEG 2000 is decoded in floating point.
        np.testing.assert_allclose(
            on_gpu.astype(float), on_cpu, atol=is_jpeg_2000(path), err_msg=path.name
        )


def is_jpeg_2000(path):
    return b"\xff\x4f\xff\x51" in path.read_bytes()[:100_000]
