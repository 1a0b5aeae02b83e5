import cupy as cp
import numpy as np
import pytest
import skimage.data
import skimage.util
from scipy import stats

from cucim.skimage import data, util
from support.cases import assert_matches, case, covers, host, noise, table

GREY, STACK = noise((12, 18)), noise((5, 4, 6), "u1")
TYPES = ["?", "u1", "i1", "u2", "i2", "i4", "u8", "f4", "f8"]


def samples(dtype):
    values = noise((301,), dtype)
    if values.dtype.kind == "f":
        return np.append(values * 2 - 1, np.array([-1, 0, 0.5, 1], dtype))
    return (
        values
        if dtype == "?"
        else np.append(values, np.array(skimage.util.dtype_limits(values), dtype))
    )


test_sample_types = table(
    [
        case(function, samples(dtype))
        for function in (util.img_as_bool, util.img_as_int, util.img_as_ubyte, util.img_as_uint)
        for dtype in TYPES
    ],
    [case(util.img_as_float, samples(dtype)) for dtype in ("?", "i1", "u2", "f2")],
    [case(util.img_as_float32, samples(dtype)) for dtype in ("u1", "i4", "f8")],
    case(util.img_as_float64, samples("f4")),
    case(util.img_as_ubyte, samples("f2")),
    case(util.img_as_ubyte, np.int32([-3, 0, 255])),
    case(util.img_as_ubyte, GREY + 1, raises=ValueError),
    case(util.img_as_float, GREY * 1j, raises=ValueError),
    [case(util.dtype_limits, samples(dtype), True) for dtype in ("?", "i2", "f4")],
    case(util.dtype_limits, samples("i2")),
)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (covers(function, "force_copy")(function), dtype)
        for function, dtype in [
            (util.img_as_bool, "?"),
            (util.img_as_float, "f2"),
            (util.img_as_float32, "f4"),
            (util.img_as_float64, "f8"),
            (util.img_as_int, "i2"),
            (util.img_as_ubyte, "u1"),
            (util.img_as_uint, "u2"),
        ]
    ],
)
def test_the_right_type_is_copied_only_on_request(function, dtype):
    image = cp.asarray(samples(dtype))
    assert function(image) is image
    copy = function(image, force_copy=True)
    assert copy.data.ptr != image.data.ptr
    assert_matches(copy, samples(dtype))


test_views = table(
    [case(util.crop, GREY, width) for width in (2, (1,), (0, 3), ((1, 2),), ((1, 2), (3, 0)))],
    case(util.crop, GREY, 1, copy=True, order="F"),
    case(util.crop, GREY, (1, 2, 3), raises=ValueError),
    case(util.view_as_blocks, GREY, (3, 6)),
    case(util.view_as_blocks, GREY, (5, 6), raises=ValueError),
    case(util.view_as_windows, STACK, 3),
    case(util.view_as_windows, GREY, (3, 4), step=(2, 5)),
    case(util.view_as_windows, GREY, 13, raises=ValueError),
)

test_values = table(
    [case(util.invert, samples(dtype)) for dtype in ("?", "u1", "i2", "f4")],
    case(util.invert, GREY, signed_float=True),
    case(util.map_array, STACK % 9, np.array([7, 2, 7, 4]), host(np.float32([1, 2, 3, 4]))),
    case(util.map_array, STACK % 9, np.arange(3), np.arange(3) + 5, out=np.ones(STACK.shape, "i2")),
    case(util.map_array, STACK, np.arange(0), np.arange(0)),
    case(util.map_array, GREY, np.arange(3), np.arange(3), raises=TypeError),
)

test_combinations = table(
    [case(util.compare_images, GREY, noise((12, 18), "u1"), method=m) for m in ("diff", "blend")],
    [
        case(util.compare_images, GREY, GREY / 2, method="checkerboard", n_tiles=tiles)
        for tiles in ((5, 4), (13, 2))
    ],
    case(util.compare_images, GREY, GREY.T, raises=ValueError),
    case(util.compare_images, GREY, GREY, method="sum", raises=ValueError),
    case(util.montage, STACK),
    case(util.montage, list(STACK), 7, True, (1, 6), 2),
    case(util.montage, noise((3, 2, 4, 5)), (0.1, 0.2, 0.3), padding_width=1, channel_axis=0),
    case(
        util.montage,
        STACK,
        square_grid_default=False,
        oracle=lambda stack, **_: skimage.util.montage(stack, grid_shape=(2, 3)),
    ),
    case(util.montage, GREY, raises=ValueError),
    case(util.montage, STACK, grid_shape=(2, 2), raises=IndexError),
)


@covers(util.random_noise, "image", "mode", "rng", "clip", "kwargs")
@pytest.mark.parametrize("black", [0, -0.8])
@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("Gaussian", {"mean": 0.2, "var": 0.04}),
        ("speckle", {"var": 0.2, "clip": False}),
        ("localvar", {"local_vars": np.full((300, 300), 0.03)}),
        ("poisson", {}),
        ("salt", {"amount": 0.3}),
        ("pepper", {"amount": 0.3}),
        ("s&p", {"amount": 0.4, "salt_vs_pepper": 0.2}),
    ],
)
def test_noise_is_distributed_as_scikit_images(mode, options, black):
    image = np.resize(np.linspace(black, 0.7, 12, dtype="f4"), (300, 300))
    expected = util.random_noise(image, mode, 1, **options)
    noisy, again, other = (
        util.random_noise(cp.asarray(image), mode, seed, **options).get() for seed in (1, 1, 2)
    )
    assert noisy.dtype == expected.dtype
    assert (noisy == again).all() and (noisy != other).any()
    for moment in np.mean, np.std:
        assert moment(noisy - image) == pytest.approx(moment(expected - image), abs=0.01)


@covers(data.binary_blobs, "length", "blob_size_fraction", "n_dim", "volume_fraction", "rng")
@covers(data.binary_blobs, "boundary_mode")
def test_binary_blobs():
    expected = skimage.data.binary_blobs(16, 0.3, 3, 0.2, 5, boundary_mode="wrap")
    assert_matches(data.binary_blobs(16, 0.3, 3, 0.2, 5, boundary_mode="wrap"), expected)
    first, second = (data.binary_blobs(16, rng=cp.random.default_rng(1)) for _ in range(2))
    assert_matches(first, second.get())


@pytest.mark.parametrize("mean", [0.5, 9, 10, 200])
def test_poisson_noise_has_the_whole_distribution(mean):
    image = np.full(40_000, mean / 256)
    image[:200] = np.linspace(0, 1, 200)  # so that one count is a 256th
    counts = util.random_noise(cp.asarray(image), "poisson", 0, clip=False).get()[200:] * 256
    values, tally = np.unique(counts, return_counts=True)
    assert np.abs(tally.cumsum() / counts.size - stats.poisson.cdf(values, mean)).max() < 0.008


def test_gaussian_noise_is_normal_and_white():
    drawn = util.random_noise(cp.zeros(40_000), rng=0, clip=False, var=1).get()
    assert stats.kstest(drawn, "norm").pvalue > 0.01
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.02
