"""The formats of scanners other than Aperio's own, and what OpenSlide reads for us."""

import json

import numpy as np
import openslide
import pytest
import tifffile

from cucim import CuImage
from cucim._slides.formats import openslide_bridge, ventana
from support.reading import assert_reads_as, counting, pixels
from synthetic_slides import decode_jpeg, encode_jpeg, jpeg_page, tissue, write_tiff
from synthetic_vendors import write_leica, write_ndpi, write_philips, write_qptiff, write_ventana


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
@pytest.mark.parametrize(("width", "tile"), [(128, 128), (1150, 384), (608, 32)])
def test_ndpi_restart_intervals_make_tiles(tmp_path, device, options, width, tile):
    streams = write_ndpi(tmp_path / "a", {0: tissue(21, width)}, **options)
    slide = CuImage(tmp_path / "a")
    assert (slide.mpp, slide.magnification) == (0.25, 40)
    assert slide.resolutions["level_tile_sizes"] == ((tile, 8),)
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


@pytest.mark.parametrize(("marker", "tile"), [(b"\xff\xd1", 0), (b"\xff\xd2", 1)])
def test_an_ndpi_interval_that_lost_its_marker(tmp_path, device, marker, tile):
    write_ndpi(path := tmp_path / "a", {0: tissue(16, 64)})
    path.write_bytes(path.read_bytes().replace(marker, b"\x12\x34", 1))
    with pytest.raises(RuntimeError, match=f"tile {tile}: it does not end in its restart marker"):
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


@pytest.mark.parametrize(
    ("tags", "format", "magnification"),
    [
        ({270: "Motic V1.0\r\n531x403 JPEG/RGB|AppMag = 40|MPP = 0,26"}, "aperio", 40),
        ({270: "KFBIO|appmag=40x|MPP=0.26"}, "aperio", 40),
        (
            {270: "Scan Size = 9x9 mm\nResolution = 0.26 um\nObjective = 20X", 271: "Huron LE"},
            "huron",
            20,
        ),
    ],
)
def test_aperios_layout_from_other_makers(tmp_path, tags, format, magnification):
    def strip(height, width, subfile_type):
        own = {254: subfile_type, 256: width, 257: height, 258: 8, 277: 3, 262: 2}
        return [tissue(height, width).tobytes()], own

    (tiles, usual), _ = jpeg_page(tissue(128, 128), (64, 64))
    level, _ = jpeg_page(tissue(64, 64), (64, 64))
    pages = (tiles, usual | tags), strip(8, 8, 0), level, strip(5, 6, 1), strip(4, 9, 9)
    slide = CuImage(write_tiff(tmp_path / "a", *pages))
    assert (slide.mpp, slide.magnification) == (0.26, magnification)
    assert (slide.metadata["cucim"]["format"], slide.resolutions["level_count"]) == (format, 2)
    assert {it: slide.associated_image(it).shape[0] for it in slide.associated_images} == {
        "thumbnail": 8,
        "label": 5,
        "macro": 4,
    }


def test_qptiff_channels_by_their_biomarkers(tmp_path):
    channels = np.random.default_rng(0).integers(0, 60000, (3, 30, 40), np.uint16)
    names = [
        f"{dye}</Name><Biomarker>{marker}</Biomarker><Name>{dye}"
        for dye, marker in (("DAPI", "DAPI"), ("CY5", "CD8"), ("CY5", "<Name>Ki67</Name>"))
    ]
    slide = CuImage(write_qptiff(tmp_path / "a", channels, names))
    assert slide.channel_names == ["DAPI", "CY5", "CY5"]
    got = slide.read_region(channels=["ki67", "CD8", "dapi"])
    np.testing.assert_array_equal(got, channels[::-1].transpose(1, 2, 0))
    with pytest.raises(ValueError, match=r"2 channels are called 'CY5'.*Ki67"):
        slide.read_region(channels="CY5")


TWO_REGIONS = (((8, 20), (200, 100)), ((300, 60), (132, 180)))


