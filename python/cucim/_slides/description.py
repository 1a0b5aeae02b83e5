"""What an image says about itself. It is plain data, and outlives the file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

Size = tuple[int, int]
Colour = tuple[int, int, int]


class Spacing(NamedTuple):
    """The distance between samples along one axis. An empty unit means that it is not known."""

    step: float = 1.0
    unit: str = ""


class Placement(NamedTuple):
    """Where the image lies in the patient's coordinates."""

    system: str = "LPS"
    origin: Sequence[float] = (0.0, 0.0, 0.0)
    direction: Sequence[Sequence[float]] = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


_MICRONS_IN_UNIT = {"micrometer": 1.0, "millimeter": 1000.0}
_COLOUR_NAME = re.compile(r"[rgba]|red|green|blue|alpha|(c|ch|channel)?[\d :_]*", re.IGNORECASE)
_FIXED_SPACINGS = {"N": Spacing(1.0, "batch"), "C": Spacing(1.0, "color")}


@dataclass(frozen=True)
class Description:
    path: str = ""
    format: str = ""
    dims: str = ""
    shape: tuple[int, ...] = ()
    typestr: str = "|u1"
    channel_names: tuple[str, ...] = ()
    stored_channel_names: tuple[str, ...] = ()
    spacings: Mapping[str, Spacing] = field(default_factory=dict)
    is_spacing_measured: bool = True
    magnification: float | None = None
    level_sizes: tuple[Size, ...] = ()
    tile_sizes: tuple[Size, ...] = ()
    associated_images: frozenset[str] = frozenset()
    raw_metadata: str = ""
    sections: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    placement: Placement = field(default_factory=Placement)
    # Each has a plain default, since pickles of earlier releases lack it.
    stated_downsamples: tuple[float | None, ...] = ()  # where the sizes of levels would mislead
    channel_aliases: tuple[str | None, ...] = ()
    channel_colours: tuple[tuple[str, Colour | None], ...] = ()  # with each one's name
    series: tuple[str, ...] = ()
    is_pixel_size_given: bool = False  # by the user, in place of the file's

    @cached_property
    def downsamples(self) -> tuple[float, ...]:
        """Unless stated, the mean of a level's two ratios, in single precision as in cuCIM."""
        sizes = np.array(self.level_sizes, np.float32).reshape(-1, 2)
        ratios = (sizes[:1] / sizes).mean(axis=1).tolist()
        return tuple(self.stated_downsample(n) or ratio for n, ratio in enumerate(ratios))

    def stated_downsample(self, level: int) -> float | None:
        return self.stated_downsamples[level] if self.stated_downsamples else None

    def extent_of(self, level: int) -> tuple[float, float]:
        """How much of a level shows the image, and is no padding."""
        (width, height), factor = self.level_sizes[level], self.stated_downsample(level)
        if not factor:
            return width, height
        return min(width, self.level_sizes[0][0] / factor), min(
            height, self.level_sizes[0][1] / factor
        )

    def with_pixel_size(self, sides: tuple[float, float]) -> "Description":
        given = {axis: Spacing(side, "micrometer") for axis, side in zip("XY", sides, strict=True)}
        return replace(
            self,
            spacings={**self.spacings, **given},
            is_spacing_measured=True,
            is_pixel_size_given=True,
        )

    @property
    def pixel_size(self) -> tuple[float, float] | None:
        """Along x and y, in micrometres."""
        if not (self.is_spacing_measured and {"X", "Y"} <= self.spacings.keys()):
            return None
        x, y = (
            it.step * _MICRONS_IN_UNIT[it.unit] for it in (self.spacings["X"], self.spacings["Y"])
        )
        return x, y

    @property
    def has_colour_names(self) -> bool:
        """Whether the channels may be red, green, blue and alpha, and are not named as markers."""
        return all(_COLOUR_NAME.fullmatch(name) for name in self.channel_names)

    def spacing(self, axis: str) -> Spacing:
        if axis not in self.dims:
            return Spacing()
        return _FIXED_SPACINGS.get(axis) or self.spacings.get(axis, Spacing())

    def of_region(
        self,
        dims: str,
        shape: tuple[int, ...],
        scale: tuple[float, float],
        channel_names: tuple[str, ...],
    ) -> "Description":
        """The description of pixels that were read from this image, each as large as `scale`."""
        size = (shape[-2], shape[-3])
        scaled = {
            axis: Spacing(spacing.step * factor, spacing.unit)
            for axis, factor in zip("XY", scale, strict=True)
            if (spacing := self.spacings.get(axis))
        }
        return replace(
            self,
            dims=dims,
            shape=shape,
            spacings={**self.spacings, **scaled},
            channel_names=channel_names,
            stored_channel_names=channel_names,
            magnification=self.magnification and self.magnification / scale[0],
            level_sizes=(size,),
            tile_sizes=(size,),
            stated_downsamples=(),
            channel_aliases=self.channel_aliases
            if channel_names == self.stored_channel_names
            else (),
            series=(),
            associated_images=frozenset(),
            raw_metadata="",
            sections={},
        )


def default_channel_names(count: int) -> tuple[str, ...]:
    """Names for channels that the file leaves unnamed."""
    return tuple("RGBA"[:count]) if count in (3, 4) else tuple(f"C{i}" for i in range(count))
