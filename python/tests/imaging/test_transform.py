import inspect

import cupy as cp
import numpy as np
import pytest
import skimage.transform as reference
from hypothesis import given
from hypothesis import strategies as st

from cucim.skimage import float_precision
from cucim.skimage import transform as t
from support.cases import assert_matches, case, covers, host, noise, table

MODES = "constant", "edge", "symmetric", "reflect", "wrap"
GREY, SINGLE = noise((24, 31), "float64") + 1, noise((24, 32, 3))
BYTES, MASK = noise((24, 31, 3), "uint8"), noise((24, 31), bool)
MATRIX = np.array([[0.9, 0.31, -4.2], [-0.23, 1.1, 3.1], [0.001, 0.002, 1]])
OPTIONS = {"order": 3, "mode": "constant", "cval": 9, "clip": False, "preserve_range": True}

test_resize = table(
    (case(t.resize, GREY, (9, 50), order, mode, 0.5) for order in range(6) for mode in MODES),
    (case(t.resize, image, (10, 13)) for image in (SINGLE, BYTES, MASK, SINGLE.astype("f2"))),
    case(t.resize, BYTES, (50, 13), 0),
    case(t.resize, BYTES, (10, 13), **OPTIONS, anti_aliasing=True, anti_aliasing_sigma=(1, 2, 0)),
    case(t.resize, SINGLE, (6, 8, 3), anti_aliasing=False),
    case(t.resize, SINGLE, (30, 40, 2), 3),
    case(t.resize, GREY, (24, 31)),
    case(t.resize, GREY, (5, 6, 2)),
    case(t.resize, GREY[:1], (3, 1)),
    case(t.resize, SINGLE, (5,), raises=ValueError),
    case(t.resize, MASK, (5, 5), 1, raises=ValueError),
    case(t.resize, MASK, (5, 5), anti_aliasing=True, raises=ValueError),
    case(t.resize, GREY, (5, 5), 6, raises=ValueError),
    case(t.resize, GREY, (5, 5), mode="nearest", raises=ValueError),
    case(t.resize, GREY, (5, 5), anti_aliasing_sigma=-1, raises=ValueError),
    case(t.rescale, GREY, 0.4),
    case(t.rescale, BYTES, (0.5, 1.5), **OPTIONS, anti_aliasing=False, channel_axis=-1),
    case(t.rescale, SINGLE.T, 0.5, anti_aliasing_sigma=(1, 2, 0), channel_axis=0),
    case(t.rescale, GREY, (1, 2, 3), raises=ValueError),
    (case(t.downscale_local_mean, image, (4, 5, 1), 7, True) for image in (BYTES, SINGLE)),
    case(t.downscale_local_mean, MASK, 2),
    case(t.downscale_local_mean, GREY, (0, 1), raises=ValueError),
    (
        case(t.resize_local_mean, GREY, shape, grid_mode)
        for shape in ((7, 50), (1, 31))
        for grid_mode in (True, False)
    ),
    case(t.resize_local_mean, BYTES, (7, 9)),
    case(t.resize_local_mean, BYTES.T, (7, 9), True, True, channel_axis=0),
    case(t.resize_local_mean, BYTES, (7, 9, 2), channel_axis=2, raises=ValueError),
)

test_pyramids = table(
    (case(f, GREY) for f in (t.pyramid_reduce, t.pyramid_expand)),
    (case(f, GREY) for f in (t.pyramid_gaussian, t.pyramid_laplacian)),
    (
        case(f, BYTES, *layers, 1.5, 1.0, 3, "constant", 5, True, channel_axis=-1)
        for f, layers in (
            (t.pyramid_reduce, ()),
            (t.pyramid_expand, ()),
            (t.pyramid_gaussian, (1,)),
            (t.pyramid_laplacian, (1,)),
        )
    ),
    case(t.pyramid_reduce, GREY, 1, raises=ValueError),
    (case(t.integral_image, image) for image in (SINGLE, BYTES, MASK)),
    case(t.integral_image, BYTES, dtype=np.int32),
    case(t.integrate, GREY.cumsum(0).cumsum(1), [(0, 0), (3, -9)], [(5, 6), (-1, 30)]),
    case(t.integrate, GREY, (4, 4), (3, 5), raises=IndexError),
)


def shifted(points, by=0.5):
    return points + by


