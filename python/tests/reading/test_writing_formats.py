"""Copied tiles, the GPU's pyramids, and the containers, against independent readers."""

import os
import resource
import shutil
import subprocess

import cupy
import numpy as np
import openslide
import pydicom
import pytest
import tifffile
import zarr
from ome_zarr_models import open_ome_zarr
from wsidicom import WsiDicom

from cucim import CuImage
from cucim._slides.devices import gpu_ordinal
from cucim._slides.reader import SlideReader
from cucim._writing import pyramid
from cucim._writing.copying import CopiedLevel
from cucim.clara import write_pyramid
from synthetic_jpeg2000 import encode as encode_jpeg2000
from synthetic_slides import (
    cut_tiles,
    decode_jpeg,
    encode_jpeg,
    image_tags,
    jpeg_page,
    tissue,
    write_tiff,
)
from synthetic_vendors import write_ndpi

NAMES = {
    "tiff": "a.tif",
    "ome-tiff": "a.ome.tif",
    "ome-zarr": "a.ome.zarr",
    "ome-zarr-0.4": "a.zarr",
    "dicom": "a",
}
JPEG_FORMATS = ["tiff", "ome-tiff", "dicom"]
APERIO = "Aperio Image Library|AppMag = 40|MPP = 0.25|User = Doe^Jane"
PICTURE = tissue(150, 280)


def write(folder, format, image, **options):
    write_pyramid(folder / NAMES[format], image, format=format, **options)
    return folder / NAMES[format]


def levels_of(path):
    slide = CuImage(path)
    return [np.asarray(slide.read_region(level=n)) for n in range(slide.resolutions["level_count"])]


def by_openslide(path, level=0):
    slide = openslide.OpenSlide(path / "level-0.dcm" if path.is_dir() else path)
    return np.asarray(slide.read_region((0, 0), level, slide.level_dimensions[level]))[..., :3]


def stored_tiles(path):
    content = path.read_bytes()
    with tifffile.TiffFile(path) as file:
        ranges = [zip(it.dataoffsets, it.databytecounts, strict=True) for it in file.pages]
    return [[content[at : at + count] for at, count in level] for level in ranges]


def aperio(path, page):
    return write_tiff(path, (page[0], {**page[1], 270: APERIO}))


def jpeg2000_page(compression, **options):
    tiles = [
        encode_jpeg2000(it, num_resolutions=3, **options) for it in cut_tiles(PICTURE, (64, 64))
    ]
    return tiles, image_tags(PICTURE.shape[1::-1], (64, 64), compression, photometric=2)


@pytest.mark.parametrize("shape", [(131, 97, 3), (290, 70, 3), (65, 200, 1)])
@pytest.mark.parametrize("module", [np, cupy])
def test_both_devices_write_the_same_tiles(tmp_path, monkeypatch, shape, module):
    monkeypatch.setattr(pyramid, "_BYTES_IN_GPU_BAND", 20_000)
    picture = module.asarray(tissue(*shape[:2])[..., : shape[2]])
    for device in ("cpu", "cuda"):
        write_pyramid(tmp_path / device, picture, tile_size=32, compression="jpeg", device=device)
    assert stored_tiles(tmp_path / "cpu") == stored_tiles(tmp_path / "cuda")


@pytest.mark.parametrize("format", JPEG_FORMATS)
@pytest.mark.parametrize("coding", ["rgb", "444", "420"])
def test_copied_jpeg_has_the_sources_pixels(tmp_path, device, format, coding):
    page, expected = jpeg_page(PICTURE, (64, 64), coding, shared_tables=True)
    output = write(
        tmp_path, format, aperio(tmp_path / "in.svs", page), compression="copy", device=device
    )
    first, second, third = levels_of(output)
    np.testing.assert_array_equal(first, expected)
    np.testing.assert_array_equal(by_openslide(output), expected)
    means = expected.reshape(75, 2, 140, 2, 3).mean((1, 3))
    assert np.abs(second - means).mean() < 4 and third.shape == (38, 70, 3)
    assert (CuImage(output).mpp, CuImage(output).magnification) == (pytest.approx(0.25), 40)


@pytest.mark.parametrize("format", JPEG_FORMATS)
def test_a_slides_own_levels_are_copied(tmp_path, svs, format):
    copies = levels_of(write(tmp_path, format, svs.path, compression="copy"))
    sources = levels_of(svs.path)
    assert len(copies) >= len(sources) > 1
    for copy, source in zip(copies, sources, strict=False):
        np.testing.assert_array_equal(copy, source)


