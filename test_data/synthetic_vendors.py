"""Small files in the styles of scanners other than Aperio's, from their public descriptions."""

import base64
import re
import struct
from pathlib import Path

import numpy as np
import pydicom
import tifffile
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate, encapsulate_extended
from pydicom.uid import ExplicitVRLittleEndian, JPEGBaseline8Bit, generate_uid

from synthetic_slides import cut_tiles, encode_jpeg, jpeg_page, jpeg_segments, tissue, write_tiff


def write_philips(path, pyramid=None, tile=128):
    """The levels halve, and one tile is left out.

    Unless they are given, they are of 384 x 256 and 192 x 128, the second padded to 384 x 128.
    """
    pyramid = pyramid or [tissue(256, 384), tissue(128, 384)]

    def attribute(name, kind, content):
        return f'<Attribute Name="{name}" PMSVR="{kind}">{content}</Attribute>'

    def array(name, kind, objects):
        listed = "".join(f'<DataObject ObjectType="{kind}">{it}</DataObject>' for it in objects)
        return attribute(name, "IDataObjectArray", f"<Array>{listed}</Array>")

    spacings = [
        attribute("DICOM_PIXEL_SPACING", "IDoubleArray", f'"{it}" "{it}"')
        for it in (0.00025 * 2**n for n in range(len(pyramid)))
    ]
    label = base64.b64encode(encode_jpeg(tissue(24, 40))).decode()
    images = [
        attribute("PIM_DP_IMAGE_TYPE", "IString", "WSI")
        + spacings[0]
        + attribute("DICOM_BITS_STORED", "IUInt16", 8)
        + array("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", "PixelDataRepresentation", spacings),
        attribute("PIM_DP_IMAGE_TYPE", "IString", "LABELIMAGE")
        + attribute("PIM_DP_IMAGE_DATA", "IString", label),
    ]
    content = attribute("DICOM_SERIAL", "IString", "007") + array(
        "PIM_DP_SCANNED_IMAGES", "DPScannedImage", images
    )
    xml = f'<?xml version="1.0"?><DataObject ObjectType="DPUfsImport">{content}</DataObject>'
    (tiles, tags), *smaller = (jpeg_page(it, (tile, tile))[0] for it in pyramid)
    tiles[1] = b""
    return write_tiff(
        path,
        (tiles, {**tags, 270: xml, 305: "Philips DP v1.0"}),
        *((own_tiles, {**own_tags, 254: 1}) for own_tiles, own_tags in smaller),
    )


def write_ndpi(path, planes, coding="444", lists_restarts=True, start=16):
    """`planes` maps focus offsets to pictures. What comes before `start` is a hole in the file.

    Returns each plane's JPEG.
    """
    streams = {}
    with Path(path).open("wb") as file:
        link = 4
        file.write(b"II*\0")
        for focus, picture in planes.items():
            stream = streams[focus] = encode_jpeg(picture, coding, restart_marker_blocks=4)
            scan = len(stream) - len(jpeg_segments(stream)[1]) + 14
            marks = [it.end() for it in re.compile(b"\xff[\xd0-\xd7]").finditer(stream, scan)]
            file.seek(start)
            file.write(stream + struct.pack(f"<II{len(marks) + 1}I", 40000, 1, scan, *marks))
            rational = start + len(stream)
            tags = {
                256: (4, 1, picture.shape[1]),
                257: (4, 1, picture.shape[0]),
                258: (3, 1, 8),
                259: (3, 1, 7),
                262: (3, 1, 6),
                273: (4, 1, start),
                277: (3, 1, 3),
                278: (4, 1, picture.shape[0]),
                279: (4, 1, len(stream)),
                282: (5, 1, rational),
                283: (5, 1, rational),
                296: (3, 1, 3),
                65420: (4, 1, 1),
                65421: (11, 1, int(np.float32(40).view("u4"))),
                65422: (9, 1, 4_000_000),
                65423: (9, 1, -2_000_000 % 2**32),
                65424: (9, 1, focus % 2**32),
                **({65426: (4, len(marks) + 1, rational + 8)} if lists_restarts else {}),
            }
            directory = file.tell()
            file.write(struct.pack("<H", len(tags)))
            for code, (kind, count, value) in tags.items():
                file.write(struct.pack("<HHII", code, kind, count, value % 2**32))
            next_link = file.tell()
            file.write(bytes(8) + b"".join(struct.pack("<I", it[2] >> 32) for it in tags.values()))
            start = file.tell()
            file.seek(link)
            file.write(struct.pack("<Q", directory))
            link = next_link
    return streams


