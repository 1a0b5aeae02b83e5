"""rocJPEG and the fallback behind it, against its double."""

import json
import shutil

import pytest

from support import doubles
from support.doubles import run_python
from synthetic_slides import cut_tiles, encode_jpeg, image_tags, jpeg_page, tissue, write_tiff

PROGRAM = """
    import json, os, sys, warnings
    import numpy as np
    from cucim import CuImage
    from support.reading import counting, pixels
    slide, results = CuImage(sys.argv[1]), []
    for device in sys.argv[2:]:
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            try:
                slide.read_region((-9, -9), (1, 1), device=device)  # the self-test is counted too
                with counting() as used:
                    got = pixels(slide.read_region(device=device, num_workers=4))
                assert np.array_equal(got, slide.read_region())
            except RuntimeError as error:
                used = str(error)
        results.append({"used": used, "warnings": [str(it.message) for it in warned]})
    print(json.dumps([results, os.popen("printenv LIBVA_DRIVERS_PATH").read().strip()]))
"""


@pytest.fixture(autouse=True)
def double_is_built():
    if not (doubles.folder() / "rocjpeg").exists():
        pytest.skip("the double of rocJPEG needs libjpeg's headers")


def run(path, *devices, fault="", decoder="auto", installed=True, **variables):
    variables = {**doubles.environment("hip", rocjpeg=installed), **variables}
    variables |= {"CUCIM_DOUBLE_ROCJPEG_FAULT": fault, "CUCIM_JPEG_DECODER": decoder}
    return json.loads(run_python(PROGRAM, path, *devices, **variables))


def read(path, *devices, **options):
    return run(path, *devices, **options)[0]


@pytest.fixture
def slide(tmp_path):
    """Six tiles that differ, of which the last has restart markers."""
    settings = [{"coding": it} for it in ("rgb", "444", "422", "420", "440")]
    tiles = cut_tiles(tissue(140, 210), (70, 70))
    settings.append({"restart_marker_rows": 1})
    streams = [encode_jpeg(tile, **options) for tile, options in zip(tiles, settings, strict=True)]
    return write_tiff(tmp_path / "a.tif", (streams, image_tags((210, 140), (70, 70))))


def test_it_comes_first_on_each_device(slide):
    assert read(slide, "cuda:0", "cuda:1") == [{"used": {"rocjpeg": 6}, "warnings": []}] * 2


def test_shared_tables_are_spliced_in(svs):
    assert read(svs.path, "cuda")[0]["used"] == {"rocjpeg": 20}


@pytest.mark.parametrize(
    ("options", "used"),
    [
        ({"tile": (64, 64), "coding": "grey"}, {"rocjpeg": 4}),
        ({"tile": (48, 128)}, {"kernels": 3}),
        ({"tile": (64, 64), "progressive": True}, {"cpu": 4}),
    ],
)
def test_what_it_cannot_do_goes_on(tmp_path, options, used):
    path = write_tiff(tmp_path / "a.tif", jpeg_page(tissue(128, 128), **options)[0])
    assert read(path, "cuda")[0]["used"] == used


def test_one_bad_picture_does_not_fail_its_batch(slide):
    assert read(slide, "cuda", fault="bad_picture")[0]["used"] == {"rocjpeg": 5, "kernels": 1}


def test_threads_go_on_when_handles_run_out(tmp_path):
    path = write_tiff(tmp_path / "a.tif", jpeg_page(tissue(1536, 1536), (256, 256), "grey")[0])
    assert sum(read(path, "cuda", fault="one_handle")[0]["used"].values()) == 36


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_damage_that_the_hardware_would_hide_raises(tmp_path, ending):
    tiles, tags = jpeg_page(tissue(64, 128), (64, 64))[0]
    tiles[1] = tiles[1][:-200] + ending
    assert (
        "tile 1: damaged JPEG"
        in read(write_tiff(tmp_path / "a.tif", (tiles, tags)), "cuda")[0]["used"]
    )


@pytest.mark.parametrize(
    ("fault", "cause", "cure"),
    [
        ("va_api", "VA-API did not start", "LIBVA_DRIVERS_PATH"),
        ("no_engine", "no JPEG engine", "CUCIM_JPEG_DECODER=kernels"),
        ("wrong_pixels", "wrong pixels", "update ROCm"),
        ("decode_error", "refused a known tile", "update ROCm"),
    ],
)
def test_a_failure_warns_once_and_the_kernels_take_over(slide, fault, cause, cure):
    first, second = read(slide, "cuda", "cuda", fault=fault)
    assert first["used"] == second["used"] == {"kernels": 6}
    (warning,) = first["warnings"] + second["warnings"]
    assert cause in warning
    assert cure in warning
    assert cause in read(slide, "cuda", fault=fault, decoder="rocjpeg")[0]["used"]


def test_each_device_is_tested(slide):
    first, second = read(slide, "cuda:0", "cuda:1", fault="first_device_only")
    assert (first["used"], second["used"]) == ({"rocjpeg": 6}, {"kernels": 6})
    assert "cuda:1" in second["warnings"][0]


def test_its_absence_is_silent_unless_it_is_forced(slide):
    assert read(slide, "cuda", installed=False) == [{"used": {"kernels": 6}, "warnings": []}]
    assert "librocjpeg.so" in read(slide, "cuda", installed=False, decoder="rocjpeg")[0]["used"]


def test_rocms_own_va_driver_is_preferred_unless_the_user_chose(slide, tmp_path, monkeypatch):
    monkeypatch.delenv("LIBVA_DRIVERS_PATH", raising=False)
    root = shutil.copytree(doubles.folder() / "rocjpeg", tmp_path / "rocm")
    (drivers := root / "lib/rocm_sysdeps/lib").mkdir(parents=True)
    assert run(slide, "cuda", ROCM_PATH=str(root))[1] == str(drivers)
    assert run(slide, "cuda", ROCM_PATH=str(root), LIBVA_DRIVERS_PATH="/mine")[1] == "/mine"
