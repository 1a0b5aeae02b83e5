"""A classical detector of nuclei. It is a baseline, with no claim of accuracy."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cucim._gpu.arrays import Array, array_module, to_host
from cucim.core.operations.morphology import distance_transform_edt
from cucim.pathology._tiler import Picture
from cucim.skimage import color, feature, filters, morphology, segmentation, util

# In micrometres: the blur, the radius of the narrowest nucleus, and the least distance between two.
_BLUR, _LEAST_RADIUS, _LEAST_DISTANCE = 0.5, 1.0, 2.5

# Otsu's method splits even blank glass in two, so the threshold has a floor: an optical density of
# haematoxylin, or for a fluorescent channel a number of the background's standard deviations.
_LEAST_DENSITY, _LEAST_DEVIATIONS = 0.35, 8
_DENSITY_OF_UNIT = -math.log(1e-6)  # in the results of `separate_stains`
_DEVIATIONS_IN_MAD = 1.4826

_SAMPLES, _SAMPLE_SIDE = 48, 256


@dataclass(frozen=True)
class NucleusDetector:
    """Thresholds haematoxylin or one channel, and splits touching nuclei where they narrow."""

    mpp: float
    channel: int | None  # None for the haematoxylin of an H&E stain
    min_area: float  # in square micrometres
    threshold: float = math.inf

    def fitted(self, picture: Picture, mask: np.ndarray | None) -> Self:
        """With one threshold for the whole picture, from samples spread over the mask."""
        tiles = picture.tiles(_SAMPLE_SIDE, 0, mask)
        if not tiles:
            return self
        chosen = np.sort(np.random.default_rng(0).permutation(len(tiles))[:_SAMPLES])
        with picture.on_its_device():
            samples = picture.read([tiles[number].core for number in chosen])
            values = np.concatenate([to_host(self._signal(one)).ravel() for one in samples])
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

    def __call__(self, tile: Array) -> Array:
        xp, radius = array_module(tile), round(_LEAST_RADIUS / self.mpp)
        disk = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius
        mask = morphology.opening(self._signal(tile) > self.threshold, disk)
        markers = xp.zeros(mask.shape, np.int32)
        if not mask.any():
            return markers
        depth = distance_transform_edt(mask)
        apart = max(round(_LEAST_DISTANCE / self.mpp), 1)
        peaks = feature.peak_local_max(depth, min_distance=apart, exclude_border=False)
        markers[peaks[:, 0], peaks[:, 1]] = xp.arange(1, len(peaks) + 1, dtype=np.int32)
        labels = segmentation.watershed(-depth, markers, mask=mask)
        if len(peaks) == 1:  # labels that are all 1 would be taken for a mistake
            return labels * (int(xp.count_nonzero(labels)) * self.mpp**2 >= self.min_area)
        too_small = max(math.ceil(self.min_area / self.mpp**2) - 1, 0)
        return morphology.remove_small_objects(labels, max_size=too_small)

    def _signal(self, tile: Array) -> Array:
        if self.channel is None:
            haematoxylin = color.hed_from_rgb[:, :1] * _DENSITY_OF_UNIT
            signal = color.separate_stains(util.img_as_float32(tile), haematoxylin)[..., 0]
        else:
            signal = tile[..., self.channel]
        return filters.gaussian(signal.astype(np.float32), sigma=_BLUR / self.mpp)
