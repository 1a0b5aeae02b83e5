"""Leica SCN. Its XML places each scanned region, and an overview, on the glass, in nanometres."""

import base64
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

from cucim._native import Directory, Level
from cucim._slides.formats.safe_xml import parse_xml
from cucim._slides.formats.tiff_tags import (
    BLACK,
    WHITE,
    Tag,
    describe_levels,
    size_of,
    text,
    tiff_slide,
)
from cucim._slides.slide import Scenes, Slide, Stack, pixel_spacings, positive_number
from cucim._slides.stores.opened_file import OpenedFile
from cucim._warnings import warn

_LIKE_SCALE = 0.02
_MOST_REGIONS = 1024
_FIELDS = {
    "aperture": "scanSettings/illuminationSettings/numericalAperture",
    "creation-date": "creationDate",
    "illumination-source": "scanSettings/illuminationSettings/illuminationSource",
    "objective": "scanSettings/objectiveSettings/objective",
}


def _integers(
    file: OpenedFile, element: Element | None, *names: str, least: int = 0
) -> tuple[int, ...]:
    """One that is left out is 0."""
    found = [("" if element is None else element.get(name, "0")).strip() for name in names]
    if not all(
        it.removeprefix("-").isdecimal() and len(it) < 16 and int(it) >= least for it in found
    ):
        raise ValueError(f"{file.name}: the Leica XML has no usable {' and '.join(names)}")
    return tuple(map(int, found))


class _Image:
    def __init__(self, file: OpenedFile, element: Element) -> None:
        self._file, self.element, self.name = file, element, element.get("name", "")
        self.extent = _integers(file, element.find("view"), "sizeX", "sizeY", least=1)
        self.offset = _integers(file, element.find("view"), "offsetX", "offsetY", least=-(10**12))
        self.fields = {key: it for key, path in _FIELDS.items() if (it := element.findtext(path))}
        for device in element.iterfind("device"):
            self.fields |= {f"device-{key}": it for key, it in device.attrib.items()}
        self.is_bright_field = self.fields.get("illumination-source") != "fluorescence"
        self._pages: dict[tuple[int, ...], Directory] = {}
        for dimension in element.iterfind("pixels/dimension"):
            *place, number = _integers(file, dimension, "z", "c", "r", "ifd")
            if number >= len(file.directories):
                raise ValueError(
                    f"{file.name}: directory {number} is missing; is the file cut short?"
                )
            self._pages[tuple(place)] = file.directories[number]
        self.planes, self.channels, self._reductions = (
            sorted({it[n] for it in self._pages}) for n in range(3)
        )
        if not (self._pages and self.pyramid(0, self.channels[0])):
            raise ValueError(f"{file.name}: the Leica image {self.name!r} has no pixels")
        self.base = self.pyramid(0, self.channels[0])

    def pyramid(self, z: int, channel: int) -> list[Directory]:
        places = ((self.planes[z], channel, reduction) for reduction in self._reductions)
        return [self._pages[it] for it in itertools.takewhile(self._pages.__contains__, places)]

    def levels_at(self, z: int, t: int = 0) -> list[Level]:
        fill = WHITE if self.is_bright_field else BLACK
        channels = [
            describe_levels(self.pyramid(z, it), fill, ignores_palette=True) for it in self.channels
        ]
        if not all(channels):
            raise ValueError(f"{self._file.name}: a channel of {self.name!r} is missing at Z={z}")
        return [Level.join_channels(parts) for parts in zip(*channels, strict=False)]

    def nanometres(self) -> list[float]:
        """The width of a pixel at each level."""
        return [self.extent[0] / max(1, size_of(page)[0]) for page in self.base]

    def channel_names(self) -> list[str | None]:
        named = {it.get("index"): it.get("name") for it in self.element.iter("channel")}
        return (
            [named.get(str(it)) or f"C{it}" for it in self.channels]
            if not self.is_bright_field
            else []
        )


def _barcode(collection: Element) -> dict[str, str]:
    """Later files have it as an element, in Base64."""
    with contextlib.suppress(ValueError):
        if encoded := collection.findtext("barcode"):
            return {"barcode": base64.b64decode(encoded).decode(errors="replace")}
    return {"barcode": it} if (it := collection.get("barcode")) else {}


