"""A writer replaces only what it wrote, as it wrote it."""

import os
import shutil

import numpy as np
import pydicom
import pytest
import tifffile
import zarr
from click.testing import CliRunner

from cucim import CuImage
from cucim.clara import write_pyramid
from cucim.clara.cli import main
from synthetic_slides import tissue

PICTURE = tissue(64, 96)
FORMATS = ["tiff", "ome-tiff", "ome-zarr", "ome-zarr-0.4", "dicom"]


def write(path, format, pixels=PICTURE, **options):
    write_pyramid(path, pixels, format=format, mpp=1, tile_size=32, **options)
    return path


def content_of(path):
    return {it: it.read_bytes() for it in [path, *path.rglob("*")] if it.is_file()}


@pytest.mark.parametrize("format", FORMATS)
def test_an_earlier_output_is_replaced_also_after_copying(tmp_path, format):
    first, copy = write(tmp_path / "a", format), tmp_path / "b"
    (shutil.copytree if first.is_dir() else shutil.copy)(first, copy)
    assert CuImage(write(copy, format, PICTURE[:32])).shape[0] == 32


def add_labels(path):
    zarr.open_group(path, mode="a").create_array("labels/nuclei/0", data=np.ones((9, 9), "u4"))


def add_attribute(path):
    zarr.open_group(path, mode="a").attrs["reviewed"] = True


def add_attribute_to_level(path):
    zarr.open_array(path / "1", mode="a").attrs["reviewed"] = True


def change_a_byte_of_a_chunk(path):
    chunk = next(it for it in (path / "0").rglob("0") if it.is_file())
    content = bytearray(chunk.read_bytes())
    content[len(content) // 2] ^= 1
    chunk.write_bytes(content)


def change_a_byte_of_a_tile(path):
    path = path / "level-0.dcm" if path.is_dir() else path
    content = bytearray(path.read_bytes())
    content[content.rindex(b"\xff\xd9") - 9] ^= 1
    path.write_bytes(content)


def add_file(path):
    (path / "notes.txt").touch()


def add_link(path):
    (path / "other").symlink_to(path.parent)


def name_the_patient(path):
    header = pydicom.dcmread(path / "level-0.dcm")
    header.PatientID = "A17"
    header.save_as(path / "level-0.dcm")


def edit_description(path):
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace("anyCIM", "anycim"))


def add_page(path):
    tifffile.imwrite(path, PICTURE, append="force", bigtiff=True)


@pytest.mark.parametrize(
    ("format", "change"),
    [
        *(
            (format, change)
            for format in ("ome-zarr", "ome-zarr-0.4")
            for change in (
                add_labels,
                add_attribute,
                add_attribute_to_level,
                change_a_byte_of_a_chunk,
                add_link,
            )
        ),
        *((format, change_a_byte_of_a_tile) for format in ("tiff", "ome-tiff", "dicom")),
        ("dicom", add_file),
        ("dicom", name_the_patient),
        ("ome-tiff", edit_description),
        ("tiff", add_page),
    ],
)
@pytest.mark.parametrize("is_meanwhile", [False, True])
def test_an_output_that_was_changed_is_kept(tmp_path, format, change, is_meanwhile):
    path, kept = write(tmp_path / "a", format), {}

    def change_once(done=0):
        if not kept:
            os.utime(max(content_of(path)), (0, 0))  # the clock may tick too slowly for a test
            change(path)
            kept.update(content_of(path))

    if not is_meanwhile:
        change_once()
    with pytest.raises(FileExistsError, match="meanwhile" if is_meanwhile else "no earlier output"):
        write(path, format, progress=change_once)
    assert content_of(path) == kept
    assert os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize("format", FORMATS)
def test_what_others_wrote_is_kept(tmp_path, format):
    zarr.open_group(tmp_path / "store", mode="w").create_array("counts", data=np.arange(9))
    tifffile.imwrite(tmp_path / "file", PICTURE)
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/level-0.dcm").write_bytes(bytes(128) + b"DICM")
    before = content_of(tmp_path)
    for name in ("store", "file", "folder"):
        with pytest.raises(FileExistsError):
            write(tmp_path / name, format)
    assert content_of(tmp_path) == before


def test_plain_convert_keeps_an_image_of_the_users(tmp_path, svs):
    tifffile.imwrite(tmp_path / "image.tif", PICTURE)
    result = CliRunner().invoke(main, ["convert", str(svs.path), str(tmp_path)])
    assert result.exit_code == 1 and "no earlier output" in result.stderr
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "image.tif"), PICTURE)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_store_is_not_replaced_by_an_array_that_is_in_it(tmp_path, is_lazy):
    path = tmp_path / "a.zarr"
    write_pyramid(path, PICTURE[..., 0], labels=True)
    array = zarr.open_array(path / "0", mode="r")
    array = pytest.importorskip("dask.array").from_zarr(array)[::2] + 1 if is_lazy else array
    with pytest.raises(ValueError, match="choose another output"):
        write_pyramid(path, array)
    write_pyramid(tmp_path / "b.zarr", PICTURE)
    write_pyramid(tmp_path / "b.zarr", array)
    assert CuImage(tmp_path / "b.zarr").shape[:2] == list(array.shape)
