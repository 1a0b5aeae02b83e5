import platform

import cupy as cp
import numpy as np
import pytest
import skimage.exposure
import skimage.filters
from hypothesis import given
from hypothesis import strategies as st

from cucim.skimage import filters, float_precision
from cucim.skimage.filters import _global_thresholds
from support.cases import assert_matches, blobs, case, covers, noise, table

SHAPE = (40, 53)
GREY = np.where(blobs(SHAPE) > 0.55, 0.5, 0).astype("f4") + blobs(SHAPE, seed=1, sigma=1) / 2
BYTES = (GREY * 200 + 20).astype("u1")
KINDS = [GREY, BYTES, GREY.astype("f8") - 3, (GREY * 900 - 400).astype("i2")]
HISTOGRAM = skimage.exposure.histogram(BYTES)
BY_HISTOGRAM = [
    getattr(filters, f"threshold_{name}")
    for name in ("otsu", "yen", "isodata", "minimum", "multiotsu")
]
OTHERS = [filters.threshold_li, filters.threshold_mean, filters.threshold_triangle]

test_global = table(
    [case(function, image) for function in BY_HISTOGRAM + OTHERS for image in KINDS],
    [case(function, GREY, nbins=50) for function in (*BY_HISTOGRAM, filters.threshold_triangle)],
    [case(function, hist=hist) for function in BY_HISTOGRAM for hist in (HISTOGRAM, HISTOGRAM[0])],
    [
        case(f, flat)
        for f in (filters.threshold_otsu, filters.threshold_yen, *OTHERS)
        for flat in (GREY * 0 + 3, BYTES * 0)
    ],
    [case(filters.threshold_otsu, image) for image in ((BYTES - 128).view("i1"), GREY > 0.5)],
    case(filters.threshold_otsu, GREY[:0], raises=IndexError),
    case(filters.threshold_triangle, 255 - BYTES),
    case(filters.threshold_isodata, BYTES, return_all=True),
    case(filters.threshold_multiotsu, BYTES, classes=4),
    case(filters.threshold_multiotsu, BYTES // 128, raises=ValueError),
    case(filters.threshold_minimum, GREY, max_num_iter=5000),
    case(filters.threshold_minimum, GREY, max_num_iter=2, raises=RuntimeError),
    case(filters.threshold_otsu, GREY * np.nan, raises=ValueError),
    case(filters.threshold_li, np.select([GREY < 0.1, GREY > 0.9], [np.nan, np.inf], GREY)),
    [case(filters.threshold_li, np.array(odd)) for odd in ([np.nan], [np.inf], [np.inf, -np.inf])],
    case(filters.threshold_li, GREY, tolerance=0.02, initial_guess=0.2),
    case(filters.threshold_li, GREY, initial_guess=lambda values: values.max() / 4),
    case(filters.threshold_li, GREY, initial_guess=7, raises=ValueError),
    case(filters.threshold_li, GREY, initial_guess=[0.5], raises=TypeError),
)


@pytest.mark.sanitize
@given(st.lists(st.integers(0, 255), min_size=2, max_size=9), st.sampled_from(["u1", "i1"]))
def test_otsu_takes_the_first_of_equal_splits(values, dtype):
    case(filters.threshold_otsu, np.array(values, "u1").view(dtype)).check()


@covers(filters.threshold_li, "iter_callback")
def test_li_reports_each_step():
    ours, theirs = [], []
    filters.threshold_li(cp.asarray(BYTES), iter_callback=ours.append)
    skimage.filters.threshold_li(BYTES, iter_callback=theirs.append)
    assert_matches(ours, theirs)


@covers(filters.try_all_threshold, "image", "figsize", "verbose")
def test_try_all_threshold_draws_the_same_panels(capsys):
    pytest.importorskip("matplotlib").use("agg")
    figure, ours = filters.try_all_threshold(cp.asarray(BYTES), (4, 6), verbose=True)
    assert len(capsys.readouterr().out.split()) == 7
    assert tuple(figure.get_size_inches()) == (4, 6)
    for panel, expected in zip(ours, filters.try_all_threshold(BYTES)[1], strict=True):
        assert panel.get_title() == expected.get_title()
        assert (panel.images[0].get_array() == expected.images[0].get_array()).all()


test_local = table(
    [
        case(filters.threshold_local, image, block, method, 0.1, "constant", cval=0.5)
        for method in ("gaussian", "mean", "median")
        for image, block in [(GREY, 7), (BYTES, (1, 5))]
    ],
    case(filters.threshold_local, GREY, param=2),
    case(filters.threshold_local, GREY, 4, raises=ValueError),
    case(filters.threshold_local, GREY, method="mode", raises=ValueError),
    [
        case(function, image, window, 0.3)
        for function in (filters.threshold_niblack, filters.threshold_sauvola)
        for image, window in [(GREY, 25), (BYTES, (3, 1)), (noise((5, 6, 7)), 3), (GREY[:2, :3], 9)]
    ],
    case(filters.threshold_sauvola, noise((9, 300)), r=0.4),
    case(filters.threshold_sauvola, noise((11, 260, 2)), (5, 129, 1)),
    case(filters.threshold_sauvola, noise((2, 9, 12), "u1"), (1, 7, 9)),
    case(filters.threshold_sauvola, noise((3, 140)), (3, 131)),
    case(filters.threshold_niblack, GREY * 0 + np.float32(0.3)),
    case(filters.threshold_sauvola, GREY, (3, 4), raises=ValueError),
    case(filters.apply_hysteresis_threshold, GREY, 0.3, 0.9),
    case(filters.apply_hysteresis_threshold, GREY, noise(SHAPE), 0.8),
    [case(filters.rank_order, image) for image in (GREY, BYTES[:3])],
)


def test_a_python_function_is_not_run_on_the_host_for_a_gpu_image():
    with pytest.raises(NotImplementedError, match="CuPy kernel"):
        filters.threshold_local(cp.asarray(GREY), method="generic", param=np.max)


@pytest.mark.real_gpu
def test_threshold_local_takes_a_cupy_kernel():
    add_up = cp.ReductionKernel("X x", "Y y", "x", "a + b", "y = a", "0", "add_up")
    expected = skimage.filters.threshold_local(GREY, method="generic", param=np.sum)
    assert_matches(
        filters.threshold_local(cp.asarray(GREY), method="generic", param=add_up), expected
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere scikit-image fuses products")
@pytest.mark.parametrize(("classes", "levels"), [(2, 256), (3, 256), (4, 40), (6, 12)])
@pytest.mark.parametrize("seed", range(3))
def test_multiotsu_breaks_near_ties_as_scikit_image_does(classes, levels, seed):
    image = (blobs((40, 50), seed=seed) ** (seed + 1) * (levels - 1)).astype(np.uint8) + seed % 2
    expected = filters.threshold_multiotsu(image, classes)
    assert_matches(filters.threshold_multiotsu(cp.asarray(image), classes), expected)


def test_multiotsu_refuses_a_search_that_would_not_end():
    with pytest.raises(ValueError, match="fewer classes"):
        filters.threshold_multiotsu(cp.asarray(noise((30, 30), "uint16")), 5)


@pytest.mark.parametrize("name", ["threshold_otsu", "threshold_isodata"])
@pytest.mark.parametrize("dtype", ["int8", "uint16"])
@pytest.mark.parametrize("most", [40, 2**27], ids=["exact", "rounded"])
def test_splits_of_counts_that_a_float_rounds(monkeypatch, name, dtype, most):
    first, size = np.iinfo(dtype).min, 256 ** np.dtype(dtype).itemsize
    counts = (blobs((size,), "float64", sigma=9) ** 4 * most).astype(np.int64)
    monkeypatch.setattr(_global_thresholds, "count_values", lambda *_: cp.asarray(counts))
    expected = getattr(filters, name)(hist=(counts, np.arange(size) + first))
    assert getattr(filters, name)(cp.zeros(4, dtype)).item() == expected


@pytest.mark.parametrize("threshold", [filters.threshold_niblack, filters.threshold_sauvola])
def test_single_precision_keeps_the_variance_of_bright_integers(threshold):
    image = 60_000 + noise((20, 30), "uint16") % 9
    with float_precision("single"):
        found, expected = (threshold(move(image), 5, 5) for move in (cp.asarray, np.asarray))
    assert_matches(found, expected)