@pytest.mark.parametrize("regions", [TWO_REGIONS[:1], TWO_REGIONS])
def test_leica_shows_its_regions_on_the_glass_as_openslide_does(tmp_path, device, regions):
    write_leica(path := tmp_path / "a", regions)
    slide, reference = CuImage(path), openslide.OpenSlide(path)
    assert slide.resolutions["level_dimensions"] == reference.level_dimensions
    assert (slide.mpp, slide.magnification, slide.associated_images) == (0.5, 20, {"macro"})
    for key, value in reference.properties.items():
        section, _, name = key.partition(".")
        if key.startswith(("leica.", "openslide.bounds", "openslide.region", "openslide.vendor")):
            assert slide.metadata[section][name] == value
    with counting() as used:
        for level, size in enumerate(reference.level_dimensions):
            rgba = np.asarray(reference.read_region((0, 0), level, size))
            assert_reads_as(
                slide, np.where(rgba[..., 3:], rgba[..., :3], 255), device, level, fill=255
            )
    assert set(used) == {"kernels" if device == "cuda" else "cpu"}


def test_a_leica_canvas_can_be_preloaded(tmp_path):
    write_leica(path := tmp_path / "a", TWO_REGIONS)
    slide = CuImage(path)
    expected = pixels(slide.read_region())
    slide.preload()
    path.write_bytes(bytes(path.stat().st_size))
    np.testing.assert_array_equal(pixels(slide.read_region(device="cuda")), expected)


def test_leica_regions_are_series_with_focal_planes(tmp_path, device):
    expected = write_leica(path := tmp_path / "a", TWO_REGIONS, planes=2)
    assert CuImage(path).series == ["region 0", "region 1"]
    region = CuImage(path, series=1)
    assert (region.shape, region.mpp) == ([2, 180, 132, 3], 0.5)
    np.testing.assert_array_equal(pixels(region.read_region(Z=1, device=device)), expected[1][1, 0])
    on_glass = CuImage(path).read_region(*TWO_REGIONS[1], Z=1, device=device)
    np.testing.assert_array_equal(pixels(on_glass), expected[1][1, 0])


def test_leica_fluorescence(tmp_path, device):
    (expected,) = write_leica(path := tmp_path / "a", channels=("DAPI", "FITC"))
    slide = CuImage(path)
    assert slide.channel_names == ["DAPI", "FITC"]
    assert_reads_as(slide, expected[0, 0], device)
    assert_reads_as(slide, expected[0, 1], device, level=1)


@pytest.mark.parametrize("direction", ["RIGHT", "LEFT"])
def test_ventana(tmp_path, device, direction):
    expected = write_ventana(path := tmp_path / "a", direction)
    slide = CuImage(path)
    assert (slide.mpp, slide.magnification, slide.associated_images) == (0.25, 40, {"macro"})
    assert slide.resolutions["level_downsamples"] == (1, 2)
    assert ("openslide" in slide.metadata) == (direction == "RIGHT")
    assert_reads_as(slide, expected, device, fill=255)


def test_ventana_tiles_that_cannot_be_placed_with_certainty(tmp_path):
    write_ventana(tmp_path / "a", "LEFT", overlap=12)
    with pytest.raises(ValueError, match="its tiles overlap at LEFT joints"):
        CuImage(tmp_path / "a")


def test_a_damaged_tile_does_not_spoil_openslides_handle(tmp_path, monkeypatch):
    scan = write_ventana(path := tmp_path / "a")
    monkeypatch.setattr(ventana, "open_slide", openslide_bridge.open_slide)
    stored = path.read_bytes()
    last = stored.rindex(b"\xff\xd8\xff")
    path.write_bytes(stored[:last] + bytes(50) + stored[last + 50 :])
    slide = CuImage(path)
    with pytest.raises(RuntimeError, match="level 1, tile 0"):
        slide.read_region(level=1)
    np.testing.assert_array_equal(slide.read_region(), scan)


def test_without_openslide_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(openslide_bridge, "real_openslide", lambda: None)
    write_ventana(tmp_path / "a.bif", overlap=60)
    (tmp_path / "a.vms").write_bytes(encode_jpeg(tissue(8, 8)))
    for name in ("a.bif", "a.vms"):
        with pytest.raises(ValueError, match=r"\[openslide\]"):
            CuImage(tmp_path / name)


def test_an_olympus_preview_is_not_the_slide(tmp_path):
    marked = {"extratags": [(33560, "I", 1, 0, True)], "metadata": None}
    tifffile.imwrite(tmp_path / "a.VSI", tissue(8, 8), **marked)
    with pytest.raises(ValueError, match="only previews"):
        CuImage(tmp_path / "a.VSI")
    with pytest.warns(UserWarning, match="its preview"), (tmp_path / "a.VSI").open("rb") as file:
        CuImage(file)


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
