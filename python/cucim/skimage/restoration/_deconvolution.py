"""Undoing a known blur."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cucim._gpu.arrays import Array, cp, to_gpu
from cucim._gpu.dispatch import dispatch
from cucim._gpu.dtypes import float_type
from cucim._gpu.stencil import correlate
from cucim.skimage._shared.fourier import Convolver, window
from cucim.skimage._shared.generators import drawing_on_host, host_generator
from cucim.skimage._shared.sample_types import as_float

_MOST_DIRECT_WEIGHTS = 49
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
    blur, roughness = space.operators(psf, reg)
    gain = blur.conj() / (abs(blur) ** 2 + float(balance) * roughness**2)
    return _clipped(space.image(gain * space.spectrum(image)), clip)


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
    (blur, roughness), observed = space.operators(psf, reg), space.spectrum(image)
    on_host = host_generator(rng)
    on_gpu = cp.random.default_rng(int(on_host.integers(2**63)))

    noise, prior, total = [1.0], [1.0], cp.zeros_like(observed)
    for step in range(options["max_num_iter"]):
        precision = noise[-1] * abs(blur) ** 2 + prior[-1] * roughness**2
        draw = on_gpu.standard_normal((2, *observed.shape)).astype(precision.dtype)
        sample = noise[-1] * blur.conj() * observed / precision
        sample += (draw[0] + 1j * draw[1]) / cp.sqrt(2 * precision)
        if options.get("callback"):
            options["callback"](sample)
        noise.append(on_host.gamma(image.size / 2, 2 / space.energy(observed - sample * blur)))
        prior.append(on_host.gamma((image.size - 1) / 2, 2 / space.energy(sample * roughness)))
        if (kept := step - options["burnin"]) <= 0:
            continue
        before, total = total, total + sample
        if kept > 1 and step > options["min_num_iter"]:
            change = abs(total / kept - before / (kept - 1)).sum() / abs(total).sum() / kept
            if change < options["threshold"]:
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
    image = as_float(image, preserve_range=True)
    psf = to_gpu(psf).astype(image.dtype)
    if psf.ndim != image.ndim:
        raise ValueError(f"the psf has {psf.ndim} axes, but the image has {image.ndim}")
    blur, blur_back = _convolution(psf, image.shape), _convolution(cp.flip(psf), image.shape)
    estimate = cp.full(image.shape, 0.5, image.dtype)
    for _ in range(num_iter):
        blurred = blur(estimate) + 1e-12
        ratio = image / blurred
        if filter_epsilon:
            ratio *= blurred >= filter_epsilon
        estimate *= blur_back(ratio)
    return _clipped(estimate, clip)


class _Frequencies:
    """The unitary Fourier transform of images like this one; half of it if they are real."""

    def __init__(self, image: Array, is_real: bool) -> None:
        self._shape, self._dtype, self._is_half = image.shape, float_type(image.dtype), is_real
        self._axes = tuple(range(image.ndim))
        self._forward = cp.fft.rfftn if is_real else cp.fft.fftn
        self._inverse = cp.fft.irfftn if is_real else cp.fft.ifftn

    def spectrum(self, image: Array) -> Array:
        return self._forward(image.astype(self._dtype), self._shape, self._axes, "ortho")

    def image(self, spectrum: Array) -> Array:
        return self._inverse(spectrum, self._shape, self._axes, "ortho")

    def energy(self, spectrum: Array) -> float:
        squares = abs(spectrum) ** 2
        return float(2 * squares.sum() - squares[..., 0].sum() if self._is_half else squares.sum())

    def operators(self, psf: Array, reg: Array | None) -> tuple[Array, Array]:
        """The two transfer functions. As in scikit-image, of given ones the real part counts."""
        if reg is None:
            steps = np.abs(np.indices((3,) * len(self._axes)) - 1).sum(axis=0)
            reg = 2.0 * len(self._axes) * (steps == 0) - (steps == 1)
        reg, psf = to_gpu(reg), to_gpu(psf).real.astype(self._dtype)
        reg = (reg if reg.dtype.kind == "c" else self._transfer(reg)).real.astype(self._dtype)
        return psf if psf.shape == reg.shape else self._transfer(psf), abs(reg)

    def _transfer(self, response: Array) -> Array:
        if response.ndim != len(self._shape) or np.greater(response.shape, self._shape).any():
            raise ValueError(f"a kernel of {response.shape} does not fit an image of {self._shape}")
        padded = cp.zeros(self._shape, float_type(response.dtype))
        padded[tuple(map(slice, response.shape))] = response
        return self._forward(cp.roll(padded, [-(size // 2) for size in response.shape], self._axes))


def _convolution(kernel: Array, shape: tuple[int, ...]) -> Callable[[Array], Array]:
    """Convolves images of `shape`, which are zero beyond their edges, and keeps that shape."""
    if kernel.size <= _MOST_DIRECT_WEIGHTS:
        weights = np.flip(kernel.get())
        return lambda image: correlate(image, weights, "constant", 0, image.dtype)
    convolve = Convolver(shape, kernel.shape)
    spectrum, middle = (
        convolve.spectrum(kernel),
        window([(n - 1) // 2 for n in kernel.shape], shape),
    )
    return lambda image: convolve(convolve.spectrum(image), spectrum)[middle]


def _clipped(image: Array, clip: bool) -> Array:
    if clip and image.dtype.kind == "c":
        return cp.where(abs(image.real) > 1, cp.sign(image.real), image)
    return cp.clip(image, -1, 1) if clip else image