def write_qptiff(path, channels, names):
    def description(kind, name=""):
        fields = f"<ImageType>{kind}</ImageType><Name>{name}</Name><Objective>20x</Objective>"
        root = "PerkinElmer-QPI-ImageDescription"
        return f'<?xml version="1.0" encoding="utf-16"?><{root}>{fields}</{root}>'

    options = {"metadata": None, "resolution": (20000, 20000), "resolutionunit": "centimeter"}
    with tifffile.TiffWriter(path) as writer:
        for channel, name in zip(channels, names, strict=True):
            writer.write(channel, description=description("FullResolution", name), **options)
        writer.write(tissue(10, 12), description=description("Thumbnail"), **options)
        for channel in channels:
            writer.write(channel[::2, ::2], description=description("ReducedResolution"), **options)
    return path


def write_leica(
    path,
    regions=(((128, 64), (256, 128)),),
    channels=(),
    planes=1,
    glass=(512, 256),
    tile=64,
    levels=2,
):
    """Regions, each a (corner, size), on the glass. All are in pixels of 500 nm.

    With `channels`, they are fluorescence. Returns each region's pixels by (z, level).
    """
    pages, expected, extent = [], [], [500 * it for it in glass]

    def dimension(picture, coding, **place):
        page, decoded = jpeg_page(np.ascontiguousarray(picture), (tile, tile), coding)
        attributes = {
            "sizeX": picture.shape[1],
            "sizeY": picture.shape[0],
            "ifd": len(pages),
            **place,
        }
        pages.append(page)
        return "<dimension {}/>".format(
            " ".join(f'{k}="{v}"' for k, v in attributes.items())
        ), decoded

    def image(name, size, view, dimensions, source):
        named = "".join(f'<channel index="{n}" name="{it}"/>' for n, it in enumerate(channels))
        return (
            f'<image name="{name}"><creationDate>2020</creationDate>'
            '<device model="SCN400" version="1"/>'
            '<pixels sizeX="{}" sizeY="{}">{}</pixels>'.format(*size, "".join(dimensions))
            + '<view sizeX="{}" sizeY="{}" offsetX="{}" offsetY="{}"/>'.format(*view)
            + "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>"
            "<illuminationSettings><numericalAperture>1</numericalAperture><illuminationSource>"
            f"{source}</illuminationSource></illuminationSettings>"
            f"<channelSettings>{named}</channelSettings></scanSettings></image>"
        )

    overview = [dimension(tissue(32, 64), "420", r=0)[0]]
    images = image("overview", (64, 32), (*extent, 0, 0), overview, "brightfield")
    for number, ((x, y), (width, height)) in enumerate(regions):
        dimensions, pixels = [], {}
        for z, level in np.ndindex(planes, levels):
            picture = np.roll(tissue(height, width), 9 * (number + z), 0)[:: 4**level, :: 4**level]
            parts = [np.roll(picture, n, 2) for n in range(len(channels))]
            made = [dimension(it, "grey", r=level, z=z, c=n) for n, it in enumerate(parts)]
            made = made or [dimension(picture, "420", r=level, z=z)]
            dimensions += [text for text, _ in made]
            pixels[z, level] = np.dstack([it[..., : 1 if channels else 3] for _, it in made])
        view = [500 * it for it in (width, height, x, y)]
        source = "fluorescence" if channels else "brightfield"
        images += image(f"region {number}", (width, height), view, dimensions, source)
        expected.append(pixels)
    pages[0][1][270] = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{extent[0]}" sizeY="{extent[1]}">{images}</collection></scn>'
    )
    write_tiff(path, *pages)
    return expected


