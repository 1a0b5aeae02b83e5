import cupy as cp
import numpy as np
import pytest
import skimage.feature

from cucim.skimage import feature
from support.cases import blobs, case, host, noise, table

GREY, FINE, VOLUME = noise((23, 34)), noise((23, 34), "f8"), noise((7, 11, 9))
SMOOTH, BYTES = blobs((70, 131)), blobs((40, 70), "uint8")
SQUARE = np.pad(np.ones((12, 12)), 9)

test_canny = table(
    case(feature.canny, SMOOTH),
    case(feature.canny, SMOOTH, (2, 0.5), 0.05, 0.3, SMOOTH > 0.2, cval=0.5),
    case(feature.canny, SMOOTH, 0, 0.5, 0.9, use_quantiles=True, mode="reflect"),
    case(feature.canny, BYTES, 1.5, 10, 60, mode="wrap"),
    case(feature.canny, np.pad(GREY, 20, "symmetric"), 2, 0, 0.1, cval=0.2),
    [case(feature.canny, SQUARE.astype(dtype), 2) for dtype in ("f4", "f8")],
    case(feature.canny, noise((2, 5)), 3),
    [case(feature.canny, blobs((91, 190)), mode=mode) for mode in ("constant", "nearest")],
    case(feature.canny, VOLUME, raises=ValueError),
    case(feature.canny, BYTES.astype("i8"), raises=ValueError),
    case(feature.canny, GREY, 1, 0.5, 0.2, raises=ValueError),
    case(feature.canny, GREY, 1, 0.5, 2, use_quantiles=True, raises=ValueError),
)

test_tensors = table(
    case(feature.structure_tensor, GREY, (1, 2), "constant", 0.4, "xy"),
    case(feature.structure_tensor, VOLUME, mode="mirror"),
    case(feature.structure_tensor, VOLUME, order="xy", raises=ValueError),
    case(feature.structure_tensor, GREY, (1, 2, 3), raises=ValueError),
    [
        one
        for derivatives in (False, True)
        for one in [
            case(feature.hessian_matrix, GREY, (1.5, 2), "constant", 0.4, "xy", derivatives),
            case(feature.hessian_matrix, VOLUME, 1.2, "wrap", 0, "rc", derivatives),
        ]
    ],
    case(feature.hessian_matrix, BYTES),
    case(feature.hessian_matrix, noise((1, 9)), raises=ValueError),
    [case(feature.hessian_matrix_det, FINE, sigma) for sigma in (1, 2, 3.4)],
    case(feature.hessian_matrix_det, GREY),
    case(feature.hessian_matrix_det, GREY, approximate=False),
    case(feature.hessian_matrix_det, VOLUME),
    case(feature.hessian_matrix_eigvals, list(noise((3, 5, 9)))),
    case(feature.structure_tensor_eigenvalues, noise((6, 3, 5, 4))),
    case(feature.shape_index, SMOOTH, 1.5, "constant", 0.3),
    case(feature.shape_index, SQUARE),
    case(feature.corner_harris, GREY, "k", 0.1, sigma=2),
    case(feature.corner_harris, GREY[None], "eps", eps=0.01),
    case(feature.corner_shi_tomasi, GREY, 1.5),
    case(feature.corner_foerstner, GREY, 1.5),
    case(feature.corner_foerstner, SQUARE),
    case(feature.corner_kitchen_rosenfeld, FINE, "constant", 0.5),
    case(feature.corner_kitchen_rosenfeld, BYTES, "nearest"),
    case(feature.multiscale_basic_features, GREY, sigma_max=2),
    case(feature.multiscale_basic_features, VOLUME, False, True, True, 1, 3, 2, 1, channel_axis=0),
    case(feature.multiscale_basic_features, GREY, False, False, False, raises=ValueError),
)


def match_in_double_precision(image, template):
    return skimage.feature.match_template(image.astype(float), template).astype(image.dtype)


FIRST, SECOND = noise((30, 8)), noise((41, 8))
METRICS = "braycurtis canberra chebyshev cityblock correlation cosine minkowski sqeuclidean"

