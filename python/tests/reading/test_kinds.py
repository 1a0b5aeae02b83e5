"""An image knows what it is, and keeps that and all else through every format."""

import json
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import openslide
import pytest
import tifffile
import zarr
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from ome_zarr_models import open_ome_zarr
from PIL import ImageCms
from pydicom import dcmread

from cucim import CuImage
from cucim._slides.reader import SlideReader
from cucim.clara import write_pyramid
from cucim.clara.cli import main
from cucim.clara.converter.tiff import svs2tif
from support.reading import pixels as pixels_of
from support.zarr_stores import set_attributes, write_ome_zarr
from synthetic_slides import tissue

NAMES = {"tiff": "a.tif", "ome-tiff": "a.ome.tif", "ome-zarr": "a.zarr", "ome-zarr-0.4": "b.zarr"}
PICTURE = tissue(64, 96)
PLANES = PICTURE.transpose(2, 0, 1)
CLASSES = np.random.default_rng(0).choice(np.array([0, 10, 200], "u1"), (64, 96))
PALETTE = np.random.default_rng(0).integers(256, size=(3, 256), dtype="u2") * 257


def stored(path, level=0):
    slide = SlideReader.open(path)
    channels = range(len(slide.described.stored_channel_names))
    return np.asarray(CuImage(path).read_region(level=level, channels=channels))


def omero(names, colours):
    return {
        "omero": {
            "channels": [{"label": a, "color": b} for a, b in zip(names, colours, strict=True)]
        }
    }


def as_tiff(pixels, name="in.tif", **options):
    return lambda folder: tifffile.imwrite(folder / name, pixels, **options) or folder / name


def as_zarr(pixels, attributes=()):
    return lambda folder: write_ome_zarr(folder / "in.zarr", pixels, "cyx", attributes=attributes)


PRIMARIES = ["FF0000", "00FF00", "0000FF"]
FOUR = np.concatenate([PLANES, PLANES[:1]])


@pytest.mark.parametrize(
    ("write", "kind", "names", "is_lossy"),
    [
        (as_tiff(PICTURE), "rgb", "R G B", True),
        (as_tiff(PLANES, photometric="rgb", planarconfig="separate"), "rgb", "R G B", True),
        (as_tiff(PICTURE, "in.ome.tif"), "rgb", "R G B", True),
        (as_tiff(PLANES, imagej=True, metadata={"axes": "CYX"}), "channels", "C0 C1 C2", False),
        (as_tiff(FOUR, imagej=True, metadata={"axes": "CYX"}), "channels", "C0 C1 C2 C3", False),
        (
            as_tiff(FOUR.astype("u2"), photometric="rgb", planarconfig="separate"),
            "numbers",
            "C0 C1 C2 C3",
            False,
        ),
        (
            as_tiff(PICTURE, photometric="minisblack", planarconfig="contig"),
            "numbers",
            "C0 C1 C2",
            False,
        ),
        (as_zarr(PLANES), "numbers", "C0 C1 C2", False),
        (as_zarr(PLANES, omero("RGB", PRIMARIES)), "rgb", "R G B", True),
        (as_zarr(PLANES, omero(["C0", "C1", "C2"], PRIMARIES)), "rgb", "C0 C1 C2", False),
        (
            as_zarr(PLANES, omero(["CD8", "CD3", "DAPI"], PRIMARIES)),
            "channels",
            "CD8 CD3 DAPI",
            False,
        ),
        (as_zarr(PLANES[:1].astype("u2"), {"image-label": {}}), "labels", "C0", False),
    ],
)
def test_the_kind_comes_from_the_file_and_chooses_the_compression(
    tmp_path, write, kind, names, is_lossy
):
    slide = CuImage(source := write(tmp_path))
    assert (slide.kind, slide.channel_names) == (kind, names.split())
    assert slide.read_region().kind == pickle.loads(pickle.dumps(slide)).kind == kind
    assert f"kind {kind}" in " ".join(
        CliRunner().invoke(main, ["info", str(source)]).output.split()
    )
    for name in ("first.tif", "second.tif"):
        write_pyramid(output := tmp_path / name, source)
        assert (CuImage(output).kind, CuImage(output).channel_names) == (kind, names.split())
        assert np.array_equal(stored(output), slide.read_region()) != is_lossy
        source = output
    if kind == "rgb":
        shown = openslide.OpenSlide(output).read_region((0, 0), 0, (96, 64)).convert("RGB")
        assert np.abs(shown - PICTURE.astype(int)).mean() < 8


