"""Undoing a known blur."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, device_constant, to_gpu, to_host
from cucim._gpu.correlate import correlate
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.geometry import coordinates
from cucim._gpu.pointwise import Channels, Operation, Operations, Places, contiguous
from cucim.skimage._shared.fourier import Convolver, from_pairs, pairs, window
from cucim.skimage._shared.generators import drawing_on_host, host_generator
from cucim.skimage._shared.sample_types import as_float

_OPERATIONS = Operations(__file__, "deconvolution.cu")
_MOST_DIRECT_WEIGHTS = 1000
_SAMPLER = {"threshold": 1e-4, "max_num_iter": 200, "min_num_iter": 30, "burnin": 15}


@dispatch("image")
def wiener(
    image: Array,
    psf: Array,
    balance: float,
    reg: Array | None = None,
    is_real: bool = True,
    clip: bool = True,
) -> Array:
    """Wiener-Hunt deconvolution. `balance` weighs smoothness under `reg`, by default a Laplacian.

    `psf` and `reg` are impulse responses or transfer functions. `clip` keeps to [-1, 1].
    """
    space = _Frequencies(image, is_real)
    gain = _OPERATIONS("WienerGain", space.real, fields=(space.real.type(balance),))
    spectrum = space.spectrum(image)
    gain.update(pairs(spectrum), *space.operators(psf, reg))
    return _clipped(space.image(spectrum), clip)


@dispatch("image", host=drawing_on_host("restoration", "unsupervised_wiener"))
def unsupervised_wiener(
    image: Array,
    psf: Array,
    reg: Array | None = None,
    user_params: dict[str, Any] | None = None,
    is_real: bool = True,
    clip: bool = True,
    *,
    rng: Any = None,
) -> tuple[Array, dict[str, list[float]]]:
    """`wiener` of a plane, with the balance found by Gibbs sampling; and the sampled precisions.

    `user_params` may hold "threshold", "burnin", "min_num_iter", "max_num_iter" and "callback".
    """
    options: dict[str, Any] = _SAMPLER | (user_params or {})
    if image.ndim != 2 or options["max_num_iter"] <= options["burnin"] + 1:
        raise ValueError("the image must be 2-D, and max_num_iter must be above burnin + 1")
    space = _Frequencies(image, is_real)
    observed, real, generator = space.spectrum(image), space.real, host_generator(rng)
    given, places = (pairs(observed), *space.operators(psf, reg)), Places(observed.shape)
    half_width = observed.shape[-1] if is_real else 0

    noise, prior, total = [1.0], [1.0], cp.zeros(observed.shape, observed.dtype)
    for step in range(options["max_num_iter"]):
        fields = generator.integers(2**63), real.type(noise[-1]), real.type(prior[-1])
        draw = _OPERATIONS("GibbsSample", real, fields=fields)
        sample, kept = draw.map(places, *given, dtype=real, channels=2), step - options["burnin"]
        if options.get("callback"):
            options["callback"](from_pairs(sample))
        terms = _OPERATIONS("GibbsTerms", real, fields=(total, int(kept), half_width))
        sums = terms.reduce(places, Channels(sample), *given, combine="Sum", dtype=float, count=4)
        residue, roughness, change, size = sums.get()
        noise.append(generator.gamma(image.size / 2, 2 / residue))
        prior.append(generator.gamma((image.size - 1) / 2, 2 / roughness))
        is_ripe = kept > 1 and step > options["min_num_iter"]
        if is_ripe and change / size / kept < options["threshold"]:
            break
    return _clipped(space.image(total / kept), clip), {"noise": noise, "prior": prior}


@dispatch("image")
def richardson_lucy(
    image: Array,
    psf: Array,
    num_iter: int = 50,
    clip: bool = True,
    filter_epsilon: float | None = None,
) -> Array:
    """Richardson-Lucy deconvolution. Where the blurred estimate is below `filter_epsilon`, the
    image is not heeded. `clip` keeps to [-1, 1].
    """
    image = contiguous(as_float(image, preserve_range=True))
    real, psf = image.dtype, np.asarray(to_host(psf), image.dtype)
    if psf.ndim != image.ndim:
        raise ValueError(f"the psf has {psf.ndim} axes, but the image has {image.ndim}")
    blur, blur_back = _convolution(psf, image.shape), _convolution(np.flip(psf), image.shape)
    estimate, ratio = cp.full(image.shape, 0.5, real), cp.empty_like(image)
    least_heeded = real.type(filter_epsilon or -np.inf)
    compare = _OPERATIONS("RatioToImage", real, fields=(image, least_heeded))
    correct = _OPERATIONS("TimesEstimate", real, fields=(estimate,))
    for _ in range(num_iter):
        blur(estimate, compare, ratio)
        blur_back(ratio, correct, estimate)
    return _clipped(estimate, clip)


class _Frequencies:
    """The unitary Fourier transform of images like this one; half of it if they are real."""

    def __init__(self, image: Array, is_real: bool) -> None:
        self._shape, self._dtype = image.shape, float_type(image.dtype)
        self._axes, self.real = tuple(range(image.ndim)), np.finfo(self._dtype).dtype
        self._forward = cp.fft.rfftn if is_real else cp.fft.fftn
        self._inverse = cp.fft.irfftn if is_real else cp.fft.ifftn

    def spectrum(self, image: Array) -> Array:
        image = image.astype(self._dtype, copy=False)
        return contiguous(self._forward(image, self._shape, self._axes, "ortho"))

    def image(self, spectrum: Array) -> Array:
        return self._inverse(spectrum, self._shape, self._axes, "ortho")

    def operators(self, psf: Array, reg: Array | None) -> tuple[Channels, Channels]:
        """The two transfer functions. As in scikit-image, of given ones the real part counts."""
        reg = device_constant(_laplacian(len(self._axes))) if reg is None else to_gpu(reg)
        psf, dtype = to_gpu(psf).real, np.promote_types(self.real, np.complex64)
        reg = reg if reg.dtype.kind == "c" else self._transfer(reg)
        blur = psf if psf.shape == reg.shape else self._transfer(psf)
        return pairs(blur.astype(dtype, copy=False)), pairs(reg.astype(dtype, copy=False))

    def _transfer(self, response: Array) -> Array:
        if response.ndim != len(self._shape) or np.greater(response.shape, self._shape).any():
            raise ValueError(f"a kernel of {response.shape} does not fit an image of {self._shape}")
        response = contiguous(response)
        fields = response, coordinates(response.shape), coordinates(self._shape)
        lay_out = _OPERATIONS("AroundOrigin", response.dtype, response.ndim, fields=fields)
        return self._forward(lay_out.map(Places(self._shape), dtype=self.real))


@functools.cache
def _laplacian(ndim: int) -> np.ndarray:
    steps = np.abs(np.indices((3,) * ndim) - 1).sum(axis=0)
    return 2.0 * ndim * (steps == 0) - (steps == 1)


def _convolution(
    kernel: np.ndarray, shape: tuple[int, ...]
) -> Callable[[Array, Operation, Array], object]:
    """Convolves an image of `shape`, which is zero beyond its edges, and finishes into another."""
    real = kernel.dtype
    if kernel.size <= _MOST_DIRECT_WEIGHTS:
        weights = np.ascontiguousarray(np.flip(kernel))
        return lambda image, finish, out: correlate(
            image, weights, "constant", 0, real, finish=finish, real=real, out=out
        )
    convolve, middle = Convolver(shape, kernel.shape), [(n - 1) // 2 for n in kernel.shape]
    spectrum = convolve.spectrum(cp.asarray(np.ascontiguousarray(kernel)))

    def by_spectra(image: Array, finish: Operation, out: Array) -> None:
        blurred = convolve(convolve.spectrum(image), spectrum)[window(middle, shape)]
        finish.map_into(out, blurred, Places(shape))

    return by_spectra


def _clipped(image: Array, clip: bool) -> Array:
    if clip and image.dtype.kind == "c":
        return cp.where(abs(image.real) > 1, cp.sign(image.real), image)
    return cp.clip(image, -1, 1) if clip else image