test_matching = table(
    case(feature.match_template, FINE, FINE[4:9, 10:18]),
    case(feature.match_template, FINE, FINE[4:8, 10:17], True, "constant", 0.5),
    case(feature.match_template, VOLUME.astype(float), noise((2, 3, 4), "f8"), True, "reflect"),
    case(feature.match_template, GREY[:9, :9], GREY[2:8, 1:6], oracle=match_in_double_precision),
    case(feature.match_template, FINE[:3], FINE, raises=ValueError),
    case(feature.match_descriptors, FIRST, SECOND),
    case(feature.match_descriptors, FIRST, SECOND, None, 2, 0.6, False, 0.9),
    [case(feature.match_descriptors, FIRST, SECOND, name, p=3) for name in METRICS.split()],
    [case(feature.match_descriptors, FIRST > 0.5, SECOND > 0.5, m) for m in (None, "jaccard")],
    case(feature.match_descriptors, FIRST, SECOND.T, raises=ValueError),
)

test_descriptors = table(
    case(feature.daisy, FINE, 3, 6, 2, 4, 5),
    case(feature.daisy, GREY, normalization="l2", sigmas=[1, 2, 3], ring_radii=[3, 7]),
    [case(feature.daisy, FINE, radius=5, normalization=name) for name in ("daisy", "off")],
    case(feature.daisy, FINE, 12, 9, 2, 3, 4, visualize=True),
    case(feature.daisy, FINE, normalization="l3", raises=ValueError),
    case(feature.hog, BYTES),
    case(feature.hog, GREY, 7, (5, 4), (1, 2), "L1", False, True, False),
    [case(feature.hog, BYTES // 32, 8, block_norm=norm) for norm in ("L1-sqrt", "L2")],
    case(feature.hog, BYTES, visualize=True),
    case(feature.hog, noise((3, 25, 30)), channel_axis=0),
    case(feature.hog, GREY, raises=ValueError),
    case(feature.hog, VOLUME, raises=ValueError),
    case(feature.hog, BYTES, block_norm="L3", raises=ValueError),
)

ANGLES = np.arange(7) * np.pi / 6
MATRICES = skimage.feature.graycomatrix(BYTES // 16, [0, 1, 3, 99], ANGLES[:3], 16)
PROPERTIES = "contrast dissimilarity homogeneity ASM energy entropy mean variance std correlation"
PATTERNS = "default", "ror", "uniform", "nri_uniform", "var"

test_texture = table(
    case(feature.graycomatrix, BYTES, [1, 2.5], ANGLES),
    case(feature.graycomatrix, noise((9, 300), "u1") // 32, [1, 400], host(ANGLES), 8, True, True),
    case(feature.graycomatrix, BYTES.astype("i2") * 2, [3], [4], 600),
    case(feature.graycomatrix, GREY, [1], [0], raises=ValueError),
    case(feature.graycomatrix, BYTES, [1], [0], 100, raises=ValueError),
    case(feature.graycomatrix, BYTES.astype("i2"), [1], [0], raises=ValueError),
    case(feature.graycomatrix, BYTES.view("i1"), [1], [0], raises=ValueError),
    [case(feature.graycoprops, MATRICES, name) for name in PROPERTIES.split()],
    case(feature.graycoprops, MATRICES, "beauty", raises=ValueError),
    [
        case(feature.local_binary_pattern, BYTES // 16, count, radius, method)
        for method in PATTERNS
        for count, radius in [(8, 1), (13, 2.5)]
    ],
    case(feature.local_binary_pattern, GREY, 70, 9, "uniform"),
    case(feature.local_binary_pattern, VOLUME, 8, 1, raises=ValueError),
)


@pytest.mark.sanitize
def test_tiles_and_steps_stay_inside_the_image():
    case(feature.canny, blobs((31, 63)), 9).check()
    case(feature.graycomatrix, BYTES, [39, 69], ANGLES).check()


def test_a_metric_that_the_gpu_lacks_is_named():
    with pytest.raises(NotImplementedError, match="mahalanobis"):
        feature.match_descriptors(cp.asarray(FIRST), cp.asarray(SECOND), "mahalanobis")
