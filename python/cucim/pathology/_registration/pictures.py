"""A slide as one signal, which is high where there are nuclei whatever the stain."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cucim._native import Pixels
from cucim._slides.exchange import to_numpy
from cucim._slides.point_map import PointMap, Points
from cucim._slides.reader import SlideReader
from cucim._slides.slide import Slide
from cucim._slides.view import channel_index
from cucim._slides.warping import PixelGrid, Warp
from cucim.pathology._regions.channels import nuclear_channel
from cucim.pathology._regions.slides import extent_of
from cucim.pathology._regions.tissue.lighting import as_bright_field
from cucim.pathology._regions.tissue.overview import thumbnail_of

Plane = NDArray[np.float32]

GLASS = 1  # the signal where there is nothing. Beyond the slide it is 0.

_OVERVIEW_SIDE, _SMALLEST_SIDE = 2048, 16
_DENSITY_WEIGHTS = 0.4, 0.5, 0.1  # haematoxylin takes red and green
_SAMPLES_ON_A_SIDE = 256


@dataclass(frozen=True)
class Signal:
    """How a slide's pixels become the signal."""

    channels: tuple[int, ...]  # of those that are stored
    is_density: bool
    background: float  # or for a density, the glass
    brightest: float

    @classmethod
    def of(cls, slide: SlideReader, pixels: NDArray[Any], channel: int | str | None) -> Self:
        """Given a thumbnail."""
        described = slide.described
        count, sample = len(described.stored_channel_names), _sampled(pixels)
        is_density = channel is None and as_bright_field(sample, described) is not None
        if channel is not None:
            channels = [channel_index(channel, described)]
        elif count == 1 or (count <= 4 and (is_density or described.may_be_bright_field)):
            channels = list(range(min(count, 3)))
        elif (nuclear := nuclear_channel(described)) is not None:
            channels = [nuclear]
        else:
            raise ValueError(
                f"{described.path} has the channels {', '.join(described.stored_channel_names)}; "
                "name that of the nuclei as fixed_channel or moving_channel"
            )
        values = np.nan_to_num(sample[..., channels].astype(np.float32)).mean(-1)
        is_scanned = values < values.max() - 1  # pure white may be fill
        if is_density and is_scanned.any():
            values = values[is_scanned]
        low, high, highest = np.quantile(values, (0.05, 0.95, 0.999)).tolist()
        return cls(tuple(channels), is_density, high if is_density else low, highest)

    def __call__(self, pixels: NDArray[Any]) -> Plane:
        """From its `channels`, on the last axis."""
        planes = [
            np.nan_to_num(it.astype(np.float32), copy=False) for it in np.moveaxis(pixels, -1, 0)
        ]
        if not self.is_density:
            span = max(self.brightest - self.background, 1e-30)
            glow = (np.mean(planes, axis=0) - self.background) / span
            return np.asarray(GLASS + np.sqrt(glow.clip(0, 4) + 0.01) - 0.1)
        weights = _DENSITY_WEIGHTS if len(planes) == 3 else [1]
        light: Any = sum(
            weight / self.background * it for weight, it in zip(weights, planes, strict=True)
        )
        darkness = np.where(light > 0.01, 1 - light, 0)  # what was not scanned may be black
        return np.asarray(GLASS + np.sqrt(darkness.clip(0) + 0.01) - 0.1)


@dataclass(frozen=True)
class SignalReader:
    """Windows of a signal, at any scale and through any transform."""

    slide: SlideReader
    signal: Signal | None  # None if the slide holds the signal itself
    gpu: int | None = None

    @classmethod
    def of_plane(cls, plane: Plane) -> Self:
        planes: list[NDArray[Any]] = [plane]
        while min(planes[-1].shape) >= 2 * _SMALLEST_SIDE:
            even = np.pad(planes[-1], [(0, it % 2) for it in planes[-1].shape], "edge")
            planes.append(
                (even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2]) / 4
            )
        levels = [Pixels(it[None, ..., None].copy()).as_level("an overview") for it in planes]
        slide = Slide("", levels, downsamples=[2.0**n for n in range(len(levels))])
        return cls(SlideReader(slide, slide.describe("an overview")), None)

    @property
    def extent(self) -> NDArray[np.int64]:
        return extent_of(self.slide)

    def seen_through(self, transform: PointMap, extent: Any, scale: float) -> "SignalReader":
        """With one level, whose pixels are `scale` of those of the transform's own `extent`."""
        width, height = np.ceil(np.divide(extent, scale)).astype(int).tolist()
        warped = self.slide.warped(
            Warp(PixelGrid([(width, height)], [scale], None, None), transform)
        )
        return SignalReader(warped, self.signal, self.gpu)

    def pixels(self, corners: Points, size: tuple[int, int]) -> NDArray[Any]:
        """At whole pixels of its first level. A window with a damaged tile is blank."""
        view = self.slide.view({}, self.gpu, channels=self.signal.channels if self.signal else None)
        places = (corners + 0.25) * view.downsample
        batch = view.reader(places, size, len(corners)).next_with_failures()
        assert batch
        pixels = to_numpy(batch[0])
        pixels[list(batch[2])] = 0
        return pixels

    def as_signal(self, pixels: NDArray[Any]) -> Plane:
        return self.signal(pixels) if self.signal else pixels[..., 0]

    def whole(self) -> Plane:
        width, height = self.extent.tolist()
        return self.as_signal(self.pixels(np.zeros((1, 2)), (width, height)))[0]


@dataclass(frozen=True)
class Section:
    """One of the two slides."""

    full: SignalReader
    overview: SignalReader
    thumbnail: NDArray[Any]

    @classmethod
    def of(cls, slide: SlideReader, channel: int | str | None, gpu: int | None) -> Self:
        pixels = thumbnail_of(slide, _OVERVIEW_SIDE, gpu, past_damage=True)
        if min(pixels.shape[:2]) < _SMALLEST_SIDE:
            raise ValueError(f"{slide.described.path} is too small or too narrow to register")
        signal = Signal.of(slide, pixels, channel)
        overview = SignalReader.of_plane(signal(pixels[..., list(signal.channels)]))
        return cls(SignalReader(slide, signal, gpu), overview, pixels)

    @property
    def name(self) -> str:
        return self.full.slide.described.path

    @property
    def reduction(self) -> NDArray[np.float64]:
        """Level-0 pixels in one of the overview's, along x and y."""
        return self.full.extent / self.overview.extent


def _sampled(pixels: NDArray[Any]) -> NDArray[Any]:
    step = -(-max(pixels.shape[:2]) // _SAMPLES_ON_A_SIDE)
    return pixels[::step, ::step]
