import cupy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cucim.skimage import exposure
from support.cases import blobs, case, noise, table

SHAPE = (31, 45)
GREY, BYTES, SIGNED = blobs(SHAPE), blobs(SHAPE, "u1") // 2 + 9, noise(SHAPE, "i1") // 2
KINDS = [GREY, BYTES, SIGNED, blobs(SHAPE, "u2"), blobs(SHAPE, "f8") - 0.3, SIGNED.astype("i4")]

test_histogram = table(
    [case(exposure.histogram, image) for image in (*KINDS, GREY > 0.4, GREY[:0], GREY * 0)],
    case(exposure.histogram, (np.arange(1001) / 1000).astype("f4"), 100),
    case(exposure.histogram, GREY.astype("f2"), 20),
    [case(exposure.histogram, image, 40, "dtype", True) for image in (GREY * 2, BYTES, SIGNED)],
    case(exposure.histogram, noise((9, 3, 8), "u1"), channel_axis=1),
    case(exposure.histogram, noise((9, 8, 3)), 7, normalize=True, channel_axis=-1),
    case(exposure.histogram, GREY, source_range="all", raises=ValueError),
    case(exposure.histogram, GREY * np.nan, raises=ValueError),
    [case(exposure.cumulative_distribution, image, 50) for image in KINDS],
)


def test_a_histogram_too_large_is_refused():
    with pytest.raises(ValueError, match="bins"):
        exposure.histogram(cp.asarray([0, 2**40]))


test_equalize_and_match = table(
    [case(exposure.equalize_hist, image) for image in KINDS],
    [case(exposure.equalize_hist, image, 30, GREY > 0.5) for image in (GREY, BYTES)],
    [case(exposure.match_histograms, image, noise((9, 8), image.dtype)) for image in KINDS[:5]],
    case(exposure.match_histograms, SIGNED, GREY),
    [
        case(exposure.match_histograms, blobs((3, 9, 8), t), noise((3, 5, 6), t), channel_axis=0)
        for t in ("u1", "f4")
    ],
    case(exposure.match_histograms, GREY, GREY[0], raises=ValueError),
    case(exposure.match_histograms, GREY, GREY[:2], channel_axis=0, raises=ValueError),
)


@pytest.mark.sanitize
def test_wide_tiles_are_counted_up_to_the_edge_and_beyond():
    case(exposure.equalize_adapthist, noise((5, 590)), (4, 300)).check()


test_rescale_intensity = table(
    [case(exposure.rescale_intensity, image) for image in (*KINDS, GREY * 0 + 2, BYTES * 0 + 7)],
    [
        case(exposure.rescale_intensity, image, in_range, out_range)
        for image in (GREY, BYTES)
        for in_range, out_range in [
            ("dtype", "uint12"),
            ((0.2, 90), (5, -3)),
            ("image", np.int8),
            ("uint10", "image"),
            ((-1, 1), "float"),
        ]
    ],
    case(exposure.rescale_intensity, np.where(GREY > 0.9, np.nan, GREY)),
    case(exposure.rescale_intensity, GREY, out_range="flat", raises=ValueError),
    case(exposure.rescale_intensity, GREY[:0], raises=ValueError),
)

test_curves = table(
    [
        one
        for image in (GREY, BYTES, blobs(SHAPE, "i2"), blobs(SHAPE, "u4") // 2)
        for one in [
            case(exposure.adjust_gamma, image, 0.7, 0.9),
            *(case(exposure.adjust_log, image, 0.8, inv) for inv in (False, True)),
            *(case(exposure.adjust_sigmoid, image, 0.4, 7, inv) for inv in (False, True)),
        ]
    ],
    case(exposure.adjust_gamma, GREY, -1, raises=ValueError),
    case(exposure.adjust_log, SIGNED, raises=ValueError),
    [
        case(exposure.is_low_contrast, image)
        for image in (GREY, GREY / 20, BYTES // 16, GREY > 2, GREY > 0.5, noise((9, 9, 4), "u1"))
    ],
    [case(exposure.is_low_contrast, GREY, share, 40, 60, "linear") for share in (0.01, 0.3)],
)

test_equalize_adapthist = table(
    [case(exposure.equalize_adapthist, image, 12) for image in (*KINDS[:5], GREY * 0 + 0.1)],
    case(exposure.equalize_adapthist, GREY),
    case(exposure.equalize_adapthist, blobs((100, 300)), (100, 150), 0.005),
    case(exposure.equalize_adapthist, GREY, 16, 0, 10_000),
    case(exposure.equalize_adapthist, blobs((9, 10, 11)), (4, 5, 6), nbins=30),
    case(exposure.equalize_adapthist, blobs((50,)), 20, 0.2, 9),
    case(exposure.equalize_adapthist, blobs((20, 24, 4), "u1"), 10),
    case(exposure.equalize_adapthist, GREY, (3, 4, 5), raises=ValueError),
    case(exposure.equalize_adapthist, GREY * 2, raises=ValueError),
)


def test_equalize_adapthist_refuses_nan():
    with pytest.raises(ValueError, match="NaN"):
        exposure.equalize_adapthist(cp.asarray(np.where(GREY > 0.9, np.nan, GREY)))


@pytest.mark.sanitize
@given(
    st.tuples(st.integers(1, 20), st.integers(1, 20)),
    st.tuples(st.integers(5, 30), st.integers(5, 30)),
    st.floats(0, 0.3),
    st.integers(2, 100),
)
def test_equalize_adapthist_on_any_tiling(shape, tile, clip_limit, nbins):
    case(exposure.equalize_adapthist, blobs(shape), tile, clip_limit, nbins).check()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@given(st.floats(-1e6, 1e6), st.floats(1, 1e6), st.integers(1, 300))
def test_values_on_the_edges_fall_into_numpys_bins(dtype, low, span, nbins):
    ends = np.array([low, low + span * nbins], dtype)
    edges = np.histogram_bin_edges(ends, nbins)
    image = np.concatenate([edges, np.nextafter(edges[1:], ends[0])])
    counts, centers = exposure.histogram(cp.asarray(image), nbins)
    assert counts.tolist() == np.histogram(image, nbins)[0].tolist()
    assert centers.tolist() == ((edges[:-1] + edges[1:]) / 2).tolist()
