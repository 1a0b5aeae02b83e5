"""3DHISTECH MRXS. Whatever is not fully understood here is left to OpenSlide."""

import functools
import math
import os
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim import _native
from cucim._slides.codecs import BMP
from cucim._slides.formats import openslide_bridge
from cucim._slides.formats.blame import blaming
from cucim._slides.formats.library_tiles import level_of_picture
from cucim._slides.formats.mirax.files import SlideFolder
from cucim._slides.formats.mirax.geometry import Geometry, Pieces
from cucim._slides.formats.pieces import bounds_of, unplaced_images, with_pieces
from cucim._slides.kinds import Kind
from cucim._slides.slide import Slide, pixel_spacings, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_IN_TIFF = {"JPEG": 7, "PNG": 34933, "BMP24": BMP}
_SIDE_IMAGES = {"macro": "SlideThumbnail", "label": "SlideBarcode", "thumbnail": "SlidePreview"}
_POSITION = np.dtype([("flag", "u1"), ("at", "<i4", 2)])
_MOST_IMAGES, _MOST_LEVELS = 1 << 25, 24


def _folder_of(file: OpenedFile) -> str:
    return os.path.splitext(file.path)[0]


def _pair(section: Mapping[str, str], first: str, second: str, type: type = int) -> NDArray[Any]:
    values = np.array([type(section[first]), type(section[second])])
    if not ((values >= 0) & (values < 2**31)).all():
        raise ValueError(f"its {first} or {second} is out of range")
    return values


def _positions(folder: SlideFolder, photos: NDArray[Any]) -> NDArray[Any] | None:
    plain = folder.record("VIMSLIDE_POSITION_BUFFER")
    if not (found := plain or folder.record("StitchingIntensityLayer")):
        return None
    (source, offset, length), wanted = found, math.prod(photos.tolist()) * _POSITION.itemsize
    stored = source.read(offset, min(length, 2 * wanted + 1024))
    stored = stored if plain else zlib.decompressobj().decompress(stored, wanted + 1)
    if len(stored) != wanted or (records := np.frombuffer(stored, _POSITION))["flag"].max() > 1:
        raise ValueError("its positions are damaged, or of an unknown form")
    return records["at"].reshape(*photos[::-1], 2)


