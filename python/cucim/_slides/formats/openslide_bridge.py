"""Whatever else OpenSlide opens, with the rarer forms of MRXS and Ventana. It decodes them."""

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.formats.library_tiles import painted_plane
from cucim._slides.formats.signs import vendor_for_openslide
from cucim._slides.kinds import Kind
from cucim._slides.real_openslide import real_openslide
from cucim._slides.slide import Slide, pixel_spacings, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_TILE = (256, 256)
_MOST_INDEX_BYTES = 1 << 20
_EXTRA = "install anycim with its extra `openslide`, as in pip install '.[openslide]'"


def hint() -> str:
    """What to add to the error for a file that nothing recognised."""
    return "" if real_openslide() else f"; for other vendors' formats, {_EXTRA}"


class _Handle:
    """OpenSlide's handles serve one process, and fail for good at the first damaged tile."""

    def __init__(self, path: str) -> None:
        self._path = os.fsencode(os.path.abspath(path))
        self._open: tuple[int, Any] | None = None

    def get(self) -> Any:
        current = self._open
        if current is None or current[0] != os.getpid():
            current = self._open = os.getpid(), real_openslide().OpenSlide(self._path)
        return current[1]

    def use(self, action: Any) -> Any:
        openslide = real_openslide()
        try:
            return action(self.get())
        except openslide.OpenSlideError:
            self._open = None
        # The error may have been another thread's, so try again on a handle of our own.
        try:
            return action(openslide.OpenSlide(self._path))
        except openslide.OpenSlideError as error:
            raise RuntimeError(str(error)) from None


def on_background(picture: Any, colour: str) -> NDArray[np.uint8]:
    from PIL import Image

    if picture.getchannel("A").getextrema()[0] < 255:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, colour), picture)
    return np.frombuffer(picture.tobytes("raw", "RGB"), np.uint8).reshape(*picture.size[::-1], 3)


def _note_companions(file: OpenedFile, vendor: str) -> None:
    """The other files that OpenSlide reads, which no output may replace."""
    folder, name = os.path.split(file.path)
    stem = os.path.splitext(name)[0]
    if vendor == "mirax":
        names = [stem]
    elif vendor == "hamamatsu":
        index = os.fsdecode(file.source.read(0, _MOST_INDEX_BYTES))
        names = [it.strip() for it in re.findall(r"^\w*(?:File|Image)[^=\n]*=(.+)", index, re.M)]
    elif vendor == "trestle":
        names = [it for it in os.listdir(folder) if it.startswith((f"{stem}.Full", f"{name}-"))]
    else:
        names = []
    for it in names:
        file.may_read_sibling(it)


def as_openslide_has_it(slide: Slide, fields: Mapping[str, object]) -> Slide:
    """With the section "openslide", in which programs look for the scanned part of the glass."""
    known = {"vendor": slide.format, "level-count": len(slide.levels), **fields}
    known |= {f"mpp-{axis.lower()}": slide.spacings[axis].step for axis in "XY" if slide.spacings}
    known |= {"objective-power": f"{slide.magnification:g}"} if slide.magnification else {}
    section = {key: str(it) for key, it in known.items()}
    return replace(
        slide, sections={**slide.sections, "openslide": section}, is_known_to_openslide=True
    )


def open_instead(file: OpenedFile, doubt: ValueError) -> Slide:
    """For a file that our own parser has given up on."""
    try:
        return open_slide(file)
    except ValueError as error:
        raise ValueError(f"{doubt}; {str(error).removeprefix(f'{file.name}: ')}") from None


def open_slide(file: OpenedFile) -> Slide:
    vendor = (_native.TiffFile.recognises(file.source) and vendor_for_openslide(file)) or "these"
    if file.is_remote:
        raise ValueError(f"{file.name}: {vendor} slides are read from local files only")
    if not (openslide := real_openslide()):
        raise ValueError(f"{file.name}: to read {vendor} slides, {_EXTRA}")
    handle = _Handle(file.path)
    try:
        slide = handle.get()
    except openslide.OpenSlideError as error:
        raise ValueError(f"{file.name}: OpenSlide cannot open it: {error}") from None
    properties, sizes, downsamples = (
        dict(slide.properties),
        slide.level_dimensions,
        slide.level_downsamples,
    )
    background = "#" + properties.get("openslide.background-color", "FFFFFF")

    def paint(
        level: int, number: int, x: int, y: int, width: int, height: int
    ) -> NDArray[np.uint8]:
        scale = downsamples[level]
        if not scale.is_integer() and (width, height) != _TILE:
            # OpenSlide blends by where a region starts, and a pixel must not depend on the read.
            return paint(level, number, 0, 0, *_TILE)[y : y + height, x : x + width]
        row, column = divmod(number, -(-sizes[level][0] // _TILE[0]))
        corner = round((column * _TILE[0] + x) * scale), round((row * _TILE[1] + y) * scale)
        picture = handle.use(lambda it: it.read_region(corner, level, (width, height)))
        return on_background(picture, background)

    def describe(level: int) -> _native.Level:
        identity = f"{file.source.identity}/openslide.{level}"
        plane = painted_plane(
            identity, _TILE, 3, np.dtype(np.uint8), functools.partial(paint, level)
        )
        return _native.Level(f"{file.name}, level {level}", sizes[level], _TILE, 255, [plane])

    def side_image(name: str) -> _native.Level:
        pixels = on_background(handle.use(lambda it: it.associated_images[name]), background)
        return _native.Pixels(pixels[np.newaxis].copy()).as_level(name)

    def icc_profile() -> bytes | None:
        profile = handle.use(lambda it: it.read_region((0, 0), 0, (1, 1))).info.get("icc_profile")
        return bytes(profile) if profile else None

    sections: dict[str, dict[str, str]] = {}
    for key, value in properties.items():
        section, _, name = key.partition(".")
        sections.setdefault(section, {})[name] = value
    sections.pop("cucim", None)
    _note_companions(file, properties["openslide.vendor"])
    return Slide(
        format=properties["openslide.vendor"],
        levels=[describe(level) for level in range(len(sizes))],
        kind=Kind.RGB,
        downsamples=downsamples,
        associated_images={
            name: functools.partial(side_image, name) for name in slide.associated_images
        },
        spacings=pixel_spacings(
            properties.get("openslide.mpp-x"), properties.get("openslide.mpp-y")
        ),
        magnification=positive_number(properties.get("openslide.objective-power")),
        icc_profile=icc_profile,
        raw_metadata=properties.get("openslide.comment", ""),
        sections=sections,
        is_known_to_openslide=True,
    )
