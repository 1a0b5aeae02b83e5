"""Builds the large slides that the reading benchmark uses, from the tissue in one small slide.

rgb  the scanner's own 240 px RGB JPEG tiles, byte for byte, in a random order
ycc  256 px YCbCr 4:2:0 tiles of quality 90, from random crops
dcm  the tiles of ycc, as a DICOM slide
j2k  240 px JPEG 2000 tiles at 12:1, from random crops; a quarter of the side
own  the same, of the tiles of a source that holds JPEG 2000, byte for byte
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import openslide
import pydicom
import tifffile
from PIL import Image
from skimage.data import immunohistochemistry

NAMES = {
    "rgb": "JPEG, RGB",
    "ycc": "JPEG, YCbCr 4:2:0",
    "dcm": "JPEG, YCbCr 4:2:0, in DICOM",
    "j2k": "JPEG 2000",
    "own": "JPEG 2000, as scanned",
}
TILES_ON_A_SIDE = 200
LEAST_BYTES_OF_TISSUE = 15_000  # smaller tiles are mostly glass


def stand_in_source(folder: Path) -> Path:
    """For those who have no scanned slide. Its figures do not compare with the published ones."""
    path = folder / "source.svs"
    folder.mkdir(parents=True, exist_ok=True)
    tissue = np.pad(immunohistochemistry(), ((0, 1888), (0, 1888), (0, 0)), "symmetric")
    settings = {"level": 80, "outcolorspace": "rgb"}
    tifffile.imwrite(
        path,
        tissue,
        tile=(240, 240),
        compression="jpeg",
        compressionargs=settings,
        subsampling=(1, 1),
    )
    return path


def build(name: str, source: Path, folder: Path) -> Path:
    """The path of the workload, which is written unless it is there."""
    if name == "dcm":
        return _as_dicom(build("ycc", source, folder))
    path = folder / f"{name}-{source.stem}.svs"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    page = tifffile.TiffFile(source).pages.first
    if name == "own":
        pool = _stored_tiles(source, page, int(np.median(page.databytecounts)))
        _write(path, pool, TILES_ON_A_SIDE // 4, page.tilewidth, compression=page.compression)
    elif name == "rgb":
        pool = tissue_tiles(source)
        tags = {"compressionargs": {"outcolorspace": "rgb"}, "jpegtables": page.jpegtables}
        _write(path, pool, TILES_ON_A_SIDE, 240, compression="jpeg", subsampling=(1, 1), **tags)
    elif name == "ycc":
        pool = _encode(_crops(source, 256, 512), format="JPEG", quality=90, subsampling=2)
        _write(path, pool, TILES_ON_A_SIDE, 256, compression="jpeg", subsampling=(2, 2))
    else:
        settings = {"no_jp2": True, "irreversible": True, "mct": 1, "quality_layers": [12]}
        pool = _encode(_crops(source, 240, 64), format="JPEG2000", **settings)
        _write(path, pool, TILES_ON_A_SIDE // 4, 240, compression=33005)
    return path


def tissue_tiles(source: Path) -> list[bytes]:
    return _stored_tiles(source, tifffile.TiffFile(source).pages.first, LEAST_BYTES_OF_TISSUE)


def glass_tile(source: Path) -> bytes:
    """The stored tile with the fewest bytes, among those that lie wholly in the slide."""
    page = tifffile.TiffFile(source).pages.first
    offsets, counts = (
        np.reshape(it, page.chunked[:2])[:-1, :-1] for it in (page.dataoffsets, page.databytecounts)
    )
    return source.read_bytes()[offsets.flat[counts.argmin()] :][: counts.min()]


def _as_dicom(slide: Path) -> Path:
    """The same tiles in a file beside the slide, which stays the oracle for their pixels."""
    path, draft = slide.with_suffix(".dcm"), slide.with_suffix(".partial")
    if path.exists():
        return path
    page = tifffile.TiffFile(slide).pages.first
    frames = _stored_tiles(slide, page, 0)
    instance = pydicom.Dataset()
    instance.update(
        {
            "SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage,
            "SOPInstanceUID": pydicom.uid.generate_uid(),
            "SeriesInstanceUID": pydicom.uid.generate_uid(),
            "ImageType": ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
            "DimensionOrganizationType": "TILED_FULL",
            "TotalPixelMatrixColumns": page.imagewidth,
            "TotalPixelMatrixRows": page.imagelength,
            "Columns": page.tilewidth,
            "Rows": page.tilelength,
            "NumberOfFrames": len(frames),
            "SamplesPerPixel": 3,
            "BitsAllocated": 8,
            "PixelRepresentation": 0,
            "PhotometricInterpretation": "YBR_FULL_422",
            "PixelSpacing": [0.000499, 0.000499],
            "PixelData": pydicom.encaps.encapsulate(frames),
        }
    )
    instance.file_meta = pydicom.FileMetaDataset()
    instance.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    instance.save_as(draft, enforce_file_format=True)
    return draft.replace(path)


def _stored_tiles(source: Path, page: tifffile.TiffPage, least_bytes: int) -> list[bytes]:
    stored = source.read_bytes()
    ranges = zip(page.dataoffsets, page.databytecounts, strict=True)
    return [stored[at : at + count] for at, count in ranges if count > least_bytes]


def _crops(source: Path, side: int, count: int) -> Iterator[Image.Image]:
    slide = openslide.OpenSlide(source)
    picture = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
    rng = np.random.default_rng(1)
    while count > 0:
        y, x = (rng.integers(length - side) for length in picture.shape[:2])
        crop = picture[y : y + side, x : x + side]
        is_mostly_tissue = np.mean(crop[..., 1] < 200) > 0.6
        if is_mostly_tissue:
            count -= 1
            yield Image.fromarray(crop)


def _encode(pictures: Iterator[Image.Image], **settings: Any) -> list[bytes]:
    streams = []
    for picture in pictures:
        picture.save(stream := io.BytesIO(), **settings)
        streams.append(stream.getvalue())
    return streams


def _write(path: Path, pool: list[bytes], across: int, tile: int, **tags: Any) -> None:
    picks = np.random.default_rng(0).integers(len(pool), size=across**2)
    side = across * tile
    draft = path.with_suffix(".partial")
    tifffile.imwrite(
        draft,
        (pool[pick] for pick in picks),
        shape=(side, side, 3),
        dtype="uint8",
        tile=(tile, tile),
        photometric="rgb",
        description=f"Aperio Image Library v11.2.1\n{side}x{side}|AppMag = 20|MPP = 0.499",
        metadata=None,
        bigtiff=True,
        **tags,
    )
    draft.replace(path)
