import cupy as cp
import numpy as np
import pytest
import skimage.restoration
from scipy import ndimage

from cucim.skimage import filters, restoration
from support.cases import assert_matches, blobs, case, covers, host, noise, table


def noisy(shape, dtype="float32"):
    return (0.85 * blobs(shape) + 0.15 * noise(shape)).astype(dtype)


GREY, FINE, COLOR = noisy((21, 34)), noisy((21, 34), "f8"), noisy((13, 17, 3))
VOLUME, BYTES = noisy((6, 9, 10), "f8"), blobs((21, 34), "uint8")
MODES = "constant", "edge", "symmetric", "reflect", "wrap"

test_denoising = table(
    case(restoration.denoise_tv_chambolle, GREY),
    case(restoration.denoise_tv_chambolle, noisy((50, 70), "f8"), 0.3, 1e-3),
    [case(restoration.denoise_tv_chambolle, BYTES, max_num_iter=steps) for steps in (1, 2, 7)],
    case(restoration.denoise_tv_chambolle, COLOR, channel_axis=-1),
    case(restoration.denoise_tv_chambolle, VOLUME),
    [case(restoration.denoise_tv_chambolle, noisy(shape)) for shape in ((45, 52), (3, 5, 8))],
    case(restoration.denoise_tv_chambolle, FINE[0]),
    [case(restoration.denoise_bilateral, GREY, mode=mode, cval=0.4) for mode in MODES],
    case(restoration.denoise_bilateral, FINE - 0.3, 6, 0.1, 2, 50),
    case(restoration.denoise_bilateral, BYTES, sigma_color=0.2),
    case(restoration.denoise_bilateral, COLOR.T, channel_axis=0),
    case(restoration.denoise_bilateral, np.full((4, 5), 7, "u1")),
    case(restoration.denoise_bilateral, COLOR, raises=ValueError),
    case(restoration.denoise_bilateral, GREY, mode="round", raises=ValueError),
    [
        one
        for is_fast in (True, False)
        for one in [
            case(restoration.denoise_nl_means, FINE, fast_mode=is_fast),
            case(restoration.denoise_nl_means, BYTES, 4, 3, 9, is_fast, 5, preserve_range=True),
            case(restoration.denoise_nl_means, COLOR, 3, 2, 0.1, is_fast, 0.03, channel_axis=2),
            case(restoration.denoise_nl_means, VOLUME, 3, 2, 0.05, is_fast, 0.02),
        ]
    ],
    case(restoration.denoise_nl_means, noisy((4, 5, 6, 5), "f8"), 3, 1),
    case(restoration.denoise_nl_means, GREY[0], raises=NotImplementedError),
)

PSF, WIDE_PSF = (one / one.sum() for one in (noise((3, 4), "f8"), noise((8, 9), "f8")))
TRANSFER = np.fft.rfftn(blobs(FINE.shape, "f8"))

test_deconvolution = table(
    case(restoration.wiener, GREY, PSF, 0.3),
    case(restoration.wiener, FINE * 2, host(PSF), 0.1, PSF.T, False),
    case(restoration.wiener, FINE, TRANSFER, 0.1, TRANSFER + 3, clip=False),
    case(restoration.wiener, VOLUME, np.ones((3, 3, 3)) / 27, 0.1),
    case(restoration.richardson_lucy, GREY, PSF, 5),
    case(restoration.richardson_lucy, FINE, host(WIDE_PSF), 5, False, 0.2),
    case(restoration.richardson_lucy, VOLUME, PSF, raises=ValueError),
)


@covers(
    restoration.unsupervised_wiener,
    *["image", "psf", "reg", "user_params", "is_real", "clip", "rng"],
)
@pytest.mark.parametrize("is_real", [True, False])
def test_unsupervised_wiener_samples_the_same_posterior(is_real):
    psf, clean = np.ones((5, 5)) / 25, blobs((48, 60 if is_real else 48))
    image = ndimage.convolve(clean, psf, mode="wrap") + 0.1 * (noise(clean.shape) - 0.5)
    samples = []
    options = {"min_num_iter": 60, "burnin": 30, "callback": samples.append}
    arguments = psf, np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]), options, is_real, False
    ours, chains = restoration.unsupervised_wiener(cp.asarray(image), *arguments, rng=1)
    assert len(samples) == len(chains["noise"]) - 1
    again, _ = restoration.unsupervised_wiener(cp.asarray(image), *arguments, rng=1)
    theirs, their_chains = skimage.restoration.unsupervised_wiener(image, *arguments, rng=1)
    assert ours.dtype == theirs.dtype
    np.testing.assert_array_equal(ours.get(), again.get())
    assert np.std(ours.get() - clean) == pytest.approx(np.std(theirs - clean), rel=0.1)
    for name, chain in their_chains.items():
        assert np.mean(chains[name][30:]) == pytest.approx(np.mean(chain[30:]), rel=0.2)


