import cupy as cp
import numpy as np
import pytest
import skimage.measure
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from cucim.core.operations.morphology import distance_transform_edt
from cucim.skimage.measure import label
from cucim.skimage.morphology import remove_small_objects
from support.cases import assert_matches, blobs, case, covers, noise, table

MASK = blobs((40, 70), bool)
CLASSES = noise((12, 70), "uint8") % 3

test_label = table(
    (case(label, noise((40, 70)) < 0.55, None, True, connectivity) for connectivity in (1, 2)),
    (case(label, noise((5, 6, 40)) < 0.25, connectivity=n) for n in (1, 2, 3)),
    (case(label, CLASSES.reshape(3, 4, 70), connectivity=n) for n in (1, 2, 3)),
    (case(label, CLASSES, background) for background in (None, 1, -1)),
    case(label, CLASSES * 0.75),
    case(label, noise((3, 23, 290)) < 0.15),
    case(label, noise((67, 290), "uint8") % 3),
    case(label, MASK, 1),
    case(label, MASK[5]),
    case(label, noise((3, 4, 5, 6)) < 0.2, connectivity=2),
    case(label, np.zeros((0, 3), bool), return_num=True),
    case(label, np.ones((300, 40), bool), return_num=True),
    case(label, MASK, connectivity=3, raises=ValueError),
)


def scipy_edt(image, *args, block_params=None, float64_distances=False, **kwargs):
    def narrowed(array):
        return array.astype("f4") if array.dtype.kind == "f" and not float64_distances else array

    found = ndimage.distance_transform_edt(image, *args, **kwargs)
    return tuple(map(narrowed, found)) if isinstance(found, tuple) else narrowed(found)


def edt(image, *args, **kwargs):
    return case(distance_transform_edt, image, *args, oracle=scipy_edt, **kwargs)


test_distance = table(
    edt(MASK),
    edt(MASK * 2.5, block_params=(1, 32, 2), float64_distances=True),
    edt(MASK, (0.5, 2), True, True, float64_distances=True),
    edt(MASK, 0.3),
    edt(MASK, return_distances=False, return_indices=True),
    edt(noise((70, 1100)) > 0.0001, return_indices=True),
    edt(noise((9, 70, 11)) > 0.002, return_indices=True),
    edt(noise((9, 10, 11)) > 0.02, (1.1, 0.7, 2.3)),
    edt(noise((3, 4, 5, 6)) > 0.05, return_indices=True),
    edt(noise((33000,)) > 0.001, return_indices=True),
    (edt(np.full((40, 5), value), return_indices=True) for value in (False, True)),
    edt(np.ones((0, 5))),
    edt(MASK, (1, 2, 3), raises=RuntimeError),
    edt(MASK, return_distances=False, raises=RuntimeError),
    edt(MASK, distances=np.zeros((2, 2), "f4"), raises=RuntimeError),
)


@covers(distance_transform_edt, "distances", "indices")
@pytest.mark.parametrize("xp", [cp, np])
def test_distance_fills_the_arrays_given(xp):
    distances, indices = xp.zeros(MASK.shape, "f4"), xp.zeros((2, *MASK.shape), "i2")
    assert distance_transform_edt(xp.asarray(MASK), None, True, True, distances, indices) is None
    expected = scipy_edt(MASK, return_indices=True)
    assert_matches([distances, indices], [expected[0], expected[1].astype("i2")], xp is cp)


def test_distance_refuses_outputs_that_it_could_not_fill():
    with pytest.raises(TypeError, match="on the GPU"):
        distance_transform_edt(cp.asarray(MASK), distances=np.zeros(MASK.shape, "f4"))
    with pytest.raises(RuntimeError, match="float32"):
        distance_transform_edt(cp.asarray(MASK), distances=cp.zeros(MASK.shape))


@pytest.mark.sanitize
@given(
    shape=st.tuples(st.integers(1, 70), st.sampled_from([1, 2, 31, 33, 100, 257, 530])),
    density=st.sampled_from([0.1, 0.5, 0.6, 0.9, 0.99]),
    connectivity=st.integers(1, 2),
    seed=st.integers(0, 99),
)
def test_any_shape_and_density(shape, density, connectivity, seed):
    mask = noise(shape, seed=seed) < density
    for image in mask, mask * (1 + (noise(shape, seed=seed + 1) < density).view(np.uint8)):
        expected = skimage.measure.label(image, connectivity=connectivity)
        assert_matches(label(cp.asarray(image), connectivity=connectivity), expected)
    case(remove_small_objects, mask, connectivity=connectivity, max_size=3).check()
    edt(mask, return_indices=True).check()


@pytest.mark.real_gpu
@pytest.mark.parametrize("density", [0.41, 0.593, 0.9])
def test_many_blocks_race_to_the_same_labels(density):
    mask = noise((2047, 2049)) < density
    for connectivity in 1, 2:
        case(label, mask, connectivity=connectivity).check()
        case(remove_small_objects, mask, connectivity=connectivity).check()


@pytest.mark.real_gpu
def test_more_pixels_than_32_bits_count():
    image = cp.zeros((46500, 46500), bool)
    image[0, 0] = image[-3:, -3:] = True
    labels, count = label(image, return_num=True)
    assert (count, labels.dtype, int(labels[-1, -1]), int(labels[-4, -1])) == (2, np.int64, 2, 0)
    del labels
    assert distance_transform_edt(image)[-4:, -1].tolist() == [0, 1, 2, 3]
