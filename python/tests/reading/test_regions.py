"""read_region: its arguments, single regions and batches."""

import numpy as np
import pytest

from cucim import CuImage
from support.reading import counting, pixels, window

LOCATIONS = [(x, y) for y in (-5, 100, 390) for x in (-20, 105, 300, 520)]
SIZE = (24, 18)


@pytest.fixture
def slide(svs):
    return CuImage(svs.path)


@pytest.fixture
def patches(svs):
    return np.stack([window(svs.pixels[0], location, SIZE, 255) for location in LOCATIONS])


def test_a_region(slide, device):
    region = slide.read_region((8, 4), (30, 20), 1, device=device)
    downsample = slide.resolutions["level_downsamples"][1]
    assert isinstance(region, CuImage)
    assert (region.shape, region.dims, region.path) == ([20, 30, 3], "YXC", slide.path)
    assert region.spacing() == [0.499 * downsample, 0.499 * downsample, 1.0]
    assert region.resolutions["level_dimensions"] == ((30, 20),)
    assert (region.associated_images, list(region.metadata)) == (set(), ["cucim"])
    assert list(region) == [region]


@pytest.mark.parametrize(("location", "on_level"), [((400, 8), (99, 1)), ((-9, -4), (-2, 0))])
def test_positions_are_cut_towards_zero(slide, svs, location, on_level):
    got = slide.read_region(location, (9, 9), level=1)
    np.testing.assert_array_equal(got, window(svs.pixels[1], on_level, (9, 9), 255))


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("location", "size"),
    [((-7, -9), (560, 420)), ((10**9, -(10**12)), (5, 70)), ((530, 402), (1, 1)), ((20, 30), ())],
)
def test_overhangs(slide, svs, device, location, size):
    got = pixels(slide.read_region(location, size, device=device))
    np.testing.assert_array_equal(got, window(svs.pixels[0], location, size or (531, 403), 255))


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_cropping_a_region(slide, svs, device, target):
    crop = slide.read_region((10, 20), (50, 40), device=device).read_region(
        (45, 5), (9, 7), device=target
    )
    assert str(crop.device).startswith(target)
    np.testing.assert_array_equal(
        pixels(crop), window(svs.pixels[0][20:60, 10:60], (45, 5), (9, 7))
    )


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"size": (0, 5)}, ValueError),
        ({"size": (5, -1)}, ValueError),
        ({"size": (5, 5, 5)}, RuntimeError),
        ({"size": (5.0, 5.0)}, TypeError),
        ({"level": -1}, ValueError),
        ({"level": 2}, ValueError),
        ({"location": (1, 2, 3)}, RuntimeError),
        ({"location": [(1, 2, 3), (4, 5, 6)]}, RuntimeError),
        ({"location": (1.0, 2.0)}, RuntimeError),
        ({"location": np.zeros((3, 2))}, RuntimeError),
        ({"location": np.zeros((2, 3), int)}, RuntimeError),
        ({"location": (2**70, 0)}, RuntimeError),
        ({"location": (2**62, 0)}, ValueError),
        ({"num_workers": -1}, ValueError),
        ({"device": "gpu"}, RuntimeError),
        ({"device": "cuda:99"}, RuntimeError),
        ({"colour": 1}, ValueError),
    ],
)
def test_bad_arguments(slide, arguments, error):
    with pytest.raises(error):
        slide.read_region(**{"size": (5, 5), **arguments})


def test_arguments_may_be_positional_or_numpy(slide, svs):
    size = (np.int32(3), np.uint8(2))
    got = slide.read_region(
        (np.int64(4), np.uint64(5)),
        size,
        np.int64(0),
        0,
        1,
        False,
        2,
        False,
        0,
        "cpu",
        None,
        "",
        Z=0,
        t=0,
    )
    np.testing.assert_array_equal(got, svs.pixels[0][5:7, 4:7])


@pytest.mark.parametrize(
    "form",
    [
        list,
        iter,
        np.array,
        lambda pairs: np.asfortranarray(pairs, np.int16),
        lambda pairs: list(np.array(pairs)),
        lambda pairs: [value for pair in pairs for value in pair],
    ],
)
def test_forms_of_location(slide, patches, form):
    regions = slide.read_region(form(LOCATIONS), SIZE)
    np.testing.assert_array_equal([np.asarray(region) for region in regions], patches)


@pytest.mark.sanitize
@pytest.mark.parametrize(("num_workers", "prefetch_factor"), [(0, 2), (1, 0), (5, 9)])
def test_batches(slide, patches, device, num_workers, prefetch_factor):
    options = {"num_workers": num_workers, "prefetch_factor": prefetch_factor, "device": device}
    iterator = slide.read_region(LOCATIONS, SIZE, batch_size=5, **options)
    assert iter(iterator) is iterator
    batches = list(iterator)
    assert (len(iterator), list(iterator)) == (3, [])
    assert [batch.shape for batch in batches] == [[5, 18, 24, 3], [5, 18, 24, 3], [2, 18, 24, 3]]
    assert (batches[0].dims, batches[0].spacing()) == ("NYXC", [1.0, 0.499, 0.499, 1.0])
    assert batches[0].spacing_units()[0] == "batch"
    np.testing.assert_array_equal(np.concatenate([pixels(it) for it in batches]), patches)


def test_many_jobs_keep_their_order(slide, svs, device):
    locations = np.random.default_rng(0).integers(0, 400, (1500, 2))
    batches = slide.read_region(locations, (3, 2), batch_size=70, num_workers=2, device=device)
    expected = [svs.pixels[0][y : y + 2, x : x + 3] for x, y in locations]
    np.testing.assert_array_equal(np.concatenate([pixels(it) for it in batches]), expected)


def test_a_tile_is_decoded_once_for_a_batch(slide, device):
    with counting() as used:
        next(slide.read_region([(n, n) for n in range(50)], SIZE, batch_size=50, device=device))
    assert sum(used.values()) == 1


def test_short_batches(slide):
    def shapes(locations, **options):
        return [batch.shape[0] for batch in slide.read_region(locations, SIZE, **options)]

    assert shapes(LOCATIONS, batch_size=5, drop_last=True) == [5, 5]
    assert shapes(LOCATIONS, batch_size=50, drop_last=True) == []
    assert shapes(LOCATIONS, batch_size=10**12) == [12]
    assert shapes((0, 0), batch_size=4) == [1]
    assert shapes([], batch_size=4) == shapes(np.empty((0, 2), int)) == []
    assert shapes(LOCATIONS[:2], batch_size=0) == [18, 18]


def test_shuffle(slide, patches):
    def order(**options):
        locations = np.array(LOCATIONS)
        (batch,) = slide.read_region(locations, SIZE, batch_size=12, shuffle=True, **options)
        np.testing.assert_array_equal(locations, LOCATIONS)
        return [patch.tobytes() for patch in np.asarray(batch)]

    assert order() == order() != order(seed=1)
    assert sorted(order()) == sorted(patch.tobytes() for patch in patches)
