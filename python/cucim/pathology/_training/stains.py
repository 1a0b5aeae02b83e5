"""Stain normalisation that is fitted once, and then applied to any number of patches."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, cp, is_on_gpu, to_gpu
from cucim._gpu.pointwise import contiguous
from cucim._slides.exchange import to_numpy
from cucim._slides.reader import SlideReader
from cucim.core.operations.color import stain_extraction_pca
from cucim.pathology._batches.assembly import UNIT_RANGE, GpuRun, Restaining, assemble_on_gpu
from cucim.pathology._door import holds_pixels
from cucim.pathology._regions.grid import Grid
from cucim.pathology._regions.mask_choice import MaskChoice
from cucim.pathology._regions.patches import Patching, PatchSpec
from cucim.pathology._regions.slides import Locations, as_stained_slide, extent_of, on_host

_SAMPLE_REGIONS, _SAMPLE_SIDE, _MOST_SAMPLE_PIXELS = 64, 32, 2**18
_LEAST_SAMPLE_PIXELS = 64
_BRIGHTEST_STAIN = 220  # in a pixel's darkest channel


class _Macenko:
    """A slide's look is its two stains, each at its strongest concentration."""

    GLASS = 240
    # The reference of `normalize_colors_pca`.
    USUAL = np.array([[0.5626, 0.2159], [0.7201, 0.8012], [0.4062, 0.5581]]) * (1.9705, 1.0308)

    # Radians between the colours of dense pixels. The two usual stains are 0.39 apart.
    LEAST_SPREAD = 0.13

    def measure(self, rgb: NDArray[np.uint8]) -> NDArray[Any]:
        densities = np.log(self.GLASS / rgb.T.clip(1, self.GLASS))
        stains = stain_extraction_pca(densities, beta=0.15, image_type="absorbance").astype(float)
        strongest = np.percentile(np.linalg.pinv(stains) @ densities, 99, axis=1)
        if np.linalg.norm(np.cross(*stains.T)) < 0.01 or strongest.min() < 0.01:
            raise ValueError("Macenko's method needs two stains, and there is only one colour")
        alone = self._with_one_stain(densities, stains)
        return stains * strongest if alone is None else alone

    def _with_one_stain(self, densities: NDArray[Any], stains: NDArray[Any]) -> NDArray[Any] | None:
        """The extremes of a single stain are only noise, so the other is taken to be as usual."""
        strengths = np.linalg.norm(densities, axis=0)
        dense = densities[:, strengths >= np.percentile(strengths, 75)]
        stain = dense.mean(axis=1) / np.linalg.norm(dense.mean(axis=1))
        across = np.cross(stain, np.cross(*stains.T))
        angles = np.arctan2(across @ dense / np.linalg.norm(across), stain @ dense)
        if np.ptp(np.percentile(angles, [1, 99])) >= self.LEAST_SPREAD:
            return None
        look: NDArray[Any] = self.USUAL.copy()
        nearest = np.argmax(stain @ look / np.linalg.norm(look, axis=0))
        look[:, nearest] = stain * np.percentile(stain @ densities, 99)
        return look

    def between(self, source: NDArray[Any], target: NDArray[Any]) -> Restaining:
        mix = target @ np.linalg.pinv(source)
        offset = np.log(self.GLASS) * (1 - mix.sum(axis=1))
        return Restaining(np.eye(3), mix, np.eye(3), offset, self.GLASS)


class _Reinhard:
    """A slide's look is its mean and spread in Ruderman's opponent colours (l, alpha, beta)."""

    CONES = np.array([[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]])
    OPPONENTS = np.array([[1, 1, 1], [1, 1, -2], [1, -1, 0]]) / np.sqrt([[3], [6], [2]])
    # The H&E of CMU-1-Small-Region.svs, from OpenSlide's public test data.
    USUAL = np.array([[8.108, -0.1661, 0.053], [0.9637, 0.2015, 0.0498]])

    def measure(self, rgb: NDArray[np.uint8]) -> NDArray[Any]:
        colours = self.OPPONENTS @ np.log((self.CONES @ rgb.T).clip(1, 255))
        return np.array([colours.mean(axis=1), colours.std(axis=1).clip(1e-3)])

    def between(self, source: NDArray[Any], target: NDArray[Any]) -> Restaining:
        gain, back = target[1] / source[1], self.OPPONENTS.T
        mix, offset = back * gain @ self.OPPONENTS, back @ (target[0] - gain * source[0])
        return Restaining(self.CONES, mix, np.linalg.inv(self.CONES), offset, 255)


_METHODS: dict[str, _Macenko | _Reinhard] = {"macenko": _Macenko(), "reinhard": _Reinhard()}


