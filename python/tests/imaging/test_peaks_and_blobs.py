import cupy as cp
import numpy as np
import pytest
import skimage.feature
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from cucim.skimage import feature
from support.cases import blobs, case, host, noise, table

GREY, VOLUME = noise((31, 45)), noise((7, 12, 11))
TERRACES = np.round(blobs((40, 50)) * 4)
DEPTH = ndimage.distance_transform_edt(blobs((48, 60), "bool"))
REGIONS = ndimage.label(blobs(GREY.shape) > 0.45)[0]
CROSS = ndimage.generate_binary_structure(2, 1)

test_peaks = table(
    case(feature.peak_local_max, GREY),
    case(feature.peak_local_max, GREY, 3, 0.99, exclude_border=(0, 7), num_peaks=4),
    case(feature.peak_local_max, GREY, 4, None, 0.8, 2, footprint=host(CROSS), p_norm=2),
    case(feature.peak_local_max, GREY, 30, exclude_border=False, footprint=CROSS, p_norm=1.5),
    case(feature.peak_local_max, GREY, 0, 0.9),
    case(feature.peak_local_max, VOLUME, 2),
    case(feature.peak_local_max, noise((90,), "int16"), 2),
    case(feature.peak_local_max, DEPTH, 5, exclude_border=False),
    [case(feature.peak_local_max, TERRACES, 3, p_norm=norm) for norm in (1, 2, np.inf)],
    case(feature.peak_local_max, np.pad(np.ones((2, 40), "u1"), 2), 2),  # a long chain of verdicts
    case(feature.peak_local_max, np.ones((6, 7), "f4"), threshold_abs=0),
    case(feature.peak_local_max, np.float32([[0, 0, 0], [0, 0.1, 0], [0, 0, 0]]), 1, 0.1),
    case(feature.peak_local_max, GREY, 2, labels=REGIONS),
    case(feature.peak_local_max, GREY, labels=REGIONS, num_peaks_per_label=2, footprint=CROSS),
    case(feature.peak_local_max, GREY, 3, labels=REGIONS, num_peaks=5, exclude_border=False),
    case(feature.peak_local_max, REGIONS.astype("f4"), labels=REGIONS),
    case(feature.peak_local_max, GREY, labels=REGIONS * 0),
    case(feature.peak_local_max, GREY, labels=GREY, raises=TypeError),
    case(feature.peak_local_max, GREY, exclude_border=1.5, raises=TypeError),
    [case(feature.peak_local_max, GREY, exclude_border=b, raises=ValueError) for b in (-1, (1,))],
    case(feature.corner_peaks, TERRACES),
    case(feature.corner_peaks, TERRACES, 3, 1, 0.3, False, False, 9, CROSS, p_norm=2),
    case(feature.corner_peaks, GREY, 2, labels=REGIONS, num_peaks_per_label=3),
)


@pytest.mark.sanitize
@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 6), st.integers(1, 4), st.booleans())
def test_plateaus_give_scikit_images_peaks(height, width, distance, levels, has_labels):
    image = np.round(noise((height, width)) * levels)
    labels = (blobs(image.shape) * 2.9).astype(int) if has_labels else None
    case(feature.peak_local_max, image, distance, exclude_border=False, labels=labels).check()


def spots(shape, *centres_and_widths):
    grid = np.indices(shape).T
    return sum(
        np.exp(-((grid - centre) ** 2).sum(-1) / (2 * width**2)).T
        for *centre, width in centres_and_widths
    )


SPOTS = spots((48, 60), (10, 12, 2), (30.5, 40.5, 5), (33, 45, 1), (36, 10, 3), (1, 50, 2))
BALLS = spots((16, 18, 20), (5, 5, 6, 1.5), (10, 12, 13, 2.5), (11, 13, 15, 1))

test_blobs = table(
    case(feature.blob_dog, SPOTS, 1, 8, 1.5, 0.05, 0.4),
    case(feature.blob_dog, SPOTS.astype("f4"), (1, 2), (6, 8), threshold=0.1, exclude_border=3),
    case(feature.blob_dog, BALLS, max_sigma=3, threshold=None, threshold_rel=0.2),
    case(feature.blob_dog, SPOTS, max_sigma=4, threshold=9),
    case(feature.blob_dog, SPOTS, sigma_ratio=1, raises=ValueError),
    case(feature.blob_log, SPOTS, 1, 6, 6, 0.1, 0.4),
    case(feature.blob_log, SPOTS.astype("f4"), 1, 6, log_scale=True, exclude_border=(3, 0)),
    case(feature.blob_log, BALLS, 1, 3, 4, None, threshold_rel=0.2),
    case(feature.blob_log, SPOTS, exclude_border="all", raises=ValueError),
    case(feature.blob_doh, SPOTS, 2, 9, 5, 0.002, 0.4),
    case(feature.blob_doh, SPOTS, 2, 9, 4, None, log_scale=True, threshold_rel=0.3),
    case(feature.blob_doh, BALLS, raises=ValueError),
)


@pytest.mark.parametrize("shape", [(50, 60), (14, 16, 18)])
def test_a_blob_goes_if_it_overlaps_any_wider_one(shape):
    image, options = blobs(shape, "float64", sigma=1), {"max_sigma": 4, "threshold": 0.02}
    every = skimage.feature.blob_log(image, overlap=1, **options)
    by_width = every[np.argsort(every[:, -1], kind="stable")]
    expected = [
        blob.tolist()
        for i, blob in enumerate(by_width)
        if all(skimage.feature.blob._blob_overlap(blob, b) <= 0.1 for b in by_width[i + 1 :])
    ]
    found = feature.blob_log(cp.asarray(image), overlap=0.1, **options).tolist()
    assert len(expected) < len(every)
    assert sorted(found) == sorted(expected)
