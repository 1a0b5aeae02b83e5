"""OME-Zarr 0.4 and 0.5, from a folder, a zip file or a URL."""

import contextlib
import functools
import itertools
import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from cucim._native import FetchError, Level
from cucim._slides.formats.ome import magnification_of, side_image_name
from cucim._slides.formats.ome_zarr.groups import MARKS, Group
from cucim._slides.formats.ome_zarr.image import Image
from cucim._slides.formats.safe_xml import parse_xml
from cucim._slides.slide import Scenes, Slide
from cucim._slides.stores.folders import Folder, LocalFolder, RemoteFolder, ZipFolder
from cucim._slides.stores.opened_file import FileSet, OpenedFile

_MOST_IMAGES = 1 << 14


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    """JSON may hold anything anywhere."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"{name}: its OME-Zarr metadata cannot be used: {error!r}") from error
    except (OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(str(error) if name in str(error) else f"{name}: {error}") from error


def recognises(file: OpenedFile) -> bool:
    return file.source.read(0, 4) == b"PK\3\4"


def open_slide(file: OpenedFile) -> Scenes:
    return _open_store(ZipFolder(file, MARKS))


def recognises_folder(files: FileSet) -> bool:
    return any(os.path.isfile(os.path.join(files.location, mark)) for mark in MARKS)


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
    if "plate" in root.attributes:
        for well in (root.listed_child(it["path"]) for it in root.attributes["plate"]["wells"]):
            yield from _image_groups(well) if "well" in well.attributes else ()
    elif "well" in root.attributes:
        yield from (root.listed_child(it["path"]) for it in root.attributes["well"]["images"])
    elif "bioformats2raw.layout" in root.attributes and "multiscales" not in root.attributes:
        listing = root.child("OME")
        if listing and "series" in listing.attributes:
            yield from map(root.listed_child, listing.attributes["series"])
        else:
            yield from filter(None, itertools.takewhile(bool, map(root.child, itertools.count())))
    else:
        yield root


def _images(root: Group) -> list[Image]:
    groups = list(itertools.islice(_image_groups(root), _MOST_IMAGES + 1))
    is_plate = root.attributes.keys() & {"plate", "well"}
    images = [
        Image(group, multiscale, group.path if is_plate else "")
        for group in groups
        for multiscale in group.attributes.get("multiscales", ())
    ]
    if not images:
        raise ValueError("it is a Zarr store, but no OME-Zarr image: it lists no multiscales")
    if len(images) > _MOST_IMAGES:
        raise ValueError(f"it holds more than the limit of {_MOST_IMAGES} images")
    return images


def _label_images(images: list[Image]) -> Iterator[Image]:
    for parent in {image.group.path: image.group for image in images}.values():
        listing = parent.child("labels")
        for name in listing.attributes.get("labels", ())[:_MOST_IMAGES] if listing else ():
            assert listing
            group = listing.listed_child(name)
            yield Image(group, group.attributes["multiscales"][0], group.path)


def _ome_xml(root: Group) -> Element | None:
    text = root.text("OME/METADATA.ome.xml") if "bioformats2raw.layout" in root.attributes else None
    return parse_xml(text.decode(errors="replace"), root.folder.name) if text else None


def _open_root(root: Group) -> Scenes:
    images, xml = _images(root), _ome_xml(root)
    described = dict(zip(images, [] if xml is None else xml.findall("Image"), strict=False))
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
    everything = scenes + ([] if is_plate else list(_label_images(scenes)))

    def first_level(image: Image) -> Level:
        with _blaming(root.folder.name):
            return image.open().levels[0]

    def open_scene(number: int) -> Slide:
        image = everything[number]
        element = described.get(image)
        with _blaming(root.folder.name):
            return image.open(
                associated_images={
                    name: functools.partial(first_level, it) for it, name in sides.items()
                },
                magnification=image.magnification
                if xml is None or element is None
                else magnification_of(xml, element),
            )

    # Label images belong to their image, so they alone are no cause for a warning.
    usual = scenes.index(largest) if len(scenes) > 1 else functools.partial(open_scene, 0)
    return Scenes([image.name for image in everything], open_scene, usual)
