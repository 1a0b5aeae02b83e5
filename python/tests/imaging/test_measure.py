import cupy as cp
import numpy as np
import pytest
import skimage.measure

from cucim.skimage import measure
from support.cases import blobs, case, noise, table

GREY, SOLID = blobs((19, 26), "float64"), noise((5, 6, 7), "float32")
SPECKS, ROUGH = noise((33, 37), "bool"), noise((21, 30), "float64")
MASK, OTHER = noise(GREY.shape) < 0.8, noise(GREY.shape, "float64")
MU = skimage.measure.moments_central(GREY)
POINTS = noise((30, 2), "float64").cumsum(axis=0)

test_moments = table(
    case(measure.moments, GREY),
    case(measure.moments, SOLID, 2, spacing=(1, 2, 0.5)),
    case(measure.moments, SPECKS),
    case(measure.moments_central, GREY, order=4, spacing=(2, 0.5)),
    case(measure.moments_central, GREY, (3, 4.5), kwargs=None),
    case(measure.moments_coords, POINTS, 2),
    case(measure.moments_coords, np.nonzero(SPECKS)),
    case(measure.moments_coords_central, POINTS),
    case(measure.moments_coords_central, POINTS, (2, 3), 1),
    case(measure.moments_normalized, MU),
    case(measure.moments_normalized, MU, 2, (2, 3)),
    case(measure.moments_normalized, MU, 4, raises=ValueError),
    case(measure.moments_hu, noise((4, 4), "float64")),
    case(measure.centroid, SOLID, spacing=(1, 2, 3)),
    case(measure.inertia_tensor, SOLID, spacing=(1, 2, 3)),
    case(measure.inertia_tensor, GREY, MU),
    case(measure.inertia_tensor_eigvals, GREY, spacing=(1, 2)),
    case(measure.inertia_tensor_eigvals, GREY, MU, np.array([[2.0, 1], [1, 3]])),
)

test_outlines = table(
    (case(measure.euler_number, SPECKS, connectivity) for connectivity in (None, 1)),
    (case(measure.euler_number, SOLID > 0.6, connectivity) for connectivity in (1, 3)),
    case(measure.euler_number, SOLID, 2, raises=NotImplementedError),
    (case(measure.perimeter, mask, n) for mask in (SPECKS, MASK, MASK & False) for n in (4, 8)),
    (case(measure.perimeter_crofton, SPECKS, directions) for directions in (2, 4)),
    case(measure.perimeter, SOLID, raises=NotImplementedError),
    case(measure.approximate_polygon, POINTS, 0.4),
    case(measure.subdivide_polygon, POINTS, 3, True),
)

test_colocalization = table(
    case(measure.pearson_corr_coeff, GREY, OTHER),
    case(measure.pearson_corr_coeff, GREY, OTHER + GREY / 4, MASK),
    case(measure.pearson_corr_coeff, GREY, OTHER.T, raises=ValueError),
    case(measure.manders_coloc_coeff, GREY, OTHER > 0.5, MASK),
    case(measure.manders_coloc_coeff, GREY - 1, MASK, raises=ValueError),
    case(measure.manders_overlap_coeff, GREY, OTHER, MASK.astype(np.uint8)),
    case(measure.intersection_coeff, GREY > 0.5, OTHER > 0.5, MASK),
    case(measure.intersection_coeff, GREY > 2, MASK),
    case(measure.intersection_coeff, GREY, MASK, raises=ValueError),
)

test_summaries = table(
    case(measure.block_reduce, GREY),
    case(measure.block_reduce, SOLID, (2, 3, 4), lambda a, axis: a.max(axis=axis), 2),
    case(measure.block_reduce, MASK, 3, func_kwargs={"dtype": np.int16}),
    case(measure.block_reduce, GREY, 0, raises=ValueError),
    case(measure.shannon_entropy, noise((30, 30), "uint8"), 10),
    case(measure.blur_effect, GREY),
    case(measure.blur_effect, noise((3, 14, 15), "uint8"), 4, 0, None),
    case(measure.profile_line, GREY, (2, 1), (17, 29.5)),
    case(measure.profile_line, GREY, (2.2, 1), (9, 20), 3, 0, "constant", 0.5, reduce_func=None),
    case(measure.profile_line, GREY, (18, 25), (-2, 3), 4, 1, "constant", 0.5),
    case(
        measure.profile_line,
        GREY,
        (0, 0),
        (18, 25),
        2,
        3,
        "nearest",
        reduce_func=lambda line: line.max(),
    ),
    case(measure.profile_line, noise((9, 14, 3), "uint8"), (0.3, 0.1), (8, 13), 3),
)

HOLED = np.where(noise(ROUGH.shape, seed=1) < 0.05, np.nan, ROUGH)

test_contours = table(
    (
        case(measure.find_contours, ROUGH, 0.5, joined, winding)
        for joined in ("low", "high")
        for winding in ("low", "high")
    ),
    case(measure.find_contours, GREY),
    case(measure.find_contours, HOLED),
    case(measure.find_contours, GREY, 0.4, mask=MASK),
    case(measure.find_contours, np.pad(SPECKS, 1), 0.5, "high"),
    case(measure.find_contours, GREY, 2),
    case(measure.find_contours, np.pad([[1.0, 0.5], [1, 1]], 1), 0.5),
    case(measure.find_contours, GREY[:1], raises=ValueError),
    case(measure.find_contours, GREY, 0.5, "both", raises=ValueError),
    case(measure.find_contours, GREY, mask=GREY, raises=TypeError),
)


@pytest.mark.sanitize
def test_contours_through_pixels_have_scikit_images_segments():
    """Where a pixel has the very level, several lines meet, and may be joined otherwise."""
    image = (ROUGH * 4).round()

    def segments(lines):
        return sorted(map(tuple, np.vstack([np.hstack([line[:-1], line[1:]]) for line in lines])))

    ours = [line.get() for line in measure.find_contours(cp.asarray(image), 2)]
    assert segments(ours) == segments(skimage.measure.find_contours(image, 2))


@pytest.mark.parametrize(("shape", "order"), [((3, 1100), 3), ((9, 11), 9), ((4, 5, 6), 4)])
def test_moments_of_wide_images_and_of_high_orders(shape, order):
    image, points = noise(shape, "float64"), noise((50, len(shape)), "float64")
    case(measure.moments, image, order).check()
    case(measure.moments_central, image, order=order).check()
    case(measure.moments_coords_central, points, order=order).check()


@pytest.mark.parametrize("shape", [(1, 9), (16, 5), (49, 33)])
def test_outlines_across_strips(shape):
    mask = noise(shape) < 0.7
    for function in measure.euler_number, measure.perimeter, measure.perimeter_crofton:
        case(function, mask).check()


def test_an_even_image_has_no_correlation():
    even, other = cp.full((31, 7), 0.1), cp.asarray(noise((31, 7)))
    assert np.isnan(measure.pearson_corr_coeff(even, other)).all()
