"""The switch to cuCIM's float types."""

import copy
from concurrent.futures import ThreadPoolExecutor

import cupy as cp
import numpy as np
import pytest

from cucim._gpu.arrays import to_host
from cucim._gpu.dtypes import narrowed
from cucim.skimage import (
    color,
    exposure,
    feature,
    filters,
    float_precision,
    img_as_float,
    measure,
    morphology,
    registration,
    util,
)
from cucim.skimage.restoration.uft import ir2tf
from support.cases import TABLED, assert_matches, blobs, load_every_table, noise
from support.doubles import run_python

# With bytes, these give float64 in cuCIM too, or do so for any image or by their `dtype`.
KEEP_DOUBLE = """
    adapted_rand_error approximate_polygon block_reduce blur_effect contingency_table
    cumulative_distribution distance_transform_edt downscale_local_mean find_contours graycomatrix
    hausdorff_distance histogram img_as_float64 integrate inverse_gaussian_gradient iradon_sart
    local_binary_pattern manders_coloc_coeff manders_overlap_coeff matrix_transform
    mean_squared_error medial_axis moments_hu normalized_mutual_information normalized_root_mse
    optical_flow_ilk optical_flow_tvl1 peak_signal_noise_ratio perimeter perimeter_crofton
    profile_line regionprops_table shannon_entropy structural_similarity subdivide_polygon
    threshold_li threshold_mean variation_of_information
"""

# One takes no picture, one gives a list on the host, and the types of the rest are tested below.
LEFT_OUT = """
    structure_tensor_eigenvalues inertia_tensor_eigvals reconstruction label phase_cross_correlation
"""

load_every_table()


def _of_bytes(one):
    """A case, with its first image and those like it as uint8; or None if that is no picture."""
    first = one.args[0] if one.args else None
    if not isinstance(first, np.ndarray) or first.dtype.char not in "BHefdil" or not first.size:
        return None

    def as_bytes(value):
        if not isinstance(value, np.ndarray) or value.dtype != first.dtype:
            return value
        if value.dtype.kind == "i":
            return value.clip(0, 255).astype("u1")
        white = np.iinfo(value.dtype).max if value.dtype.kind == "u" else 1
        return np.rint(np.nan_to_num(value.astype(float) / white).clip(0, 1) * 255).astype("u1")

    changed = copy.copy(one)
    changed.args = tuple(map(as_bytes, one.args))
    return changed


def _floats(result):
    if isinstance(result, dict | tuple | list):
        items = result.values() if isinstance(result, dict) else result
        return [array for item in items for array in _floats(item)]
    return [result] if np.dtype(getattr(result, "dtype", int)).kind in "fc" else []


def _first_cases():
    """For each function, the first of its cases that can be run on bytes."""
    for function, cases in TABLED.items():
        changed = (_of_bytes(one) for one in cases.values() if "out" not in one.kwargs)
        if function.__name__ not in LEFT_OUT.split() and (one := next(filter(None, changed), None)):
            yield one


@pytest.mark.parametrize("one", list(_first_cases()), ids=lambda one: one.function.__name__)
def test_bytes_give_single_precision_on_both_sides(one):
    try:
        in_double = _floats(one.call(np.array))
    except (TypeError, ValueError):
        pytest.skip("this case needs floats")
    usual = one.call(cp.asarray)  # also so that a plan cached for double precision would show
    with float_precision("single"):
        result, on_host = one.call(cp.asarray), _floats(one.call(np.array))
    with float_precision("auto"):
        by_default = [[it.dtype for it in _floats(one.call(to))] for to in (cp.asarray, np.array)]
    on_gpu = _floats(result)
    assert by_default == [[it.dtype for it in side] for side in (on_gpu, in_double)]
    if not on_gpu:
        assert_matches(to_host(result), to_host(usual), on_gpu=False, single=True)
    for ours, theirs, expected in zip(on_gpu or on_host, on_host, in_double, strict=True):
        is_kept = one.function.__name__ in KEEP_DOUBLE.split()
        assert ours.dtype == theirs.dtype == (expected if is_kept else narrowed(expected)).dtype
        if not is_kept:
            assert_matches(cp.asarray(ours), np.asarray(narrowed(expected)), single=True)