def test_the_user_knows_better(tmp_path):
    tifffile.imwrite(path := tmp_path / "in.tif", PICTURE)
    slide = pickle.loads(pickle.dumps(CuImage(path, kind="Channels", mpp=2)))
    assert (slide.kind, slide.channel_names, slide.mpp) == ("channels", ["C0", "C1", "C2"], 2)
    result = CliRunner().invoke(
        main, f"convert {path} {tmp_path}/out --format=ome-tiff --kind=channels"
    )
    assert result.exit_code == 0
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/in.ome.tif"), PLANES)
    tifffile.imwrite(path, CLASSES)
    for kind, message in {"rgb": "cannot be rgb", "mask": "must be one of"}.items():
        with pytest.raises(ValueError, match=message):
            CuImage(path, kind=kind)


def test_labels_are_never_blended(tmp_path, device):
    write_pyramid(tmp_path / "a.tif", CLASSES.astype("u2"), labels=True, mpp=1)
    slide = CuImage(tmp_path / "a.tif")
    for region in (slide.read_region(mpp=1.7, device=device), slide.thumbnail(29, device)):
        assert np.unique(pixels_of(region)).tolist() == [0, 10, 200]


@pytest.mark.parametrize("format", NAMES)
@pytest.mark.parametrize(
    "write",
    [
        as_tiff(CLASSES, photometric="palette", colormap=PALETTE),
        as_tiff(CLASSES, "in.ome.tif", photometric="palette", colormap=PALETTE),
        as_tiff(np.kron(CLASSES[:13, :19], np.ones((5, 5), "f4"))),  # a mask that does not say so
        as_tiff(CLASSES, software="anyCIM", compression="zlib", metadata=None),  # of release 0.1
    ],
)
def test_converting_invents_no_labels(tmp_path, format, write):
    source, output = write(tmp_path), tmp_path / NAMES[format]
    write_pyramid(output, source, format=format, tile_size=16)
    copy, expected = CuImage(output, kind="labels"), tifffile.imread(source)
    np.testing.assert_array_equal(np.asarray(copy.read_region(channels=0))[..., 0], expected)
    assert np.unique(copy.read_region(level=1, channels=0)).tolist() == [0, 10, 200]
    if (palette := tifffile.TiffFile(source).pages.first.colormap) is not None and "tiff" in format:
        np.testing.assert_array_equal(tifffile.TiffFile(output).pages.first.colormap, palette)
    if format == "tiff" and "ome" not in source.name:
        np.testing.assert_array_equal(CuImage(output).read_region(), CuImage(source).read_region())


def test_a_mask_in_colour_gains_no_colours(tmp_path):
    colours = np.array([(255, 255, 255), (200, 0, 0), (0, 90, 30)], np.uint8)
    mask = colours[np.random.default_rng(0).integers(3, size=(9, 9))].repeat(7, 0).repeat(7, 1)
    tifffile.imwrite(tmp_path / "mask.tif", mask, compression="zlib")
    write_pyramid(tmp_path / "copy.tif", tmp_path / "mask.tif", tile_size=16)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "copy.tif"), mask)
    halved = tifffile.imread(tmp_path / "copy.tif", key=1)
    assert set(map(tuple, halved.reshape(-1, 3))) == set(map(tuple, colours))
    with pytest.warns(UserWarning, match="using Deflate"):
        svs2tif(tmp_path / "mask.tif", tmp_path, 16, 0, output_filename="plain.tif")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "plain.tif"), mask)


