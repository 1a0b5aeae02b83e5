"""OME-TIFF. Its XML says which directory, of which file, holds each channel, Z and T."""

import bisect
import functools
import math
from typing import NamedTuple
from xml.etree.ElementTree import Element

from cucim._native import Directory, Level
from cucim._slides.description import Spacing
from cucim._slides.formats.safe_xml import parse_xml
from cucim._slides.formats.tiff_tags import Tag, describe_channels, size_of, text, tiff_slide
from cucim._slides.slide import Slide, Stack, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_MICRONS_IN_UNIT = {"m": 1e6, "cm": 1e4, "mm": 1e3, "nm": 1e-3, "pm": 1e-6, "Å": 1e-4, "in": 25400}
_MICRONS_IN_UNIT |= dict.fromkeys(["µm", "μm", "um", "\ufffdm"], 1)
_SIDE_IMAGES = {"label": "label", "macro": "macro", "overview": "macro", "thumbnail": "thumbnail"}
_MOST_CHANNELS = 4096
_MOST_COMPANION_BYTES = 65 << 20


def recognises(file: OpenedFile) -> bool:
    return file.directories[0].text(Tag.DESCRIPTION).rstrip().endswith(b"OME>")


class _Run(NamedTuple):
    """Planes that lie in consecutive directories."""

    first_plane: int
    plane_count: int
    first_directory: int
    file_name: str  # empty for the file that was opened


class _Image:
    """One Image element. A plane is the channels that are stored together, at one Z and T."""

    def __init__(self, element: Element, file: OpenedFile, own_uuid: str | None) -> None:
        self.element, self._files = element, {"": file}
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
        self._runs = sorted(
            self._run(it, own_uuid) for it in pixels.findall("TiffData") or [Element("")]
        )

    def _count(self, element: Element, name: str, unless_given: int) -> int:
        value = element.get(name, str(unless_given)).strip()
        if not (value.isdecimal() and len(value) < 11):
            raise ValueError(f"{self._files[''].name}: OME {name} is {value[:40]!r}, and no count")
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
        run = self._runs[
            max(0, bisect.bisect(self._runs, plane, key=lambda it: it.first_plane) - 1)
        ]
        if run.file_name not in self._files:
            self._files[run.file_name] = self._files[""].sibling(run.file_name)
        file, offset = self._files[run.file_name], plane - run.first_plane
        if not (
            0 <= offset < run.plane_count and run.first_directory + offset < len(file.directories)
        ):
            raise ValueError(f"{file.name}: the plane at C={c}, Z={z}, T={t} is missing")
        page = file.directories[run.first_directory + offset]
        if (
            len(file.directories) > 1
            and math.prod(self.lengths[it] for it in "CZT") == 1
            and run.first_directory == 0
        ):
            return file.tiff.find_layout().levels  # some writers put levels in the main chain
        return [page, *sorted(file.tiff.sub_directories(page), key=size_of, reverse=True)]

    def levels_at(self, z: int, t: int) -> list[Level]:
        first = self.pyramid(0, z, t)
        # Older writers leave SamplesPerPixel out of the XML of an RGB image.
        is_whole = not self.channels and (first[0].integer(Tag.SAMPLES_PER_PIXEL) or 1) > 1
        count = 1 if is_whole else self.lengths["C"]
        if count > _MOST_CHANNELS:
            raise ValueError(
                f"{self._files[''].name}: {count} channels; the limit is {_MOST_CHANNELS}"
            )
        return describe_channels([first, *(self.pyramid(c, z, t) for c in range(1, count))])

    def first_level(self) -> Level:
        return self.levels_at(0, 0)[0]

    def spacings(self) -> dict[str, Spacing]:
        found = {}
        for axis in "XYZ":
            size = positive_number(self.pixels.get(f"PhysicalSize{axis}"))
            microns = _MICRONS_IN_UNIT.get(self.pixels.get(f"PhysicalSize{axis}Unit", "µm"))
            if size and microns:
                found[axis] = Spacing(size * microns, "micrometer")
        return found if {"X", "Y"} <= found.keys() else {}


def _metadata(file: OpenedFile) -> tuple[Element, str | None]:
    """The XML that describes the images, which may be in another file, and this file's UUID."""
    root = parse_xml(text(file.directories[0], Tag.DESCRIPTION), file.name)
    pointer = root.find("BinaryOnly")
    if pointer is None:
        return root, root.get("UUID")
    companion = file.sibling(pointer.get("MetadataFile", ""))
    if companion.path.endswith(".ome"):
        described = companion.source.read(0, _MOST_COMPANION_BYTES).decode(errors="replace")
    else:
        described = text(companion.directories[0], Tag.DESCRIPTION)
    return parse_xml(described, companion.name), root.get("UUID")


def _magnification(root: Element, image: Element) -> float | None:
    objectives = root.findall("Instrument/Objective")
    settings = image.find("ObjectiveSettings")
    used = [it for it in objectives if settings is None or it.get("ID") == settings.get("ID")]
    return positive_number(used[0].get("NominalMagnification")) if len(used) == 1 else None


def open_slide(file: OpenedFile) -> Slide:
    root, own_uuid = _metadata(file)
    images = [_Image(element, file, own_uuid) for element in root.iterfind("Image")]
    if not images:
        raise ValueError(f"{file.name}: the OME XML lists no image")
    main = max(images, key=lambda image: image.lengths["X"] * image.lengths["Y"])
    side_images = {
        name: image.first_level
        for image in images
        for word, name in _SIDE_IMAGES.items()
        if image is not main and word in image.element.get("Name", "").lower()
    }
    stack = Stack(main.lengths["Z"], main.lengths["T"], functools.lru_cache(64)(main.levels_at))
    return tiff_slide(
        file.directories[0],
        format="ome-tiff",
        levels=stack.levels_at(0, 0),
        stack=stack if stack.lengths() else None,
        associated_images=side_images,
        channel_names=[it.get("Name") or f"C{n}" for n, it in enumerate(main.channels)],
        spacings=main.spacings(),
        magnification=_magnification(root, main.element),
        sections={"ome": {**main.element.attrib, **main.pixels.attrib}},
    )
