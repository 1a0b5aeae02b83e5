import cupy as cp
import numpy as np
import pytest
from scipy import ndimage

from cucim.skimage.segmentation import slic, watershed
from support.cases import blobs, case, host, noise, table


def markers(shape, share=0.01):
    chosen = noise(shape, seed=5) < share
    return (chosen.cumsum().reshape(shape) * chosen).astype(np.int32)


HILLS, ROUGH = blobs((37, 45), "float64"), noise((37, 45), "float64")
SEEDS, MASK = markers(HILLS.shape), noise(HILLS.shape, seed=1) < 0.75
VOLUME = noise((5, 9, 11), "float32")
KNIGHT = np.array([[0, 1, 0, 0], [1, 1, 0, 1], [0, 1, 1, 0]], bool)

test_watershed = table(
    case(watershed, HILLS, SEEDS),
    case(watershed, ROUGH, SEEDS % 4 - (SEEDS == 4), 2),
    case(watershed, ROUGH, host(SEEDS), mask=MASK),
    case(watershed, HILLS),
    case(watershed, HILLS, 9, mask=MASK),
    case(watershed, ROUGH, SEEDS, host(KNIGHT), host(np.array([1, 1]))),
    case(watershed, ROUGH, markers(ROUGH.shape, 0.1), watershed_line=True),
    case(watershed, HILLS, SEEDS, 2, mask=MASK, watershed_line=True),
    case(watershed, HILLS, SEEDS, compactness=0.02),
    case(watershed, ROUGH, SEEDS, 2, mask=MASK, compactness=0.1, watershed_line=True),
    case(watershed, VOLUME, markers(VOLUME.shape), 2),
    case(watershed, VOLUME, markers(VOLUME.shape), compactness=0.1),
    case(watershed, HILLS[3], markers((45,), 0.1)),
    case(watershed, np.where(ROUGH > 0.999, np.inf, HILLS), SEEDS),
    case(watershed, HILLS, SEEDS * 0),
    case(watershed, HILLS, SEEDS.T, raises=ValueError),
    case(watershed, HILLS, SEEDS, mask=MASK.T, raises=ValueError),
    case(watershed, HILLS, SEEDS, host(KNIGHT), raises=ValueError),
)


@pytest.mark.sanitize
def test_a_plateau_is_shared_by_distance():
    labels = watershed(cp.zeros(SEEDS.shape, np.float32), cp.asarray(SEEDS)).get()
    steps = [
        ndimage.distance_transform_cdt(n != SEEDS, "taxicab") for n in range(1, SEEDS.max() + 1)
    ]
    np.testing.assert_array_equal(np.choose(labels - 1, steps), np.min(steps, axis=0))


PHOTO = np.stack([blobs((34, 41), "float64", seed) for seed in range(3)], axis=-1)
GRAINY = PHOTO + noise(PHOTO.shape, "float64") / 8
WINDOW = blobs(PHOTO.shape[:2], seed=7, sigma=3) > 0.4

test_slic = table(
    case(slic, PHOTO, 12),
    case(slic, GRAINY, 20, 5, 3, enforce_connectivity=False, start_label=0),
    case(slic, GRAINY, 12, 3, 2, min_size_factor=0.2, max_size_factor=0.8),
    case(slic, (PHOTO * 255).astype(np.uint8), 9, 0.3, 3, 1, (1, 2), False),
    case(slic, np.moveaxis(PHOTO, -1, 0), 12, 1, 3, slic_zero=True, channel_axis=0),
    case(slic, PHOTO, 10, 8, 3, mask=WINDOW),
    case(slic, GRAINY[..., 0], 14, 0.1, 2, mask=WINDOW, start_label=0, channel_axis=None),
    case(slic, blobs((9, 12, 14), "float64"), 12, 0.3, 3, (1, 0, 1), channel_axis=None),
    case(slic, PHOTO[..., 0], raises=ValueError),
    case(slic, PHOTO, start_label=2, raises=ValueError),
    case(slic, PHOTO * np.nan, raises=ValueError),
    case(slic, PHOTO[..., :2], convert2lab=True, raises=ValueError),
)
