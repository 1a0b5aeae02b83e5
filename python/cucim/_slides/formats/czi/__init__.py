"""Zeiss CZI. Each scene is a mosaic of images, with a pyramid of its own."""

import functools
import math
from collections.abc import Callable
from typing import Any
from xml.etree.ElementTree import Element

from cucim._native import Level
from cucim._slides.description import Spacing
from cucim._slides.formats.blame import blaming
from cucim._slides.formats.czi.container import Attachment, Container
from cucim._slides.formats.czi.scene import Scene, scenes_in
from cucim._slides.formats.library_tiles import level_of_picture
from cucim._slides.formats.safe_xml import parse_xml
from cucim._slides.kinds import Kind
from cucim._slides.slide import Scenes, Slide, colour_of, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_SIDE_IMAGES = {"Label": "label", "SlidePreview": "macro", "Thumbnail": "thumbnail"}
_INFORMATION = "Metadata/Information"


def _spacings(root: Element) -> dict[str, Spacing]:
    found = {}
    for item in root.iterfind("Metadata/Scaling/Items/Distance"):
        if item.get("Id") in ("X", "Y", "Z") and (
            metres := positive_number(item.findtext("Value"))
        ):
            found[item.attrib["Id"]] = Spacing(round(metres * 1e6, 12), "micrometer")
    return found if {"X", "Y"} <= found.keys() else {}


def _magnification(root: Element) -> float | None:
    used = {
        it.get("Id") for it in root.iterfind(f"{_INFORMATION}/Image/ObjectiveSettings/ObjectiveRef")
    }
    objectives = root.findall(f"{_INFORMATION}/Instrument/Objectives/Objective")
    chosen = [it for it in objectives if it.get("Id") in used] or objectives
    return positive_number(chosen[0].findtext("NominalMagnification")) if len(chosen) == 1 else None


def _channel_fields(root: Element, scene: Scene) -> dict[str, Any]:
    if scene.samples > 1 and len(scene.channels) == 1:
        return {"kind": Kind.RGB}
    listed, shown = (
        dict(enumerate(root.iterfind(f"{it}/Channels/Channel")))
        for it in (f"{_INFORMATION}/Image/Dimensions", "Metadata/DisplaySetting")
    )
    names, colours = [], []
    for number in scene.channels:
        own = [it[number] for it in (listed, shown) if number in it]
        names.append(next(filter(None, (it.get("Name") for it in own)), f"C{number}"))
        # As #AARRGGBB.
        colours.append(
            next(filter(None, (colour_of(it.findtext("Color", "")[-6:]) for it in own[::-1])), None)
        )
    if scene.samples == 1:
        return {"channel_names": names, "channel_colours": colours}
    return {
        "kind": Kind.CHANNELS,
        "channel_names": [f"{a} {b}" for a in names for b in "RGBA"[: scene.samples]],
    }


def _side_image(file: OpenedFile, attachment: Attachment, name: str) -> Level:
    with blaming(file.name, "CZI"):
        if attachment.type == "JPG":
            return level_of_picture(
                f"{file.name}, {name}", file.source.read(attachment.offset, attachment.length)
            )
        inner = scenes_in(Container(file.source, attachment.offset), f"{file.name}, {name}")[0]
        return inner.stack().levels_at(0, 0)[0]


def _name_of(scene: Scene, scenes: list[Scene], named: dict[str | None, str | None]) -> str:
    """With whatever else tells it from the others."""
    name = named.get(str(scene.key["S"])) or f"Scene {scene.key['S']}"
    others = [f"{it}={n}" for it, n in scene.key.items() if it != "S" and n != scenes[0].key[it]]
    is_parted = scene.channels != scenes[0].channels
    return " ".join([name, *others, *[f"C={scene.channels[0]}"] * is_parted])


def open_slide(file: OpenedFile) -> Scenes:
    with blaming(file.name, "CZI"):
        container = Container(file.source)
        scenes, xml = scenes_in(container, file.name), container.xml()
        root = parse_xml(xml, file.name) if xml else Element("")
        side_images: dict[str, Callable[[], Level]] = {
            name: functools.partial(_side_image, file, it, name)
            for it in container.attachments()
            if (name := _SIDE_IMAGES.get(it.name))
        }

    def open_scene(number: int) -> Slide:
        with blaming(file.name, "CZI"):
            stack = (scene := scenes[number]).stack()
            levels = stack.levels_at(0, 0)
        return Slide(
            format="zeiss",
            levels=levels,
            stack=stack if stack.lengths() else None,
            associated_images=side_images,
            downsamples=[None, *map(float, scene.downsamples[1:])],
            spacings=_spacings(root),
            magnification=_magnification(root),
            raw_metadata=xml.decode(errors="replace"),
            sections={"zeiss": {axis: str(it) for axis, it in scene.key.items()}},
            **_channel_fields(root, scene),
        )

    listed = root.iterfind(f"{_INFORMATION}/Image/Dimensions/S/Scenes/Scene")
    named = {it.get("Index"): it.get("Name") for it in listed}
    largest = max(range(len(scenes)), key=lambda it: math.prod(scenes[it].size))
    return Scenes([_name_of(it, scenes, named) for it in scenes], open_scene, largest)
