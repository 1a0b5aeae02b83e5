"""A classical detector of nuclei. It is a baseline, with no claim of accuracy."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cucim._gpu.arrays import Array, cp, is_on_gpu, to_gpu, to_host
from cucim._gpu.pointwise import Channels, Operations
from cucim._gpu.rehearsal import compiled_together
from cucim.core.operations.morphology import distance_transform_edt
from cucim.pathology._regions.masks import Mask
from cucim.pathology._regions.tiler import TiledImage
from cucim.skimage import color, feature, filters, morphology, segmentation, util
from cucim.skimage.morphology._small_objects import keep_large_labels

_OPERATIONS = Operations(__file__, "nuclei.cu")

# In micrometres: the blur, the radius of the narrowest nucleus, and the least distance between two.
_BLUR, _LEAST_RADIUS, _LEAST_DISTANCE = 0.5, 1.0, 2.5

# Otsu's method splits even blank glass in two, so the threshold has a floor: an optical density of
# haematoxylin, or for a fluorescent channel a number of the background's standard deviations.
_LEAST_DENSITY, _LEAST_DEVIATIONS = 0.35, 8
_DENSITY_OF_UNIT = -math.log(1e-6)  # in the results of `separate_stains`
_DEVIATIONS_IN_MAD = 1.4826

_SAMPLES, _SAMPLES_TAKEN_WHOLE, _SAMPLE_SIDE = 48, 16, 256


@dataclass(frozen=True)
class NucleusDetector:
    """Thresholds haematoxylin or one channel, and splits touching nuclei where they narrow."""

    mpp: float
    channel: int | None  # None for the haematoxylin of an H&E stain
    min_area: float  # in square micrometres
    threshold: float = math.inf

    def fitted(self, image: TiledImage, mask: Mask | None) -> Self:
        """With one threshold for the whole image, from samples spread over the mask."""
        tiles = image.touching(image.tiles(_SAMPLE_SIDE, 0), mask)
        chosen = np.sort(np.random.default_rng(0).permutation(len(tiles))[:_SAMPLES])
        with image.on_its_device():
            samples = image.read([tiles[number].core for number in chosen])
            signals = [self._signal(_steps_for(it), it) for it in samples if it is not None]
            step = 1 + len(chosen) // _SAMPLES_TAKEN_WHOLE
            parts = (to_host(it)[::step, ::step].ravel() for it in signals)
            values = np.concatenate([[], *parts], dtype="f4")
        values = values[np.isfinite(values)]
        if not values.size:
            return self
        threshold, floor = float(filters.threshold_otsu(values)), _LEAST_DENSITY
        if self.channel is not None:
            background = values[values <= threshold]
            level = np.median(background)
            deviation = _DEVIATIONS_IN_MAD * np.median(abs(background - level))
            floor = float(level + _LEAST_DEVIATIONS * deviation)
        return replace(self, threshold=max(threshold, floor))

    @compiled_together
    def __call__(self, tile: Array) -> Array:
        steps, radius = _steps_for(tile), round(_LEAST_RADIUS / self.mpp)
        disk = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius
        mask = morphology.opening(steps.above(self._signal(steps, tile), self.threshold), disk)
        if not is_on_gpu(mask) and not mask.any():
            return np.zeros(mask.shape, np.int32)
        depth = distance_transform_edt(mask)
        apart = max(round(_LEAST_DISTANCE / self.mpp), 1)
        peaks = feature.peak_local_max(depth, min_distance=apart, exclude_border=False)
        markers = steps.numbered(peaks, mask.shape)
        if len(peaks) == 0:
            return markers
        labels = segmentation.watershed(steps.negated(depth), markers, mask=mask)
        too_small = min(max(math.ceil(self.min_area / self.mpp**2) - 1, 0), labels.size)
        return steps.large_labels(labels, len(peaks), too_small)

    def _signal(self, steps: "_Steps", tile: Array) -> Array:
        if self.channel is None:
            signal = steps.haematoxylin(tile)
        else:
            signal = tile[..., self.channel].astype(np.float32)
        return filters.gaussian(signal, sigma=_BLUR / self.mpp)


class _HostSteps:
    above = staticmethod(np.greater)
    negated = staticmethod(np.negative)

    def haematoxylin(self, rgb: Array) -> Array:
        stain = color.hed_from_rgb[:, :1] * _DENSITY_OF_UNIT
        return color.separate_stains(util.img_as_float32(rgb), stain)[..., 0].astype(np.float32)

    def numbered(self, peaks: Array, shape: tuple[int, int]) -> Array:
        markers = np.zeros(shape, np.int32)
        markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
        return markers

    def large_labels(self, labels: Array, highest: int, too_small: int) -> Array:
        return labels * (np.bincount(labels.ravel()) > too_small)[labels]


class _GpuSteps:
    large_labels = staticmethod(keep_large_labels)

    def above(self, image: Array, threshold: float) -> Array:
        return _OPERATIONS("Above", fields=(np.float32(threshold),)).map(image, dtype=bool)

    def negated(self, image: Array) -> Array:
        return _OPERATIONS("Negated").map(image, dtype=image.dtype)

    def haematoxylin(self, rgb: Array) -> Array:
        density = _OPERATIONS("Haematoxylin", fields=(-np.float32(color.hed_from_rgb[:, 0]),))
        return density.map(Channels(to_gpu(rgb)), dtype=np.float32)

    def numbered(self, peaks: Array, shape: tuple[int, int]) -> Array:
        markers = cp.zeros(shape, np.int32)
        number = _OPERATIONS.source.kernel("number_peaks", markers.dtype)
        number.over(len(peaks), peaks, len(peaks), shape[1], markers)
        return markers


_Steps = _HostSteps | _GpuSteps


def _steps_for(tile: Array) -> _Steps:
    return _GpuSteps() if is_on_gpu(tile) else _HostSteps()
