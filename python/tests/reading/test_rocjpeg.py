"""rocJPEG and the fallback behind it, against its double."""

import json
import shutil

import numpy as np
import pytest

from support import doubles
from support.doubles import run_python
from synthetic_slides import cut_tiles, encode_jpeg, image_tags, jpeg_page, tissue, write_tiff

PROGRAM = """
    import ctypes, json, os, sys, warnings
    import numpy as np
    from cucim import CuImage
    from support.reading import counting, pixels
    slide, report = CuImage(sys.argv[1]), {"reads": []}
    for device in sys.argv[2:]:
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            try:
                slide.read_region((-9, -9), (1, 1), device=device)  # the self-test is counted too
                with counting() as used:
                    got = pixels(slide.read_region(device=device, num_workers=8))
                assert np.array_equal(got, slide.read_region())
            except RuntimeError as error:
                used = str(error)
        report["reads"].append({"used": used, "warnings": [str(it.message) for it in warned]})
    inherited = os.popen("env | grep -E '^(LIBVA_|HIP_VISIBLE|ROCR_VISIBLE)'").read().splitlines()
    report["children"] = dict(line.split("=", 1) for line in inherited)
    report["hip_error"] = ctypes.CDLL("libamdhip64.so.7").hipGetLastError()
    if "librocjpeg" in open("/proc/self/maps").read():
        for name in "handles_created", "bytes_in_surfaces", "most_bytes_in_surfaces":
            counter = ctypes.CDLL("librocjpeg.so.1")[name]
            counter.restype = ctypes.c_long
            report[name] = counter()
    print(json.dumps(report))
"""


@pytest.fixture(autouse=True)
def double_is_built(monkeypatch):
    for name in "LIBVA_DRIVERS_PATH", "LIBVA_DRIVER_NAME":
        monkeypatch.delenv(name, raising=False)
    if not (doubles.folder() / "rocjpeg").exists():
        pytest.skip("the double of rocJPEG needs libjpeg's headers")


def run(path, *devices, fault="", decoder="rocjpeg", installed=True, **variables):
    variables = {**doubles.environment("hip", rocjpeg=installed), **variables}
    variables |= {"CUCIM_DOUBLE_ROCJPEG_FAULT": fault, "CUCIM_JPEG_DECODER": decoder}
    return json.loads(run_python(PROGRAM, path, *devices, **variables))


def read(path, *devices, **options):
    return run(path, *devices, **options)["reads"]


def installed_as(folder, name, *other_files):
    """A ROCm folder whose rocJPEG has this file name."""
    (folder / "lib/rocm_sysdeps/lib").mkdir(parents=True)
    shutil.copy(doubles.folder() / "rocjpeg/lib/librocjpeg.so", folder / "lib" / name)
    if name.count(".") > 2:
        (folder / "lib" / ".".join(name.split(".")[:3])).symlink_to(name)
    for other in other_files:
        (folder / "lib" / other).touch()
    return str(folder)


@pytest.fixture
def many_tiles(tmp_path):
    return write_tiff(tmp_path / "many.tif", jpeg_page(tissue(320, 576), (64, 64))[0])


@pytest.fixture
def slide(tmp_path):
    """Six tiles that differ, of which the last has restart markers."""
    settings = [{"coding": it} for it in ("rgb", "444", "422", "420", "440")]
    tiles = cut_tiles(tissue(140, 210), (70, 70))
    settings.append({"restart_marker_rows": 1})
    streams = [encode_jpeg(tile, **options) for tile, options in zip(tiles, settings, strict=True)]
    return write_tiff(tmp_path / "a.tif", (streams, image_tags((210, 140), (70, 70))))


def test_it_decodes_on_each_device(slide):
    assert read(slide, "cuda:0", "cuda:1") == [{"used": {"rocjpeg": 6}, "warnings": []}] * 2


def test_shared_tables_are_spliced_in(svs):
    assert read(svs.path, "cuda")[0]["used"] == {"rocjpeg": 20}


@pytest.mark.parametrize(
    ("options", "used"),
    [
        ({"tile": (64, 64), "coding": "grey"}, {"rocjpeg": 4}),
        ({"tile": (48, 128)}, {"kernels": 3}),
        ({"tile": (67, 67), "coding": "444"}, {"rocjpeg": 4}),
        ({"tile": (67, 67), "coding": "420"}, {"kernels": 4}),
        ({"tile": (67, 64), "coding": "422"}, {"kernels": 4}),
        ({"tile": (64, 67), "coding": "440"}, {"kernels": 4}),
        ({"tile": (64, 64), "progressive": True}, {"cpu": 4}),
    ],
)
def test_what_it_cannot_do_goes_on(tmp_path, options, used):
    path = write_tiff(tmp_path / "a.tif", jpeg_page(tissue(128, 128), **options)[0])
    assert read(path, "cuda")[0]["used"] == used


