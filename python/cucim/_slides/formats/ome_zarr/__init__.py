"""OME-Zarr 0.1 to 0.6, from a folder, a zip file or a URL."""

import functools
import itertools
import math
import os
import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from cucim._native import FetchError, Level
from cucim._slides.formats.blame import blaming
from cucim._slides.formats.ome import magnification_of, side_image_name
from cucim._slides.formats.ome_zarr.groups import MARKS, MOST_IMAGES, Group
from cucim._slides.formats.ome_zarr.image import Image
from cucim._slides.formats.safe_xml import parse_xml
from cucim._slides.slide import Scenes, Slide
from cucim._slides.stores.folders import Folder, LocalFolder, RemoteFolder, ZipFolder
from cucim._slides.stores.opened_file import FileSet, OpenedFile

_blaming = functools.partial(blaming, format="OME-Zarr")


def open_slide(file: OpenedFile) -> Scenes:
    return _open_store(ZipFolder(file, MARKS))


def is_zarr_folder(path: str) -> bool:
    return any(os.path.isfile(os.path.join(path, mark)) for mark in MARKS)


def open_folder(files: FileSet) -> Scenes:
    return _open_store(LocalFolder(files))


def open_url(files: FileSet) -> Scenes | None:
    """None if no store is there."""
    assert files.server
    folder = RemoteFolder(files, files.server)
    for version in (3, 2):
        files.server.forget_failure()
        with _blaming(folder.name):
            try:
                root = Group.at(folder, version)
            except FetchError:  # the URL may be that of a file
                continue
            if root:
                return _open_root(root)
    return None


def _open_store(folder: Folder) -> Scenes:
    with _blaming(folder.name):
        if root := Group.at(folder, 3) or Group.at(folder, 2):
            return _open_root(root)
        raise ValueError("it is no OME-Zarr image: it has neither zarr.json nor .zattrs at its top")


def _image_groups(root: Group) -> Iterator[Group]:
    attributes = root.attributes
    if "multiscales" in attributes:
        yield root
    elif "plate" in attributes:
        for well in root.listed_children(it["path"] for it in attributes["plate"]["wells"]):
            yield from _image_groups(well) if "well" in well.attributes else ()
    elif "well" in attributes:
        yield from root.listed_children(it["path"] for it in attributes["well"]["images"])
    elif "bioformats2raw.layout" in attributes:
        listing = root.child("OME")
        if listing and "series" in listing.attributes:
            yield from root.listed_children(listing.attributes["series"])
        else:
            yield from filter(None, itertools.takewhile(bool, map(root.child, itertools.count())))
    else:  # as SpatialData has them
        paths = (f"{part}/{it}" for part in ("images", "labels") for it in root.members(part))
        yield from filter(None, map(root.child, paths))


def _images(root: Group) -> list[Image]:
    groups = list(itertools.islice(_image_groups(root), MOST_IMAGES + 1))
    has_own_names = (
        root.attributes.keys() & {"multiscales", "bioformats2raw.layout"}
        and "plate" not in root.attributes
    )
    images = [
        Image(group, multiscale, "" if has_own_names else group.path, _is_among_labels(group))
        for group in groups
        for multiscale in group.attributes.get("multiscales", ())
    ]
    if not images:
        raise ValueError("it is a Zarr store, but no OME-Zarr image: it lists no multiscales")
    if len(images) > MOST_IMAGES:
        raise ValueError(f"it holds more than the limit of {MOST_IMAGES} images")
    return images


def _is_among_labels(group: Group) -> bool:
    """SpatialData says so only by where it keeps an image."""
    path = f"{group.folder.name.partition('?')[0].rstrip('/')}/{group.path}".rstrip("/")
    return bool(re.search(r"(\.zarr/|^)labels/[^/]+$", group.path or path))


def _label_images(parent: Group) -> dict[str, Image]:
    listing = parent.child("labels")
    groups = (
        listing.listed_children(listing.attributes.get("labels", ())[:MOST_IMAGES])
        if listing
        else ()
    )
    return {
        it.path.removeprefix(parent.path).lstrip("/").removeprefix("labels/"): Image(
            it, it.attributes["multiscales"][0], it.path, True
        )
        for it in groups
    }


def _ome_xml(root: Group) -> Element | None:
    text = root.text("OME/METADATA.ome.xml") if "bioformats2raw.layout" in root.attributes else None
    return parse_xml(text.decode(errors="replace"), root.folder.name) if text else None


def _open_root(root: Group) -> Scenes:
    images, xml = _images(root), _ome_xml(root)
    elements = [] if xml is None else xml.findall("Image")
    # An image's group has its number, which holds even if one before it is missing.
    numbers = (
        int(it.group.path) if it.group.path.isdecimal() else n for n, it in enumerate(images)
    )
    described = {
        it: elements[n] for it, n in zip(images, numbers, strict=True) if n < len(elements)
    }
    for image, element in described.items():
        image.name = image.name or element.get("Name", "")
    is_plate = "plate" in root.attributes  # whose fields are alike, and too many to ask each
    largest = images[0] if is_plate else max(images, key=lambda it: math.prod(it.base.size))
    sides = {
        image: name
        for image in images
        if image is not largest and (name := side_image_name(image.name))
    }
    scenes = [image for image in images if image not in sides]
    labels_of = functools.cache(lambda path: _label_images(groups[path]))
    groups = {image.group.path: image.group for image in scenes}
    everything = scenes + [
        it for path in ([] if is_plate else groups) for it in labels_of(path).values()
    ]

    def opened(image: Image, **fields: Any) -> Slide:
        with _blaming(root.folder.name):
            return image.open(described.get(image), **fields)

    def open_scene(number: int) -> Slide:
        image = everything[number]
        element = described.get(image)
        with _blaming(root.folder.name):
            labels = labels_of(image.group.path) if number < len(scenes) else {}
        return opened(
            image,
            associated_images={
                name: functools.partial(first_level, it) for it, name in sides.items()
            },
            label_images={name: functools.partial(opened, it) for name, it in labels.items()},
            magnification=None
            if xml is None or element is None
            else magnification_of(xml, element),
        )

    def first_level(image: Image) -> Level:
        return opened(image).levels[0]

    # Label images belong to their image, so they alone are no cause for a warning.
    usual = scenes.index(largest) if len(scenes) > 1 else functools.partial(open_scene, 0)
    return Scenes([image.name for image in everything], open_scene, usual)