class _Collection:
    def __init__(self, file: OpenedFile) -> None:
        self._xml = text(file.directories[0], Tag.DESCRIPTION)
        element = parse_xml(self._xml, file.name).find("collection")
        self._file, self._extent = file, _integers(file, element, "sizeX", "sizeY", least=1)
        assert element is not None
        self._barcode = _barcode(element)
        images = [_Image(file, it) for it in element.iterfind("image")]
        if not 0 < len(images) <= _MOST_REGIONS:
            raise ValueError(
                f"{file.name}: {len(images)} images; there must be 1 to {_MOST_REGIONS}"
            )
        overviews = [it for it in images if (it.offset, it.extent) == ((0, 0), self._extent)]
        self.regions = [it for it in images if it not in overviews]
        if not self.regions:  # the scan covers all the glass
            self.regions = [overviews.pop(overviews.index(max(overviews, key=_area)))]
        self._overview = max(overviews, key=lambda it: it.is_bright_field, default=None)

    def _slide(
        self, image: _Image, stack: Stack, sides: Sequence[float], stated: list[float | None]
    ) -> Slide:
        overview = self._overview
        return tiff_slide(
            self._file,
            image.base,
            stated=stated,
            format="leica",
            levels=stack.levels_at(0, 0),
            stack=stack if stack.depth > 1 else None,
            associated_images={"macro": lambda: overview.levels_at(0)[0]} if overview else {},
            channel_names=image.channel_names(),
            spacings=pixel_spacings(sides[0], sides[1], scale=1e-3),
            magnification=positive_number(image.fields.get("objective")),
            sections={"leica": image.fields | self._barcode},
            raw_metadata=self._xml,
        )

    def open_region(self, number: int) -> Slide:
        image = self.regions[number]
        stack = Stack(len(image.planes), 1, functools.lru_cache(64)(image.levels_at))
        sides = [a / max(1, b) for a, b in zip(image.extent, size_of(image.base[0]), strict=True)]
        return self._slide(image, stack, sides, [None])

    def usual(self) -> int | Callable[[], Slide]:
        """The bright-field regions on the glass, as OpenSlide shows them, if they fit together."""
        largest = self.regions.index(max(self.regions, key=_area))
        shown = [it for it in self.regions if it.is_bright_field]
        scales = [it.nanometres()[0] for it in shown]
        if not shown or not math.isclose(min(scales), max(scales), rel_tol=_LIKE_SCALE):
            return largest
        try:
            canvas = self._open_canvas(shown)
        except ValueError:  # their tiles are of several kinds
            return largest

        def open_canvas() -> Slide:
            if len(shown) < len(self.regions):
                warn(f"{self._file.name} also has fluorescence regions; choose one by its series")
            return replace(canvas, other_series=[it.name for it in self.regions if it not in shown])

        return open_canvas

    def _open_canvas(self, shown: list[_Image]) -> Slide:
        alike = itertools.takewhile(
            lambda it: math.isclose(min(it), max(it), rel_tol=5 * _LIKE_SCALE),
            zip(*(image.nanometres() for image in shown), strict=False),
        )
        scales = list(map(min, alike))

        def place(level: int, parts: Sequence[Level]) -> Level:
            width, height = (math.ceil(it / scales[level]) for it in self._extent)
            corners = [
                (int(x / scales[level]), int(y / scales[level]))
                for x, y in (it.offset for it in shown)
            ]
            # Where regions overlap, the later one is seen.
            return Level.on_canvas([*zip(parts, corners, strict=True)][::-1], (width, height))

        @functools.lru_cache(64)
        def levels_at(z: int, t: int) -> list[Level]:
            levels = zip(scales, *(image.levels_at(z) for image in shown), strict=False)
            return [place(level, parts) for level, (_, *parts) in enumerate(levels)]

        stack = Stack(min(len(image.planes) for image in shown), 1, levels_at)
        slide = self._slide(shown[0], stack, scales[:1] * 2, [it / scales[0] for it in scales])
        return replace(
            slide, sections={**slide.sections, "openslide": _as_openslide(slide, shown, scales[0])}
        )


def _area(image: _Image) -> int:
    return math.prod(size_of(image.base[0]))


def _as_openslide(slide: Slide, shown: list[_Image], scale: float) -> dict[str, str]:
    """The keys by which programs find the scanned part of the glass."""
    boxes = [
        (*(int(it / scale) for it in image.offset), *size_of(image.base[0])) for image in shown
    ]
    left, top = (min(box[n] for box in boxes) for n in (0, 1))
    right, bottom = (max(box[n] + box[n + 2] for box in boxes) for n in (0, 1))
    named: dict[str, tuple[int, ...]] = {"bounds-": (left, top, right - left, bottom - top)}
    named |= {f"region[{n}].": box for n, box in enumerate(boxes)}
    fields: dict[str, object] = {
        prefix + key: value
        for prefix, box in named.items()
        for key, value in zip(("x", "y", "width", "height"), box, strict=True)
    }
    fields |= {
        "vendor": "leica",
        "level-count": len(slide.levels),
        "mpp-x": scale / 1000,
        "mpp-y": scale / 1000,
    }
    if slide.magnification:
        fields["objective-power"] = f"{slide.magnification:g}"
    return {key: str(value) for key, value in fields.items()}


def open_slide(file: OpenedFile) -> Scenes:
    collection = _Collection(file)
    return Scenes(
        [it.name for it in collection.regions], collection.open_region, collection.usual()
    )
