"""What a format gives for a file."""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cucim._native import Directory, Level, Preloaded
from cucim._slides.description import Description, Placement, Spacing
from cucim._slides.kinds import Colour, Inference, Kind, default_channel_names, infer_kind

MOST_CHANNELS = 4096


@dataclass(frozen=True)
class Stack:
    """Focal planes and time points."""

    depth: int
    duration: int
    levels_at: Callable[[int, int], Sequence[Level]]  # given Z and T; small levels may be missing
    usual_z: int = 0
    is_volume: bool = False  # then a read takes the whole of an axis that it does not name

    def lengths(self) -> dict[str, int]:
        """The axes that the image has, outermost first."""
        both = {"T": self.duration, "Z": self.depth}
        return {axis: n for axis, n in both.items() if n > 1 or (axis == "Z" and self.is_volume)}


class Frame(NamedTuple):
    """Where level 0 lies among the other images of its store, along x and y."""

    step: tuple[float, float] = (1.0, 1.0)
    origin: tuple[float, float] = (0.0, 0.0)  # in level 0's own pixels


@dataclass(frozen=True)
class Slide:
    """An open file. It is closed when the last of its levels is dropped."""

    format: str
    levels: Sequence[Level]
    stack: Stack | None = None
    # Described only when asked for, so that a damaged label does not keep a slide from opening.
    associated_images: Mapping[str, Callable[[], Level]] = field(default_factory=dict)
    kind: Kind | None = None  # None leaves it to the channels' names and colours
    is_kind_certain: bool = True
    channel_names: Sequence[str | None] = ()  # of the stored channels
    channel_aliases: Sequence[str | None] = ()  # other names by which they can be chosen
    channel_colours: Sequence[Colour | None] = ()  # in which to show them
    downsamples: Sequence[float | None] = ()  # None where the ratio of the sizes is right
    spacings: Mapping[str, Spacing] = field(default_factory=dict)
    is_spacing_measured: bool = True  # and not merely a resolution for screens or printers
    magnification: float | None = None
    placement: Placement = field(default_factory=Placement)
    icc_profile: Callable[[], bytes | None] = lambda: None
    side_profile: Callable[[str], bytes | None] = lambda name: None  # of an associated image
    raw_metadata: str = ""
    # The vendor's fields in full, by OpenSlide's keys, where `sections` has fewer or other forms.
    all_fields: Callable[[], Mapping[str, str]] = dict
    sections: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    is_known_to_openslide: bool = False  # which alone can tell what in it is partly transparent
    directories: Sequence[Directory] = ()  # of its TIFF file
    orientation: int = 1  # TIFF's, which is not applied
    frame: Frame = field(default_factory=Frame)
    indexed: "Callable[[], Slide] | None" = None  # for a palette's colours, the numbers behind them
    palette: Sequence[Colour] = ()  # of those numbers
    label_notes: Mapping[str, Any] = field(default_factory=dict)  # as OME-Zarr's `image-label`
    label_images: "Mapping[str, Callable[[], Slide]]" = field(default_factory=dict)
    other_series: Sequence[str] = ()  # that were passed over, because none was chosen
    preloaded: dict[tuple[Level, int], Preloaded] = field(default_factory=dict)  # by GPU too

    def of_kind(self, kind: Kind, name: str) -> "Slide":
        """The same slide, as the user knows it to be."""
        slide = self.indexed() if self.indexed and kind is not Kind.RGB else self
        if kind is Kind.CHANNELS and slide.levels[0].stored_channel_count == 1:
            slide = slide.with_planes_as_channels()
        kind.check_fits(slide.levels[0].stored_channel_count, name)
        return replace(slide, kind=kind, is_kind_certain=True, indexed=None)

    def with_planes_as_channels(self) -> "Slide":
        """For markers that were stored as pages or time points. A name says which plane it has."""
        stack, names = self.stack, self.describe("").stored_channel_names
        if not stack or stack.depth * stack.duration == 1:
            return self
        if (count := stack.depth * stack.duration * len(names)) > MOST_CHANNELS:
            raise ValueError(f"its planes make {count} channels; the limit is {MOST_CHANNELS}")
        planes = list(itertools.product(range(stack.duration), range(stack.depth)))
        pyramids = zip(*(stack.levels_at(z, t) for t, z in planes), strict=False)
        levels = [Level.join_channels(it) for it in pyramids]
        places = [f"T{t}" * (stack.duration > 1) + f"Z{z}" * (stack.depth > 1) for t, z in planes]
        return replace(
            self,
            levels=levels,
            stack=None,
            downsamples=self.downsamples[: len(levels)],
            kind=Kind.CHANNELS,
            channel_names=[
                it if names == ("C0",) else f"{name}_{it}" for it in places for name in names
            ],
            channel_aliases=(),
            channel_colours=(),
            preloaded={},
        )

    def describe(self, path: str, series: tuple[str, ...] = ()) -> Description:
        base = self.levels[0]
        outer, count = self.stack.lengths() if self.stack else {}, base.stored_channel_count
        names = self.channel_names if len(self.channel_names) == count else [None] * count
        colours = self.channel_colours if len(self.channel_colours) == count else ()
        kind, is_certain = (
            Inference(self.kind, self.is_kind_certain)
            if self.kind
            else infer_kind(names, colours, base.typestr)
        )
        stored = tuple(
            a or b for a, b in zip(names, default_channel_names(count, kind), strict=True)
        )
        return Description(
            path=path,
            format=self.format,
            dims="".join(outer) + "YXC",
            shape=(*outer.values(), *base.size[::-1], base.channel_count),
            typestr=base.typestr,
            kind=kind,
            is_kind_certain=is_certain,
            orientation=self.orientation,
            channel_names=stored if base.channel_count == count else tuple("RGBA"),
            stored_channel_names=stored,
            channel_aliases=tuple(self.channel_aliases),
            channel_colours=tuple(zip(stored, colours, strict=False)),
            stated_downsamples=tuple(self.downsamples),
            spacings=self.spacings,
            is_spacing_measured=self.is_spacing_measured,
            magnification=self.magnification,
            placement=self.placement,
            level_sizes=tuple(level.size for level in self.levels),
            tile_sizes=tuple(level.tile_size for level in self.levels),
            associated_images=frozenset(self.associated_images),
            raw_metadata=self.raw_metadata,
            sections=self.sections,
            series=series,
        )


