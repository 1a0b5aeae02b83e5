"""A slide is its file, not a path; and no output replaces a file that its input reads."""

import os
import pickle
import shutil

import h5py
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from pydicom import uid

from cucim import CuImage
from cucim._slides.reader import SlideReader
from cucim.clara import write_pyramid
from cucim.clara.cli import main
from support.doubles import run_python
from support.web import serving
from synthetic_slides import tissue
from synthetic_vendors import raw_frames, write_dicom_level

PICTURE = tissue(64, 64)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working folder has a.tif, and its folder `other` another of the same name and size."""
    (tmp_path / "other").mkdir()
    tifffile.imwrite(tmp_path / "a.tif", PICTURE, tile=(32, 32))
    tifffile.imwrite(tmp_path / "other/a.tif", 255 - PICTURE, tile=(32, 32))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def by_pickle(slide):
    stored = pickle.dumps(slide)
    return lambda: pickle.loads(stored).read_region()


def by_dask_worker(slide):
    stored = pytest.importorskip("cloudpickle").dumps(slide.to_dask())
    return lambda: pickle.loads(stored).compute()


def by_dataset(slide):
    pytest.importorskip("torch")
    from cucim.pathology import PatchDataset

    dataset = PatchDataset(slide, 64, mask=None, dtype="uint8")
    return lambda: next(iter(dataset)).pixels[0]


ROUTES = [by_pickle, by_dask_worker, by_dataset]


@pytest.mark.parametrize("route", ROUTES)
def test_a_relative_path_after_chdir(here, route):
    slide = CuImage("a.tif")
    os.chdir("other")
    np.testing.assert_array_equal(route(slide)(), PICTURE)
    assert pickle.loads(pickle.dumps(slide)).path == "a.tif"


@pytest.mark.parametrize("route", ROUTES)
def test_a_replaced_file_raises_and_a_copied_one_does_not(here, route):
    read, read_later = route(CuImage("a.tif")), route(CuImage("a.tif"))
    os.replace(shutil.copy("a.tif", "copy"), "a.tif")
    np.testing.assert_array_equal(read(), PICTURE)
    os.replace("other/a.tif", "a.tif")
    with pytest.raises((RuntimeError, ValueError), match="has changed"):
        read_later()


def test_a_dataset_of_a_region_or_a_file_object(here):
    np.testing.assert_array_equal(
        by_dataset(CuImage("a.tif").read_region((-9, 0), (64, 64)))()[:, 9:], PICTURE[:, :-9]
    )
    with open("a.tif", "rb") as file:
        np.testing.assert_array_equal(by_dataset(CuImage(file))(), PICTURE)


def delayed_read():
    dask = pytest.importorskip("dask.array")
    slide = CuImage("a.tif")
    return dask.zeros((64, 64, 3), dtype="u1").map_blocks(
        lambda _: np.asarray(slide.read_region()), dtype="u1"
    )


@pytest.mark.parametrize(
    "source",
    [
        lambda: "a.tif",
        lambda: f"file://{os.getcwd()}/a.tif",
        lambda: CuImage(open("a.tif", "rb")),  # noqa: SIM115
        lambda: CuImage("a.tif").read_region(),
        lambda: CuImage("a.tif").thumbnail(),
        lambda: CuImage("a.tif").to_dask()[::2] // 2,
        lambda: np.memmap("a.tif", "u1", "r", shape=(32, 32))[1:],
        delayed_read,
    ],
)
@pytest.mark.parametrize("output", ["a.tif", "link"])
def test_no_route_replaces_the_input(here, source, output):
    pytest.importorskip("dask.array")
    os.remove("a.tif")
    write_pyramid("a.tif", PICTURE, compression=None)  # which could otherwise be replaced
    os.symlink("a.tif", "link")
    with pytest.raises(ValueError, match="choose another output"):
        write_pyramid(output, source())
    np.testing.assert_array_equal(tifffile.imread("a.tif"), PICTURE)


def test_other_inputs_are_kept_too(here):
    with h5py.File("a.data", "w") as file, pytest.raises(ValueError, match="another output"):
        write_pyramid("a.data", file.create_dataset("a", data=PICTURE))
    with pytest.raises(ValueError, match="another output"):
        CuImage("a.tif").read_region().save("a.tif")
    os.mkdir("dicom")
    write_dicom_level("dicom/0.png", (64, 64), raw_frames(PICTURE), uid.ExplicitVRLittleEndian)
    for command in (
        "convert dicom dicom --output-filename=0.png",
        "thumbnail dicom -o dicom/0.png",
    ):
        assert "a part of it" in CliRunner().invoke(main, command).stderr


def test_a_file_of_another_time_point_is_an_input(here):
    planes = '<TiffData IFD="0"/>'
    planes += '<TiffData FirstT="1" IFD="0"><UUID FileName="a.tif">x</UUID></TiffData>'
    xml = f'<OME><Image><Pixels SizeT="2" DimensionOrder="XYZCT">{planes}</Pixels></Image></OME>'
    tifffile.imwrite("first.tif", PICTURE, description=xml, metadata=None)
    with pytest.raises(ValueError, match="a part of it"):
        write_pyramid("a.tif", "first.tif", T=0)


def test_an_earlier_output_that_is_open_can_be_replaced_and_keeps_its_permissions(here):
    os.remove("a.tif")
    write_pyramid("a.tif", PICTURE, compression=None)
    os.chmod("a.tif", 0o640)
    earlier = CuImage("a.tif")
    write_pyramid("a.tif", CuImage("other/a.tif"), compression="zstd")
    assert os.stat("a.tif").st_mode & 0o777 == 0o640
    np.testing.assert_array_equal(
        earlier.read_region(), 255 - np.asarray(CuImage("a.tif").read_region())
    )


@pytest.mark.parametrize("name", ["a\x1b", "a\0"])
def test_a_channel_name_that_xml_cannot_hold(tmp_path, name):
    with pytest.raises(ValueError, match="XML cannot hold"):
        write_pyramid(tmp_path / "a.ome.tif", PICTURE, channel_names=[name, "b", "c"])


def test_booleans_of_pytorch_are_picked(tmp_path):
    mask = pytest.importorskip("torch").from_numpy(tissue(64, 64)[..., 0] > 150)
    write_pyramid(tmp_path / "a.tif", mask, tile_size=16)
    level = CuImage(tmp_path / "a.tif").read_region(level=1, channels=0)
    np.testing.assert_array_equal(np.asarray(level)[..., 0], mask[::2, ::2])


def test_a_thread_may_read_after_the_main_one_has_ended(tmp_path):
    tifffile.imwrite(tmp_path / "a", PICTURE, compression="packbits")
    program = """
        import sys, threading, cucim
        slide = cucim.CuImage(sys.argv[1])
        def read():
            threading.main_thread().join()
            print(slide.read_region().shape)
        threading.Thread(target=read).start()
    """
    assert run_python(program, tmp_path / "a") == "[64, 64, 3]\n"


def fingerprint(path):
    return SlideReader.open(path).address.fingerprint


@pytest.mark.parametrize("format", ["tiff", "ome-zarr", "ome-zarr-0.4", "zip"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_slides_that_differ_only_in_their_pixels(tmp_path, format, is_remote):
    def write(folder, pixels):
        (tmp_path / folder).mkdir()
        path = tmp_path / folder / "image"
        write_pyramid(path, pixels, format=format.replace("zip", "ome-zarr"), compression=None)
        if format == "zip":
            shutil.make_archive(path, "zip", path)

    write("a", PICTURE)
    write("b", PICTURE[::-1])
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    with serving(tmp_path) as server:
        server.has_versions, root = False, server.root if is_remote else tmp_path
        a, b, copy = (f"{root}/{it}/image{'.zip' * (format == 'zip')}" for it in ("a", "b", "copy"))
        assert fingerprint(a) == fingerprint(copy) != fingerprint(b)
        stored = pickle.dumps(CuImage(a))
        for file in (it for it in (tmp_path / "b").rglob("*") if it.is_file()):
            if file.name[0] != "." and file.suffix != ".json":
                shutil.copy(file, tmp_path / "a" / file.relative_to(tmp_path / "b"))
        with pytest.raises(ValueError, match="has changed"):
            pickle.loads(stored)
