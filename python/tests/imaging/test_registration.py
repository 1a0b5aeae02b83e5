import cupy as cp
import numpy as np
import pytest
import skimage.registration
from scipy import ndimage

from cucim.skimage import registration
from support.cases import blobs, case, noise, table


def moved(shape, shift):
    image = blobs(shape, "float64")
    return image, ndimage.shift(image, shift, mode="reflect")


PLANES, VOLUMES = moved((35, 41), (1.3, -0.8)), moved((8, 9, 10), (0.4, -0.3, 0.6))
SCENE = noise((60, 70), "float64")
NEAR = SCENE[:30, :41], SCENE[4:34, 7:48]
FAR = SCENE[:36, :41], SCENE[21:57, 3:44]
FAR_AND_BETWEEN = FAR[0], ndimage.shift(SCENE, (-21.4, -3.2))[:36, :41]
VALID = noise(NEAR[0].shape) < 0.8
find_shift = registration.phase_cross_correlation

test_translation = table(
    case(find_shift, *NEAR),
    case(find_shift, *(image.astype("f4") for image in NEAR), upsample_factor=4),
    case(find_shift, *VOLUMES, upsample_factor=20, normalization=None),
    case(find_shift, *map(np.fft.fftn, FAR), space="Fourier", disambiguate=True),
    case(find_shift, *FAR, disambiguate=True),
    case(find_shift, *FAR_AND_BETWEEN, upsample_factor=10, disambiguate=True),
    case(find_shift, SCENE[:1, :40], SCENE[:1, 3:43], upsample_factor=3),
    case(find_shift, *NEAR, reference_mask=VALID),
    case(
        find_shift,
        NEAR[0],
        SCENE[3:40, 5:50],
        reference_mask=VALID,
        moving_mask=SCENE[:37, :45] < 0.9,
        overlap_ratio=0.5,
    ),
    case(find_shift, SCENE, NEAR[0], raises=ValueError),
    case(find_shift, NEAR[0], NEAR[1] * np.nan, raises=ValueError),
    case(find_shift, *NEAR, space="outer", raises=ValueError),
)

test_optical_flow = table(
    case(registration.optical_flow_tvl1, *PLANES, num_warp=3, num_iter=3, tol=0.01, dtype="f8"),
    case(
        registration.optical_flow_tvl1,
        *VOLUMES,
        attachment=5,
        tightness=0.2,
        num_warp=2,
        num_iter=2,
        prefilter=True,
        dtype="f8",
    ),
    case(registration.optical_flow_tvl1, *PLANES, dtype="f2", raises=ValueError),
    case(registration.optical_flow_ilk, *PLANES, num_warp=3, dtype="f8"),
    case(
        registration.optical_flow_ilk,
        *VOLUMES,
        radius=2,
        num_warp=2,
        gaussian=True,
        prefilter=True,
        dtype="f8",
    ),
    case(registration.optical_flow_ilk, *[np.zeros((9, 9))] * 2, num_warp=1, dtype="f8"),
    case(registration.optical_flow_ilk, PLANES[0], SCENE, raises=ValueError),
)


@pytest.mark.parametrize("name", ["optical_flow_tvl1", "optical_flow_ilk"])
def test_a_single_precision_flow_is_as_near_the_double_as_scikit_images(name):
    images = [(image.clip(0, 1) * 255).astype("u1") for image in PLANES]
    theirs = getattr(skimage.registration, name)
    precise = theirs(*images, num_warp=3, dtype="f8")
    ours = getattr(registration, name)(*map(cp.asarray, images), num_warp=3).get()
    assert ours.dtype == np.float32
    assert abs(ours - precise).mean() < 3 * abs(theirs(*images, num_warp=3) - precise).mean()