test_invariant_denoising = table(
    case(restoration.denoise_invariant, GREY, filters.gaussian, stride=2),
    case(restoration.denoise_invariant, BYTES, filters.gaussian, masks=[BYTES > 99]),
    case(
        restoration.denoise_invariant, COLOR, filters.gaussian, denoiser_kwargs={"channel_axis": 2}
    ),
)


@covers(
    restoration.calibrate_denoiser,
    *[
        "image",
        "denoise_function",
        "denoise_parameters",
        "stride",
        "approximate_loss",
        "extra_output",
    ],
)
@pytest.mark.parametrize("approximate", [True, False])
def test_calibration_picks_scikit_images_parameters(approximate):
    arguments = filters.gaussian, {"sigma": [3, 0.7, 1.5], "mode": ["wrap", "nearest"]}
    options = {"stride": 3, "approximate_loss": approximate, "extra_output": True}
    ours, (trials, losses) = restoration.calibrate_denoiser(cp.asarray(FINE), *arguments, **options)
    theirs, expected = skimage.restoration.calibrate_denoiser(FINE, *arguments, **options)
    assert (trials, losses) == (expected[0], pytest.approx(expected[1]))
    assert_matches(ours(cp.asarray(FINE)), theirs(FINE))


HOLED = np.where(noise(GREY.shape) < 0.01, np.nan, GREY)
ELLIPSOID = skimage.restoration.ellipsoid_kernel((5, 9), 0.3)

test_rolling_ball = table(
    case(restoration.rolling_ball, BYTES, radius=12.5),
    case(restoration.rolling_ball, VOLUME * 9, radius=3, workers=1),
    case(restoration.rolling_ball, GREY, kernel=ELLIPSOID, num_threads=1),
    case(restoration.rolling_ball, GREY, kernel=host(noise((4, 3)))),
    [case(restoration.rolling_ball, HOLED, radius=2, nansafe=safe) for safe in (True, False)],
    case(restoration.ball_kernel, 2.5, 3),
    case(restoration.ellipsoid_kernel, (5, 8), 3),
)


@covers(restoration.ball_kernel, "dtype", "structure_and_footprint")
@covers(restoration.ellipsoid_kernel, "dtype", "structure_and_footprint")
@pytest.mark.parametrize(
    ("make", "size"), [(restoration.ball_kernel, 4), (restoration.ellipsoid_kernel, (5, 9))]
)
def test_a_kernel_as_structure_and_footprint_rolls_alike(make, size):
    structure, footprint = pair = make(size, 2, dtype=np.float32, structure_and_footprint=True)
    expected = ndimage.grey_erosion(
        GREY * 9, None, footprint.get(), structure.get(), mode="constant", cval=np.inf
    )
    assert structure.dtype == np.float32
    assert_matches(restoration.rolling_ball(cp.asarray(GREY * 9), kernel=pair), expected)
    assert_matches(restoration.rolling_ball(GREY * 9, kernel=make(size, 2)), expected, False)


@covers(restoration.rolling_ball, "downscale")
def test_a_downscaled_roll_finds_the_background_on_either_side():
    background = 20 + 10 * blobs((64, 80), sigma=20)
    image = background + 100 * (noise(background.shape) < 0.003)
    on_host = restoration.rolling_ball(image, radius=16, downscale=2)
    assert_matches(restoration.rolling_ball(cp.asarray(image), radius=16, downscale=2), on_host)
    assert np.abs(on_host - background).max() < 2


@pytest.mark.sanitize
def test_windows_larger_than_the_image_stay_inside_it():
    case(restoration.denoise_nl_means, FINE[:3, :4], 5, 6).check()
    case(restoration.denoise_tv_chambolle, FINE[:1, :4]).check()
    case(restoration.rolling_ball, FINE[:3, :4], radius=6).check()


@pytest.mark.parametrize("side", [12, 35], ids=["directly", "by spectra"])
def test_richardson_lucy_with_a_large_blur(side):
    psf = noise((side, side + 1), "float64")
    case(restoration.richardson_lucy, noise((40, 45), "float64"), psf / psf.sum(), 3).check()
