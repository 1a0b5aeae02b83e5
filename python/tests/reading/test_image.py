"""The attributes of CuImage, as programs written for cuCIM rely on them."""

import copy
import json
import os
import pickle
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

import cucim
from cucim import CuImage
from cucim.clara import DLDataType, DLDataTypeCode
from cucim.clara.io import Device, DeviceType
from support.doubles import run_python
from support.reading import pixels
from synthetic_slides import tissue, write_svs


def test_attributes(svs):
    slide = CuImage(str(svs.path))
    assert slide
    assert (slide.path, slide.is_loaded, str(slide.device)) == (str(svs.path), True, "cpu")
    assert (slide.ndim, slide.dims, slide.shape) == (3, "YXC", [403, 531, 3])
    assert (slide.typestr, slide.channel_names) == ("|u1", ["R", "G", "B"])
    assert slide.dtype == DLDataType(DLDataTypeCode.DLUInt, 8, 1)
    assert (slide.origin, slide.direction) == ([0.0] * 3, np.eye(3).tolist())
    assert (slide.size(), slide.size("xZy")) == ([403, 531, 3], [531, 403])
    assert (slide.spacing(), slide.spacing("zX")) == ([0.499, 0.499, 1.0], [1.0, 0.499])
    assert slide.spacing_units("YXCZ") == ["micrometer", "micrometer", "color", ""]
    assert slide.raw_metadata.startswith("Aperio Image Library")
    assert repr(slide) == f"<cucim.CuImage path:{svs.path}>"
    downsample = (np.float32(531) / np.float32(132) + np.float32(403) / np.float32(100)) / 2
    assert slide.resolutions == {
        "level_count": 2,
        "level_dimensions": ((531, 403), (132, 100)),
        "level_downsamples": (1.0, float(downsample)),
        "level_tile_sizes": ((112, 112), (112, 112)),
    }


def test_instances_are_ordinary_objects(svs):
    slide = CuImage(os.fsencode(svs.path))
    slide.note = "mine"
    assert {slide: 1}[slide] == 1
    assert pickle.loads(pickle.dumps(slide)).note == "mine"
    with pytest.raises(AttributeError):
        slide.shape = [1]


def test_metadata(svs):
    slide = CuImage(svs.path)
    metadata = slide.metadata
    assert json.loads(json.dumps(metadata)) == metadata
    assert list(metadata) == ["cucim", "tiff", "aperio"]
    assert metadata["cucim"]["dtype"] == {"code": 1, "bits": 8, "lanes": 1}
    assert metadata["cucim"]["associated_images"] == ["label", "macro", "thumbnail"]
    assert metadata["cucim"]["resolutions"]["level_dimensions"] == [[531, 403], [132, 100]]
    assert metadata["tiff"] == {
        "model": "",
        "software": "",
        "resolution_unit": "",
        "x_resolution": 1.0,
        "y_resolution": 1.0,
    }
    metadata["aperio"].clear()
    assert slide.metadata["aperio"]["MPP"] == "0.499"


def test_aperio_text(tmp_path):
    write_svs(tmp_path / "a", (40, 40), "Aperio x| MPP = 0,25 |MPP = 9|Note = a=b|loose|User = Zo_")
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes().replace(b"Zo_", b"Zo\xe9"))
    slide = CuImage(tmp_path / "a")
    expected = {"Header": "Aperio x", "MPP": "0.25", "Note": "a=b", "User": "Zo\ufffd"}
    assert slide.metadata["aperio"] == expected
    assert slide.spacing("X") == [0.25]


def test_spacing_from_the_resolution(tmp_path):
    options = {"resolution": (101600, 50800), "resolutionunit": "inch"}
    tifffile.imwrite(tmp_path / "a.tif", tissue(8, 8), **options)
    assert CuImage(tmp_path / "a.tif").spacing() == [0.5, 0.25, 1.0]