def write_ventana(path, direction="RIGHT", overlap=0):
    """Three by two tiles of 64 px, and a level of half the size that is padded to whole tiles."""
    joints = "".join(
        f'<TileJointInfo FlagJoined="1" Confidence="100" Direction="{way}" Tile1="{one}" '
        f'Tile2="{other}" OverlapX="{overlap}" OverlapY="0"/>'
        for way, one, other in ((direction, 1, 2), (direction, 2, 3), ("UP", 1, 6))
    )
    stitching = (
        '<EncodeInfo><SlideStitchInfo><ImageInfo AOIScanned="1" NumRows="2" NumCols="3" Width="64" '
        f'Height="64" Pos-X="0" Pos-Y="0">{joints}</ImageInfo></SlideStitchInfo>'
        '<AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    half = np.pad(tissue(128, 192)[::2, ::2], ((0, 0), (0, 32), (0, 0)), constant_values=255)
    (label, _), (base, expected), (small, _) = (
        jpeg_page(it, (64, 64)) for it in (tissue(16, 8), tissue(128, 192), half)
    )
    label[1].update({270: "Label Image", 700: b'<iScan Magnification="40" ScanRes="0.25"/>'})
    base[1].update({270: "level=0 mag=40 quality=80", 700: stitching.encode()})
    small[1][270] = "level=1 mag=20 quality=80"
    write_tiff(path, label, base, small)
    return expected


def dataset(**elements):
    made = Dataset()
    for keyword, value in elements.items():
        setattr(made, keyword, value)
    return made


def save_dicom(path, syntax=ExplicitVRLittleEndian, **elements):
    """An element of None is left out."""
    usual = {"SOPClassUID": pydicom.uid.CTImageStorage, "SOPInstanceUID": generate_uid()}
    made = dataset(**{key: it for key, it in (usual | elements).items() if it is not None})
    made.file_meta = FileMetaDataset(dataset(TransferSyntaxUID=syntax))
    made.save_as(path, enforce_file_format=True)
    return path


def write_dicom_level(
    path, size, frames, syntax=JPEGBaseline8Bit, table="basic", fragments=1, **elements
):
    """An instance of a slide with tiles of 64 px. `table` is "basic", "extended" or None."""
    if not syntax.is_compressed:
        elements["PixelData"] = b"".join(frames)
    elif table == "extended":
        keywords = ("PixelData", "ExtendedOffsetTable", "ExtendedOffsetTableLengths")
        elements |= zip(keywords, encapsulate_extended(frames), strict=True)
    else:
        elements["PixelData"] = encapsulate(frames, fragments, has_bot=bool(table))
    usual = {
        "SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage,
        "SeriesInstanceUID": "1.2.3",
        "ImageType": ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
        "DimensionOrganizationType": "TILED_FULL",
        "TotalPixelMatrixColumns": size[0],
        "TotalPixelMatrixRows": size[1],
        "Rows": 64,
        "Columns": 64,
        "NumberOfFrames": len(frames),
        "SamplesPerPixel": 3,
        "PlanarConfiguration": 0,
        "BitsAllocated": 8,
        "BitsStored": 8,
        "PixelRepresentation": 0,
        "PhotometricInterpretation": "YBR_FULL_422" if syntax == JPEGBaseline8Bit else "RGB",
        "SharedFunctionalGroupsSequence": [
            dataset(PixelMeasuresSequence=[dataset(PixelSpacing=[0.0005, 0.0005])])
        ],
        "OpticalPathSequence": [dataset(OpticalPathIdentifier="1", ObjectiveLensPower=20)],
    }
    return save_dicom(path, syntax, **{**usual, **elements})


def raw_frames(picture):
    return [tile.tobytes() for tile in cut_tiles(picture, (64, 64))]


def sparse(*places):
    """The elements that put a slide's frames at `places`, each an (x, y, z)."""
    positions = (
        dataset(
            ColumnPositionInTotalImagePixelMatrix=x + 1,
            RowPositionInTotalImagePixelMatrix=y + 1,
            ZOffsetInSlideCoordinateSystem=z,
        )
        for x, y, z in places
    )
    groups = [dataset(PlanePositionSlideSequence=[it]) for it in positions]
    return {"DimensionOrganizationType": "TILED_SPARSE", "PerFrameFunctionalGroupsSequence": groups}


def pixel_spacing(micrometres):
    measures = dataset(PixelSpacing=[micrometres / 1000] * 2)
    return {"SharedFunctionalGroupsSequence": [dataset(PixelMeasuresSequence=[measures])]}