def test_one_bad_picture_does_not_fail_its_batch(slide):
    assert read(slide, "cuda", fault="bad_picture")[0]["used"] == {"rocjpeg": 5, "kernels": 1}


def test_one_bad_picture_does_not_fail_its_group(tmp_path):
    tiles, tags = jpeg_page(tissue(192, 192), (64, 64))[0]
    tiles[2] = encode_jpeg(tissue(64, 64), restart_marker_rows=1)
    report = run(write_tiff(tmp_path / "a.tif", (tiles, tags)), "cuda", fault="bad_picture")
    assert report["reads"][0]["used"] == {"rocjpeg": 8, "kernels": 1}


def test_threads_take_turns_when_handles_run_out(tmp_path):
    path = write_tiff(tmp_path / "a.tif", jpeg_page(tissue(1536, 1536), (256, 256), "grey")[0])
    assert read(path, "cuda", fault="one_handle")[0]["used"] == {"rocjpeg": 36}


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
        ("no_system_driver", "VA-API did not start", "install ROCm's mesa-amdgpu-va-drivers"),
        ("no_render_node", "render node", "/dev/dri"),
        ("no_engine", "no JPEG engine", "CUCIM_JPEG_DECODER=kernels"),
        ("wrong_pixels", "wrong pixels", "update ROCm"),
        ("decode_error", "refused a known tile", "update ROCm"),
    ],
)
def test_a_failure_warns_once_and_the_kernels_take_over(slide, fault, cause, cure):
    report = run(slide, "cuda", "cuda", fault=fault, decoder="auto")
    assert report["hip_error"] == 0
    first, second = report["reads"]
    assert first["used"] == second["used"] == {"kernels": 6}
    (warning,) = first["warnings"] + second["warnings"]
    assert cause in warning
    assert cure in warning
    assert cause in read(slide, "cuda", fault=fault)[0]["used"]


def test_each_device_is_tested(slide):
    first, second = read(slide, "cuda:0", "cuda:1", fault="first_device_only")
    assert first["used"] == {"rocjpeg": 6}
    assert "rocJPEG cannot be used on cuda:1" in second["used"]


def test_its_absence_is_silent_unless_it_is_forced(slide):
    reads = read(slide, "cuda", installed=False, decoder="auto")
    assert reads == [{"used": {"kernels": 6}, "warnings": []}]
    assert "librocjpeg.so" in read(slide, "cuda", installed=False)[0]["used"]


@pytest.mark.parametrize("cores", [1, 3, 32])
def test_its_surfaces_stay_within_a_gibibyte(tmp_path, cores):
    """Each chunk has another count of each coding, and rocJPEG keeps surfaces for every count."""
    codings = np.random.default_rng(0).choice(["444", "422", "420", "440"], 240)
    picture = tissue(64, 64)
    streams = {coding: encode_jpeg(picture, coding=coding) for coding in set(codings)}
    tiles = [streams[coding] for coding in codings]
    path = write_tiff(tmp_path / "a.tif", (tiles, image_tags((1024, 960), (64, 64))))
    report = run(path, "cuda", CUCIM_DOUBLE_JPEG_CORES=str(cores))
    assert report["reads"][0]["used"] == {"rocjpeg": 240}
    assert 0 < report["most_bytes_in_surfaces"] <= 2**30


def test_failed_calls_leave_no_surfaces_behind(tmp_path):
    page = jpeg_page(tissue(320, 576), (64, 64), "444", restart_marker_rows=1)[0]
    report = run(write_tiff(tmp_path / "a.tif", page), "cuda", fault="bad_picture")
    assert report["reads"][0]["used"] == {"kernels": 45}
    assert report["most_bytes_in_surfaces"] <= 2**30


def test_a_tile_that_needs_a_larger_surface_goes_on(tmp_path):
    path = write_tiff(tmp_path / "a.tif", jpeg_page(tissue(2176, 64), (64, 2176), "grey")[0])
    assert read(path, "cuda")[0]["used"] == {"kernels": 1}