def _geometry(folder: SlideFolder, base: Mapping[str, str]) -> Geometry:
    general = folder.settings["GENERAL"]
    counts = _pair(general, "IMAGENUMBER_X", "IMAGENUMBER_Y")
    divisions = int(general.get("CameraImageDivisionsPerSide", "1"))
    if (
        not 0 < counts.prod() <= _MOST_IMAGES
        or divisions.bit_count() != 1
        or divisions < 1
        or (counts % divisions).any()
    ):
        raise ValueError("its grid of images is not one of whole photos")
    size, overlap = (
        _pair(base, "DIGITIZER_WIDTH", "DIGITIZER_HEIGHT"),
        _pair(base, "OVERLAP_X", "OVERLAP_Y", float),
    )
    return Geometry(counts, divisions, size, overlap, _positions(folder, counts // divisions))


def _zoom_levels(folder: SlideFolder) -> list[Mapping[str, str]]:
    layers, count = folder.layers, int(folder.layers["HIER_0_COUNT"])
    if layers["HIER_0_NAME"] != "Slide zoom level" or not 0 < count <= _MOST_LEVELS:
        raise ValueError("its levels are listed in an unknown way")
    return [folder.settings[layers[f"HIER_0_VAL_{n}_SECTION"]] for n in range(count)]


def _downsamples(sections: list[Mapping[str, str]]) -> list[int]:
    first, *halvings = (int(it["IMAGE_CONCAT_FACTOR"]) for it in sections)
    if first or not all(it > 0 for it in halvings) or sum(halvings) > _MOST_LEVELS:
        raise ValueError("it was saved at a lower resolution, or its levels do not halve")
    return [1 << sum(halvings[:n]) for n in range(len(sections))]


def _fill(base: Mapping[str, str]) -> int:
    colours = set((int(base["IMAGE_FILL_COLOR_BGR"]) & 0xFFFFFF).to_bytes(3))
    if len(colours) > 1:
        raise ValueError("its background is neither white nor grey")
    return colours.pop()


def _check_decodes(level: _native.Level, pieces: Pieces) -> None:
    """A picture of another size or kind than is stated shows at once."""
    corner = np.clip(pieces.places[len(pieces.places) // 2], 0, np.subtract(level.size, 1))
    _native.Reader(level, corner.astype(np.int64)[np.newaxis], (1, 1), None).next()


def _side_image(name: str, source: _native.Source, offset: int, length: int) -> _native.Level:
    return level_of_picture(name, source.read(offset, length))


def _open(file: OpenedFile) -> Slide:
    folder = SlideFolder(_folder_of(file))
    sections = _zoom_levels(folder)
    base, downsamples, geometry = (
        sections[0],
        _downsamples(sections),
        _geometry(folder, sections[0]),
    )
    fill, levels, all_pieces = _fill(base), [], []
    for number, (section, joined) in enumerate(zip(sections, downsamples, strict=True)):
        if (_pair(section, "DIGITIZER_WIDTH", "DIGITIZER_HEIGHT") != geometry.image_size).any():
            raise ValueError("its levels have images of different sizes")
        numbers, tiles = folder.images_of(number)
        cells = geometry.cells_of(numbers, joined)
        if number == 0:
            is_taken = geometry.photos_taken(cells)
        plane = _native.Plane(tiles, "|u1", 3, _IN_TIFF[section["IMAGE_FORMAT"]])
        sizes = np.broadcast_to(geometry.image_size, (len(cells), 2))
        level = unplaced_images(f"{file.name}, level {number}", sizes, fill, [plane])
        all_pieces.append(geometry.pieces_of(cells, joined, is_taken))
        width, height = (it // joined for it in geometry.canvas)
        levels.append(with_pieces(level, (width, height), *all_pieces[-1]))
    _check_decodes(levels[0], all_pieces[0])

    sides = base.get("MICROMETER_PER_PIXEL_X"), base.get("MICROMETER_PER_PIXEL_Y")
    records = {
        name: folder.record("Scan data layer", f"ScanDataLayer_{it}")
        for name, it in _SIDE_IMAGES.items()
    }
    slide = Slide(
        format="mirax",
        levels=levels,
        kind=Kind.RGB,
        downsamples=[*map(float, downsamples)],
        associated_images={
            name: functools.partial(_side_image, f"{file.name}, {name}", *it)
            for name, it in records.items()
            if it
        },
        spacings=pixel_spacings(*sides),
        magnification=positive_number(
            folder.settings["GENERAL"].get("OBJECTIVE_MAGNIFICATION", "").rstrip("xX")
        ),
        sections={
            "mirax": {
                f"{name}.{key}": it
                for name in folder.settings.sections()
                for key, it in folder.settings.items(name)
            }
        },
    )
    own = {
        **bounds_of(all_pieces[0].places, geometry.image_size, geometry.canvas),
        "background-color": f"{fill:02X}" * 3,
    }
    return openslide_bridge.as_openslide_has_it(slide, own)


def open_slide(file: OpenedFile) -> Slide:
    if file.is_remote or not os.path.isfile(os.path.join(_folder_of(file), "Slidedat.ini")):
        raise ValueError(
            f"{file.name}: an MRXS file is only a preview, and needs the folder of the same name "
            "beside it on a local disk; has the slide been copied whole?"
        )
    try:
        with blaming(file.name, "MRXS"):
            slide = _open(file)
    except ValueError as doubt:
        return openslide_bridge.open_instead(file, doubt)
    file.may_read_sibling(_folder_of(file))
    return slide
