"""A function over a whole slide."""

import numpy as np
import pytest
import tifffile

from cucim import CuImage
from cucim.clara import write_pyramid
from cucim.pathology import map_slide
from cucim.skimage import filters, morphology
from support.cases import noise

IMAGE = noise((300, 70, 3), "u1")


@pytest.fixture
def slide(tmp_path):
    write_pyramid(tmp_path / "a.tif", IMAGE, tile_size=32, compression="deflate", mpp=0.5)
    return tmp_path / "a.tif"


@pytest.mark.parametrize("tile_size", [23, 100])
@pytest.mark.parametrize(
    "function",
    [
        lambda tile: morphology.dilation(tile, (7, 5, 1)),
        lambda tile: morphology.erosion(tile[..., 1] > 30, (3, 7)),
        lambda tile: filters.median(tile[..., 0].astype("f4"), (7, 1)),
    ],
    ids=["rgb", "mask", "float"],
)
def test_it_equals_the_function_of_the_whole_image(slide, tmp_path, device, function, tile_size):
    map_slide(slide, function, tmp_path / "b.tif", tile_size=tile_size, margin=3, device=device)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif"), function(IMAGE))
    assert CuImage(tmp_path / "b.tif").spacing("X") == [0.5]


@pytest.mark.parametrize("dtype", ["u1", "i4"])
def test_classes_are_not_averaged_though_nothing_says_what_they_are(tmp_path, device, dtype):
    classes = (noise((50, 12), "u1") % 3 * 4).repeat(7, 0).repeat(7, 1).astype(dtype)
    classes[:280] = 0  # more than the first band
    path, options = tmp_path / "b.tif", {"tile_size": 100, "device": device}
    image = np.pad(classes, ((0, 800), (0, 0)))
    map_slide(image, lambda tile: tile[..., 0], path, **options)
    np.testing.assert_array_equal(tifffile.imread(path, key=1), image[::2, ::2])

    counts = noise(image.shape, "u1").astype(dtype)
    map_slide(counts, lambda tile: tile[..., 0], path, **options)
    means = counts.reshape(-1, 2, 42, 2).mean((1, 3))
    np.testing.assert_allclose(tifffile.imread(path, key=1), means, atol=0.5)


def test_blending_fades_across_the_margins(tmp_path, device):
    levels = iter([0, 8])
    options = {"tile_size": 10, "margin": 2, "blend": True, "device": device}
    map_slide(
        np.zeros((1, 20)), lambda it: it[..., 0] + next(levels), tmp_path / "a.tif", **options
    )
    assert tifffile.imread(tmp_path / "a.tif").ravel().tolist() == [0] * 8 + [1, 3, 5, 7] + [8] * 8


def test_blending_keeps_what_the_tiles_agree_on(slide, tmp_path, device):
    options = {"tile_size": 40, "margin": 30, "blend": True, "device": device}
    map_slide(slide, lambda tile: tile[..., :2].astype("f4"), tmp_path / "b.ome.tif", **options)
    planes = tifffile.imread(tmp_path / "b.ome.tif")
    np.testing.assert_allclose(np.moveaxis(planes, 0, -1), IMAGE[..., :2], rtol=1e-6)


@pytest.mark.parametrize("rows", [0, 1])
def test_tiles_outside_the_mask_are_filled(slide, tmp_path, device, rows):
    mask, seen, expected = np.zeros((30, 7)), [], np.full((150, 35), 9)
    mask[12 : 12 + rows, 0], expected[50 : 50 + 25 * rows, :25] = 1, 1

    def function(tile):
        seen.append(tile.shape)
        return tile[..., 0] * 0 + 1

    options = {"tile_size": 25, "margin": 0, "mask": mask, "fill": 9, "mpp": 1, "device": device}
    map_slide(slide, function, tmp_path / "b.tif", **options)
    assert seen == [(25, 25, 3)]
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif"), expected)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (lambda it: it[1:], {}, "must keep the height and width(?s:.*)x=0, y=0"),
        (lambda it: it, {"blend": True}, "only floats can be blended"),
        (lambda it: it if len(it) == 64 else it[..., 0], {}, "same channels(?s:.*)x=0, y=256"),
    ],
)
def test_an_error_names_its_tile_and_leaves_no_file(slide, tmp_path, function, options, cause):
    with pytest.raises(ValueError, match=cause):
        map_slide(slide, function, tmp_path / "b.tif", tile_size=64, margin=0, **options)
    assert list(tmp_path.iterdir()) == [slide]


def test_the_slide_is_not_replaced(slide):
    with pytest.raises(ValueError, match="is the slide itself"):
        map_slide(slide, pytest.fail, slide)


def test_the_function_runs_in_the_modes_that_the_caller_has_set(slide, tmp_path):
    torch = pytest.importorskip("torch")
    modes = []

    def function(tile):
        modes.append(torch.is_grad_enabled())
        return tile

    with torch.no_grad():
        map_slide(slide, function, tmp_path / "b.tif", tile_size=64, device="cpu")
    assert modes == [False] * 10


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_stop_on_either_side_leaves_no_file(slide, tmp_path, error):
    calls = []

    def function(tile):
        calls.append(tile)
        if error is KeyboardInterrupt and len(calls) == 8:
            raise error
        return tile

    def progress(share):
        if error is OSError:
            raise error

    with pytest.raises(error):
        map_slide(slide, function, tmp_path / "b.tif", tile_size=64, progress=progress)
    assert list(tmp_path.iterdir()) == [slide]


@pytest.mark.parametrize("name", ["b.ome.tif", "b.zarr"])
def test_the_function_runs_once_for_all_channels(slide, tmp_path, device, name):
    calls = []

    def function(tile):
        calls.append(tile)
        return tile[..., :2] > 99

    map_slide(slide, function, tmp_path / name, tile_size=100, device=device)
    assert len(calls) == 3
    np.testing.assert_array_equal(CuImage(tmp_path / name).read_region(), IMAGE[..., :2] > 99)
    assert sorted(tmp_path.iterdir()) == [slide, tmp_path / name]
