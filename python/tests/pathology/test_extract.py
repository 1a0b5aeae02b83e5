"""``cucim extract``: what it writes, and how it goes on."""

import csv
import fcntl
import json
import shutil
import tarfile

import imagecodecs
import numpy as np
import pytest

from cucim import CuImage
from cucim.pathology import patch_grid, tissue_mask
from support.doubles import run_python
from support.extraction import assert_holds, extract, manifest, read_hdf5, times_of
from support.pathology import stained, write_jpeg, write_slide


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def slide(tmp_path):
    """Tissue on the left, and glass on the right."""
    pixels = np.pad(stained(128, 128), ((0, 0), (0, 128), (0, 0)), constant_values=245)
    return write_slide(tmp_path / "a.b.tif", pixels)


def test_hdf5_picture_and_manifest(slide, out, device):
    options = {"mpp": 1.0, "overlap": 8}
    result = extract(slide, "-o", out, "--mpp=1", "--overlap=8", "--device", device)
    locations = patch_grid(slide, 32, mask=tissue_mask, **options)
    (expected,) = CuImage(slide).read_region(locations, (32, 32), batch_size=6, mpp=1.0)
    assert "[1/1] a.b: 6 patches" in result.stderr

    file = read_hdf5(out, "a.b")
    np.testing.assert_array_equal(file["coords"], locations, strict=True)
    np.testing.assert_array_equal(file["imgs"], np.asarray(expected), strict=True)
    assert dict(file.attrs).items() >= {"format_version": 1, "size": 32, **options}.items()
    assert [file["coords"].attrs[it] for it in ("patch_level", "patch_size")] == [0, 64]

    picture = imagecodecs.imread(out / "pictures/a.b.jpg").astype(int)
    assert picture.shape == (128, 256, 3)
    assert picture[20, 48].argmax() == 1  # a green outline
    assert picture[64, 220].max() < 200  # shaded glass
    assert manifest(out, "name", "slide", "status", "patches") == [("a.b", str(slide), "done", "6")]


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_webdataset(cohort, out, suffix):
    path, pixels = next(iter(cohort.items()))
    quality = ["--jpeg-quality=100"] if suffix == "jpg" else []
    extract(path, "-o", out, "--format=WebDataset", "--shard-size=4", *quality)
    shards, seen = sorted(out.glob("patches/*")), []
    assert [it.name for it in shards] == ["0-000000.tar", "0-000001.tar", "0-000002.tar"]
    for shard in shards:
        with tarfile.open(shard) as tar:
            for picture, facts in zip(*[iter(tar.getmembers())] * 2, strict=True):
                _, x, y, _ = json.load(tar.extractfile(facts)).values()
                assert (picture.name, facts.name) == (f"0/{x}_{y}.{suffix}", f"0/{x}_{y}.json")
                got = imagecodecs.imread(tar.extractfile(picture).read())
                error = np.abs(got.astype(int) - pixels[y : y + 32, x : x + 32])
                assert error.mean() <= (2 if quality else 0)
                seen.append([x, y])
    assert seen == patch_grid(path, 32).tolist()


@pytest.mark.parametrize("format", ["hdf5", "webdataset"])
def test_a_blank_slide_is_done_with_no_patches(tmp_path, out, format):
    blank = write_slide(tmp_path / "a.tif", np.full((64, 64, 3), 245, np.uint8))
    extract(blank, "-o", out, "--format", format)
    assert manifest(out, "status", "patches") == [("done", "0")]


def test_same_names_do_not_collide_and_never_change(cohort, tmp_path, out):
    slides = {}
    for folder, name, source in zip("abc", ["s.tif", "S.TIF", "s.svs"], cohort, strict=False):
        (tmp_path / folder / "deeper").mkdir(parents=True)
        (tmp_path / folder / "._s.tif").touch()
        slides[str(shutil.copy(source, tmp_path / folder / "deeper" / name))] = cohort[source]
    extract(tmp_path / "a", "-o", out)
    before = times_of(out)
    extract(tmp_path, next(iter(slides)), "-o", out)
    assert times_of(out).items() > before.items()
    assert manifest(out, "name")[0] == ("s",)
    assert_holds(out, slides)


def test_names_stay_text(slide, out):
    odd = slide.rename(slide.with_name("=cmd\x1b[2J\udce9.tif"))
    assert "\x1b" not in extract(odd, "-o", out).output
    assert manifest(out, "name", "status") == [("cmd_[2J_", "done")]


def test_bad_slides_are_listed_and_tried_again(cohort, tmp_path, out):
    damaged, missing, empty = (tmp_path / f"{it}.tif" for it in ("damaged", "missing", "empty"))
    write_jpeg(damaged, lost_tile=2)
    empty.touch()
    arguments = damaged, missing, empty, *cohort, "-o", out, "--mask=none"
    listed = extract(*arguments, status=1).stderr.partition("3 failed")[2]
    assert all(str(it) in listed for it in (damaged, missing, empty, "tile 2"))
    assert manifest(out, "status") == [("failed",)] * 3 + [("done",)] * 5
    assert len(list(out.glob("patches/*"))) == 5

    before = times_of(out)
    mended = {str(it): write_jpeg(it) for it in (damaged, missing, empty)}
    assert "5 of 8 slides were done before" in extract(*arguments).stderr
    assert times_of(out).items() > before.items()
    assert_holds(out, mended | cohort)


