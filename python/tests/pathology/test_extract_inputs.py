"""A job takes exactly the slides that were named, and notices when they change or move."""

import os
import shutil

import numpy as np
import pytest
import tifffile
from pydicom import uid

from cucim._jobs.inputs import find_slides
from cucim.pathology import patch_grid, tissue_mask
from support.extraction import extract, manifest, read_hdf5, times_of
from support.pathology import stained, write_slide
from synthetic_vendors import pixel_spacing, raw_frames, write_dicom_level


def write_dicom(path, picture, mpp=0.5):
    path.parent.mkdir(exist_ok=True)
    arguments = picture.shape[1::-1], raw_frames(picture), uid.ExplicitVRLittleEndian
    return write_dicom_level(path, *arguments, **pixel_spacing(mpp))


@pytest.fixture
def named(tmp_path):
    write_dicom(tmp_path / "case/1.2.840.17", stained(64, 64))
    write_dicom(tmp_path / "wsi/DCM_0", stained(64, 64))
    (tmp_path / "slides").mkdir()
    for name in ("a.svs", "b.svs", "unnamed"):
        (tmp_path / "slides" / name).touch()

    def find(text):
        (tmp_path / "list.csv").write_text(text)
        entries = find_slides([str(tmp_path / "list.csv")], "none")
        return [os.path.relpath(it.path, tmp_path) for it in entries]

    return find


@pytest.mark.parametrize(
    ("text", "slides"),
    [
        ("case\nslides/a.svs", ["case", "slides/a.svs"]),
        (
            "Cohort 3/2024\nslides/unnamed\ncase\nslides/a.svs",
            ["slides/unnamed", "case", "slides/a.svs"],
        ),
        ("gone/case7\nslides/a.svs", ["gone/case7", "slides/a.svs"]),
        ("case,1\nwsi/,2", ["case", "wsi"]),
        ("slides\nslides/a.svs", ["slides/a.svs"]),
        ("slides/a.svs,image\nslides/b.svs,image", ["slides/a.svs", "slides/b.svs"]),
        ("path,filename\nslides,a.svs", ["slides/a.svs"]),
        ("File Name;Path\nb.svs;slides\\\na.svs;slides/a.svs", ["slides/b.svs", "slides/a.svs"]),
        ("folder,file\nslides,a.svs\n,case", ["slides/a.svs", "case"]),
        ("slide,path\n17,case\nc.svs,slides", ["case", "slides/c.svs"]),
    ],
)
def test_the_rows_of_a_list(named, text, slides):
    assert named(text) == slides


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,slide\nslides,a", "which is not in it"),
        ("wsi\nslides/a.svs", "may be a heading or the slide"),
        ("slide,override_mpp\ncase,n/a", "line 2"),
    ],
)
def test_rows_that_could_mean_two_things(named, text, message):
    with pytest.raises(ValueError, match=message):
        named(text)


def test_dicom_files_with_no_suffix_are_found(named, tmp_path):
    found = [os.path.relpath(it.path, tmp_path) for it in find_slides([str(tmp_path)], "none")]
    assert found == ["case", "slides/a.svs", "slides/b.svs", "wsi"]


def test_a_change_inside_a_slides_folder(tmp_path):
    arguments = tmp_path / "case", "--mask=none", "-o", tmp_path / "out"
    write_dicom(tmp_path / "case/1", stained(32, 32), mpp=1)
    extract(*arguments)
    assert "done before" in extract(*arguments).stderr
    for picture in (stained(64, 64), 255 - stained(64, 64)):  # a new file, and then an old one anew
        write_dicom(tmp_path / "case/0", picture)
        extract(*arguments)
        np.testing.assert_array_equal(
            read_hdf5(tmp_path / "out", "case")["imgs"][0], picture[:32, :32]
        )


def test_a_change_to_another_file_of_the_slide(tmp_path):
    plane = '<TiffData IFD="0"><UUID FileName="pixels.bin">x</UUID></TiffData>'
    xml = f'<OME><Image><Pixels DimensionOrder="XYZCT">{plane}</Pixels></Image></OME>'
    tifffile.imwrite(tmp_path / "a.tif", stained(8, 8), description=xml, metadata=None)
    for side in (32, 64):
        tifffile.imwrite(tmp_path / "pixels.bin", stained(side, side))
        extract(tmp_path / "a.tif", "--mask=none", "-o", tmp_path / "out")
        assert manifest(tmp_path / "out", "patches") == [(str((side // 32) ** 2),)]


def test_slides_that_have_moved_keep_their_names_and_results(tmp_path):
    old, new, out = tmp_path / "old", tmp_path / "new", tmp_path / "out"
    for number, name in enumerate(("x/a.tif", "y/a.tif", "b.tif")):
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        write_slide(old / name, stained(32, 32) - number)
    write_dicom(old / "case/0", stained(64, 64))
    extract(old, "-o", out)
    names, times = manifest(out, "name"), times_of(out)

    old.rename(new)
    assert "4 of 4 slides were done before" in extract(new, "-o", out).stderr
    assert (manifest(out, "name"), times_of(out)) == (names, times)

    shutil.copytree(new, old, copy_function=shutil.copyfile)
    shutil.rmtree(new)
    write_slide(old / "b.tif", stained(32, 32)[::-1])  # another slide, of the same name and size
    extract(old, "-o", out)
    assert len(times_of(out)) == 5
    assert times_of(out)[out / "patches/b.h5"] == times[out / "patches/b.h5"]


def test_a_wrong_pixel_size_is_warned_of_and_can_be_overridden(tmp_path):
    slide = write_slide(tmp_path / "a.tif", stained(64, 64), mpp=0.0005)
    said = extract(slide, "--mpp=1", "-o", tmp_path / "1").stderr
    assert "no slide scanner's" in said
    assert "gives no patches" in manifest(tmp_path / "1", "warnings")[0][0]
    (tmp_path / "list.csv").write_text("slide;Override MPP\na.tif;0,5")
    for number, arguments in enumerate(([slide, "--override-mpp=0.5"], [tmp_path / "list.csv"]), 2):
        assert "Warning" not in extract(*arguments, "--mpp=1", "-o", tmp_path / str(number)).stderr
        assert manifest(tmp_path / str(number), "patches") == [("1",)]


def test_zero_patches_give_a_warning(tmp_path):
    slide = write_slide(tmp_path / "a.tif", stained(64, 64))
    with pytest.warns(UserWarning, match="no patches: its mask"):
        patch_grid(slide, 32, mask=np.zeros((4, 4)))


def test_fluorescence_in_three_channels_is_not_taken_for_bright_field(tmp_path):
    glow = (255 - stained(128, 128)) // 5
    glow[:, 64:] = 2
    names = {"axes": "CYX", "Channel": {"Name": ["DAPI", "CD3", "CK"]}}
    planes = 5 * glow.transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "b.ome.tif", planes, photometric="minisblack", metadata=names)
    for slide in write_slide(tmp_path / "a.tif", glow), tmp_path / "b.ome.tif":
        mask = tissue_mask(slide)
        assert mask[:, :64].all()
        assert not mask[:, 72:].any()
