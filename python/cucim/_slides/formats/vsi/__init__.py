"""Olympus (Evident) VSI. It describes stacks, whose tiles lie in ETS files beside it."""

import functools
import glob
import math
import os
from collections.abc import Iterator
from dataclasses import replace

from cucim._native import Level
from cucim._slides.description import Size, Spacing
from cucim._slides.formats.blame import blaming
from cucim._slides.formats.ome import side_image_name
from cucim._slides.formats.vsi.ets import Ets
from cucim._slides.formats.vsi.tags import Field
from cucim._slides.kinds import Kind
from cucim._slides.slide import MOST_CHANNELS, Scenes, Slide, Stack, pixel_spacings, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_COLLECTION, _STACK, _FRAME, _PROPERTIES, _AXIS, _POSITION = 2000, 2001, 2002, 2005, 2007, 2008
_STEP, _TILES, _PIXEL_SIZE, _UNIT, _OTHER_NAME, _AXIS_TYPE = 2013, 2018, 2019, 2020, 2021, 2023
_NAME, _OPTICS, _BOUNDS, _TILE_ORIGIN, _CHANNEL_NAME = 2030, 2043, 2053, 2410, 2419
_IS_IN_ETS, _OBJECTIVE_POWER, _VALUE_UNIT, _VALUE = 20005, 120060, 1 << 28, (1 << 28) + 2
_AXES = {1: "Z", 2: "T", 4: "C"}
_MICROMETRES = "10^-6m^1"
_MOST_OPTICS_DEPTH = 3


def _folder_name(file: OpenedFile) -> str:
    return f"_{os.path.splitext(os.path.basename(file.path))[0]}_"


def _fields_under(field: Field, tag: int, depth: int) -> Iterator[Field]:
    yield from field.each(tag)
    for inner in field.each() if depth else ():
        yield from _fields_under(inner, tag, depth - 1)


class _Image:
    """One stack."""

    def __init__(self, file: OpenedFile, field: Field) -> None:
        self._file, self._field = file, field
        self._properties, self._tiles = field.find(_PROPERTIES), field.find(_FRAME, _TILES)
        self.name = self._properties.find(_NAME).text()
        *_, width, height = [0, 0, *self._tiles.find(_BOUNDS).integers()]
        self.size: Size = width, height
        self.is_in_ets = any(self._tiles.find(_IS_IN_ETS).numbers("B")[:1])

    @functools.cached_property
    def _axes(self) -> list[tuple[str, Field]]:
        found = ((it.find(_POSITION, _AXIS_TYPE).integers(), it) for it in self._field.each(_AXIS))
        return [(_AXES.get(type[0], "?") if type else "?", it) for type, it in found]

    def _along(self, letter: str) -> list[Field]:
        return [it for name, axis in self._axes if name == letter for it in axis.each(_POSITION)]

    def _open_ets(self) -> OpenedFile:
        file, stack = self._file, f"stack{self._field.index_in_list}"
        folder = os.path.join(file.sibling_path(_folder_name(file)), stack)
        found = glob.glob(os.path.join(glob.escape(folder), "frame_t*.ets"))
        if len(found) != 1:
            raise ValueError(
                f"the VSI itself holds only previews, and {_folder_name(file)}/{stack} beside it "
                f"has {len(found)} ETS files instead of one; has the slide been copied whole?"
            )
        return file.files.open(found[0], found[0])

    def _spacings(self) -> dict[str, Spacing]:
        sides = self._properties.find(_PIXEL_SIZE).numbers("d")
        is_known = len(sides) == 2 and self._properties.find(_UNIT).text() == _MICROMETRES
        spacings = pixel_spacings(sides[0], sides[1]) if is_known else {}
        for step in (it.find(_STEP) for it in self._along("Z")[: bool(spacings)]):
            value = positive_number(abs(sum(step.find(_VALUE).numbers("d"))))
            if value and step.find(_VALUE_UNIT).text() == _MICROMETRES:
                spacings["Z"] = Spacing(value, "micrometer")
        return spacings

    def _magnification(self) -> float | None:
        found = _fields_under(self._properties.find(_OPTICS), _OBJECTIVE_POWER, _MOST_OPTICS_DEPTH)
        return next((positive_number(it.numbers("d")[0]) for it in found if it.length == 8), None)

    def open(self) -> Slide:
        with blaming(self._file.name, "VSI"):
            file = self._open_ets()
            origin = [*self._tiles.find(_TILE_ORIGIN).integers(), 0, 0][:2]
            with blaming(file.name, "ETS"):
                ets = Ets(file, [name for name, _ in self._axes])
                if (count := ets.length("C")) > MOST_CHANNELS:
                    raise ValueError(f"it has {count} channels; the limit is {MOST_CHANNELS}")
                levels_at = functools.lru_cache(64)(
                    lambda z, t: ets.levels_at(z, t, self.size, origin)
                )
                stack, levels = Stack(ets.length("Z"), ets.length("T"), levels_at), levels_at(0, 0)
            return Slide(
                format="olympus",
                levels=levels,
                stack=stack if stack.lengths() else None,
                kind=Kind.RGB if count == 1 and ets.samples in (3, 4) else None,
                channel_names=[
                    it.find(_CHANNEL_NAME).text() or it.find(_OTHER_NAME).text()
                    for it in self._along("C")
                ],
                downsamples=[None, *(2.0**n for n in range(1, len(levels)))],
                spacings=self._spacings(),
                magnification=self._magnification(),
                sections={"olympus": {"name": self.name}},
            )

    def first_level(self) -> Level:
        return self.open().levels[0]


def open_slide(file: OpenedFile) -> Scenes:
    if file.is_remote:
        raise ValueError(f"{file.name}: Olympus VSI slides are read from local files only")
    with blaming(file.name, "VSI"):
        stacks = (it for one in Field(file.source).each(_COLLECTION) for it in one.each(_STACK))
        images = [it for it in (_Image(file, stack) for stack in stacks) if it.is_in_ets]
    if not images:
        raise ValueError(
            f"{file.name}: this VSI has no stack in ETS files, and what it holds itself may be "
            "only previews; convert it to OME-TIFF, for example with Bio-Formats"
        )
    file.may_read_sibling(_folder_name(file))
    # An overview of the whole glass may have more pixels than a small scan.
    scenes = [it for it in images if not side_image_name(it.name)] or images
    sides = {
        name: it.first_level
        for it in images
        if it not in scenes and (name := side_image_name(it.name))
    }
    largest = max(scenes, key=lambda it: math.prod(it.size))
    return Scenes(
        [it.name for it in scenes],
        lambda number: replace(scenes[number].open(), associated_images=sides),
        scenes.index(largest),
    )