@pytest.mark.parametrize("format", JPEG_FORMATS)
@pytest.mark.parametrize("options", [{"mct": 0}, {"mct": 1}, {"mct": 1, "irreversible": True}])
def test_copied_jpeg2000_with_a_missing_tile(tmp_path, format, options):
    tiles, tags = jpeg2000_page(33005, **options)
    source = aperio(tmp_path / "in.svs", ([b"", *tiles[1:]], tags))
    copy = levels_of(write(tmp_path, format, source, compression="copy"))[0]
    np.testing.assert_array_equal(copy, levels_of(source)[0])


@pytest.mark.parametrize("coding", ["rgb", "420"])
def test_a_missing_jpeg_tile_stays_white(tmp_path, coding):
    (tiles, tags), _ = jpeg_page(PICTURE, (64, 64), coding)
    source = aperio(tmp_path / "in.svs", ([b"", *tiles[1:]], tags))
    copy = by_openslide(write(tmp_path, "tiff", source, compression="copy"))
    np.testing.assert_array_equal(copy, levels_of(source)[0])


def test_only_tiff_can_say_that_jpeg2000_is_ycbcr(tmp_path):
    source = aperio(tmp_path / "in.svs", jpeg2000_page(33003, mct=0))
    copy = levels_of(write(tmp_path, "tiff", source, compression="copy"))[0]
    np.testing.assert_array_equal(copy, levels_of(source)[0])
    for format in ("ome-tiff", "dicom"):
        with pytest.raises(ValueError, match="holds YCbCr"):
            write(tmp_path, format, source, compression="copy")


def test_an_impossible_copy_says_why(tmp_path, svs):
    tifffile.imwrite(tmp_path / "zstd.tif", PICTURE, compression="zstd", tile=(64, 64))
    tifffile.imwrite(tmp_path / "strips.tif", PICTURE, compression="jpeg", rowsperstrip=16)
    write_ndpi(tmp_path / "in.ndpi", {0: tissue(16, 64)})
    (tiles, tags), _ = jpeg_page(PICTURE, (64, 64))
    aperio(tmp_path / "cut.svs", ([*tiles[:-1], tiles[-1][:-50]], tags))
    (output := tmp_path / "output").mkdir()
    for source, format, reason in [
        (PICTURE, "tiff", "an array has none"),
        (tmp_path / "zstd.tif", "tiff", "does not store JPEG"),
        (tmp_path / "strips.tif", "tiff", "in strips"),
        (tmp_path / "in.ndpi", "tiff", "cannot be copied"),
        (tmp_path / "cut.svs", "dicom", "tile 14: "),
        (svs.path, "ome-zarr", "OME-Zarr cannot hold JPEG"),
    ]:
        with pytest.raises((RuntimeError, ValueError), match=reason):
            write(output, format, source, compression="copy")
    assert not os.listdir(output)


@pytest.fixture
def stack(tmp_path):
    pixels = np.random.default_rng(0).integers(4096, size=(2, 3, 2, 70, 90), dtype="u2")
    metadata = {"axes": "TZCYX", "Channel": {"Name": ["DAPI", "CD8"]}, "PhysicalSizeZ": 2.0}
    metadata |= {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25}
    tifffile.imwrite(tmp_path / "in.ome.tif", pixels, metadata=metadata)
    return tmp_path / "in.ome.tif", pixels


@pytest.mark.parametrize("compression", ["auto", "deflate", None])
@pytest.mark.parametrize("format", ["ome-tiff", "ome-zarr", "ome-zarr-0.4"])
def test_the_ome_formats_keep_every_plane(tmp_path, monkeypatch, stack, format, compression):
    monkeypatch.setattr("cucim._writing.containers.ome_zarr._SHARD_SIDE", 64)
    source, pixels = stack
    output = write(tmp_path, format, source, tile_size=16, compression=compression)
    if format == "ome-tiff":
        first, second = (tifffile.imread(output, level=n) for n in (0, 1))
    else:
        group = zarr.open_group(output, mode="r")
        assert open_ome_zarr(group).ome_zarr_version == ("0.5" if format == "ome-zarr" else "0.4")
        assert bool(group["0"].shards) == (format == "ome-zarr")
        first, second = (group[n][:].swapaxes(1, 2) for n in "01")
    np.testing.assert_array_equal(first, pixels, strict=True)
    np.testing.assert_array_equal(
        second, (pixels.reshape(2, 3, 2, 35, 2, 45, 2).sum((4, 6)) + 2) // 4
    )
    copy = CuImage(output)
    assert (copy.channel_names, copy.spacing("XYZ")) == (["DAPI", "CD8"], [0.5, 0.25, 2])
    np.testing.assert_array_equal(copy.read_region(T=1, Z=2), np.moveaxis(pixels[1, 2], 0, 2))