POINTS = np.array([[0, 0], [30, 1], [2, 23], [29, 22], [14.5, 9], [7, 15], [21, 6], [18, 18.3]])
MOVED = POINTS + noise(POINTS.shape, "float64") * 3
KINDS = "affine", "euclidean", "similarity", "projective", "polynomial", "piecewise-affine"
POSITIONS = noise((3, 5, 6, 7), "float64") * 30 - 3


def identity_on_batch_axis(image, positions, batch_axes):
    positions[0] = np.arange(len(image))[:, None, None]
    return reference.warp(image, positions)


test_warp = table(
    (case(t.warp, GREY, MATRIX, None, (30, 35), n, mode, 0.5) for n in range(6) for mode in MODES),
    (case(t.warp, SINGLE, host(MATRIX), order=order) for order in (1, 3)),
    (case(t.warp, image, MATRIX, order=0, cval=1) for image in (BYTES, MASK)),
    case(t.warp, BYTES, MATRIX, **OPTIONS),
    (
        case(t.warp, GREY, shifted, {"by": by}, order=0, mode=mode)
        for by in (-20.5, 20.5)
        for mode in MODES
    ),
    case(t.warp, BYTES, shifted),
    case(t.warp, GREY, shifted, {"by": 0.25}),
    (
        case(t.warp, GREY, library.estimate_transform(kind, POINTS, MOVED))
        for library in (t, reference)
        for kind in KINDS
    ),
    (case(t.warp, SINGLE, POSITIONS, order=order, mode="reflect") for order in (1, 3)),
    case(t.warp, GREY[0], POSITIONS[:1, 0, 0]),
    case(
        t.warp,
        noise((5, 20, 21), "float64"),
        POSITIONS[:, :1].repeat(5, axis=1),
        batch_axes=(0,),
        oracle=identity_on_batch_axis,
    ),
    case(t.warp, GREY, POSITIONS, raises=RuntimeError),
    case(t.warp, GREY[:0], MATRIX, raises=ValueError),
    case(t.warp, GREY, MATRIX, output_shape=(4.5, 3), raises=ValueError),
    (case(t.warp_coords, shifted, shape, np.float32) for shape in ((4, 5), (4, 5, 3))),
    (case(t.rotate, image, 30) for image in (GREY, SINGLE, BYTES, MASK)),
    case(t.rotate, GREY, 90, True, order=0),
    case(t.rotate, GREY[:8, :13], 90, order=0, mode="reflect"),
    case(t.rotate, GREY, 1, cval=np.nan),
    case(t.rotate, BYTES, -70, True, (3, 4), **OPTIONS),
    case(t.swirl, GREY),
    case(t.swirl, BYTES, (9, 12), 4, 20, 0.3, (20, 40), **OPTIONS),
    case(t.warp_polar, GREY),
    case(t.warp_polar, SINGLE.T, (9, 12), radius=9, output_shape=(20, 12), channel_axis=0),
    case(t.warp_polar, GREY, scaling="log", output_shape=(20, 12), order=3, mode="edge"),
    case(t.warp_polar, SINGLE, raises=ValueError),
    case(t.matrix_transform, POINTS, MATRIX),
)

CONSTRUCTIONS = [
    ("ProjectiveTransform", {"matrix": MATRIX}),
    ("AffineTransform", {"scale": 2, "rotation": 1, "shear": 0.2, "translation": POINTS[1]}),
    ("EuclideanTransform", {"rotation": 1, "translation": POINTS[1]}),
    ("SimilarityTransform", {"scale": 2, "rotation": 1, "translation": POINTS[1]}),
    ("FundamentalMatrixTransform", {"matrix": MATRIX}),
    ("EssentialMatrixTransform", {"rotation": np.eye(3), "translation": np.eye(3)[0]}),
    ("PolynomialTransform", {"params": noise((2, 6), "float64")}),
]
for _name, _arguments in CONSTRUCTIONS:
    _stored = "params" if "params" in _arguments else "matrix"
    covers(getattr(t, _name), *_arguments, _stored, "dimensionality", "xp")


