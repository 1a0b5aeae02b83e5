"""Nothing that a file holds is dropped unsaid: scenes, planes, orientation and colour."""

import pickle

import imagecodecs
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

from cucim import CuImage
from cucim.clara.cli import main
from support.reading import assert_reads_as, pixels
from synthetic_slides import tissue

STACK = np.random.default_rng(0).integers(0, 60000, (5, 40, 50), np.uint16)


@pytest.fixture
def scenes(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as writer:
        for name, side, mpp in (("left", 20, 0.5), ("right", 30, 0.25), ("label image", 8, 9)):
            sizes = {"Name": name, "PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
            writer.write(tissue(side, side), metadata=sizes, iccprofile=name.encode() * 9)
    return path


def test_series(scenes):
    with pytest.warns(UserWarning, match="2 series .'left', 'right'., and only number 1") as said:
        usual = CuImage(scenes)
    assert said[0].filename == __file__
    assert (usual.series, usual.shape, usual.mpp) == (["left", "right"], [30, 30, 3], 0.25)
    assert usual.icc_profile == b"right" * 9
    for left in (
        CuImage(scenes, series=0),
        pickle.loads(pickle.dumps(CuImage(scenes, series="left"))),
    ):
        assert (left.mpp, left.icc_profile, left.associated_images) == (0.5, b"left" * 9, {"label"})
        np.testing.assert_array_equal(left.read_region(), tissue(20, 20))


@pytest.mark.parametrize(
    ("series", "message"), [(2, "from 0 to 1"), (-1, "from 0 to 1"), ("x", "'left'")]
)
def test_a_series_that_is_not_there(scenes, series, message):
    with pytest.raises(ValueError, match=message):
        CuImage(scenes, series=series)


def test_the_commands_take_a_series_and_a_pixel_size(scenes, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)

    usual = run("info", scenes)
    assert "series 0       left" in usual.stdout
    assert usual.stderr.startswith("Warning: ")
    assert "2 x 2 micrometer" in run("info", scenes, "--series=left", "--override-mpp=2").stdout
    run("convert", scenes, tmp_path, "--series=0", "--override-mpp=2", "--compression=zstd")
    assert (CuImage(tmp_path / "image.tif").shape, CuImage(tmp_path / "image.tif").mpp) == (
        [20, 20, 3],
        2,
    )


def test_a_given_pixel_size_replaces_the_files(svs):
    slide = pickle.loads(pickle.dumps(CuImage(svs.path, mpp=2)))
    assert (slide.mpp, float(slide.metadata["aperio"]["MPP"])) == (2, 2)
    assert slide.read_region(mpp=6).shape[1] == 177
    with pytest.raises(ValueError, match="positive number"):
        CuImage(svs.path, mpp=0)


def test_a_pixel_size_that_no_scanner_has(tmp_path):
    tifffile.imwrite(tmp_path / "a", tissue(9, 9), description="Aperio|MPP = 250", metadata=None)
    with pytest.warns(UserWarning, match="no slide scanner's"):
        CuImage(tmp_path / "a").read_region(mpp=500)


def assert_holds_the_stack(slide, device, levels=1):
    assert slide.shape == [5, 40, 50, 1]
    for z, level in np.ndindex(5, levels):
        got = pixels(slide.read_region(level=level, Z=z, device=device))
        np.testing.assert_array_equal(got[..., 0], STACK[z, :: 2**level, :: 2**level])
    for beyond in ({"Z": 5}, {"T": 1}):
        with pytest.raises(ValueError, match=r"Z must be|no axis T"):
            slide.read_region(**beyond)


@pytest.mark.parametrize("byteorder", "<>")
def test_an_imagej_stack_with_one_directory(tmp_path, device, byteorder):
    options = {"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}}
    tifffile.imwrite(path := tmp_path / "a", STACK, byteorder=byteorder, **options)
    assert len(tifffile.TiffFile(path).pages) == 1
    assert_holds_the_stack(CuImage(path), device)
    path.write_bytes(path.read_bytes()[: -STACK[0].nbytes])
    with pytest.raises(RuntimeError, match="cut short"):
        CuImage(path).read_region(Z=4, device=device)


@pytest.mark.parametrize("order", ["below", "after each", "after all"])
def test_planes_that_have_levels(tmp_path, device, order):
    pages = [(z, level) for z in range(5) for level in (0, 1)]
    with tifffile.TiffWriter(tmp_path / "a") as writer:
        for z, level in sorted(pages, key=lambda it: it[1]) if order == "after all" else pages:
            below = {"subifds": 1} if order == "below" and not level else {}
            plane = STACK[z, :: 2**level, :: 2**level]
            writer.write(plane, tile=(16, 16), subfiletype=level, metadata=None, **below)
    assert_holds_the_stack(CuImage(tmp_path / "a"), device, levels=2)


@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
@pytest.mark.parametrize("cut", [{"tile": (1, 16, 32)}, {"tile": (4, 16, 32)}, {"rowsperstrip": 7}])
def test_image_depth(tmp_path, device, compression, cut):
    options = {"compression": compression, "predictor": bool(compression), **cut}
    tifffile.imwrite(tmp_path / "a", STACK, volumetric=True, photometric="minisblack", **options)
    assert_holds_the_stack(CuImage(tmp_path / "a"), device)


def test_a_level_that_lacks_the_plane(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a") as writer:
        for plane in (STACK[0], STACK[1], STACK[0, ::2, ::2]):
            writer.write(plane, tile=(16, 16), description="Aperio|MPP = 1", metadata=None)
    slide = CuImage(tmp_path / "a")
    np.testing.assert_array_equal(np.asarray(slide.read_region(Z=1))[..., 0], STACK[1])
    with pytest.raises(ValueError, match="only up to level 0"):
        slide.read_region(level=1, Z=1)
    assert np.mean(slide.read_region(mpp=2, Z=1)) == pytest.approx(STACK[1].mean(), rel=0.002)


def test_an_orientation_that_is_not_applied(tmp_path):
    tifffile.imwrite(tmp_path / "a", tissue(8, 9), extratags=[(274, "H", 1, 6, True)])
    with pytest.warns(UserWarning, match="Orientation 6"):
        np.testing.assert_array_equal(CuImage(tmp_path / "a").read_region(), tissue(8, 9))


@pytest.mark.parametrize(
    "options", [{"ome": True}, {"ome": False, "software": "OME Bio-Formats 8"}]
)
def test_rgb_under_aperios_code_for_ycbcr(tmp_path, device, options):
    tile = imagecodecs.jpeg2k_encode(
        tissue(32, 32).copy(), codecformat="j2k", reversible=True, mct=False
    )
    layout = {"shape": (32, 32, 3), "dtype": "u1", "tile": (32, 32), "compression": 33003}
    tifffile.imwrite(tmp_path / "a", iter([tile]), photometric="rgb", **layout, **options)
    assert_reads_as(CuImage(tmp_path / "a"), tissue(32, 32), device)


BLUE = np.outer([0, 0, 257], np.arange(256)).astype(np.uint16)


@pytest.mark.parametrize(
    "description",
    [
        "ImageJ=1.54\nimages=2\nchannels=2",
        '<OME><Image><Pixels DimensionOrder="XYCZT" SizeC="2"><Channel/><Channel/></Pixels>'
        "</Image></OME>",
    ],
)
def test_a_channels_display_palette(tmp_path, device, description):
    with tifffile.TiffWriter(tmp_path / "a") as writer:
        for channel in (0, 1):
            writer.write(
                tissue(9, 9)[..., channel], colormap=BLUE, description=description, metadata=None
            )
    assert_reads_as(CuImage(tmp_path / "a"), tissue(9, 9)[..., :2], device)


def test_ycbcr_jpeg_of_12_bits(tmp_path, device):
    options = {"photometric": "rgb", "tile": (16, 16), "compression": "jpeg", "bitspersample": 12}
    tifffile.imwrite(path := tmp_path / "a", tissue(30, 40) * np.uint16(16), **options)
    assert tifffile.TiffFile(path).pages[0].photometric == tifffile.PHOTOMETRIC.YCBCR
    assert_reads_as(CuImage(path), tifffile.imread(path), device)


@pytest.mark.parametrize(
    ("unit", "mpp"), [("microns", 0.5), ("um", 0.5), ("nm", 5e-4), ("pixel", None)]
)
def test_imagejs_units(tmp_path, unit, mpp):
    tifffile.imwrite(
        tmp_path / "a", STACK[0], imagej=True, resolution=(2, 2), metadata={"unit": unit}
    )
    assert CuImage(tmp_path / "a").mpp == mpp


def test_other_tools_find_the_pixel_size(tmp_path):
    tifffile.imwrite(
        tmp_path / "a", tissue(8, 8), resolution=(4e4, 4e4), resolutionunit="centimeter"
    )
    metadata = CuImage(tmp_path / "a").metadata
    assert list(metadata) == ["cucim", "tiff"]
    assert (metadata["cucim"]["mpp"], metadata["tiff"]["resolution-x"]) == (0.25, 0.25)