@dataclass(frozen=True)
class Scenes:
    """What a format gives for a file that may hold several images, which users know as series."""

    names: Sequence[str]
    open: Callable[[int], Slide]
    # The one that opens unless another is chosen; or a function that gives several as one slide.
    usual: int | Callable[[], Slide] = 0


def positive_number(text: object) -> float | None:
    """`text` as a finite number above zero, with a decimal point or comma; otherwise None."""
    try:
        number = float(str(text).replace(",", "."))
    except ValueError:
        return None
    return number if 0 < number < math.inf else None


def colour_of(text: object) -> Colour | None:
    """From "FF8000" or "255,128,0"."""
    if found := re.fullmatch(r"#?([0-9a-fA-F]{6})", str(text).strip()):
        red, green, blue = bytes.fromhex(found[1])
    elif found := re.fullmatch(r"([0-9]{1,3}), *([0-9]{1,3}), *([0-9]{1,3})", str(text).strip()):
        red, green, blue = map(int, found.groups())
    else:
        return None
    return red, green, blue


def pixel_sides(mpp: Any) -> tuple[float, float]:
    """A pixel size that the user gave."""
    sides = [positive_number(side) for side in np.ravel(mpp)]
    if len(sides) not in (1, 2) or not sides[0] or not sides[-1]:
        raise ValueError(f"mpp must be a positive number, or one for x and one for y, not {mpp}")
    return sides[0], sides[-1]


def pixel_spacings(
    x: object, y: object, unit: str = "micrometer", scale: float = 1
) -> dict[str, Spacing]:
    """The spacings of a pixel of `x` by `y`, times `scale`; none unless both are known."""
    width, height = positive_number(x), positive_number(y)
    if not (width and height):
        return {}
    return {"X": Spacing(width * scale, unit), "Y": Spacing(height * scale, unit)}
