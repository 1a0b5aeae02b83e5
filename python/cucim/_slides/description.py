"""What an image says about itself. It is plain data, and outlives the file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cucim._slides.kinds import Colour, Kind, infer_kind

Size = tuple[int, int]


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
    channel_colours: tuple[tuple[str, Colour | None], ...] = ()  # of each stored one, with its name
    series: tuple[str, ...] = ()
    is_pixel_size_given: bool = False  # by the user, in place of the file's
    kind: Kind = Kind.NUMBERS
    is_kind_certain: bool = True
    orientation: int = 1  # TIFF's, which is not applied
    # A region keeps its slide's for the writers. It may take megabytes, so it is not pickled.
    region_profile: bytes | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "region_profile": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "kind" not in state:  # release 0.1 had none
            vars(self)["kind"] = infer_kind(self.channel_names, (), self.typestr).kind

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
    def is_grey_as_rgba(self) -> bool:
        return len(self.channel_names) > len(self.stored_channel_names)

    @property
    def may_be_bright_field(self) -> bool:
        """Whether it is colour, or else grey or three bytes of which the file says nothing."""
        count = len(self.stored_channel_names)
        is_like_a_picture = count == 1 or (count == 3 and self.typestr == "|u1")
        return self.kind is Kind.RGB or (self.kind is Kind.NUMBERS and is_like_a_picture)

    def spacing(self, axis: str) -> Spacing:
        if axis not in self.dims:
            return Spacing()
        return _FIXED_SPACINGS.get(axis) or self.spacings.get(axis, Spacing())

    def of_region(
        self,
        dims: str,
        shape: tuple[int, ...],
        scale: tuple[float, float],
        channels: tuple[int, ...] | None = None,
        profile: bytes | None = None,
    ) -> "Description":
        """The description of pixels that were read from this image, each as large as `scale`."""
        size = (shape[-2], shape[-3])
        scaled = {
            axis: Spacing(spacing.step * factor, spacing.unit)
            for axis, factor in zip("XY", scale, strict=True)
            if (spacing := self.spacings.get(axis))
        }
        return replace(
            self._of_channels(channels),
            dims=dims,
            shape=shape,
            spacings={**self.spacings, **scaled},
            magnification=self.magnification and self.magnification / scale[0],
            level_sizes=(size,),
            tile_sizes=(size,),
            stated_downsamples=(),
            series=(),
            associated_images=frozenset(),
            raw_metadata="",
            sections={},
            region_profile=profile,
        )

    def _of_channels(self, chosen: tuple[int, ...] | None) -> "Description":
        if chosen is None and self.is_grey_as_rgba:
            return replace(
                self,
                stored_channel_names=self.channel_names,
                kind=Kind.LABELS if self.kind is Kind.LABELS else Kind.RGB,
                channel_aliases=(),
                channel_colours=(),
            )
        if chosen is None:
            return self

        def picked(values: tuple[Any, ...]) -> tuple[Any, ...]:
            is_whole = len(values) == len(self.stored_channel_names)
            return tuple(values[n] for n in chosen) if is_whole else ()

        is_parted = self.kind is Kind.RGB and chosen not in ((0, 1, 2), (0, 1, 2, 3))
        return replace(
            self,
            kind=Kind.CHANNELS if is_parted else self.kind,
            channel_names=picked(self.stored_channel_names),
            stored_channel_names=picked(self.stored_channel_names),
            channel_aliases=picked(self.channel_aliases),
            channel_colours=picked(self.channel_colours),
        )