def test_handles_are_kept_from_read_to_read(many_tiles):
    once, often = (run(many_tiles, *["cuda"] * count)["handles_created"] for count in (1, 6))
    assert often <= once + 3  # more threads may have met


@pytest.mark.parametrize(
    ("name", "hip"), [("librocjpeg.so.0.7.60400", "60400000"), ("librocjpeg.so.1", "70051831")]
)
def test_versions_with_the_race_get_no_batches(many_tiles, tmp_path, name, hip):
    variables = {"ROCM_PATH": installed_as(tmp_path, name), "CUCIM_DOUBLE_VERSION": hip}
    reads = read(many_tiles, "cuda", fault="race", CUCIM_DOUBLE_JPEG_CORES="2", **variables)
    assert reads[0]["used"] == {"rocjpeg": 45}


def test_the_self_test_finds_the_race_in_any_other_version(many_tiles):
    (outcome,) = read(many_tiles, "cuda", fault="race", CUCIM_DOUBLE_JPEG_CORES="2")
    assert "its self-test failed: it gave wrong pixels" in outcome["used"]


@pytest.mark.parametrize("name", ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
def test_the_list_of_visible_devices_survives(slide, name):
    assert run(slide, "cuda", **{name: "0,1,2,3"})["children"][name] == "0,1,2,3"


@pytest.mark.parametrize(
    "driver",
    [
        "rocm_sysdeps/lib/radeonsi_drv_video.so",
        "rocm_sysdeps/lib/librocm_sysdeps_gallium_drv_video.so",  # a wheel has no links
        "amdgpu_drv_video.so",
    ],
)
def test_rocms_own_va_driver_is_found_under_any_name(slide, tmp_path, driver):
    root = installed_as(tmp_path, "librocjpeg.so.1", driver)
    reads = read(slide, "cuda", fault="no_system_driver", ROCM_PATH=root)
    assert reads[0]["used"] == {"rocjpeg": 6}


@pytest.mark.parametrize(
    ("drivers", "variables", "cure"),
    [
        (["amdgpu_drv_video.so"], {"LIBVA_DRIVERS_PATH": "/mine"}, "LIBVA_DRIVER_NAME=amdgpu"),
        (["radeonsi_drv_video.so"], {"LIBVA_DRIVER_NAME": "amdgpu"}, "LIBVA_DRIVER_NAME=radeonsi"),
        ([], {"LIBVA_DRIVER_NAME": "amdgpu"}, "unset LIBVA_DRIVER_NAME"),
    ],
)
def test_the_users_choice_of_va_driver_stands_and_gets_a_cure(
    slide, tmp_path, drivers, variables, cure
):
    root = installed_as(tmp_path, "librocjpeg.so.1", *drivers)
    report = run(slide, "cuda", ROCM_PATH=root, **variables)
    assert variables.items() <= report["children"].items()
    assert "VA-API did not start" in report["reads"][0]["used"]
    assert cure in report["reads"][0]["used"]


def test_the_card_decides_once_and_its_verdict_is_kept(slide, tmp_path):
    def choose(**options):
        report = run(slide, "cuda", decoder="auto", CUCIM_KERNEL_CACHE=str(tmp_path), **options)
        return *report["reads"][0]["used"], report

    def speeds():
        return [float(figure) for figure in verdict.read_text().split()[-2:]]

    def pretend(rocjpeg, kernels):
        head = verdict.read_text().rsplit("\n", 2)[0]
        verdict.write_text(f"{head}\n{rocjpeg} {kernels}\n")

    chosen, report = choose(fault="slow")
    (verdict,) = tmp_path.glob("jpeg-speeds-*")
    assert verdict.read_text().startswith("anycim jpeg speeds 1\n")
    assert 0 < speeds()[0] <= 4 / 0.5  # of four handles
    assert chosen == ("kernels" if speeds()[1] >= 2 * speeds()[0] else "rocjpeg")
    assert chosen == "rocjpeg" or report["bytes_in_surfaces"] == 0

    pretend(1000, 1999)
    assert choose()[0] == "rocjpeg"
    pretend(1000, 2000)
    chosen, report = choose()
    assert (chosen, report["handles_created"], speeds()) == ("kernels", 0, [1000, 2000])

    pretend("not", "figures")
    choose()
    assert min(speeds()) > 0
    choose(CUCIM_DOUBLE_VERSION="70200000")
    assert len(list(tmp_path.glob("jpeg-speeds-*"))) == 2