@pytest.mark.parametrize("xp", [cp, np], ids=["gpu", "host"])
@pytest.mark.parametrize(
    ("dtype", "expected"),
    [(name, "float32") for name in ("bool", "int8", "int16", "uint16", "float32")]
    + [(name, "float64") for name in ("int32", "uint64", "float64")],
)
def test_the_types_are_cucims(xp, dtype, expected):
    rgb = xp.asarray(noise((9, 8, 3), dtype))
    grey, labels = rgb[..., 0], xp.asarray(noise((9, 8), "int32") % 3)
    with float_precision("single"):
        results = [
            img_as_float(rgb),
            filters.gaussian(grey),
            color.rgb2hed(rgb),
            color.hed2rgb(rgb),
            color.separate_stains(rgb, color.hed_from_rgb),
            color.combine_stains(stains=rgb, conv_matrix=color.rgb_from_hed),
            color.label2rgb(labels, abs(rgb) if dtype != "bool" else rgb),
            feature.hessian_matrix_det(grey),
            measure.moments_coords_central(rgb[0]),
        ]
        assert [result.dtype for result in results] == [expected] * len(results)
        assert color.label2rgb(labels).dtype == "float32"


@pytest.mark.parametrize("xp", [cp, np], ids=["gpu", "host"])
def test_types_that_are_not_the_images_float_type(xp):
    image, box = xp.asarray(blobs((9, 8), "uint8")), np.ones((3, 3))
    with float_precision("single"):
        assert morphology.reconstruction(image // 2, image).dtype == "uint8"
        assert filters.rank.entropy(image, box).dtype == "float32"
        assert exposure.cumulative_distribution(image.astype("f4"))[0].dtype == "float64"
        assert exposure.rescale_intensity(image, out_range=np.float64).dtype == "float64"
        assert exposure.rescale_intensity(image, out_range=(0, 1)).dtype == "float32"
        assert util.random_noise(image, "salt").dtype == "float32"
        assert filters.gaussian(image, out=xp.empty(image.shape)).dtype == "float64"


def test_by_default_each_side_has_its_own_librarys_types():
    labels = noise((9, 8), "uint8") % 3
    blur = filters.LPIFilter2D(lambda rows, columns: 1 / (1 + rows**2 + columns**2))
    calls = [measure.label, img_as_float, measure.moments_coords, blur]
    calls += [
        lambda it: exposure.rescale_intensity(it, out_range=(0, 1)),
        lambda it: ir2tf(it, (9, 9)).real,
    ]
    with float_precision("auto"):
        types = [[it(to(labels)[:, :2]).dtype for it in calls] for to in (cp.asarray, np.array)]
        np.testing.assert_array_equal(
            measure.label(cp.asarray(labels)).get(), measure.label(labels)
        )
        moved = cp.asarray(labels), cp.asarray(np.roll(labels, 2, 1))
        assert registration.phase_cross_correlation(*moved)[0] == (0, -2)
    assert types == [["i4", *["f4"] * 5], ["i8", *["f8"] * 5]]


def _type_of_bytes():
    return img_as_float(np.zeros(1, "u1")).dtype.name


def test_a_block_ends_and_a_call_lasts():
    with float_precision("double"):
        with pytest.raises(ZeroDivisionError), float_precision("single"):
            assert _type_of_bytes() == "float32"
            raise ZeroDivisionError
        assert _type_of_bytes() == "float64"
        float_precision(" Single")
        assert _type_of_bytes() == "float32"
    assert _type_of_bytes() == "float64"
    with pytest.raises(ValueError, match="'single' or 'double', not 'half'"):
        float_precision("half")


def test_threads_follow_the_main_one_until_they_choose():
    with float_precision("single"), ThreadPoolExecutor(1) as worker:
        assert worker.submit(_type_of_bytes).result() == "float32"
        worker.submit(float_precision, "double").result()
        assert (worker.submit(_type_of_bytes).result(), _type_of_bytes()) == ("float64", "float32")


@pytest.mark.parametrize(
    ("settings", "variable", "outcome"),
    [
        ("{}", "SINGLE", "float32"),
        ('{"Float": "single"} // as cuCIM', "", "float32"),
        ('{"float": "single"}', "double", "float64"),
        ("{}", "32", "CUCIM_FLOAT must be 'auto', 'single' or 'double', not '32'"),
        (
            '{"float": 32}',
            "",
            "cucim.json cannot be used: float must be 'auto', 'single' or 'double'",
        ),
    ],
)
def test_the_variable_and_the_settings_file(tmp_path, settings, variable, outcome):
    (path := tmp_path / "cucim.json").write_text(settings)
    program = """
        import warnings, numpy, cucim.skimage
        warnings.simplefilter("error")
        try:
            print(cucim.skimage.img_as_float(numpy.zeros(1, "u1")).dtype)
        except ValueError as error:
            print(error)
    """
    assert outcome in run_python(program, CUCIM_CONFIG_PATH=str(path), CUCIM_FLOAT=variable)
