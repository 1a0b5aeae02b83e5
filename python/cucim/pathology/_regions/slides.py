"""How patches are taken from a slide."""

import operator
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._gpu.arrays import to_host
from cucim._slides.slide import positive_number
from cucim._slides.view import check_tolerance, filter_called, level_for, level_near
from cucim._warnings import warn
from cucim.clara._image import CuImage, description_of, reader_of

SlideLike = CuImage | str | os.PathLike[str]
Locations = NDArray[np.int64]

_LARGEST_PATCH = 16384


def as_slide(slide: SlideLike) -> CuImage:
    return slide if isinstance(slide, CuImage) else CuImage(slide)


class PixelKind(NamedTuple):
    """What the patches of a slide hold."""

    dtype: np.dtype[Any]
    channels: int

    @classmethod
    def of(cls, slide: CuImage) -> "PixelKind":
        """An alpha channel beside 8-bit RGB is left out."""
        dtype, names = np.dtype(slide.typestr), slide.channel_names
        has_alpha = dtype == np.uint8 and len(names) == 4 and names[3].lower() in ("a", "alpha")
        return cls(dtype, len(names) - has_alpha)

    def __str__(self) -> str:
        return f"{self.channels} channels of {self.dtype}"


RGB = PixelKind(np.dtype(np.uint8), 3)


def as_rgb_slide(slide: SlideLike) -> CuImage:
    slide = as_slide(slide)
    if slide.typestr != "|u1" or slide.shape[-1] not in (3, 4):
        raise ValueError(
            f"{slide.path} has {slide.shape[-1]} channels of {np.dtype(slide.typestr)}, "
            "and finding tissue or stains needs 8-bit RGB; give a mask of your own, or none"
        )
    if not description_of(slide).has_colour_names:
        warn(
            f"{slide.path} has the channels {', '.join(slide.channel_names)}, so it seems to be "
            "fluorescence, but they are taken as the red, green and blue of a bright-field slide"
        )
    return slide


def scanned_origin(slide: CuImage) -> tuple[int, int]:
    """The level-0 corner of the area that was scanned, where the format has one."""
    properties = slide.metadata.get("openslide", {})
    return int(properties.get("bounds-x", 0)), int(properties.get("bounds-y", 0))


def thumbnail_sides(slide: CuImage, size: int) -> NDArray[np.int64]:
    """The width and height of ``slide.thumbnail(size)``."""
    extent = np.array(slide.size("XY"))
    return np.rint(extent / max(1, extent.max() / size)).clip(1).astype(np.int64)


def on_host(values: Any) -> NDArray[Any]:
    """From NumPy, CuPy, PyTorch or a list."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values  # NumPy has no bfloat16
    return np.asarray(to_host(values))


@dataclass(frozen=True)
class Sampling:
    """Squares of `size` pixels of `mpp` micrometres; without `mpp`, of level-0 pixels."""

    size: int
    mpp: float | None = None
    slide_mpp: float | None = None  # for a slide that does not say
    mpp_tolerance: float = 0
    resample: str = "bilinear"

    def __post_init__(self) -> None:
        if not 0 < operator.index(self.size) <= _LARGEST_PATCH:
            raise ValueError(f"size must be from 1 to {_LARGEST_PATCH}, not {self.size}")
        for name, value in {"mpp": self.mpp, "slide_mpp": self.slide_mpp}.items():
            if value is not None and not positive_number(value):
                raise ValueError(f"{name} must be a positive number, not {value}")
        check_tolerance(self.mpp_tolerance)
        filter_called(self.resample)

    def scale(self, slide: CuImage) -> tuple[float, float]:
        """Level-0 pixels in one pixel of a patch, along x and y."""
        if (level := self._level_as_it_is(slide)) is None:
            return self._wanted_scale(slide)
        return (description_of(slide).downsamples[level],) * 2

    def _level_as_it_is(self, slide: CuImage) -> int | None:
        return level_near(self._wanted_scale(slide), self.mpp_tolerance, description_of(slide))

    def _wanted_scale(self, slide: CuImage) -> tuple[float, float]:
        if self.mpp is None:
            return 1.0, 1.0
        if own := description_of(slide).pixel_size:
            return self.mpp / own[0], self.mpp / own[1]
        if self.slide_mpp is None:
            raise ValueError(
                f"{slide.path} does not say how large its pixels are; give their size in "
                "micrometres as slide_mpp (--slide-mpp), or leave out mpp to use level 0 as it is"
            )
        return (self.mpp / self.slide_mpp,) * 2

    def footprint(self, slide: CuImage) -> NDArray[np.float64]:
        """A patch's width and height in level-0 pixels."""
        return self.size * np.array(self.scale(slide))

    def level(self, slide: CuImage) -> int:
        return level_for(self.scale(slide), description_of(slide))

    def reader(
        self, slide: CuImage, locations: Locations, gpu: int | None, batch_size: int, threads: int
    ) -> _native.Reader:
        if (level := self._level_as_it_is(slide)) is None:
            view = reader_of(slide).view_at_scale(self.scale(slide), gpu, self.resample)
        else:
            view = reader_of(slide).view({}, gpu, level)
        return view.reader(locations, (self.size, self.size), batch_size, threads)
