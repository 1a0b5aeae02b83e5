"""What every format that is built on TIFF takes from its tags."""

import enum
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cucim._native import Directory, Level
from cucim._slides.description import Spacing
from cucim._slides.formats.scales import with_true_scales
from cucim._slides.kinds import Colour, Kind, names_markers
from cucim._slides.slide import Slide, pixel_spacings, positive_number
from cucim._slides.stores.opened_file import OpenedFile


class Tag(enum.IntEnum):
    SUBFILE_TYPE = 254
    WIDTH = 256
    HEIGHT = 257
    COMPRESSION = 259
    PHOTOMETRIC = 262
    DESCRIPTION = 270
    MODEL = 272
    ORIENTATION = 274
    SAMPLES_PER_PIXEL = 277
    X_RESOLUTION = 282
    Y_RESOLUTION = 283
    RESOLUTION_UNIT = 296
    SOFTWARE = 305
    PREDICTOR = 317
    COLOUR_MAP = 320
    TILE_WIDTH = 322
    SUB_DIRECTORIES = 330
    EXTRA_SAMPLES = 338
    XMP = 700
    IMAGE_DEPTH = 32997
    ICC_PROFILE = 34675


WHITE, BLACK = 255, 0
OWN_SOFTWARE = "anyCIM"

_RGB, _PALETTE, _YCBCR, _JPEG = 2, 3, 6, 7
_UNIT_NAMES: dict[int | None, str] = {2: "inch", 3: "centimeter"}
_MICRONS_IN_UNIT = {"inch": 25400.0, "centimeter": 10000.0}
# Programs that know no pixel size write 72 or 300 dots an inch. No microscope is that coarse.
_LEAST_PRINT_MICRONS = 50


def text(directory: Directory, tag: int) -> str:
    return directory.text(tag).decode(errors="replace")


def size_of(directory: Directory) -> tuple[int, int]:
    return directory.integer(Tag.WIDTH) or 0, directory.integer(Tag.HEIGHT) or 0


def describe_levels(pyramid: Sequence[Directory], fill: int, **interpretation: Any) -> list[Level]:
    return [page.describe(f"level {n}", fill, **interpretation) for n, page in enumerate(pyramid)]


def describe_channels(
    pyramids: Sequence[Sequence[Directory]], **interpretation: Any
) -> list[Level]:
    """The levels of an image that has one pyramid for each channel, or for each group of them."""
    channels = (describe_levels(pyramid, BLACK, **interpretation) for pyramid in pyramids)
    return [Level.join_channels(parts) for parts in zip(*channels, strict=False)]


class Layout(NamedTuple):
    """The core's `SlideLayout`, whose attributes are copied at each use."""

    format: str
    fill: int
    levels: list[Directory]
    planes: list[list[Directory]]  # for each level, every directory of its size
    associated_images: dict[str, Directory]


def find_layouts(file: OpenedFile) -> list[Layout]:
    found = file.tiff.find_layouts()
    return [Layout(*(getattr(it, name) for name in Layout._fields)) for it in found]


def side_images(layout: Layout) -> dict[str, Callable[[], Level]]:
    named = layout.associated_images.items()
    return {name: partial(page.describe, name, layout.fill) for name, page in named}


def pyramid_of_plane(file: OpenedFile, layout: Layout, number: int) -> list[Directory]:
    """The directories of one of a layout's planes, as far as the file has levels for it."""
    planes = layout.planes
    page = planes[0][number]
    if Tag.SUB_DIRECTORIES in page:
        below = {size_of(it): it for it in reversed(file.tiff.sub_directories(page))}
        found = [page, *(below.get(size_of(copies[0])) for copies in planes[1:])]
    else:
        # Where a level has fewer planes than level 0, only the first is known for what it is.
        found = [it[number] if len(it) >= len(planes[0]) or not number else None for it in planes]
    return [it for it in itertools.takewhile(lambda it: it is not None, found) if it is not None]


def stacked_depth(directory: Directory) -> int:
    """The number of planes that one directory holds."""
    return directory.integer(Tag.IMAGE_DEPTH) or 1