def test_ome_zarr_says_that_others_will_not_see_the_profile(tmp_path):
    with pytest.warns(UserWarning, match="colour profile"):
        write(tmp_path, "ome-zarr", PICTURE, icc_profile=b"a profile")


def test_rgb_in_ome_zarr(tmp_path, svs):
    write_pyramid(tmp_path / "a.ome.zarr", svs.path, tile_size=64)
    np.testing.assert_array_equal(
        zarr.open_array(tmp_path / "a.ome.zarr/0")[:], np.moveaxis(svs.pixels[0], 2, 0)
    )
    copy, source = CuImage(tmp_path / "a.ome.zarr"), CuImage(svs.path)
    assert (copy.channel_names, copy.mpp) == (list("RGB"), source.mpp)
    assert copy.magnification == source.magnification is not None


@pytest.mark.parametrize("compression", ["jpeg", "copy"])
def test_dicom_is_valid_and_others_read_it(tmp_path, svs, compression):
    fields = {"PatientID": "A17", "SpecimenIdentifier": "S-1"}
    output = write(
        tmp_path,
        "dicom",
        svs.path,
        compression=compression,
        dicom_fields=fields,
        keep_associated=True,
    )
    ours = levels_of(output)
    np.testing.assert_array_equal(by_openslide(output, 1), ours[1])
    with WsiDicom.open(output) as slide:
        region = slide.read_region((0, 0), 0, ours[0].shape[1::-1])
    np.testing.assert_array_equal(region, ours[0])
    assert np.abs(ours[0].astype(int) - svs.pixels[0]).mean() < 4
    header = pydicom.dcmread(output / "level-0.dcm")
    assert (header.PatientID, header.PatientName) == ("A17", "")
    assert header.SpecimenDescriptionSequence[0].SpecimenIdentifier == "S-1"
    assert header.OpticalPathSequence[0].ICCProfile
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy is not installed")
    for path in output.iterdir():
        report = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr
        assert "VLWholeSlideMicroscopyImage" in report
        assert not [line for line in report.splitlines() if line.startswith("Error")]


def test_dicom_keeps_focal_planes_of_grey(tmp_path):
    planes = np.array([np.full((70, 90), value, "u1") for value in (10, 100, 200)])
    tifffile.imwrite(tmp_path / "in.ome.tif", planes, metadata={"axes": "ZYX"})
    copy = CuImage(write(tmp_path, "dicom", tmp_path / "in.ome.tif", tile_size=32, mpp=1))
    for z, plane in enumerate(planes):
        np.testing.assert_array_equal(np.asarray(copy.read_region(Z=z))[..., 0], plane)


@pytest.mark.parametrize("format", NAMES)
def test_associated_images_are_copied_only_on_request(tmp_path, svs, format):
    assert not CuImage(write(tmp_path, format, svs.path)).associated_images
    copy, source = (
        CuImage(write(tmp_path, format, svs.path, keep_associated=True)),
        CuImage(svs.path),
    )
    assert copy.associated_images == source.associated_images >= {"label", "macro"}
    assert copy.shape == source.shape
    for name in source.associated_images:
        expected = np.asarray(source.associated_image(name))
        if format == "dicom":
            expected = decode_jpeg(encode_jpeg(expected, "420", 95))
        np.testing.assert_array_equal(copy.associated_image(name), expected)


@pytest.mark.parametrize("format", NAMES)
def test_no_text_of_the_source_reaches_the_output(tmp_path, format):
    (tiles, tags), _ = jpeg_page(PICTURE, (64, 64), comment=b"Doe^Jane")
    source = aperio(
        tmp_path / "Doe^Jane.svs", ([it + b"Doe^Jane" for it in tiles], {**tags, 315: "Doe^Jane"})
    )
    assert tiles[0].count(b"Doe") == 1
    compression = "copy" if format in JPEG_FORMATS else None
    output = write(tmp_path, format, source, compression=compression, keep_associated=True)
    files = [it for it in [output, *output.rglob("*")] if it.is_file()]
    assert files and not any(b"Doe^" in it.read_bytes() for it in files)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.dcm", {}, "a DICOM slide is a folder"),
        ("a.PNG", {}, "is not written"),
        ("a.tif", {"format": "ome-zarr"}, "another format"),
        ("a", {"format": "svs"}, "format must be"),
        ("a.zarr", {"compression": "jpeg"}, "cannot hold jpeg"),
        ("a", {"format": "dicom"}, "needs the pixel size"),
        ("a", {"format": "dicom", "mpp": 1, "compression": "zstd"}, "cannot hold zstd"),
        ("a", {"format": "dicom", "mpp": 1, "dicom_fields": {"Rows": "1"}}, "'Rows' is not"),
        (
            "a",
            {"format": "dicom", "mpp": 1, "dicom_fields": {"StudyDate": "May"}},
            "cannot be 'May'",
        ),
        ("a", {"format": "dicom", "mpp": 1, "dicom_fields": {"Modality": "CT"}}, "cannot be given"),
        ("a.tif", {"dicom_fields": {"PatientID": "1"}}, "only for"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, name, options, message):
    with pytest.raises(ValueError, match=message):
        write_pyramid(tmp_path / name, PICTURE, **options)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("format", ["ome-zarr", "dicom"])
