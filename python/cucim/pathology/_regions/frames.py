"""The scale at which to look at a slide: as the user asks for it, and as it comes out."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from cucim._slides.reader import SlideReader
from cucim._slides.slide import positive_number
from cucim._slides.view import Pair, View, check_tolerance, filter_called, level_for, level_near

from .slides import scanned_origin


class Box(NamedTuple):
    """A rectangle of pixels, which ends before `bottom` and `right`."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    def grown(self, margin: int) -> "Box":
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def overlap(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Its index in an array of the box `outer`."""
        top, left = self.top - outer.top, self.left - outer.left
        return slice(top, top + self.shape[0]), slice(left, left + self.shape[1])


@dataclass(frozen=True)
class Frame:
    """One slide at one scale. It is plain data, and every pair is (x, y)."""

    extent: tuple[int, int]  # of level 0
    scale: Pair = (1.0, 1.0)  # level-0 pixels in one of the frame's
    level: int = 0  # that is read
    resample: str | None = None  # None where the level's own pixels are used
    pixel_size: Pair | None = None  # of level 0, in micrometres
    origin: tuple[int, int] = (0, 0)  # of the scanned area, from which QuPath counts

    @property
    def mpp(self) -> Pair | None:
        """The size of its own pixels."""
        size = self.pixel_size
        return size and (size[0] * self.scale[0], size[1] * self.scale[1])

    def pixel_side(self, slide_name: str) -> float:
        """In micrometres, of a square of the same area."""
        if not self.mpp:
            raise _no_pixel_size(slide_name, "")
        return math.sqrt(math.prod(self.mpp))

    def view(self, slide: SlideReader, gpu: int | None) -> View:
        view = slide.view({}, gpu, self.level)
        return view.scaled_to(self.scale, self.resample) if self.resample else view


@dataclass(frozen=True)
class Sampling:
    """Pixels of `mpp` micrometres; without `mpp`, those of level 0."""

    mpp: float | None = None
    slide_mpp: float | None = None  # for a slide that does not say
    mpp_tolerance: float = 0
    resample: str = "bilinear"

    def __post_init__(self) -> None:
        for name, value in {"mpp": self.mpp, "slide_mpp": self.slide_mpp}.items():
            if value is not None and not positive_number(value):
                raise ValueError(f"{name} must be a positive number, not {value}")
        check_tolerance(self.mpp_tolerance)
        filter_called(self.resample)

    def on(self, slide: SlideReader) -> Frame:
        described, given = slide.described, self.slide_mpp
        own = described.pixel_size or (None if given is None else (float(given),) * 2)
        scale = 1.0, 1.0
        if self.mpp is not None:
            if not own:
                raise _no_pixel_size(described.path, ", or leave out mpp to use level 0 as it is")
            scale = float(self.mpp / own[0]), float(self.mpp / own[1])
        level, resample = level_near(scale, self.mpp_tolerance, described), None
        if level is not None:
            scale = (described.downsamples[level],) * 2
        else:
            level, resample = level_for(scale, described), self.resample
        resample = None if scale == (1, 1) else resample
        return Frame(described.level_sizes[0], scale, level, resample, own, scanned_origin(slide))


def _no_pixel_size(slide_name: str, other_cure: str) -> ValueError:
    return ValueError(
        f"{slide_name} does not say how large its pixels are; give their size in "
        f"micrometres as slide_mpp (--slide-mpp){other_cure}"
    )
