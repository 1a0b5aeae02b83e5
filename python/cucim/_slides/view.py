"""What a read looks at: which plane, level and channels, at what scale, and in which colours."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.colour import srgb_table
from cucim._slides.description import Description, Size
from cucim._slides.kinds import Kind
from cucim._slides.slide import Slide, pixel_sides
from cucim._warnings import warn

Pair = tuple[float, float]
Channels = Iterable[int | str] | int | str

# A level that is this much too coarse is still used: the next one would cost four times as much.
_LEVEL_TOLERANCE = 1.01
_FARTHEST = 2**49
_FINEST_MPP, _COARSEST_MPP = 0.04, 12  # a little beyond objectives of 100x and 1x


@dataclass(frozen=True)
class View:
    level: _native.Level
    downsample: Pair  # of the level
    step: Pair | None  # the level's pixels in one of the result's, if they are resampled
    channel_names: tuple[str, ...]
    gpu: int | None
    preloaded: _native.Preloaded | None
    extent: Pair  # of the image in the level, which may be padded
    colour_table: _native.Pixels | None = None
    filter: _native.Filter = _native.Filter.BILINEAR
    channels: tuple[int, ...] | None = None  # of the stored ones, if some were chosen
    has_labels: bool = False  # which are never blended

    @classmethod
    def of_level(
        cls,
        slide: Slide,
        described: Description,
        levels: Sequence[_native.Level],
        number: int,
        gpu: int | None,
    ) -> "View":
        if not 0 <= operator.index(number) < len(slide.levels):
            raise ValueError(f"level must be from 0 to {len(slide.levels) - 1}, not {number}")
        if number >= len(levels):
            raise ValueError(
                f"{described.path} stores that plane only up to level {len(levels) - 1}; "
                "read one of those, or give mpp"
            )
        level, downsample = levels[number], described.downsamples[number]
        preloaded = None if gpu is None else slide.preloaded.get((level, gpu))
        return cls(
            level,
            (downsample, downsample),
            None,
            described.channel_names,
            gpu,
            preloaded,
            described.extent_of(number),
            has_labels=described.kind is Kind.LABELS,
        )

    @property
    def scale(self) -> Pair:
        """Level-0 pixels in one pixel of the result."""
        step = self.step or (1.0, 1.0)
        return self.downsample[0] * step[0], self.downsample[1] * step[1]

    @property
    def whole_size(self) -> Size:
        if not self.step:
            return self.level.size
        (width, height), (x, y) = self.extent, self.step
        return max(1, round(width / x)), max(1, round(height / y))

    def scaled_to(self, scale: Pair, resample: str = "bilinear") -> "View":
        step = scale[0] / self.downsample[0], scale[1] / self.downsample[1]
        return replace(self, step=step, filter=filter_called(resample))

    def with_channels(self, channels: Channels, described: Description) -> "View":
        wanted = (
            [channels]
            if isinstance(channels, str) or not isinstance(channels, Iterable)
            else channels
        )
        indices = [channel_index(channel, described) for channel in wanted]
        names = tuple(described.stored_channel_names[index] for index in indices)
        return replace(
            self,
            level=self.level.with_channels(indices),
            channel_names=names,
            channels=tuple(indices),
        )

    def in_color_space(self, name: str, slide: Slide) -> "View":
        if name.lower() != "srgb":
            raise ValueError(f"color_space must be 'srgb' or None, not {name!r}")
        profile = slide.icc_profile()
        return replace(self, colour_table=srgb_table(profile, self.gpu)) if profile else self

    def reader(
        self,
        locations: NDArray[Any],
        size: Size,
        batch_size: int = 1,
        workers: int = 0,
        prefetch: int = 2,
        buffer: tuple[object, int, int] | None = None,
        cache: _native.TileCache | None = None,
    ) -> _native.Reader:
        """Start reading at level-0 `locations`."""
        origins: NDArray[Any] = locations
        if self.step:
            origins = locations / self.downsample
        elif self.downsample[0] != 1:  # in single precision, and cut towards zero, as cuCIM does it
            origins = locations.astype(np.float32) / np.float32(self.downsample[0])
            origins = origins.clip(-_FARTHEST, _FARTHEST).astype(np.int64)
        return _native.Reader(
            self.level,
            origins,
            size,
            self.gpu,
            batch_size,
            workers,
            prefetch,
            buffer,
            step=self.step,
            colour_table=self.colour_table,
            preloaded=self.preloaded,
            filter=_native.Filter.NEAREST if self.has_labels else self.filter,
            cache=cache,
        )


def channel_index(channel: int | str, described: Description) -> int:
    stored, aliases = described.stored_channel_names, described.channel_aliases
    if not isinstance(channel, str):
        if not 0 <= operator.index(channel) < len(stored):
            raise ValueError(f"a channel must be from 0 to {len(stored) - 1}, not {channel}")
        return operator.index(channel)
    names = [*enumerate(stored), *enumerate(aliases)]
    candidates = [
        [n for n, name in enumerate(stored) if name == channel],
        [n for n, name in enumerate(aliases) if name == channel],
        sorted({n for n, name in names if name and name.casefold() == channel.casefold()}),
    ]
    if found := next((it for it in candidates if len(it) == 1), None):
        return found[0]
    others = f", or {list(aliases)}" if any(aliases) else ""
    raise ValueError(
        f"{len(candidates[-1])} channels are called {channel!r}; they are {list(stored)}{others}"
    )


def warn_of_unlikely_pixel_size(described: Description) -> None:
    sides = described.pixel_size
    is_microscopy = (
        described.spacing("X").unit == "micrometer" and not described.is_pixel_size_given
    )
    if sides and is_microscopy and not all(_FINEST_MPP <= it <= _COARSEST_MPP for it in sides):
        warn(
            f"{described.path} says that its pixels measure {sides[0]:g} by {sides[1]:g} "
            "micrometres, which no slide scanner's do. If that is wrong, give the right size as "
            "CuImage(path, mpp=...) or --override-mpp"
        )


def scale_for(mpp: float | Pair, described: Description) -> Pair:
    """Level-0 pixels in one pixel of `mpp` micrometres."""
    wanted = pixel_sides(mpp)
    if not (own := described.pixel_size):
        raise ValueError(
            f"{described.path} does not say how large its pixels are; read it by level, "
            "or give their size as CuImage(path, mpp=...)"
        )
    warn_of_unlikely_pixel_size(described)
    return wanted[0] / own[0], wanted[1] / own[1]


def level_near(scale: Pair, tolerance: float, described: Description) -> int | None:
    """The level whose own pixels may stand for those of `scale`."""
    check_tolerance(tolerance)
    errors = [max(abs(it / side - 1) for side in scale) for it in described.downsamples]
    return errors.index(min(errors)) if tolerance and min(errors) <= tolerance + 1e-12 else None


def check_tolerance(tolerance: float) -> None:
    if not 0 <= tolerance < 1:
        raise ValueError(f"mpp_tolerance must be at least 0 and less than 1, not {tolerance}")


def filter_called(name: str) -> _native.Filter:
    if name not in ("bilinear", "nearest", "lanczos"):
        raise ValueError(f"resample must be 'bilinear', 'nearest' or 'lanczos', not {name!r}")
    found: _native.Filter = getattr(_native.Filter, name.upper())
    return found


def level_for(scale: Pair, described: Description) -> int:
    """The smallest level that has enough detail."""
    fine_enough = (
        n for n, it in enumerate(described.downsamples) if it <= min(scale) * _LEVEL_TOLERANCE
    )
    return max(fine_enough, default=0)