def test_a_folder_is_replaced_only_by_a_whole_one(tmp_path, format):
    output = write(tmp_path, format, PICTURE[:64], mpp=1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write(tmp_path, format, tissue(900, 900), mpp=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (os.listdir(tmp_path), CuImage(output).shape[0]) == ([output.name], 64)
    with pytest.raises(ValueError, match="the slide itself"):
        write(tmp_path, format, output)
    assert CuImage(write(tmp_path, format, PICTURE, mpp=1)).shape[0] == len(PICTURE)


def test_writing_large_tiles_of_several_channels_logs_no_complaint(tmp_path, caplog):
    image = np.random.default_rng(0).integers(0, 2**16, (1100, 600, 2), np.uint16)
    write_pyramid(tmp_path / "a.ome.tif", image)
    assert not caplog.messages
    np.testing.assert_array_equal(CuImage(tmp_path / "a.ome.tif").read_region(), image)


@pytest.mark.parametrize("where", [0.1, 0.9])
def test_a_damaged_tile_is_not_copied(tmp_path, device, where):
    (tiles, tags), _ = jpeg_page(PICTURE, (64, 64))
    scan = tiles[7].index(b"\xff\xda") + 20
    at = scan + int((len(tiles[7]) - scan - 60) * where)
    tiles[7] = tiles[7][:at] + tiles[7][at + 60 :]
    source = aperio(tmp_path / "in.svs", (tiles, tags))
    # With smaller levels of its own, nothing else would decode level 0.
    with pytest.raises(RuntimeError, match="tile 7"):
        list(CopiedLevel(SlideReader.open(source).slide.levels, 1).rows(0, gpu_ordinal(device), 0))
    with pytest.raises(RuntimeError, match="tile 7"):
        write(tmp_path, "dicom", source, compression="copy", device=device)


@pytest.mark.parametrize("coding", ["rgb", "444", "420"])
def test_copied_tiles_have_their_colours_in_pydicom_and_highdicom(tmp_path, coding):
    highdicom = pytest.importorskip("highdicom")
    page, expected = jpeg_page(PICTURE, (64, 64), coding)
    path = (
        write(tmp_path, "dicom", aperio(tmp_path / "in.svs", page), compression="copy")
        / "level-0.dcm"
    )
    frame = pydicom.pixels.pixel_array(path, index=0, decoding_plugin="pillow")
    np.testing.assert_allclose(frame, expected[:64, :64].astype(int), atol=1)
    np.testing.assert_allclose(
        highdicom.imread(path).get_total_pixel_matrix(dtype="f4", apply_icc_profile=False),
        expected,
        atol=1,
    )


def test_dicom_lies_on_the_glass(tmp_path, svs):
    highdicom = pytest.importorskip("highdicom")
    for path in write(tmp_path, "dicom", svs.path, keep_associated=True).iterdir():
        header = pydicom.dcmread(path)
        place = highdicom.spatial.ImageToReferenceTransformer.for_image(
            header, for_total_pixel_matrix=True
        )
        far = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
        assert place(np.array([(0, 0), far])).min() >= 0


def test_wsidicom_sees_every_level_of_a_copied_ndpi(tmp_path, device):
    streams = write_ndpi(tmp_path / "in.ndpi", {0: tissue(64, 512)})
    output = write(
        tmp_path,
        "dicom",
        tmp_path / "in.ndpi",
        compression="copy",
        mpp=1,
        tile_size=64,
        device=device,
    )
    ours = levels_of(output)
    np.testing.assert_array_equal(ours[0], levels_of(tmp_path / "in.ndpi")[0])
    assert (
        np.abs(ours[1] - decode_jpeg(streams[0]).reshape(32, 2, 256, 2, 3).mean((1, 3))).mean() < 5
    )
    with WsiDicom.open(output) as slide:
        assert len(slide.pyramids[0].levels) == len(ours) > 2
        np.testing.assert_array_equal(slide.read_region((0, 0), 1, (256, 32)), ours[1])
