import cupy as cp
import numpy as np
import pytest
import skimage.metrics
from scipy import ndimage

from cucim.skimage import metrics
from support.cases import assert_matches, blobs, case, covers, table


def pair(shape, dtype="float32"):
    return blobs(shape, dtype), blobs(shape, dtype, sigma=1.5)


GREY, BYTES, VOLUME = pair((23, 34)), pair((23, 34), "uint8"), pair((9, 11, 8), "float64")
NEARLY_FLAT = [np.float32(0.9) + image / 200 for image in GREY]

test_errors = table(
    [case(metrics.mean_squared_error, *images) for images in (GREY, BYTES, (GREY[0], BYTES[0]))],
    case(metrics.mean_squared_error, GREY[0], GREY[0][:1], raises=ValueError),
    [case(metrics.normalized_root_mse, *BYTES, normalization=n) for n in ("Min-Max", "mean")],
    case(metrics.normalized_root_mse, *GREY),
    case(metrics.normalized_root_mse, *GREY, normalization="most", raises=ValueError),
    case(metrics.peak_signal_noise_ratio, *BYTES),
    case(metrics.peak_signal_noise_ratio, GREY[0] - 0.5, GREY[1]),
    case(metrics.peak_signal_noise_ratio, GREY[0], GREY[0], data_range=3),
    case(metrics.peak_signal_noise_ratio, GREY[0] * 2, GREY[1], raises=ValueError),
    case(metrics.normalized_mutual_information, *GREY),
    case(metrics.normalized_mutual_information, BYTES[0][:20], BYTES[1][:, :30], bins=17),
    case(metrics.normalized_mutual_information, *VOLUME, bins=(5, [0.1, 0.2, 0.6, 0.8])),
    case(metrics.normalized_mutual_information, GREY[0], VOLUME[0], raises=ValueError),
)

test_structural_similarity = table(
    case(metrics.structural_similarity, *BYTES),
    case(metrics.structural_similarity, *NEARLY_FLAT, data_range=1, full=True),
    case(metrics.structural_similarity, *GREY, data_range=1, gaussian_weights=True, full=True),
    case(metrics.structural_similarity, *VOLUME, win_size=5, data_range=1, gradient=True),
    case(
        metrics.structural_similarity,
        *VOLUME,
        data_range=2,
        channel_axis=1,
        gradient=True,
        full=True,
    ),
    case(metrics.structural_similarity, *BYTES, K1=0.1, K2=0.2, use_sample_covariance=False),
    case(metrics.structural_similarity, *BYTES, gaussian_weights=True, sigma=0.8),
    case(metrics.structural_similarity, *GREY, raises=ValueError),
    [case(metrics.structural_similarity, *BYTES, win_size=n, raises=ValueError) for n in (4, 25)],
    case(metrics.structural_similarity, *pair((40,)), data_range=1, full=True),
    case(metrics.structural_similarity, *pair((8, 9, 10, 2), "uint8"), channel_axis=-1),
    case(metrics.structural_similarity, *pair((131, 133), "uint8"), win_size=129, full=True),
    case(metrics.structural_similarity, *BYTES, gaussian_weights=True, sigma=9, win_size=3),
    case(metrics.structural_similarity, GREY[0].astype("f2").T, BYTES[1].T, data_range=1),
)


@pytest.mark.sanitize
@pytest.mark.parametrize("channel_axis", range(3))
def test_similarity_is_seamless_across_tiles(channel_axis):
    images = (np.moveaxis(0.9 + one / 200, 0, channel_axis) for one in pair((2, 13, 503)))
    options = {"data_range": 1, "channel_axis": channel_axis, "full": True}
    case(metrics.structural_similarity, *images, **options).check()


MASKS = [blobs((40, 50), seed=seed) > 0.55 for seed in (0, 1)]
LABELS = [ndimage.label(mask)[0] for mask in MASKS]
EMPTY = np.zeros((40, 50), bool)

test_segmentations = table(
    case(metrics.adapted_rand_error, *LABELS),
    case(metrics.adapted_rand_error, LABELS[0] * 999, LABELS[1] * 999, ignore_labels=[], alpha=0.2),
    case(metrics.adapted_rand_error, *LABELS, alpha=2, raises=ValueError),
    case(metrics.variation_of_information, *LABELS),
    case(metrics.variation_of_information, *LABELS, ignore_labels=[0, 2]),
    case(metrics.variation_of_information, LABELS[0], -LABELS[1], raises=ValueError),
    [
        case(metrics.hausdorff_distance, *images, method)
        for method in ("standard", "modified")
        for images in (MASKS, (LABELS[0][:9], MASKS[1][:, :20]), [v > 0.8 for v in VOLUME])
    ],
    [case(metrics.hausdorff_distance, EMPTY, other) for other in (EMPTY, MASKS[0])],
    case(metrics.hausdorff_distance, *MASKS, "lenient", raises=ValueError),
)


@covers(
    metrics.contingency_table, "im_true", "im_test", "ignore_labels", "normalize", "sparse_type"
)
@covers(metrics.adapted_rand_error, "table")
@covers(metrics.variation_of_information, "table")
def test_a_contingency_table_serves_the_scores():
    on_gpu = [cp.asarray(labels) for labels in LABELS]
    counts = metrics.contingency_table(*on_gpu, ignore_labels=[0], sparse_type="matrix")
    shares = metrics.contingency_table(*on_gpu, normalize=True)
    expected = skimage.metrics.contingency_table(*LABELS, ignore_labels=[0])
    np.testing.assert_array_equal(counts.get().toarray(), expected.toarray())
    assert_matches(metrics.adapted_rand_error(table=counts), metrics.adapted_rand_error(*LABELS))
    variation = metrics.variation_of_information(*on_gpu, table=shares)
    assert_matches(variation, metrics.variation_of_information(*LABELS))
    with pytest.raises(ValueError, match="sparse_type"):
        metrics.contingency_table(*on_gpu, sparse_type="list")
