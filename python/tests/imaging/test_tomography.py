import cupy as cp
import numpy as np
import pytest
import skimage.data
import skimage.transform

from cucim.skimage import transform
from support.cases import blobs, case, host, noise, table

ANGLES = np.array([0, 17.5, 45, 90, 133, 180, -20])
SINOGRAM, ODD = blobs((24, 7), "f8") * 9, blobs((19, 7), "f8")
FILTERS = "ramp", "shepp-logan", "cosine", "hamming", "hann", None

test_tomography = table(
    case(transform.radon, noise((16, 16))),
    [
        case(transform.radon, noise(shape, "f8"), ANGLES, circle)
        for shape in [(17, 22), (21, 14)]
        for circle in (True, False)
    ],
    case(transform.radon, noise((9, 9), "u1"), host(ANGLES), preserve_range=True),
    case(transform.radon, noise((3, 4, 5)), raises=ValueError),
    [case(transform.iradon, SINOGRAM, filter_name=name) for name in FILTERS],
    [
        case(transform.iradon, ODD, ANGLES, size, "ramp", interpolation, circle)
        for interpolation in ("nearest", "linear", "cubic")
        for size, circle in [(None, True), (None, False), (30, False)]
    ],
    case(transform.iradon, SINOGRAM.astype("f4")),
    case(transform.iradon, noise((9, 5), "u1"), preserve_range=False),
    case(transform.iradon, SINOGRAM, ANGLES[:3], raises=ValueError),
    case(transform.iradon, SINOGRAM, filter_name="box", raises=ValueError),
    case(transform.iradon, SINOGRAM, interpolation="quintic", raises=ValueError),
    case(transform.iradon_sart, SINOGRAM),
    case(transform.iradon_sart, SINOGRAM.astype("f4"), ANGLES),
    case(transform.iradon_sart, ODD, ANGLES, noise((19, 19), "f8"), ANGLES / 99, (0.1, 0.8), 0.3),
    case(transform.iradon_sart, noise((9, 5), "u1"), dtype="f4"),
    case(transform.iradon_sart, ODD, image=ODD, raises=ValueError),
    case(transform.iradon_sart, ODD, projection_shifts=[1], raises=ValueError),
    case(transform.iradon_sart, ODD, dtype=int, raises=ValueError),
)


@pytest.mark.parametrize("name", ["iradon", "iradon_sart"])
def test_the_phantom_is_reconstructed_as_well_as_by_scikit_image(name):
    phantom = skimage.transform.rescale(skimage.data.shepp_logan_phantom(), 0.16).astype("f4")
    angles = np.linspace(0, 180, 64, endpoint=False)
    ours = getattr(transform, name)(transform.radon(cp.asarray(phantom), angles), angles).get()
    theirs = getattr(skimage.transform, name)(skimage.transform.radon(phantom, angles), angles)
    our_error, their_error = (np.sqrt(np.mean((one - phantom) ** 2)) for one in (ours, theirs))
    assert our_error < min(their_error * 1.0001, 0.05)


@pytest.mark.sanitize
@pytest.mark.filterwarnings("ignore:the image must be zero")
@pytest.mark.parametrize("function", [transform.radon, transform.iradon, transform.iradon_sart])
def test_twenty_repeats_are_identical(function):
    side = 12 if getattr(cp, "is_stand_in", False) else 512
    image, angles = cp.asarray(noise((side, side))), np.linspace(0, 180, side)
    assert len({function(image, angles).get().tobytes() for _ in range(20)}) == 1


def test_bad_input_is_named():
    with pytest.warns(UserWarning, match="beyond the inscribed circle"):
        transform.radon(cp.ones((8, 8)), [0])
    with pytest.raises(ValueError, match="finite"):
        transform.iradon_sart(cp.asarray(ODD), ANGLES * np.nan)