def plane_levels(file: OpenedFile, layout: Layout, z: int, **interpretation: Any) -> list[Level]:
    """The levels of a focal plane, in a directory of its own or stacked with others."""
    depth = stacked_depth(layout.levels[0])
    pyramid = pyramid_of_plane(file, layout, z // depth)
    if z % depth:
        pyramid = list(itertools.takewhile(lambda it: stacked_depth(it) == depth, pyramid))
    return describe_levels(pyramid, layout.fill, slice=z % depth, **interpretation)


def _stated_downsamples(pyramid: Sequence[Directory]) -> list[float | None]:
    base, *others = (positive_number(page.real(Tag.X_RESOLUTION)) for page in pyramid)
    return [None, *(base and it and base / it for it in others)]


def palette_of(page: Directory) -> list[Colour]:
    """Empty if there is none. TIFF has 16 bits for a value, of which some writers use only 8."""
    stored = page.integers(Tag.COLOUR_MAP) if page.integer(Tag.PHOTOMETRIC) == _PALETTE else []
    planes = np.array(stored[: len(stored) // 3 * 3], np.uint64).reshape(3, -1)
    planes >>= np.uint64(8 if planes.max(initial=0) > 255 else 0)
    return [*zip(*planes.astype(np.uint8).tolist(), strict=True)]


def is_one_colour(palette: Sequence[Colour]) -> bool:
    """Whether a palette only runs from dark to bright, or only the other way."""
    steps = np.diff(np.reshape(palette, (-1, 3)), axis=0)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_colour(page: Directory, level: Level) -> bool:
    """Whether the channels of `level` are the red, green, blue and perhaps alpha of one page."""
    count, samples = level.stored_channel_count, page.integer(Tag.SAMPLES_PER_PIXEL) or 1
    photometric = page.integer(Tag.PHOTOMETRIC)
    if photometric == _PALETTE:
        return count == 3 and level.plane_count == 1
    says_so = photometric in (None, _RGB, _YCBCR) or page.integer(Tag.COMPRESSION) == _JPEG
    # tifffile calls any four planes RGBA, unless it is told otherwise. Alpha comes in bytes.
    has_alpha = count == 4 and level.typestr == "|u1" and page.integer(Tag.EXTRA_SAMPLES) != 0
    return says_so and count == samples and (count == 3 or has_alpha)


def tiff_slide(
    file: OpenedFile,
    pyramid: Sequence[Directory],
    *,
    stated: Sequence[float | None] | None = None,
    spacings: dict[str, Spacing] | None = None,
    sections: dict[str, dict[str, Any]] | None = None,
    raw_metadata: str | None = None,
    **fields: Any,
) -> Slide:
    """A slide with what the tags of its levels say, and what the format knows better."""
    base = pyramid[0]
    unit = _UNIT_NAMES.get(base.integer(Tag.RESOLUTION_UNIT), "")
    x, y = (positive_number(base.real(tag)) for tag in (Tag.X_RESOLUTION, Tag.Y_RESOLUTION))
    tagged = pixel_spacings(1 / x, 1 / y, scale=_MICRONS_IN_UNIT[unit]) if unit and x and y else {}
    is_measured = (
        "X" in (spacings or {})
        or text(base, Tag.SOFTWARE) == OWN_SOFTWARE
        or all(it.step < _LEAST_PRINT_MICRONS for it in tagged.values())
    )
    if _is_colour(base, fields["levels"][0]) and not names_markers(fields.get("channel_names", ())):
        fields["kind"] = Kind.RGB
    section = {
        "model": text(base, Tag.MODEL),
        "software": text(base, Tag.SOFTWARE),
        "resolution_unit": unit,
        "x_resolution": x or 1.0,
        "y_resolution": y or 1.0,
    }
    slide = Slide(
        spacings={**tagged, **(spacings or {})},
        is_spacing_measured=is_measured,
        directories=file.directories,
        orientation=base.integer(Tag.ORIENTATION) or 1,
        icc_profile=partial(_icc_profile, base),
        raw_metadata=text(base, Tag.DESCRIPTION) if raw_metadata is None else raw_metadata,
        sections={"tiff": section, **(sections or {})},
        **fields,
    )
    return with_true_scales(slide, stated or _stated_downsamples(pyramid), file.name)


def _icc_profile(directory: Directory) -> bytes | None:
    return directory.content(Tag.ICC_PROFILE) or None