class StainTarget:
    """A method, and the look that it is to give."""

    def __init__(self, method: str, target: Any = None) -> None:
        if str(method).lower() not in _METHODS:
            raise ValueError(f"the method must be 'macenko' or 'reinhard', not {method!r}")
        self._method = _METHODS[method.lower()]
        self._look = self._method.USUAL if target is None else self._measure(_pixels_of(target))

    def fit(self, pixels: NDArray[np.uint8]) -> Restaining:
        return self._method.between(self._measure(pixels), self._look)

    def fit_slide(self, slide: SlideReader, spec: PatchSpec, locations: Locations) -> Restaining:
        try:
            return self.fit(_sample(slide, spec, locations))
        except ValueError as error:
            raise ValueError(f"{slide.described.path}: {error}") from None

    def _measure(self, pixels: NDArray[np.uint8]) -> NDArray[Any]:
        rgb = pixels.reshape(-1, pixels.shape[-1])[:, :3]
        if len(rgb) > _MOST_SAMPLE_PIXELS:
            rgb = rgb[np.random.default_rng(0).integers(len(rgb), size=_MOST_SAMPLE_PIXELS)]
        rgb = rgb[(rgb.min(axis=1) <= _BRIGHTEST_STAIN) & rgb.any(axis=1)]
        if len(rgb) < _LEAST_SAMPLE_PIXELS:
            raise ValueError("there is too little stained tissue to measure its colours")
        return self._method.measure(rgb)


class StainNormalizer:
    """Gives the patches of one slide the colours of a reference. Call it on a batch.

    Parameters
    ----------
    source
        What it is fitted to: a slide, whose tissue is sampled, or 8-bit RGB pixels with their
        channels last. Glass takes no part in the fit.
    method
        ``"macenko"`` matches the colours and strengths of two stains. ``"reinhard"`` matches the
        mean and the spread of the colours.
    target
        The reference, in the same forms as `source`. The default is a typical H&E.

    Examples
    --------
    >>> normalize = StainNormalizer("slide.svs", "macenko")
    >>> pixels = normalize(CuImage("slide.svs").read_region((0, 0), (256, 256)))
    """

    def __init__(self, source: Any, method: str = "macenko", target: Any = None) -> None:
        self._restaining = StainTarget(method, target).fit(_pixels_of(source))

    def __call__(self, pixels: Any) -> Array:
        """Normalise uint8 RGB of shape (..., 3): to CuPy from a GPU, and otherwise to NumPy."""
        if not is_on_gpu(pixels):
            return self._restaining.on_host(_as_rgb(np.asarray(pixels))[..., :3])
        pixels = _as_rgb(to_gpu(pixels))
        with pixels.device:
            pixels, result = contiguous(pixels), cp.empty((*pixels.shape[:-1], 3), np.uint8)
            whole = GpuRun(pixels.data.ptr, pixels.shape[-1], 1, self._restaining)
            assemble_on_gpu([whole], result.size // 3, "uint8", UNIT_RANGE, result.data.ptr)
        return result


def _as_rgb(pixels: Array) -> Array:
    if pixels.dtype != np.uint8 or pixels.shape[-1:] not in ((3,), (4,)):
        raise ValueError(
            f"expected uint8 RGB with the channels last, not {pixels.dtype} of {pixels.shape}"
        )
    return pixels


def _pixels_of(source: Any) -> NDArray[np.uint8]:
    if holds_pixels(source):
        return _as_rgb(on_host(source))
    slide = as_stained_slide(source)
    spec = Patching(max(_SAMPLE_SIDE, extent_of(slide).max() // 512), min_tissue=0.5).on(slide)
    tissue = MaskChoice("tissue").on(slide, None)
    return _sample(slide, spec, Grid.of(slide, spec, tissue).locations())


def _sample(slide: SlideReader, spec: PatchSpec, locations: Locations) -> NDArray[np.uint8]:
    """The middles of some of the patches, less those that are damaged."""
    if not len(locations):
        return np.empty((0, 3), np.uint8)
    count, side = min(len(locations), _SAMPLE_REGIONS), min(spec.size, _SAMPLE_SIDE)
    margin = (spec.size - side) / 2 * np.array(spec.frame.scale)
    chosen = np.random.default_rng(0).choice(locations, count, replace=False) + margin.astype(int)
    reader = replace(spec, size=side).reader(slide, chosen, None, count, 0)
    batch = reader.next_with_failures()
    assert batch
    pixels, _, failures = batch
    if len(failures) == count:
        raise RuntimeError(failures[0])
    return np.delete(to_numpy(pixels), list(failures), axis=0)
