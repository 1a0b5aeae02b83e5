"""OME-TIFF and ImageJ stacks: channels, focal planes and time points."""

import numpy as np
import pytest
import tifffile

from cucim import CuImage
from support.reading import assert_reads_as, counting, pixels
from synthetic_slides import tissue

NAMES = ["DAPI", "CD3", "CD8", "CK", "Ki67"]
STACK = np.random.default_rng(0).integers(0, 60000, (2, 3, 5, 40, 50), np.uint16)  # T, Z, C


def write_ome(path, data, axes, **metadata):
    options = {"tile": (32, 32), "photometric": "rgb" if "S" in axes else "minisblack"}
    reduced = data[..., ::2, ::2, :] if axes.endswith("S") else data[..., ::2, ::2]
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(data, subifds=1, metadata={"axes": axes, **metadata}, **options)
        writer.write(reduced, subfiletype=1, **options)
        writer.write(tissue(6, 8), metadata={"Name": "Label image"})
    return path


@pytest.fixture
def slide(tmp_path):
    sizes = {
        "PhysicalSizeX": 325,
        "PhysicalSizeXUnit": "nm",
        "PhysicalSizeY": 0.325,
        "PhysicalSizeZ": 2,
    }
    return CuImage(write_ome(tmp_path / "a", STACK, "TZCYX", Channel={"Name": NAMES}, **sizes))


def test_attributes(slide):
    assert (slide.dims, slide.shape, slide.typestr) == ("TZYXC", [2, 3, 40, 50, 5], "<u2")
    assert (slide.channel_names, slide.mpp, slide.spacing("Z")) == (
        NAMES,
        pytest.approx(0.325),
        [2],
    )
    np.testing.assert_array_equal(slide.associated_image("label"), tissue(6, 8))


def test_the_first_plane_is_the_default(slide, device):
    assert_reads_as(slide, STACK[0, 0].transpose(1, 2, 0), device)


@pytest.mark.parametrize("axes", ["TZCYX", "CTZYX", "ZCTYX"])
def test_z_and_t_in_any_stored_order(tmp_path, device, axes):
    stored = STACK.transpose(["TZCYX".index(axis) for axis in axes])
    slide = CuImage(write_ome(tmp_path / "a", stored, axes))
    region = slide.read_region(level=1, Z=2, t=1, device=device)
    assert (region.dims, region.channel_names[:2]) == ("YXC", ["C0", "C1"])
    np.testing.assert_array_equal(pixels(region), STACK[1, 2, :, ::2, ::2].transpose(1, 2, 0))


def test_only_the_chosen_channels_are_read(slide, device):
    with counting() as used:
        region = slide.read_region(size=(8, 8), channels=["ck", 0, "CK"], device=device)
    assert (region.channel_names, used) == (["CK", "DAPI", "CK"], {"cpu": 2})
    np.testing.assert_array_equal(pixels(region), STACK[0, 0, [3, 0, 3], :8, :8].transpose(1, 2, 0))


def test_channels_of_jpeg_and_of_grey(svs, tmp_path, device):
    got = CuImage(svs.path).read_region(size=(40, 30), channels=[2, 1], device=device)
    np.testing.assert_array_equal(pixels(got), svs.pixels[0][:30, :40, [2, 1]])
    tifffile.imwrite(tmp_path / "mask.tif", tissue(9, 9)[..., 0])
    got = CuImage(tmp_path / "mask.tif").read_region(channels=0, device=device)
    np.testing.assert_array_equal(pixels(got), tissue(9, 9)[..., :1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"Z": 3}, "Z must be from 0 to 2"),
        ({"T": -1}, "T must be"),
        ({"channels": [5]}, "from 0 to 4"),
        ({"channels": "CD4"}, "DAPI"),
        ({"channels": []}, "0 channels"),
    ],
)
def test_what_the_image_lacks(slide, arguments, message):
    with pytest.raises(ValueError, match=message):
        slide.read_region(**arguments)


def test_rgb_with_its_levels(tmp_path, device):
    slide = CuImage(write_ome(tmp_path / "a", tissue(70, 90), "YXS"))
    assert (slide.dims, slide.channel_names, slide.mpp) == ("YXC", ["R", "G", "B"], None)
    assert_reads_as(slide, tissue(70, 90)[::2, ::2], device, level=1)


def test_channels_in_other_files(tmp_path):
    planes = "".join(
        f'<Channel/><TiffData FirstC="{n}" IFD="0">'
        f'<UUID FileName="../{n}.tif">id{n}</UUID></TiffData>'
        for n in range(2)
    )
    sizes = 'SizeX="50" SizeY="40" SizeC="2" DimensionOrder="XYZCT"'
    xml = f'<OME UUID="id0"><Image><Pixels {sizes}>{planes}</Pixels></Image></OME>'
    tifffile.imwrite(tmp_path / "renamed.tif", STACK[0, 0, 0], description=xml, metadata=None)
    with pytest.raises(ValueError, match=r"cannot open .*/1\.tif"):
        CuImage(tmp_path / "renamed.tif")
    tifffile.imwrite(tmp_path / "1.tif", STACK[0, 0, 1])
    np.testing.assert_array_equal(
        CuImage(tmp_path / "renamed.tif").read_region(), STACK[0, 0, :2].transpose(1, 2, 0)
    )


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ('SizeC="2"', "C=1, Z=0, T=0 is missing"),
        ('SizeC="9999999"', "the limit is"),
        ('SizeZ="x"', "no count"),
    ],
)
def test_xml_that_does_not_fit_the_file(tmp_path, sizes, message):
    xml = f'<OME><Image><Pixels DimensionOrder="XYZCT" {sizes}/></Image></OME>'
    tifffile.imwrite(tmp_path / "a", STACK[0, 0, 0], description=xml, metadata=None)
    with pytest.raises(ValueError, match=message):
        CuImage(tmp_path / "a")


def test_an_imagej_hyperstack(tmp_path):
    metadata = {"axes": "TZCYX", "unit": "um"}
    tifffile.imwrite(tmp_path / "a", STACK, imagej=True, metadata=metadata, resolution=(4, 4))
    slide = CuImage(tmp_path / "a")
    assert (slide.shape, slide.mpp) == ([2, 3, 40, 50, 5], 0.25)
    np.testing.assert_array_equal(slide.read_region(T=1, Z=1), STACK[1, 1].transpose(1, 2, 0))


def test_plain_pages_are_focal_planes(tmp_path):
    tifffile.imwrite(tmp_path / "a", STACK[0, 0], photometric="minisblack")
    np.testing.assert_array_equal(
        CuImage(tmp_path / "a").read_region(Z=4), STACK[0, 0, 4, ..., None]
    )
