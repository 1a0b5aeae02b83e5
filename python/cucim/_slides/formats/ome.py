"""OME-TIFF. Its XML says which directory, of which file, holds each channel, Z and T."""

import bisect
import functools
import math
import re
from dataclasses import replace
from typing import NamedTuple
from xml.etree.ElementTree import Element

from cucim import _native
from cucim._native import Directory, Level
from cucim._slides.description import Spacing
from cucim._slides.formats.own_note import note_in, with_note
from cucim._slides.formats.safe_xml import parse_xml
from cucim._slides.formats.tiff_tags import (
    Layout,
    Tag,
    describe_channels,
    find_layouts,
    is_one_colour,
    palette_of,
    size_of,
    text,
    tiff_slide,
)
from cucim._slides.kinds import Colour, Kind
from cucim._slides.slide import MOST_CHANNELS, Scenes, Slide, Stack, colour_of, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_MICRONS_IN_UNIT = {"m": 1e6, "cm": 1e4, "mm": 1e3, "nm": 1e-3, "pm": 1e-6, "Å": 1e-4, "in": 25400}
_MICRONS_IN_UNIT |= dict.fromkeys(["µm", "μm", "um", "\ufffdm"], 1)
_SECONDS_IN_UNIT = {"ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
_SIDE_IMAGES = {"label": "label", "macro": "macro", "overview": "macro", "thumbnail": "thumbnail"}
_SIDE_IMAGE_NAME = re.compile(rf"({'|'.join(_SIDE_IMAGES)})(?:[ _]image)?\W*$", re.IGNORECASE)
_MOST_COMPANION_BYTES = 65 << 20


def side_image_name(image_name: str) -> str | None:
    """For an image whose name says that it is no scene, such as "slide.svs [macro image]"."""
    found = _SIDE_IMAGE_NAME.search(image_name)
    return _SIDE_IMAGES[found[1].lower()] if found else None


def channels_of(image: Element) -> list[tuple[str | None, Colour | None]]:
    """The name and the colour of each."""
    return [(it.get("Name"), _colour(it)) for it in image.iterfind("Pixels/Channel")]


def _colour(channel: Element) -> Colour | None:
    """OME has red, green, blue and alpha in a signed integer, and white unless it is given."""
    stored = channel.get("Color", "-1").strip()
    is_given = stored != "-1" and re.fullmatch(r"-?[0-9]{1,10}", stored)
    return colour_of(f"{int(stored) % 2**32 >> 8:06x}") if is_given else None


class _Run(NamedTuple):
    """Planes that lie in consecutive directories."""

    first_plane: int
    plane_count: int
    first_directory: int
    file_name: str  # empty for the file that was opened


class _Files:
    """The files of one OME data set."""

    def __init__(self, main: OpenedFile) -> None:
        self.main, self._opened = main, {"": main}
        self._claimed: set[int] = (
            set()
        )  # the offsets of the main file's directories that are planes

    def named(self, name: str) -> OpenedFile:
        if name not in self._opened:
            self._opened[name] = self.main.sibling(name)
        return self._opened[name]

    def note(self, images: "list[_Image]") -> None:
        pages, names = self.main.directories, set()
        is_claimed = bytearray(len(pages))
        for image in images:
            for run in image.runs:
                names.add(run.file_name)
                end = min(run.first_directory + min(run.plane_count, image.plane_count), len(pages))
                if not run.file_name and run.first_directory < end:
                    is_claimed[run.first_directory : end] = b"\1" * (end - run.first_directory)
        self._claimed = {page.offset for page, it in zip(pages, is_claimed, strict=True) if it}
        for name in sorted(names - {""}):
            self.main.may_read_sibling(name)

    @functools.cached_property
    def _layouts(self) -> dict[int, Layout]:
        return {layout.levels[0].offset: layout for layout in find_layouts(self.main)}

    def levels_in_main_chain(self, page: Directory) -> list[Directory]:
        """Some writers put them there. A plane of any image is not one of them."""
        layout = self._layouts.get(page.offset)
        found = layout.levels[1:] if layout else []
        return [page, *(it for it in found if it.offset not in self._claimed)]


class _Image:
    """One Image element. A plane is the channels that are stored together, at one Z and T."""

    def __init__(
        self, element: Element, file: OpenedFile, own_uuid: str | None, files: "_Files"
    ) -> None:
        self.element, self._files, self.name = element, files, element.get("Name", "")
        pixels = element.find("Pixels")
        if pixels is None or sorted(pixels.get("DimensionOrder", "")) != sorted("XYZCT"):
            raise ValueError(f"{file.name}: an OME image has no Pixels with a DimensionOrder")
        self.pixels, self.channels = pixels, pixels.findall("Channel")
        self.lengths = {axis: max(1, self._count(pixels, f"Size{axis}", 1)) for axis in "XYZCT"}
        together = self._count(self.channels[0], "SamplesPerPixel", 1) if self.channels else 1
        self.lengths["C"] = max(1, self.lengths["C"] // max(1, together))
        order = pixels.attrib["DimensionOrder"].replace("X", "").replace("Y", "")
        self._strides = {
            it: math.prod(map(self.lengths.__getitem__, order[:n])) for n, it in enumerate(order)
        }
        self.runs = sorted(
            self._run(it, own_uuid) for it in pixels.findall("TiffData") or [Element("")]
        )

    def _count(self, element: Element, name: str, unless_given: int) -> int:
        value = element.get(name, str(unless_given)).strip()
        if not (value.isdecimal() and len(value) < 11):
            raise ValueError(f"{self._files.main.name}: OME {name} is {value[:40]!r}, and no count")
        return int(value)

    def _run(self, data: Element, own_uuid: str | None) -> _Run:
        first = sum(self._count(data, f"First{axis}", 0) * n for axis, n in self._strides.items())
        count = self._count(data, "PlaneCount", 1 if "IFD" in data.attrib else 2**31)
        uuid = data.find("UUID")
        # A file that was renamed still has its UUID.
        name = "" if uuid is None or uuid.text == own_uuid else uuid.get("FileName", "")
        return _Run(first, count, self._count(data, "IFD", 0), name)

    def pyramid(self, c: int, z: int, t: int) -> list[Directory]:
        plane = c * self._strides["C"] + z * self._strides["Z"] + t * self._strides["T"]
        run = self.runs[max(0, bisect.bisect(self.runs, plane, key=lambda it: it.first_plane) - 1)]
        file, offset = self._files.named(run.file_name), plane - run.first_plane
        if not (
            0 <= offset < run.plane_count and run.first_directory + offset < len(file.directories)
        ):
            raise ValueError(f"{file.name}: the plane at C={c}, Z={z}, T={t} is missing")
        page = file.directories[run.first_directory + offset]
        if Tag.SUB_DIRECTORIES in page or self.plane_count > 1 or run.file_name:
            below = {size_of(it): it for it in file.tiff.sub_directories(page)}
            return [
                page,
                *(below[size] for size in sorted(below, reverse=True) if size < size_of(page)),
            ]
        return self._files.levels_in_main_chain(page)

    @property
    def plane_count(self) -> int:
        return math.prod(self.lengths[axis] for axis in "CZT")

    def levels_at(self, z: int, t: int) -> list[Level]:
        first = self.pyramid(0, z, t)
        # Older writers leave SamplesPerPixel out of the XML of an RGB image.
        is_whole = not self.channels and (first[0].integer(Tag.SAMPLES_PER_PIXEL) or 1) > 1
        count = 1 if is_whole else self.lengths["C"]
        if count > MOST_CHANNELS:
            raise ValueError(
                f"{self._files.main.name}: {count} channels; the limit is {MOST_CHANNELS}"
            )
        pyramids = [first, *(self.pyramid(c, z, t) for c in range(1, count))]
        # The XML says what the channels are, so a palette is only the colour to show one in.
        return describe_channels(pyramids, ignores_palette=True, has_rgb_under_33003=True)

    def first_level(self) -> Level:
        return self.levels_at(0, 0)[0]


def spacings_of(image: Element) -> dict[str, Spacing]:
    found, pixels = {}, next(image.iter("Pixels"), Element(""))
    for axis in "XYZ":
        size = positive_number(pixels.get(f"PhysicalSize{axis}"))
        microns = _MICRONS_IN_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        if size and microns:
            found[axis] = Spacing(size * microns, "micrometer")
    step, unit = positive_number(pixels.get("TimeIncrement")), pixels.get("TimeIncrementUnit", "s")
    if step and unit in _SECONDS_IN_UNIT:
        found["T"] = Spacing(step * _SECONDS_IN_UNIT[unit], "second")
    return found if {"X", "Y"} <= found.keys() else {}


def _metadata(file: OpenedFile) -> tuple[Element, str | None]:
    """The XML that describes the images, which may be in another file, and this file's UUID."""
    root = parse_xml(text(file.directories[0], Tag.DESCRIPTION), file.name)
    pointer = root.find("BinaryOnly")
    if pointer is None:
        return root, root.get("UUID")
    companion = file.sibling(pointer.get("MetadataFile", ""))
    if not _native.TiffFile.recognises(companion.source):
        described = companion.source.read(0, _MOST_COMPANION_BYTES).decode(errors="replace")
    else:
        described = text(companion.directories[0], Tag.DESCRIPTION)
    return parse_xml(described, companion.name), root.get("UUID")


def magnification_of(root: Element, image: Element) -> float | None:
    objectives = root.findall("Instrument/Objective")
    settings = image.find("ObjectiveSettings")
    used = [it for it in objectives if settings is None or it.get("ID") == settings.get("ID")]
    return positive_number(used[0].get("NominalMagnification")) if len(used) == 1 else None


def _open_image(file: OpenedFile, root: Element, image: _Image, others: list[_Image]) -> Slide:
    side_images = {
        name: other.first_level
        for other in others
        for word, name in _SIDE_IMAGES.items()
        if other is not image and word in other.name.lower()
    }
    stack = Stack(image.lengths["Z"], image.lengths["T"], functools.lru_cache(64)(image.levels_at))
    pyramid, channels = image.pyramid(0, 0, 0), channels_of(image.element)
    slide = tiff_slide(
        file,
        pyramid,
        format="ome-tiff",
        levels=stack.levels_at(0, 0),
        stack=stack if stack.lengths() else None,
        associated_images=side_images,
        channel_names=[name for name, _ in channels],
        channel_colours=[colour for _, colour in channels],
        spacings=spacings_of(image.element),
        magnification=magnification_of(root, image.element),
        sections={"ome": {**image.element.attrib, **image.pixels.attrib}},
    )
    # A palette of many hues shows classes, as QuPath saves them.
    if len(channels) < 2 and not is_one_colour(palette := palette_of(pyramid[0])):
        slide = replace(slide, kind=Kind.LABELS, palette=palette)
    slide = with_note(slide, note_in(image.element.findtext("Description") or ""))
    return replace(slide, raw_metadata=text(file.directories[0], Tag.DESCRIPTION))


def open_slide(file: OpenedFile) -> Scenes:
    (root, own_uuid), files = _metadata(file), _Files(file)
    images = [_Image(element, file, own_uuid, files) for element in root.iterfind("Image")]
    if not images:
        raise ValueError(f"{file.name}: the OME XML lists no image")
    files.note(images)
    largest = max(images, key=lambda image: image.lengths["X"] * image.lengths["Y"])
    scenes = [it for it in images if it is largest or not side_image_name(it.name)]
    return Scenes(
        [image.name for image in scenes],
        lambda number: _open_image(file, root, scenes[number], images),
        scenes.index(largest),
    )