def test_damaged_patches_can_be_skipped(tmp_path, out):
    pixels = write_jpeg(tmp_path / "a.tif", lost_tile=2)
    extract(tmp_path / "a.tif", "-o", out, "--size=64", "--skip-damaged")
    assert manifest(out, "patches", "skipped") == [("5", "1")]
    assert json.loads((out / "records/a.json").read_text())["skipped"] == [[128, 0]]
    file = read_hdf5(out, "a")
    for patch, (x, y) in zip(file["imgs"], file["coords"], strict=True):
        np.testing.assert_array_equal(patch, pixels[y : y + 64, x : x + 64])


def test_what_changed_or_was_lost_is_made_again(cohort, tmp_path, out):
    changed, lost, moved = (shutil.copy(it, tmp_path) for it in list(cohort)[:3])
    arguments = changed, lost, moved, "-o", out, "--format=webdataset", "--shard-size=8"
    extract(*arguments)
    write_slide(changed, stained(64, 64))
    (out / "patches/1-000000.tar").write_bytes(b"")
    shutil.move(moved, tmp_path / "elsewhere")
    assert "1 of 3 slides were done before" in extract(*arguments).stderr
    assert manifest(out, "status", "patches") == [("done", "4"), ("done", "8"), ("done", "12")]
    assert len(list(out.glob("patches/0-*"))) == 1


@pytest.mark.parametrize("option", ["--size=16", "--mpp=1", "--mask=none", "--format=webdataset"])
def test_other_parameters_are_refused(slide, out, option):
    extract(slide, "-o", out)
    before = times_of(out)
    message = extract(slide, "-o", out, option, status=1).stderr
    assert "other parameters" in message
    assert option.partition("=")[0] in message
    assert times_of(out) == before
    extract(slide, "-o", out, "--device=cpu", "--skip-damaged")


def test_an_unknown_pixel_size_can_be_supplied_later(slide, tmp_path, out):
    arguments = slide, write_slide(tmp_path / "b.tif", stained(64, 64), None), "-o", out, "--mpp=1"
    assert "--slide-mpp" in extract(*arguments, status=1).stderr
    extract(*arguments, "--slide-mpp=0.5")
    assert manifest(out, "patches") == [("4",), ("1",)]
    assert "other parameters" in extract(*arguments, "--slide-mpp=0.25", status=1).stderr


def test_geojson_masks(slide, tmp_path, out):
    corners = [[160, 32], [224, 32], [224, 64], [160, 64]]
    (tmp_path / "a.b.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [corners]}))
    with (tmp_path / "list.csv").open("w") as file:
        csv.writer(file).writerows([("Mask", "Slide"), ("a.b.geojson", slide.name)])
    ways = (slide, "--mask", tmp_path), (slide, "--mask", tmp_path / "a.b.geojson")
    for number, arguments in enumerate([*ways, (tmp_path / "list.csv",)]):
        extract(*arguments, "-o", out / str(number))
        assert read_hdf5(out / str(number), "a.b")["coords"][:].tolist() == [[160, 32], [192, 32]]
    twin = shutil.copy(slide, slide.with_suffix(".svs"))
    assert "could be for" in extract(twin, *ways[0], "-o", out, status=1).stderr


def test_folders_that_cannot_be_used(slide, tmp_path, out):
    (tmp_path / "patches").mkdir()
    assert "are unknown" in extract(slide, "-o", tmp_path, status=1).stderr
    extract(slide, "-o", out)
    with (out / ".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another run is writing" in extract(slide, "-o", out, status=1).stderr
    (out / "extraction.json").write_text('{"format_version": 2}')
    assert "later anyCIM" in extract(slide, "-o", out, status=1).stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--overlap=32", "overlap must"),
        ("--min-tissue=50", "min_tissue must"),
        ("--mask=nothing", "--mask must"),
        ("--jpeg-quality=90", "needs --format webdataset"),
        ("--device=abacus", "abacus"),
    ],
)
def test_bad_options_write_nothing(slide, out, option, message):
    assert message in extract(slide, "-o", out, option, status=1).stderr
    assert not out.exists()


def test_a_full_disk_leaves_nothing_half_written(slide, out):
    program = """
        import resource, sys
        from support.extraction import extract
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        for format in ("hdf5", "webdataset"):
            print(extract(*sys.argv[1:], "--device=cpu", "--format", format, status=1).stderr)
    """
    assert run_python(program, slide, "-o", out).count("a.b: failed: [Errno 27]") == 2
    assert not list(out.glob("patches/*"))


def test_from_python(cohort, tmp_path, capsys):
    from cucim import pathology

    outcomes = pathology.extract([*cohort, tmp_path / "missing.svs"], tmp_path, 32, device="cpu")
    assert [(it.name, it.patches) for it in outcomes[:2]] == [("0", 10), ("1", 8)]
    assert outcomes[0].files == [tmp_path / "patches/0.h5", tmp_path / "pictures/0.jpg"]
    assert [bool(it.error) for it in outcomes] == [False] * 5 + [True]
    assert pathology.extract(list(cohort), tmp_path, 32) == outcomes[:5]
    assert capsys.readouterr() == ("", "")
    with pytest.raises(ValueError, match="hdf5, webdataset or coords"):
        pathology.extract(list(cohort), tmp_path, format="png")
