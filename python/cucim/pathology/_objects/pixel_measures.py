"""The measures of an object's pixels that its statistics do not give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._gpu.arrays import Array, array_module
from cucim.skimage import color

from .traits import Traits, for_medians, means_of

MEDIAN, CENTROID, DENSITY = NAMES = "intensity_median", "centroid_weighted", "optical_density"

_STAINS = "haematoxylin", "dab"


@dataclass(frozen=True)
class PixelMeasures:
    properties: Sequence[str]
    channel_names: Sequence[str]
    scale: tuple[float, float]

    def samples(
        self, labels: Array, pixels: Array, corner: tuple[int, int], is_piece: NDArray[np.bool_]
    ) -> Traits:
        """Of one tile, whose (y, x) is `corner`. `is_piece` says which labels go on elsewhere."""
        xp, found = array_module(labels), Traits()
        if DENSITY in self.properties:
            found[DENSITY] = means_of(labels, _densities(pixels))
        for number in range(len(self.channel_names)):
            plane = pixels[..., number]
            if MEDIAN in self.properties:
                found[f"{MEDIAN} {number}"] = for_medians(labels, plane, is_piece)
            if CENTROID in self.properties:
                y, x = (
                    xp.arange(n, dtype=float) + at
                    for n, at in zip(labels.shape, corner, strict=True)
                )
                moments = plane.astype(float), plane * x, plane * y[:, None]
                found[f"{CENTROID} {number}"] = means_of(labels, xp.stack(moments, axis=-1))
        return found

    def columns(self, name: str, traits: Traits, keys: NDArray[Any]) -> dict[str, NDArray[Any]]:
        def means(trait: str, count: int) -> Any:
            return traits[trait].mean(keys).T if len(keys) else np.zeros((count, 0))

        if name == DENSITY:
            return {f"{it}_od": mean for it, mean in zip(_STAINS, means(name, 2), strict=True)}
        columns = {}
        for number, channel in enumerate(self.channel_names):
            trait = f"{name} {number}"
            if name == MEDIAN:
                columns[f"{channel}_median"] = (
                    traits[trait].median(keys) if len(keys) else np.zeros(0)
                )
                continue
            total, *moments = means(trait, 3)
            for axis, moment, step in zip("xy", moments, self.scale, strict=True):
                with np.errstate(divide="ignore", invalid="ignore"):
                    columns[f"{channel}_weighted_{axis}"] = moment / total * step + (step - 1) / 2
        return columns


def _densities(rgb: Array) -> Array:
    """Ruifrok and Johnston's deconvolution, in the decimal logarithms that pathologists use."""
    if rgb.dtype != np.uint8 or rgb.shape[-1] != 3:
        raise ValueError(f"{DENSITY} needs 8-bit RGB, not {rgb.shape[-1]} channels of {rgb.dtype}")
    xp = array_module(rgb)
    absorbed = xp.asarray(-np.log10(np.arange(256).clip(1) / 255).astype(np.float32))[rgb]
    stains = xp.asarray(np.asarray(color.hdx_from_rgb)[:, :2].astype(np.float32))
    return sum(absorbed[..., n, None] * stains[n] for n in range(3))
