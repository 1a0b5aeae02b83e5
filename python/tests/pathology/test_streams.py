"""Each stream in turn is held up on a real GPU, where a missing wait then gives wrong values."""

import contextlib

import cupy
import h5py
import numpy as np
import pytest
import shapely

from cucim import CuImage, pathology
from support.objects import components
from support.pathology import stained, write_slide

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.real_gpu

CYCLES = 10_000_000  # some 5 ms


def delay(stream=None):
    with torch.cuda.stream(stream):
        torch.cuda._sleep(CYCLES)


def delay_cupy():
    handle = cupy.cuda.get_current_stream().ptr
    delay(torch.cuda.ExternalStream(handle) if handle else torch.cuda.default_stream())


@pytest.fixture(params=["the usual streams", "PyTorch's own", "CuPy's own"])
def streams(request):
    with contextlib.ExitStack() as stack:
        if request.param == "PyTorch's own":
            stack.enter_context(torch.cuda.stream(torch.cuda.Stream()))
        elif request.param == "CuPy's own":
            stack.enter_context(cupy.cuda.Stream(non_blocking=True))
        yield


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return write_slide(tmp_path_factory.mktemp("streams") / "a.tif", stained(192, 256))


@pytest.mark.parametrize("delayed", ["the caller's", "the one that makes batches"])
@pytest.mark.parametrize("truth", [None, "outlines", "array", "label image"])
def test_a_dataset(slide, tmp_path, streams, monkeypatch, delayed, truth):
    from cucim.pathology._training import dataset

    labels = stained(192, 256)[..., 0] // 64
    forms = {"outlines": shapely.Point(99, 99).buffer(80), "array": labels}
    forms["label image"] = write_slide(tmp_path / "labels.tif", labels)
    options = {"mask": None, "batch_size": 4, "dtype": "uint8"}
    options |= {"annotations": [forms[truth]], "flips": True} if truth else {}
    expected = list(pathology.PatchDataset(slide, 32, **options))
    if delayed != "the caller's":
        make = dataset.tensor_of
        monkeypatch.setattr(dataset, "tensor_of", lambda *given: delay() or make(*given))
    copies = []
    for batch in pathology.PatchDataset(slide, 32, device="cuda", **options):
        if delayed == "the caller's":
            delay()
        copies.append([it if it is None else it.clone() for it in batch])
    for got, wanted in zip(copies, expected, strict=True):
        assert all(
            a is b is None or torch.equal(a.cpu(), b) for a, b in zip(got, wanted, strict=True)
        )


def test_embedding(slide, tmp_path, streams):
    def model(pixels):
        if pixels.is_cuda:
            delay()
        return pixels.amax((2, 3))

    options = {"mask": None, "batch_size": 3, "precision": "float32"}
    outcomes = [
        pathology.embed(slide, tmp_path / it, model, 32, device=it, **options)[0]
        for it in ("cpu", "cuda")
    ]
    np.testing.assert_allclose(*(h5py.File(it.files[0])["features"] for it in outcomes), atol=1e-5)


def by_cupy(tile):
    delay_cupy()
    return (tile[..., 0] < 120).astype("int32")


def by_pytorch(tile):
    pixels = torch.from_dlpack(tile)
    delay()
    return (pixels[..., 0] < 120).int()


@pytest.mark.parametrize("function", [by_cupy, by_pytorch])
def test_maps_and_objects(slide, tmp_path, streams, function):
    is_dark, options = stained(192, 256)[..., :1] < 120, {"tile_size": 64, "device": "cuda"}
    pathology.map_slide(slide, function, tmp_path / "map.tif", **options)
    np.testing.assert_array_equal(CuImage(tmp_path / "map.tif").read_region(channels=0), is_dark)

    def segment(tile):
        return components(cupy.from_dlpack(function(tile))[..., None])

    found = pathology.find_objects(slide, segment, properties=["intensity_mean"], **options).table
    expected = pathology.measure_objects(components(is_dark), slide, device="cpu")
    for column in ("area", "R_mean"):
        np.testing.assert_allclose(np.sort(found[column]), np.sort(expected[column]))
