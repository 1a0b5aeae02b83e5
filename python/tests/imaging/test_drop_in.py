"""What programs that were written for cuCIM do, beyond scikit-image's own interface."""

import importlib
from pathlib import Path

import cupy as cp
import numpy as np
import pytest
import skimage
from scipy import ndimage

from cucim.core.operations import color as stains
from cucim.skimage import filters, measure, morphology, restoration, segmentation, transform
from cucim.skimage.color import adapt_rgb
from cucim.skimage.restoration import uft
from support.cases import assert_matches, blobs, case, noise, table
from support.doubles import run_python

MODULES = [
    line.split()
    for line in Path(__file__).with_name("cucim_modules.txt").read_text().splitlines()[1:]
]
GREY, MASK, RGB = blobs((13, 17), "uint8"), blobs((13, 17), "bool"), blobs((13, 17, 3))

on_both_sides = pytest.mark.parametrize("xp", [cp, np], ids=["gpu", "host"])


@pytest.mark.parametrize("line", MODULES, ids=lambda line: line[0])
def test_module_paths(line):
    path, *functions = line
    module = importlib.import_module(path)
    assert all(getattr(module, name).__name__ == name for name in functions)


def test_module_paths_import_first_and_hide_no_function():
    program = """
        from cucim.core.operations.intensity.zoom import zoom
        import cucim.skimage.util.dtype
        assert cucim.core.operations.intensity.zoom is zoom
        assert cucim.skimage.util.dtype.img_as_float is cucim.skimage.img_as_float
        print(cucim.skimage.color.rgb_colors.red, cucim.skimage.util.dtype.dtype_range[bool])
        print(hasattr(cucim.skimage.exposure.exposure, "intensity_range"))  # it has no GPU version
    """
    assert run_python(program) == "(1, 0, 0) (False, True)\nFalse\n"


def _with_array(name, footprint):
    function = getattr(skimage.filters if name == "median" else skimage.morphology, name)
    return lambda *images, **options: function(*images, **{**options, "footprint": footprint})


