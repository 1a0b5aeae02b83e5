"""BigTIFF and OME-TIFF.

tifffile writes the directories first, with empty tiles. The tiles of all levels then follow in the
order in which they are made, and their places are filled in last.
"""

import contextlib
import itertools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from cucim._slides.formats.own_note import note_as_text
from cucim._slides.formats.tiff_tags import OWN_SOFTWARE, Tag
from cucim._writing.containers.files import AddTiles, append, atomic_file, note_of, side_pictures
from cucim._writing.copying import cannot_copy
from cucim._writing.encoders import Coding
from cucim._writing.picture import Picture
from cucim._writing.pyramid import LevelPlan, Pyramid
from cucim._writing.seals import TileSpan, seal_tiff
from cucim._writing.settings import Rules

_CODECS = ("jpeg", "deflate", "zstd", "none")
_APERIO_JPEG_2000_YCBCR, _APERIO_JPEG_2000_RGB = 33003, 33005
_MICRONS_IN_CENTIMETRE = 1e4
_NOT_IN_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")
_OME_UNITS = {"micrometer": "µm", "millimeter": "mm", "second": "s"}


def rules(picture: Picture) -> Rules:
    return Rules("TIFF", _CODECS, has_predictor=True)


def ome_rules(picture: Picture) -> Rules:
    if picture.dtype.name in ("float16", "int64", "uint64"):
        raise ValueError(
            f"OME-TIFF has no samples of {picture.dtype}; convert them, or write plain TIFF"
        )
    for name in picture.channel_names:
        if _NOT_IN_XML.search(name):
            raise ValueError(f"the channel name {name!r} has a character that XML cannot hold")
    # Viewers expect each channel but those of RGB in a page of its own.
    return Rules("OME-TIFF", _CODECS, not picture.is_rgb, has_predictor=True)


@contextlib.contextmanager
def writing(path: Path, pyramid: Pyramid, is_ome: bool) -> Iterator[AddTiles]:
    keys = itertools.product(range(len(pyramid.levels)), range(len(pyramid.pages)))
    places: dict[tuple[int, int], list[Any]] = {key: [] for key in keys}

    def add(level: int, page: int, tiles: list[bytes]) -> None:
        counts = np.array([len(it) for it in tiles], np.uint64)
        places[level, page].append([append(file, tiles) + counts.cumsum() - counts, counts])
        span.extend(tiles)

    with atomic_file(path) as draft:
        _write_directories(draft, pyramid, is_ome)
        with draft.open("r+b", buffering=0) as file:
            span = TileSpan(start := file.seek(0, os.SEEK_END), start)
            yield add
            with tifffile.TiffFile(draft, mode="r+", is_ome=False) as tiff:
                # All are read first: tifffile takes what is added later for lying beyond the end.
                directories = [_directory(tiff, *key, is_ome).tags for key in places]
                for tags, ((level, _), runs) in zip(directories, places.items(), strict=True):
                    if pyramid.levels[level].coding.codec == "none":
                        tags["Compression"].overwrite(1)
                    for name, values in zip(
                        ("TileOffsets", "TileByteCounts"), np.hstack(runs), strict=True
                    ):
                        tags[name].overwrite(values.tolist(), dtype="Q")
                if is_ome and pyramid.picture.magnification:
                    _add_objective(tiff, pyramid.picture.magnification)
            seal_tiff(file, span)
            os.fsync(file.fileno())


def _directory(tiff: Any, level: int, page: int, is_ome: bool) -> Any:
    if not is_ome:
        return tiff.pages[level]
    return tiff.pages[page].pages[level - 1] if level else tiff.pages[page]


def _write_directories(path: Path, pyramid: Pyramid, is_ome: bool) -> None:
    picture = pyramid.picture
    with tifffile.TiffWriter(path, bigtiff=True, ome=is_ome) as writer:
        for number, level in enumerate(pyramid.levels):
            tags = _level_tags(picture, level, is_ome) | _coding_tags(level.coding, picture, is_ome)
            if number:
                tags["subfiletype"] = tifffile.FILETYPE.REDUCEDIMAGE
            elif is_ome:
                tags |= {"subifds": len(pyramid.levels) - 1, "metadata": _ome_metadata(picture)}
            else:
                tags["description"] = note_as_text(note_of(picture, has_channel_fields=False))
            empty = itertools.repeat(b"", len(pyramid.pages) * math.prod(level.grid))
            writer.write(empty, iccprofile=None if number else picture.icc_profile, **tags)
        for name, side in side_pictures(pyramid).items():
            naming: Any = (
                {"metadata": {"Name": name}}
                if is_ome
                else {"description": name, "metadata": None, "subfiletype": 1}
            )
            pixels = side.whole()
            writer.write(
                pixels if pixels.shape[2] > 1 else pixels[..., 0],
                compression="zlib",
                software=OWN_SOFTWARE,
                **naming,
            )


