import cupy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cucim._gpu import selection
from cucim._gpu.pointwise import Channels, Operations
from cucim.core.operations import color
from support.cases import assert_matches, case, covers, noise, table


def unit_columns(*stains):
    return np.transpose(stains) / np.linalg.norm(stains, axis=1)


STAINS = unit_columns((0.65, 0.70, 0.29), (0.07, 0.99, 0.11))
OTHER_STAINS = unit_columns((0.5, 0.8, 0.4), (0.2, 0.8, 0.6))
AMOUNTS = np.maximum(noise((2, 60, 71), "f8") * 2.5 - 0.5, 0)  # a fifth has none of each stain
DENSITY = np.tensordot(STAINS, AMOUNTS, 1)
TISSUE = np.rint(240 * np.exp(-DENSITY)).astype("u1")
SIDES = [cp.asarray, np.asarray]
SELECTION = Operations(selection.__file__, "selection.cuh")


def absorbance(image, source_intensity=255, dtype="f4"):
    darkest = source_intensity / 255 if image.dtype.kind == "f" else 1
    return -np.log(image.astype(float).clip(darkest, source_intensity) / source_intensity).astype(
        dtype
    )


test_absorbance = table(
    case(color.image_to_absorbance, noise((3, 20, 20), "u1"), oracle=absorbance),
    case(color.image_to_absorbance, noise((20, 20)) ** 4, 0.8, "f8", oracle=absorbance),
    case(color.absorbance_to_image, absorbance(TISSUE), oracle=lambda _: TISSUE),
    case(
        color.absorbance_to_image, np.float32([-1, 0, 99]), oracle=lambda _: np.uint8([255, 255, 0])
    ),
    case(
        color.absorbance_to_image,
        DENSITY,
        2,
        "f4",
        oracle=lambda *_: 2 * np.exp(-DENSITY, dtype="f4"),
    ),
)


@covers(color.stain_extraction_pca, "image", "source_intensity", "alpha", "beta")
@covers(color.stain_extraction_pca, "channel_axis", "image_type")
@pytest.mark.parametrize("move", SIDES)
def test_the_stains_of_a_made_up_section_are_found(move):
    on_gpu, expected = move is cp.asarray, STAINS.astype("f4")
    assert_matches(
        color.stain_extraction_pca(move(DENSITY), image_type="absorbance"), expected, on_gpu
    )
    light = move(np.exp(-DENSITY).T * 200)
    assert_matches(
        color.stain_extraction_pca(light, 200, 5, 0.2, channel_axis=-1), expected, on_gpu
    )


@covers(color.normalize_colors_pca, "image", "source_intensity", "alpha", "beta")
@covers(color.normalize_colors_pca, "ref_stain_coeff", "ref_max_conc", "image_type", "channel_axis")
@pytest.mark.parametrize("move", SIDES)
def test_a_made_up_section_takes_the_references_stains(move):
    gains = np.array([1.5, 0.8]) / np.percentile(AMOUNTS, 97, axis=(1, 2))
    exact = 230 * np.exp(-np.tensordot(OTHER_STAINS * gains, AMOUNTS, 1)).swapaxes(0, 1)
    result = color.normalize_colors_pca(
        move(DENSITY.swapaxes(0, 1)), 230, 3, 0.3, move(OTHER_STAINS), (1.5, 0.8), "absorbance", 1
    )
    assert type(result) is type(move(exact)) and result.dtype == np.uint8
    assert np.abs(cp.asnumpy(result) - exact).max() < 0.501


def test_both_sides_agree_on_bytes():
    assert_matches(
        color.stain_extraction_pca(cp.asarray(TISSUE)), color.stain_extraction_pca(TISSUE)
    )
    ours = color.normalize_colors_pca(cp.asarray(TISSUE)).get()
    difference = np.abs(ours - color.normalize_colors_pca(TISSUE).astype(int))
    assert difference.max() <= 1 and difference.mean() < 1e-3  # values within rounding of a half


@pytest.mark.parametrize("move", SIDES)
@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (TISSUE * 0 + 240, {}, "more than one pixel"),
        (TISSUE[:2], {}, "3 channels"),
        (TISSUE, {"alpha": 101}, "alpha"),
        (TISSUE, {"beta": -1}, "beta"),
        (TISSUE, {"source_intensity": 0}, "source_intensity"),
        (TISSUE, {"image_type": "density"}, "image_type"),
        (TISSUE, {"ref_max_conc": (1, 2, 3)}, "ref_max_conc"),
        (np.where(DENSITY > 3, np.nan, DENSITY), {"image_type": "absorbance"}, "not finite"),
    ],
)
def test_bad_input_is_named(image, options, cause, move):
    with pytest.raises(ValueError, match=cause):
        color.normalize_colors_pca(move(image), **options)


@pytest.mark.sanitize
@given(st.integers(2, 3000), st.floats(0, 100), st.floats(0, 100), st.integers(0, 6))
def test_percentiles_are_exact(count, first, second, decimals):
    values = (noise((count, 2)) * 9 - 4).round(decimals)
    values[1::7, 0] = np.nan
    identity = SELECTION("Identity")
    found = selection.percentiles(identity, Channels(cp.asarray(values)), [first, second])
    columns = values.astype(float).T
    assert_matches(list(found), list(map(np.nanpercentile, columns, [first, second])))