BOX = np.ones((3, 5), bool)
GREY_OPERATIONS = "erosion dilation opening closing white_tophat black_tophat"
test_a_tuple_is_the_shape_of_a_footprint = table(
    (
        case(getattr(morphology, name), *images, footprint=(3, 5), oracle=_with_array(name, BOX))
        for names, images in (
            (GREY_OPERATIONS, [GREY]),
            ("binary_erosion binary_dilation binary_opening binary_closing", [MASK]),
            ("reconstruction", [GREY // 2, GREY]),
            ("h_maxima h_minima", [GREY, 9]),
        )
        for name in names.split()
    ),
    (
        case(
            function,
            GREY,
            *more,
            footprint=(3, 3),
            oracle=_with_array(function.__name__, BOX[:, :3]),
        )
        for function, *more in (
            [morphology.local_maxima],
            [morphology.local_minima],
            [morphology.flood, (2, 2)],
            [morphology.flood_fill, (2, 2), 7],
        )
    ),
    case(morphology.opening, GREY, footprint=(2, 4), oracle=_with_array("opening", BOX[:2, :4])),
    case(
        morphology.erosion,
        GREY,
        footprint=[((3, 1), 1), (BOX[:1, :3], 2)],
        oracle=_with_array("erosion", BOX),
    ),
    case(filters.median, GREY, footprint=(3, 5), oracle=_with_array("median", BOX)),
    case(
        filters.median,
        GREY,
        (3, 5),
        "f4",
        oracle=lambda image, *_: ndimage.median_filter(image, (3, 5), output="f4", mode="nearest"),
    ),
    case(filters.median, GREY[0], (1, 0, 1), oracle=skimage.filters.median),
)


@on_both_sides
@pytest.mark.parametrize("shape", [(3,), (3, 0), (-3, 3), (10**5, 10**5)])
def test_a_bad_shape_is_named(xp, shape):
    with pytest.raises(ValueError, match="a footprint's shape needs 2 positive sizes"):
        morphology.dilation(xp.asarray(GREY), shape)


@on_both_sides
@pytest.mark.parametrize(("size", "kept"), [(0, 6), (2, 5), (2.5, 3), (3, 3), (4, 0)])
def test_the_older_size_arguments_keep_that_size(xp, size, kept):
    objects = xp.asarray(np.array([[0, 1, 0, 1, 1, 0, 1, 1, 1, 0]], bool))
    with pytest.warns(FutureWarning, match="min_size is deprecated") as warned:
        assert morphology.remove_small_objects(objects, size).sum() == kept
    assert warned[0].filename == __file__
    with pytest.warns(FutureWarning, match="area_threshold is deprecated"):
        assert (~morphology.remove_small_holes(~objects, area_threshold=size)).sum() == kept


def _plane_by_plane(image, *args, **options):
    planes = np.moveaxis(image.reshape(*image.shape[:2], -1), -1, 0)
    turned = np.stack([skimage.transform.rotate(it, *args, **options) for it in planes], -1)
    return turned.reshape(*turned.shape[:2], *image.shape[2:])


test_what_failed_against_cucim_or_scikit_image = table(
    case(transform.rotate, noise((7, 9, 2, 3)), 30, True, clip=False, oracle=_plane_by_plane),
    case(filters.threshold_triangle, GREY.astype(float), np.uint8(188)),
    case(filters.threshold_otsu, np.full((4, 4), 1e20)),
    case(segmentation.slic, RGB.astype(float), 6, sigma=(0, 1, 2), spacing=(1, 1, 2)),
    case(measure.block_reduce, GREY, np.uint8(4), np.mean, func_kwargs={"dtype": np.uint8}),
    case(measure.block_reduce, GREY, 2, np.mean, func_kwargs={"dtype": np.float32}),
    case(morphology.flood, GREY, (2, 2), tolerance=np.int64(40)),
)


@on_both_sides
@pytest.mark.parametrize(
    ("dtype", "nbins"), [("float16", 60_000), ("float32", 2**25), ("float16", 256), ("i4", 256)]
)
def test_the_triangle_threshold_of_a_uniform_image_is_its_value(xp, dtype, nbins):
    assert filters.threshold_triangle(xp.full((4, 4), 2, dtype), nbins) == 2


@on_both_sides
def test_a_generator_of_cupy_serves_as_rng(xp):
    def results():
        image, psf = xp.asarray(RGB[..., 0]), xp.ones((3, 3), "f4") / 9
        sampler = {"burnin": 1, "max_num_iter": 3}
        yield morphology.medial_axis(xp.asarray(MASK), rng=cp.random.default_rng(1))
        yield restoration.unsupervised_wiener(
            image, psf, None, sampler, rng=cp.random.default_rng(1)
        )[0]

    for first, second in zip(results(), results(), strict=True):
        assert first.any()
        assert (first == second).all()


def test_a_structure_is_infinite_outside_its_footprint():
    for make, size in (restoration.ball_kernel, 3), (restoration.ellipsoid_kernel, (5, 7)):
        structure, footprint = make(size, 2, structure_and_footprint=True)
        assert (np.isposinf(structure.get()) == ~footprint.get()).all()


@on_both_sides
@pytest.mark.parametrize("function", [stains.stain_extraction_pca, stains.normalize_colors_pca])
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_the_stain_functions_refuse_negative_values(xp, function, dtype):
    image = noise((3, 8, 8), "uint8").astype(dtype)
    image[1, 2, 3] = -1
    with pytest.raises(ValueError, match="negative values, such as -1"):
        function(xp.asarray(image))


@on_both_sides
@pytest.mark.parametrize("how", ["each_channel", "hsv_value"])
@pytest.mark.parametrize("image", [RGB, GREY], ids=["rgb", "grey"])
def test_adapt_rgb(xp, how, image):
    theirs = importlib.import_module("skimage.color.adapt_rgb")
    expected = theirs.adapt_rgb(getattr(theirs, how))(skimage.filters.gaussian)(image, sigma=2)
    adapted = adapt_rgb.adapt_rgb(getattr(adapt_rgb, how))(filters.gaussian)
    assert_matches(adapted(xp.asarray(image), sigma=2), expected, xp is cp)


@on_both_sides
def test_unitary_transforms(xp):
    theirs = importlib.import_module("skimage.restoration.uft")
    real = noise((3, 6, 7), "float64")
    half = theirs.urfft2(real)
    calls = [(name, real) for name in ("ufftn", "uifftn", "urfftn", "ufft2", "uifft2", "urfft2")]
    calls += [("ufftn", real, 1), ("uirfftn", half), ("uirfft2", half, (6, 7))]
    calls += [("image_quad_norm", half), ("image_quad_norm", real[..., :6])]
    calls += [("ir2tf", real[0, :3, :4], (8, 9)), ("ir2tf", real[:2, :3, :3], (2, 8, 9), 2, False)]
    for name, array, *more in calls:
        ours = getattr(uft, name)(xp.asarray(array), *more)
        assert_matches(ours, getattr(theirs, name)(array, *more), xp is cp)
    assert_matches(uft.laplacian(2, (6, 7)), theirs.laplacian(2, (6, 7)))