def test_an_unknown_spacing_is_zero_where_monai_looks(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", tissue(8, 8))
    slide = CuImage(tmp_path / "a.tif")
    assert (slide.spacing(), slide.spacing_units()) == ([1.0] * 3, ["", "", "color"])
    assert slide.metadata["cucim"]["spacing"] == [0.0, 0.0, 1.0]
    assert slide.resolutions["level_tile_sizes"] == ((0, 0),)


@pytest.mark.parametrize("name", ["label", "macro", "thumbnail"])
def test_associated_images(svs, device, name):
    image = CuImage(svs.path).associated_image(name, device)
    assert image.device.type == Device(device).type
    np.testing.assert_array_equal(pixels(image), svs.pixels[name])


def test_the_empty_image(svs):
    empty = CuImage(svs.path).associated_image("overview")
    assert (bool(empty), empty.is_loaded, empty.shape, empty.ndim) == (False, False, [], 0)
    assert json.dumps(empty.metadata)
    assert not copy.deepcopy(empty)


def test_close(svs, device):
    descriptors = len(os.listdir("/proc/self/fd"))
    CuImage(svs.path).close()
    assert len(os.listdir("/proc/self/fd")) == descriptors
    with CuImage(svs.path) as slide:
        region = slide.read_region((1, 2), (3, 4), device=device)
        running = slide.read_region([(0, 0), (1, 2)], (3, 4), device=device)
    slide.close()
    assert slide.is_loaded
    assert slide.metadata["cucim"]["path"] == slide.path
    for read in (slide.read_region, lambda: slide.associated_image("label")):
        with pytest.raises(RuntimeError, match="closed"):
            read()
    np.testing.assert_array_equal(pixels(list(running)[1]), pixels(region))


def test_a_slide_pickles_as_its_path_and_a_region_as_its_pixels(svs, tmp_path, device):
    path = shutil.copy(svs.path, tmp_path / "copy")
    slide = pickle.loads(pickle.dumps(CuImage(path)))
    region = slide.read_region((5, 6), (20, 10), device=device)
    stored = pickle.dumps(region)
    os.remove(path)
    restored = pickle.loads(stored)
    assert (restored.device, restored.metadata) == (region.device, region.metadata)
    np.testing.assert_array_equal(pixels(restored), svs.pixels[0][6:16, 5:25])


def test_save(svs, tmp_path, device):
    region = CuImage(svs.path).read_region((5, 6), (20, 10), device=device)
    assert region.save(tmp_path / "a.ppm") is None
    np.testing.assert_array_equal(Image.open(tmp_path / "a.ppm"), svs.pixels[0][6:16, 5:25])
    with pytest.raises(OSError, match=r"missing/a\.ppm"):
        region.save(tmp_path / "missing/a.ppm")
    assert os.listdir(tmp_path) == ["a.ppm"]


def test_devices():
    assert (Device("cuda:1").type, Device("cuda:1").index) == (DeviceType.CUDA, 1)
    assert (Device("cpu").index, str(Device("cuda:1[name]"))) == (-1, "cuda:1[name]")
    assert Device("cpu[name]").type == DeviceType.CPUShared
    assert Device.parse_type("cuda") == DeviceType.CUDA
    for text in ("", "gpu", "cuda:", "cuda:-1", "cuda:x"):
        with pytest.raises(RuntimeError, match="no device"):
            Device(text)


def test_the_package():
    assert cucim.is_available()
    assert all(map(cucim.is_available, ["clara", "skimage", "core"]))
    assert cucim.__version__.count(".") == 2
    assert cucim.clara.CuImage is CuImage


def test_reading_on_the_cpu_loads_nothing_heavy(svs):
    program = """
        import sys
        from cucim import CuImage
        CuImage(sys.argv[1]).read_region((0, 0), (8, 8))
        print([name for name in ("cupy", "skimage", "scipy", "torch") if name in sys.modules])
        print([name for name in ("libcuda", "libamdhip") if name in open("/proc/self/maps").read()])
    """
    assert run_python(program, svs.path) == "[]\n[]\n"