def by_another_reader(path):
    """Level 0, as (height, width, channels)."""
    if path.suffix == ".zarr":
        open_ome_zarr(zarr.open_group(path, mode="r"))
        planes = zarr.open_array(path / "0", mode="r")[:]
        return np.moveaxis(planes.reshape(-1, *planes.shape[-2:]), 0, -1)
    if path.is_dir():
        header = dcmread(path / "level-0.dcm")
        height, width, side = (
            header.TotalPixelMatrixRows,
            header.TotalPixelMatrixColumns,
            header.Rows,
        )
        tiles = header.pixel_array.reshape(-1, -(-width // side), side, side).swapaxes(1, 2)
        return tiles.reshape(len(tiles) * side, -1, 1)[:height, :width]
    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        pixels, axes = series.asarray(), series.axes
        pixels = np.moveaxis(pixels, [axes.index("Y"), axes.index("X")], [0, 1])
        return pixels.reshape(*pixels.shape[:2], -1)


@st.composite
def images(draw):
    kind = draw(st.sampled_from(["rgb", "channels", "labels", "numbers"]))
    count = draw({"rgb": st.integers(3, 4), "labels": st.just(1)}.get(kind, st.integers(1, 5)))
    dtype = draw(st.sampled_from(["u1", "u2", "u1", "u2", "i2", "u4", "f4"]))
    shape = draw(st.integers(1, 70)), draw(st.integers(1, 70)), count
    pixels = (np.random.default_rng(sum(shape)).random(shape) * 255).astype(dtype)
    names = st.lists(st.sampled_from(["DAPI", "CD8", 'β<"&']), min_size=count, max_size=count)
    options = {
        "kind": kind,
        "channel_names": draw(st.none() | names) if kind == "channels" else None,
        "mpp": draw(st.sampled_from([0.25, 112, (0.5, 0.75), None])),
        "icc_profile": draw(st.sampled_from([None, b"a profile!"])) if kind == "rgb" else None,
    }
    fits_dicom = count == 1 and dtype in ("u1", "u2") and options["mpp"]
    formats = st.sampled_from([*NAMES, *["dicom"] * 2 * bool(fits_dicom)])
    return pixels, options, [draw(formats), draw(formats)]


@settings(max_examples=80)
@given(images())
def test_any_image_through_any_two_formats(image):
    expected, options, formats = image
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*only anyCIM")
        source, given = expected, options
        for number, format in enumerate(formats):
            output = Path(folder, f"{number}{NAMES.get(format, '')}")
            compression = "zstd" if options["kind"] == "rgb" else "auto"
            write_pyramid(
                output, source, format=format, tile_size=16, compression=compression, **given
            )
            source, given = output, {}
        copy = SlideReader.open(output)
        np.testing.assert_array_equal(stored(output), expected, strict=True)
        np.testing.assert_array_equal(by_another_reader(output), expected, strict=True)
        assert copy.slide.icc_profile() == options["icc_profile"]
    described, count = copy.described, expected.shape[2]
    unnamed = "RGBA"[:count] if options["kind"] == "rgb" else [f"C{n}" for n in range(count)]
    assert described.kind == options["kind"]
    assert described.stored_channel_names == tuple(options["channel_names"] or unnamed)
    assert described.pixel_size == (options["mpp"] and pytest.approx(np.resize(options["mpp"], 2)))


@pytest.mark.parametrize("format", NAMES)
@pytest.mark.filterwarnings("ignore:.*Orientation")
def test_colours_of_repeated_names_and_the_orientation_are_kept(tmp_path, format):
    channels = {"Name": ["DAPI", "DAPI"], "Color": [65535, 16711935]}
    options = {"metadata": {"axes": "CYX", "Channel": channels}, "extratags": [(274, "H", 1, 6)]}
    tifffile.imwrite(tmp_path / "in.ome.tif", PLANES[:2], **options)
    write_pyramid(tmp_path / NAMES[format], tmp_path / "in.ome.tif", format=format)
    write_pyramid(
        tmp_path / "out.ome.tif", CuImage(tmp_path / NAMES[format]).read_region(channels=[1, 0])
    )
    with tifffile.TiffFile(tmp_path / "out.ome.tif") as file:
        found = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]["Channel"]
        assert [(it["Name"], it["Color"]) for it in found] == [("DAPI", 16711935), ("DAPI", 65535)]
        assert file.pages.first.tags["Orientation"].value == 6


def test_a_region_keeps_the_profile_of_its_pixels(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    write_pyramid(tmp_path / "a.tif", PICTURE, icc_profile=profile)
    with CuImage(tmp_path / "a.tif") as slide:
        regions = [
            slide.read_region().read_region(),
            slide.thumbnail(9),
            slide.read_region(channels=0),
        ]
    for region, expected in zip(regions, [profile, profile, None], strict=True):
        write_pyramid(tmp_path / "b.tif", region)
        assert CuImage(tmp_path / "b.tif").icc_profile == expected


@pytest.mark.parametrize("format", ["ome-zarr", "ome-zarr-0.4"])
def test_label_images_go_with_their_image_or_stop_the_conversion(tmp_path, format):
    source = write_ome_zarr(tmp_path / "in.zarr", PLANES, "cyx", 2)
    set_attributes(source / "labels", 2, {"labels": ["cells"]})
    colours = [{"label-value": 10, "rgba": [1, 2, 3, 255]}]
    write_ome_zarr(
        source / "labels/cells", CLASSES, "yx", 2, attributes={"image-label": {"colors": colours}}
    )
    write_pyramid(output := tmp_path / "out.zarr", source, format=format, tile_size=16, mpp=3)
    open_ome_zarr(group := zarr.open_group(output, mode="r"))
    attributes = group["labels/cells"].attrs.asdict()
    assert attributes.get("ome", attributes)["image-label"]["colors"] == colours
    np.testing.assert_array_equal(group["labels/cells/1"], CLASSES[::2, ::2])
    cells = CuImage(output, series="labels/cells")
    assert (cells.kind, cells.mpp, cells.resolutions) == ("labels", 3, CuImage(output).resolutions)
    with pytest.raises(ValueError, match="has label images"):
        write_pyramid(tmp_path / "a.tif", source)
    write_pyramid(tmp_path / "a.tif", CuImage(source, series=0))


@pytest.mark.filterwarnings("ignore:.*2 series")
def test_other_series_and_planes_stop_a_conversion_until_one_is_chosen(tmp_path):
    with tifffile.TiffWriter(source := tmp_path / "m.ome.tif") as file:
        file.write(PLANES, metadata={"axes": "ZYX"}, photometric="minisblack")
        file.write(CLASSES[:9])
    command = f"convert {source} {tmp_path}/out --format=tiff"
    assert "other series" in CliRunner().invoke(main, command).stderr
    assert "--plane Z=0" in CliRunner().invoke(main, f"{command} --series=0").stderr
    assert CliRunner().invoke(main, f"{command} --series=0 --plane=z=2").exit_code == 0
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/m.tif"), PLANES[2])


def test_zarr_says_where_its_levels_lie_and_how_to_show_them(tmp_path):
    pixels = np.zeros((64, 128), "f4")
    pixels[16:32, 64:96], pixels[0, 0] = 4000, np.nan
    write_pyramid(tmp_path / "a.zarr", pixels, mpp=0.5, tile_size=16)
    attributes = json.loads((tmp_path / "a.zarr/zarr.json").read_text())["attributes"]["ome"]
    assert attributes["omero"]["channels"][0]["window"] == {
        "min": 0,
        "max": 4000,
        "start": 0,
        "end": 4000,
    }
    for level in attributes["multiscales"][0]["datasets"]:
        scale, shift = (it[it["type"]][-1] for it in level["coordinateTransformations"])
        _, _, columns = np.nonzero(zarr.open_array(tmp_path / "a.zarr" / level["path"])[:] > 0)
        assert columns.mean() * scale + shift == 79.5 * 0.5
