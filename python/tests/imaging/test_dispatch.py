import subprocess
import sys

import cupy as cp
import numpy as np
import pytest
import skimage.filters

from cucim.skimage import color, exposure, filters, util
from support.cases import assert_matches, noise

GREY = noise((20, 30))
SMOOTH = skimage.filters.gaussian(GREY)


class Foreign:
    """Some other library's GPU array."""

    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__


def test_any_gpu_array_runs_on_the_gpu_and_is_not_copied():
    image = Foreign(cp.asarray(GREY))
    assert_matches(filters.gaussian(image=image), SMOOTH)
    assert util.img_as_float(image).data.ptr == image.array.data.ptr


def test_one_image_on_the_gpu_takes_the_others_there():
    mask = GREY > 0.1
    assert_matches(filters.sobel(GREY, cp.asarray(mask)), skimage.filters.sobel(GREY, mask))


def test_small_arguments_follow_a_host_image():
    assert_matches(filters.gaussian(GREY, cp.asarray([1, 1])), SMOOTH, on_gpu=False)


def test_out_must_suit_the_result():
    with pytest.raises(TypeError, match="out must be on the GPU"):
        filters.gaussian(cp.asarray(GREY), out=np.empty_like(GREY))
    with pytest.raises(ValueError, match="shape"):
        filters.gaussian(cp.asarray(GREY), out=cp.asarray(GREY.T))
    image = cp.asarray(GREY)
    assert_matches(filters.gaussian(image, out=image), SMOOTH)


@pytest.mark.parametrize("move", [cp.asarray, np.asarray])
def test_wrong_arguments_are_type_errors_on_both_sides(move):
    for args, kwargs in [((1,), {"sigma": 1}), ((1,) * 6, {}), ((), {"width": 1})]:
        with pytest.raises(TypeError):
            filters.gaussian(move(GREY), *args, **kwargs)


def test_a_type_that_the_gpu_lacks_is_named():
    with pytest.raises(TypeError, match="complex64"):
        filters.threshold_mean(cp.asarray(GREY.astype("c8")))


@pytest.mark.skipif(not hasattr(cp, "is_stand_in"), reason="only the stand-in watches downloads")
@pytest.mark.parametrize(
    "function",
    [
        filters.threshold_otsu,
        filters.threshold_li,
        filters.threshold_triangle,
        exposure.equalize_hist,
        exposure.equalize_adapthist,
        exposure.is_low_contrast,
        util.img_as_ubyte,
    ],
)
def test_only_summaries_of_an_image_reach_the_host(function, monkeypatch):
    monkeypatch.setattr(cp.ndarray, "largest_download", 0)
    function(cp.asarray(GREY))
    assert 0 < cp.ndarray.largest_download <= 256 < GREY.size


def test_numpy_arrays_need_no_cupy():
    script = """if True:
        import sys
        sys.modules["cupy"] = None
        import numpy as np
        from cucim.core.operations.color import color_jitter
        from cucim.skimage import data, filters
        blobs = data.binary_blobs(32)
        results = blobs, filters.gaussian(blobs), color_jitter(np.ones((3, 4, 4), "u1"), 0.1)
        assert {type(result) for result in results} == {np.ndarray}
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.real_gpu
def test_a_tensor_from_another_stream_is_finished_before_it_is_read():
    torch = pytest.importorskip("torch")
    filters.gaussian(cp.asarray(GREY))  # so that compiling does not hide a race
    values = torch.from_numpy(GREY).cuda()
    tensor = torch.zeros_like(values)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cp.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(10**8)
        assert_matches(filters.gaussian(tensor.copy_(values)), SMOOTH)


@pytest.mark.real_gpu
def test_more_than_two_billion_elements():
    """A patch at the far end of a black image gives what it gives in a small one."""
    if cp.cuda.Device().mem_info[0] < 40 << 30:
        pytest.skip("needs 40 GiB of GPU memory")
    small = np.pad(GREY, (40, 0))
    image = cp.zeros((2**16, 2**15 + 8), np.float32)
    corner = np.s_[-small.shape[0] :, -small.shape[1] :]
    image[corner] = cp.asarray(small)
    for function in filters.gaussian, filters.sobel, exposure.rescale_intensity:
        assert_matches(function(image)[corner], function(small))
    assert_matches(
        filters.gaussian(image.reshape(4096, 16, -1), (0, 0, 1))[-1, -1, -70:],
        filters.gaussian(small[-1]),
    )
    assert int(exposure.histogram(image)[0].sum()) == image.size
    colors = image[1:].reshape(-1, 3)
    assert_matches(color.rgb2gray(colors)[-9:], color.rgb2gray(colors[-9:].get()))
    del image, colors
    cp.get_default_memory_pool().free_all_blocks()
