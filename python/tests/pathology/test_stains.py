"""Stain normalisation, and the kernel that makes a batch."""

import cupy
import numpy as np
import pytest

from cucim import CuImage
from cucim.core.operations.color import normalize_colors_pca
from cucim.pathology import StainNormalizer
from cucim.pathology._batches.assembly import GpuRun, assemble_on_gpu, standardising
from support.pathology import stained, write_slide

METHODS = ["macenko", "reinhard"]
ONE = stained(96, 128)
OTHER = stained(96, 128, (0.7, 1.3), np.array([[0.55, 0.75, 0.37], [0.2, 0.85, 0.48]]))


def distance(a, b):
    return np.abs(a.astype(float) - b).mean()


def test_macenko_turns_one_staining_into_the_other():
    normalized = StainNormalizer(ONE, "macenko", OTHER)(ONE)
    assert distance(normalized, OTHER) < distance(ONE, OTHER) / 3


def test_reinhard_gives_the_statistics_of_the_target():
    def statistics(rgb):
        cones = [[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]]
        long, medium, short = np.log10(cones @ rgb.T)
        axes = long + medium + short, long + medium - 2 * short, long - medium
        return np.mean(axes, axis=1), np.std(axes, axis=1)

    source, target = (it[it.min(axis=-1) < 200] for it in (ONE, OTHER))
    normalized = StainNormalizer(source, "reinhard", target)(source)
    np.testing.assert_allclose(statistics(normalized), statistics(target), atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_its_own_look_changes_nothing(method):
    assert np.abs(StainNormalizer(ONE, method, ONE)(ONE).astype(int) - ONE).max() <= 1


def test_macenko_agrees_with_the_function_for_one_image():
    expected = normalize_colors_pca(ONE, beta=0.15, channel_axis=-1)
    assert distance(StainNormalizer(ONE)(ONE), expected) < 1


@pytest.mark.parametrize("method", METHODS)
def test_a_slide_is_fitted_by_its_tissue(tmp_path, method):
    framed = np.pad(ONE, ((128, 128), (128, 128), (0, 0)), constant_values=244)
    fitted = StainNormalizer(write_slide(tmp_path / "a.tif", framed), method)
    assert distance(fitted(ONE), StainNormalizer(ONE, method)(ONE)) < 1


@pytest.mark.sanitize
@pytest.mark.parametrize("method", METHODS)
def test_gpu_equals_host(cohort, method):
    normalize = StainNormalizer(ONE, method)
    pixels = np.random.default_rng(0).integers(256, size=(3, 37, 41, 4), dtype=np.uint8)
    got = normalize(cupy.asarray(pixels)[:, ::2]).get()
    np.testing.assert_allclose(got, normalize(pixels[:, ::2]), atol=1)
    assert distance(got, normalize(pixels[:, ::2])) < 0.01

    path, pixels = next(iter(cohort.items()))
    got = normalize(CuImage(path).read_region(device="cuda")).get()
    np.testing.assert_allclose(got, normalize(pixels), atol=1)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "stored", "tolerance"),
    [("float32", "f4", 0), ("float16", "f2", 2**-11), ("bfloat16", "u2", 2**-8)],
)
def test_kernel_gathers_many_runs(dtype, stored, tolerance):
    rng, mean, std = np.random.default_rng(0), (0.5, 0.4, 0.3), (0.2, 0.3, 0.4)
    parts = [rng.integers(256, size=(1 + n % 3, 300, 3 + n % 2), dtype=np.uint8) for n in range(30)]
    on_gpu = [cupy.asarray(part) for part in parts]
    runs = [GpuRun(it.data.ptr, it.shape[-1], len(it), None) for it in on_gpu]
    expected = ((np.concatenate([it[..., :3] for it in parts]) / 255 - mean) / std).swapaxes(1, 2)
    batch = cupy.empty(expected.shape, stored)
    assemble_on_gpu(runs, 300, dtype, standardising(mean, std), batch.data.ptr)
    got = (batch.get().astype("u4") << 16).view("f4") if dtype == "bfloat16" else batch.get()
    np.testing.assert_allclose(got.astype(float), expected, tolerance, 1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ONE, "vahadane"), "'macenko' or 'reinhard'"),
        ((ONE / 255,), "expected uint8"),
        ((np.full((50, 50, 3), 250, np.uint8),), "too little stained tissue"),
        ((ONE[..., [0, 0, 0]],), "needs two stains"),
    ],
)
def test_bad_fits(arguments, message):
    with pytest.raises(ValueError, match=message):
        StainNormalizer(*arguments)


@pytest.mark.parametrize("stain", [(0.22, 0.80, 0.56), (0.07, 0.99, 0.11), (0.65, 0.70, 0.29)])
def test_a_single_stain_keeps_its_hue(stain):
    random = np.random.default_rng(0)
    amounts = random.gamma(3, 0.25, (128, 128, 1))
    pixels = 243 * np.exp(-amounts * stain) + random.normal(0, 2, (128, 128, 3))
    pixels = pixels.clip(0, 255).astype(np.uint8)
    red, _, blue = StainNormalizer(pixels)(pixels)[amounts[..., 0] > 0.4].astype(int).T
    assert np.mean((red > blue) == (stain[0] < stain[2])) > 0.98
