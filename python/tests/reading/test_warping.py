"""Warped levels, against SciPy."""

import numpy as np
import pytest
from scipy import ndimage

from cucim._slides.exchange import to_numpy
from cucim._slides.point_map import PointMap
from cucim._slides.reader import SlideReader
from cucim._slides.warping import PixelGrid, Warp
from cucim.clara import write_pyramid

SIZE = 301, 275


def bent(rng, scale):
    cos, sin = np.cos(angle := rng.uniform(0, 7)), np.sin(angle)
    linear = scale * np.array([[cos, -sin], [sin, cos]]) * (rng.choice([-1, 1]), 1)
    shift = np.array([200, 170]) - linear @ SIZE / 2
    straight = PointMap.of_affine(np.column_stack([linear, shift]), SIZE, 40)
    offsets = 4 * scale * np.sin(straight.nodes()[..., ::-1] / 90 + rng.uniform(0, 7))
    return PointMap(straight.affine, offsets.astype("f4"), straight.spacing)


def read(slide, gpu, corners=((0, 0),), size=SIZE, level=0):
    view = slide.view({}, gpu, level, channels=range(len(slide.described.stored_channel_names)))
    return to_numpy(view.reader(np.array(corners), size, len(corners)).next())


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("seed", "dtype", "scale"), [(0, "u1", 1), (1, "u2", 0.6), (2, "f4", 1.2), (3, "u1", 2.7)]
)
def test_pixels_are_scipys_on_both_devices_in_any_window(tmp_path, gpu_runtime, seed, dtype, scale):
    rng = np.random.default_rng(seed)
    planes = ndimage.gaussian_filter(
        rng.uniform(0, 250, (340, 400, 2)), (3 * max(1, scale),) * 2 + (0,)
    )
    planes = np.interp(planes, (planes.min(), planes.max()), (1, 250)).astype(dtype)
    write_pyramid(tmp_path / "a.ome.tif", planes, tile_size=64)
    transform = bent(rng, scale)
    grid = PixelGrid([SIZE, (151, 138)], [1, 2], None, None)
    slide = SlideReader.open(tmp_path / "a.ome.tif").warped(Warp(grid, transform))
    (whole,) = read(slide, None)

    for level, pixels in enumerate([whole, read(slide, None, size=(151, 138), level=1)[0]]):
        centres = (np.indices(pixels.shape[1::-1]).T + 0.5) * 2**level
        x, y = np.moveaxis(transform(centres), -1, 0)
        depth = np.minimum(np.minimum(x, 400 - x), np.minimum(y, 340 - y)) / scale
        is_averaged = scale * 2**level > 1.25
        smooth = ndimage.gaussian_filter(
            planes / 1, 0.55 * scale * 2**level * is_averaged, axes=(0, 1)
        )
        expected = np.dstack(
            [
                ndimage.map_coordinates(it, [y - 0.5, x - 0.5], order=1)
                for it in smooth.transpose(2, 0, 1)
            ]
        )
        error = np.abs(pixels - expected)[depth > 4]
        assert error.mean() < (1.2 if is_averaged else 0.4)
        assert is_averaged or error.max() < 1.5
        assert (pixels[depth < -4].view("u1") == slide.slide.levels[0].fill).all()

    corners = rng.integers(-40, 280, (5, 2))
    padded = np.pad(
        whole.view("u1"), ((40, 80), (40, 80), (0, 0)), constant_values=slide.slide.levels[0].fill
    )
    windows = [padded[y : y + 33, x : x + 50] for x, y in corners + 40]
    for gpu in None, 0:
        np.testing.assert_array_equal(read(slide, gpu, corners, (50, 33)).view("u1"), windows)


@pytest.mark.parametrize("scale", [0.7, 3])
def test_labels_are_never_blended(tmp_path, scale):
    labels = np.random.default_rng(0).choice([5, 2**31 + 9], (340, 400)).astype("u4")
    write_pyramid(tmp_path / "a.ome.tif", labels, labels=True)
    warp = Warp(PixelGrid([SIZE], [1], None, None), bent(np.random.default_rng(0), scale))
    assert set(np.unique(read(SlideReader.open(tmp_path / "a.ome.tif").warped(warp), None))) <= {
        0,
        5,
        2**31 + 9,
    }


@pytest.mark.parametrize("seed", range(5))
def test_a_field_that_nearly_folds_is_undone(seed):
    rng = np.random.default_rng(seed)
    straight = PointMap.of_affine(np.eye(2, 3), (1000, 800), 50)
    offsets = ndimage.gaussian_filter(rng.normal(size=straight.offsets.shape), (2, 2, 0)) * 400
    while (transform := PointMap(straight.affine, offsets.astype("f4"), 20)).least_area() < 0.25:
        offsets *= 0.95
    points = rng.uniform(-100, 1100, (3000, 2))
    np.testing.assert_allclose(transform.inverse(transform(points)), points, atol=0.01)
