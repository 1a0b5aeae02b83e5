"""Results go to NumPy, CuPy and PyTorch without a copy, and `buf=` fills their arrays."""

import gc

import cupy
import numpy as np
import pytest

from cucim import CuImage
from support.reading import window

torch = pytest.importorskip("torch")

LOCATIONS = [(3, 4), (100, 110), (-2, 50), (200, 7), (9, 9)]
SIZE = (20, 10)


@pytest.fixture
def slide(svs):
    return CuImage(svs.path)


@pytest.fixture
def patches(svs):
    return np.stack([window(svs.pixels[0], location, SIZE, 255) for location in LOCATIONS])


@pytest.fixture
def xp(device):
    return cupy if device == "cuda" else np


def test_host_arrays_share_memory_and_outlive_the_slide(svs, patches):
    region = CuImage(svs.path).read_region(LOCATIONS[0], SIZE)
    assert region.__array_interface__["version"] == 3
    assert not hasattr(region, "__cuda_array_interface__")
    array, tensor, legacy = np.asarray(region), torch.from_dlpack(region), region.__dlpack__()
    copied = np.from_dlpack(region, copy=True)
    del region
    gc.collect()
    np.testing.assert_array_equal(array, patches[0])
    array[0, 0, 0] ^= 1
    assert (
        tensor[0, 0, 0] == torch.from_dlpack(legacy)[0, 0, 0] == array[0, 0, 0] != copied[0, 0, 0]
    )


def test_gpu_arrays_share_memory(slide, patches):
    (batch,) = slide.read_region(LOCATIONS, SIZE, batch_size=5, device="cuda")
    interface = batch.__cuda_array_interface__
    assert (interface["version"], hasattr(batch, "__array_interface__")) == (3, False)
    for array in (cupy.asarray(batch), cupy.from_dlpack(batch)):
        assert array.data.ptr == interface["data"][0]
        np.testing.assert_array_equal(array.get(), patches)


def test_numpy_never_takes_gpu_pixels_or_a_slide_quietly(slide):
    for image in (slide, slide.read_region(size=SIZE, device="cuda")):
        with pytest.raises(TypeError):
            np.asarray(image)


def test_buf_is_filled(slide, patches, device, xp):
    buf = xp.zeros((10, 20, 3), "u1")
    region = slide.read_region(LOCATIONS[1], SIZE, device=device, buf=buf)
    np.testing.assert_array_equal(cupy.asnumpy(buf), patches[1])
    buf[...] = 7
    assert (cupy.asnumpy(xp.asarray(region)) == 7).all()


def test_buf_may_hold_all_the_regions(slide, patches, device, xp):
    buf = xp.zeros(patches.shape, "u1")
    assert len(list(slide.read_region(LOCATIONS, SIZE, batch_size=2, device=device, buf=buf))) == 3
    np.testing.assert_array_equal(cupy.asnumpy(buf), patches)


def test_buf_may_hold_one_batch(slide, patches, device, xp):
    buf = xp.zeros((2, 10, 20, 3), "u1")
    batches = slide.read_region(LOCATIONS, SIZE, batch_size=2, device=device, buf=buf)
    for first, batch in zip((0, 2, 4), batches, strict=True):
        np.testing.assert_array_equal(
            cupy.asnumpy(buf)[: batch.shape[0]], patches[first : first + 2]
        )


@pytest.mark.parametrize("buf", [torch.zeros(10, 20, 3, dtype=torch.uint8), bytearray(600)])
def test_other_kinds_of_buf(slide, patches, buf):
    slide.read_region(LOCATIONS[0], SIZE, buf=buf)
    np.testing.assert_array_equal(np.asarray(buf).ravel(), patches[0].ravel())


@pytest.mark.parametrize(
    ("buf", "device", "message"),
    [
        (np.zeros((10, 20, 3), "f4"), "cpu", "type uint8"),
        (np.zeros((20, 10, 3), "u1"), "cpu", "shape"),
        (np.zeros(599, "u1"), "cpu", "shape"),
        (np.zeros((10, 40, 3), "u1")[:, ::2], "cpu", "contiguous"),
        (bytes(600), "cpu", "writable"),
        (np.zeros(600, "u1"), "cuda", "host memory"),
    ],
)
def test_a_buf_that_does_not_suit(slide, buf, device, message):
    with pytest.raises(ValueError, match=message):
        slide.read_region((0, 0), SIZE, device=device, buf=buf)


@pytest.mark.real_gpu
def test_torch_on_a_busy_stream_keeps_its_pixels(slide, svs):
    """Batches are dropped while their copies are still queued, and must not be written over."""
    locations = np.random.default_rng(0).integers(0, 300, (4000, 2))
    copies = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for batch in slide.read_region(locations, (64, 64), batch_size=20, device="cuda"):
            tensor = torch.from_dlpack(batch)
            assert tensor.data_ptr() == batch.__cuda_array_interface__["data"][0]
            torch.cuda._sleep(2_000_000)
            copies.append(tensor.clone())
        got = torch.cat(copies).cpu().numpy()
    np.testing.assert_array_equal(
        got, [svs.pixels[0][y : y + 64, x : x + 64] for x, y in locations]
    )


@pytest.mark.real_gpu
def test_buf_is_filled_after_the_work_that_is_queued_on_it(slide, patches):
    with torch.cuda.stream(torch.cuda.Stream()):
        buf = torch.empty(10, 20, 3, dtype=torch.uint8, device="cuda")
        torch.cuda._sleep(200_000_000)
        buf.zero_()
        slide.read_region(LOCATIONS[0], SIZE, device="cuda", buf=buf)
        np.testing.assert_array_equal(buf.cpu().numpy(), patches[0])