@pytest.mark.parametrize(("name", "arguments"), CONSTRUCTIONS)
def test_transforms_are_built_from_and_applied_to_gpu_arrays(name, arguments):
    kind, theirs = getattr(t, name), getattr(reference, name)(**arguments)
    on_gpu = {key: cp.asarray(value) for key, value in arguments.items()}
    stored = "params" if "params" in inspect.signature(kind).parameters else "matrix"
    rebuilt = kind(**{stored: cp.asarray(theirs.params)}, dimensionality=2, xp=cp)
    for ours in kind(**on_gpu), rebuilt:
        assert_matches(ours(cp.asarray(POINTS)), theirs(POINTS))
        assert_matches(ours(POINTS), theirs(POINTS), on_gpu=False)
        found = ours.residuals(cp.asarray(POINTS), cp.asarray(MOVED))
        assert_matches(found, theirs.residuals(POINTS, MOVED))


@covers(t.estimate_transform, "ttype", "src", "dst", "args", "kwargs")
@covers(t.PiecewiseAffineTransform)
@pytest.mark.parametrize("kind", [*KINDS, "fundamental", "essential"])
def test_estimates_take_gpu_arrays(kind):
    args, kwargs = ((1,), {"weights": np.arange(1.0, 9)}) if kind == "polynomial" else ((), {})
    ours = t.estimate_transform(kind, cp.asarray(POINTS), cp.asarray(MOVED), *args, **kwargs)
    theirs = reference.estimate_transform(kind, POINTS, MOVED, *args, **kwargs)
    assert_matches(ours(cp.asarray(MOVED)), theirs(MOVED))


@covers(t.ThinPlateSplineTransform)
def test_a_thin_plate_spline_warps_on_the_gpu():
    ours = t.ThinPlateSplineTransform.from_estimate(cp.asarray(POINTS), cp.asarray(MOVED))
    theirs = reference.ThinPlateSplineTransform.from_estimate(POINTS, MOVED)
    assert_matches(ours(cp.asarray(POINTS)), theirs(POINTS))
    image = noise((23, 31))
    for transform in ours, theirs:
        assert_matches(t.warp(cp.asarray(image), transform), reference.warp(image, theirs))
    with pytest.raises(ValueError, match="undefined"):
        t.ThinPlateSplineTransform()(cp.asarray(POINTS))


def test_a_cubic_warp_stays_in_the_range_that_all_channels_share():
    """cuCIM does not clip by default, so its channels are independent, and they overshoot."""
    image = cp.asarray((noise((16, 16, 2)) > 0.5) * [1.0, 0.5])
    clipped, free = (t.warp_polar(image, channel_axis=2, order=3, clip=it) for it in (None, False))
    assert (clipped.min(), clipped.max()) == (0, 1) and free.min() < 0
    assert_matches(free[..., 1], t.warp_polar(image[..., 1], order=3, clip=False).get())


def test_sums_and_inverses_still_take_gpu_arrays():
    chain = (t.AffineTransform(shear=0.2) + t.SimilarityTransform(scale=2)).inverse
    expected = (
        reference.AffineTransform(shear=0.2) + reference.SimilarityTransform(scale=2)
    ).inverse
    assert_matches(chain(cp.asarray(POINTS)), expected(POINTS))
    assert isinstance(t.SimilarityTransform(), t.ProjectiveTransform)


@pytest.mark.parametrize("xp", [cp, np])
def test_clip_none_clips(xp):
    image = xp.asarray(MASK * 1.0)
    assert float(t.resize(image, (50, 50), 3, clip=None).max()) == 1
    assert float(t.resize(image, (50, 50), 3, clip=False).max()) > 1


def test_linear_interpolation_never_overshoots_white():
    white = cp.ones((37, 41), np.float32)
    for result in t.resize(white, (11, 100)), t.rotate(white, 33, mode="edge"):
        assert np.all(result.get() == 1)


@pytest.mark.sanitize
@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    new_shape=st.tuples(st.integers(1, 30), st.integers(1, 30)),
    angle=st.integers(-179, 179),
    mode=st.sampled_from(MODES),
)
def test_any_shape(shape, new_shape, angle, mode):
    image = noise(shape, "float64")
    case(t.resize, image, new_shape, mode=mode).check()
    case(t.rotate, image, angle, mode=mode, cval=0.5, clip=False).check()


def test_single_precision_keeps_the_positions_of_a_wide_image_of_integers():
    image = noise((6, 3000), "uint8")
    with float_precision("single"):
        found, expected = (t.rotate(move(image), 0.05) for move in (cp.asarray, np.asarray))
    assert_matches(found, expected)
