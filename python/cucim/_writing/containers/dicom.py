"""A DICOM whole-slide image: a folder with an instance for each level."""

import contextlib
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from cucim._writing.containers.files import (
    AddTiles,
    append,
    atomic_folder,
    side_pictures,
    warn_of_orientation,
)
from cucim._writing.copying import cannot_copy
from cucim._writing.encoders import JpegEncoder
from cucim._writing.picture import Picture
from cucim._writing.pyramid import LevelPlan, Pyramid
from cucim._writing.seals import TileSpan, seal_dicom
from cucim._writing.settings import Rules

if TYPE_CHECKING:
    from cucim._writing.containers.dicom_headers import Series

_ITEM, _END_OF_ITEMS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0\0\0\0\0"
# Pixel data of undefined length, and its first item: an empty basic offset table.
_START_OF_PIXELS = b"\xe0\x7f\x10\x00OB\0\0\xff\xff\xff\xff" + _ITEM + bytes(4)
_FLAVOURS = {"label": "LABEL", "macro": "OVERVIEW", "thumbnail": "THUMBNAIL"}
_SIDE_IMAGE_QUALITY = 95


def rules(picture: Picture) -> Rules:
    count = len(picture.channel_names)
    if not (picture.fits_jpeg or (count == 1 and picture.dtype == np.uint16)):
        raise ValueError(
            f"DICOM is written for RGB of uint8, and one channel of uint8 or uint16, not for "
            f"{count} channel(s) of {picture.dtype} ({picture.kind}); use OME-TIFF or OME-Zarr"
        )
    if not picture.pixel_size:
        raise ValueError("DICOM needs the pixel size, and the image has none; give it as mpp")
    return Rules("DICOM", ("jpeg", "jpeg2000"), has_one_tile_size=True)


@contextlib.contextmanager
def writing(path: Path, pyramid: Pyramid) -> Iterator[AddTiles]:
    from cucim._writing.containers.dicom_headers import Series  # pydicom is slow to import

    if any(it.coding[:2] == ("jpeg2000", "ycbcr") for it in pyramid.levels):
        raise cannot_copy("DICOM cannot say that JPEG 2000 holds YCbCr, though TIFF can")
    picture = pyramid.picture
    warn_of_orientation(picture, "DICOM")
    series = Series(pyramid)
    with atomic_folder(path) as draft, contextlib.ExitStack() as stack:
        instances = [
            stack.enter_context(
                _instance(draft / f"level-{n}.dcm", series, picture, level, "VOLUME")
            )
            for n, level in enumerate(pyramid.levels)
        ]
        for name, side in side_pictures(pyramid).items():
            _write_side_image(draft, name, side, series)
        yield lambda level, page, tiles: instances[level].add(tiles)


def _write_side_image(folder: Path, name: str, side: Picture, series: "Series") -> None:
    if name not in _FLAVOURS or not side.fits_jpeg:
        raise ValueError(f"DICOM has no place for the associated image {name!r}")
    encoder = JpegEncoder(side.size, side.is_rgb, _SIDE_IMAGE_QUALITY, halves_chroma=True)
    layout = LevelPlan(side.size, side.size, encoder.coding, series.size[0] / side.size[0])
    with _instance(folder / f"{name}.dcm", series, side, layout, _FLAVOURS[name]) as frames:
        frames.add([encoder.encode(side.whole())])


class _Frames:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.lengths = file, list[int]()
        self.span = TileSpan(file.tell(), file.tell())

    def add(self, tiles: list[bytes]) -> None:
        """Each is one item, of an even length."""
        pieces: list[bytes] = []
        for tile in tiles:
            self.lengths.append(len(tile) + len(tile) % 2)
            pieces += _ITEM + struct.pack("<I", self.lengths[-1]), tile, bytes(len(tile) % 2)
        append(self._file, pieces)
        self.span.extend(filter(None, pieces))


@contextlib.contextmanager
def _instance(
    path: Path, series: "Series", picture: Picture, layout: LevelPlan, flavour: str
) -> Iterator[_Frames]:
    """The header lists the frames' places, so it is written again last, at the same length."""
    header = series.header(picture, layout, flavour)
    with path.open("wb", buffering=0) as file:
        append(
            file,
            [
                header(np.ones(layout.grid[0] * layout.grid[1] * picture.depth, int)),
                _START_OF_PIXELS,
            ],
        )
        yield (frames := _Frames(file))
        append(file, [_END_OF_ITEMS])
        with path.open("r+b") as start:
            start.write(header(np.array(frames.lengths)))
            seal_dicom(start, frames.span)
        os.fsync(file.fileno())