def _level_tags(picture: Picture, level: LevelPlan, is_ome: bool) -> dict[str, Any]:
    if level.tile[0] % 16 or level.tile[1] % 16:
        raise cannot_copy(
            "TIFF needs sides that are multiples of 16, not {} x {}".format(*level.tile)
        )
    count, shape = len(picture.channel_names), level.size[::-1]
    outer = (picture.duration, picture.depth) if is_ome else ()
    tags: dict[str, Any] = {
        "shape": (*outer, *shape),
        "dtype": picture.dtype,
        "tile": level.tile[::-1],
        "photometric": "rgb" if picture.is_rgb else "minisblack",
        "software": OWN_SOFTWARE,
        "metadata": None,
    }
    if is_ome and not picture.is_rgb:
        tags["shape"] = (*outer, count, *shape)
    elif count > 1:
        tags |= {"shape": (*outer, *shape, count), "planarconfig": "contig"}
    if picture.palette and picture.dtype in (np.uint8, np.uint16):
        colours = np.zeros((3, np.iinfo(picture.dtype).max + 1), np.uint16)
        colours[:, : len(picture.palette)] = 257 * np.transpose(picture.palette)
        tags |= {"photometric": "palette", "colormap": colours}
    if picture.orientation != 1:
        tags["extratags"] = [(Tag.ORIENTATION, "H", 1, picture.orientation, False)]
    if picture.pixel_size:
        resolution = [_MICRONS_IN_CENTIMETRE / it / level.downsample for it in picture.pixel_size]
        tags |= {"resolution": tuple(resolution), "resolutionunit": "centimeter"}
    return tags


def _coding_tags(coding: Coding, picture: Picture, is_ome: bool) -> dict[str, Any]:
    is_ycbcr = coding.colour == "ycbcr"
    if coding.codec == "jpeg2000":
        if is_ycbcr and is_ome:
            raise cannot_copy("OME-TIFF cannot say that JPEG 2000 holds YCbCr, though TIFF can")
        return {"compression": _APERIO_JPEG_2000_YCBCR if is_ycbcr else _APERIO_JPEG_2000_RGB}
    if coding.codec == "jpeg" and picture.is_rgb:
        space = {"outcolorspace": "ycbcr" if is_ycbcr else "rgb"}
        return {"compression": "jpeg", "subsampling": coding.subsampling, "compressionargs": space}
    # tifffile wants the pixels of a lone uncompressed tile now, so that is put right later.
    name = "adobe_deflate" if coding.codec in ("deflate", "none") else coding.codec
    return {"compression": name, "predictor": coding.has_predictor}


def _ome_metadata(picture: Picture) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "axes": "TZYXS" if picture.is_rgb else "TZCYX",
        "Description": note_as_text(note_of(picture, has_channel_fields=not picture.is_rgb)),
    }
    if not picture.is_rgb:
        metadata["Channel"] = {"Name": list(picture.channel_names)}
        if any(picture.channel_colours):
            colours = (it or (255, 255, 255) for it in picture.channel_colours)
            metadata["Channel"]["Color"] = [
                int.from_bytes(bytes([*it, 255]), signed=True) for it in colours
            ]
    if picture.pixel_size:
        metadata["PhysicalSizeX"], metadata["PhysicalSizeY"] = picture.pixel_size
    for axis, key in (("Z", "PhysicalSizeZ"), ("T", "TimeIncrement")):
        if (spacing := picture.spacings.get(axis)) and spacing.unit in _OME_UNITS:
            metadata |= {key: spacing.step, f"{key}Unit": _OME_UNITS[spacing.unit]}
    return metadata


def _add_objective(tiff: Any, magnification: float) -> None:
    """tifffile's XML has no place for it."""
    instrument = (
        '<Instrument ID="Instrument:0">'
        f'<Objective ID="Objective:0" NominalMagnification="{magnification:g}"/></Instrument>'
    )
    references = '<InstrumentRef ID="Instrument:0"/><ObjectiveSettings ID="Objective:0"/>'
    xml = tiff.pages.first.description.replace("<Image ", f"{instrument}<Image ", 1)
    xml = xml.replace("<Pixels ", f"{references}<Pixels ", 1)
    tiff.pages.first.tags["ImageDescription"].overwrite(xml.encode())
