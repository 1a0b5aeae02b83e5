"""Small files in the styles of scanners other than Aperio's, from their public descriptions."""

import base64
import struct
from pathlib import Path

import numpy as np
import pydicom
import tifffile
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate, encapsulate_extended
from pydicom.uid import ExplicitVRLittleEndian, JPEGBaseline8Bit, generate_uid

from synthetic_slides import cut_tiles, encode_jpeg, jpeg_page, jpeg_segments, tissue, write_tiff


def write_philips(path):
    """Levels of 384 x 256 and 192 x 128, the second padded to 384 x 128. One tile is left out."""

    def attribute(name, kind, content):
        return f'<Attribute Name="{name}" PMSVR="{kind}">{content}</Attribute>'

    def array(name, kind, objects):
        listed = "".join(f'<DataObject ObjectType="{kind}">{it}</DataObject>' for it in objects)
        return attribute(name, "IDataObjectArray", f"<Array>{listed}</Array>")

    spacings = [
        attribute("DICOM_PIXEL_SPACING", "IDoubleArray", f'"{it}" "{it}"')
        for it in (0.00025, 0.0005)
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
    (tiles, tags), _ = jpeg_page(tissue(256, 384), (128, 128))
    (small_tiles, small_tags), _ = jpeg_page(tissue(128, 384), (128, 128))
    tiles[1] = b""
    return write_tiff(
        path,
        (tiles, {**tags, 270: xml, 305: "Philips DP v1.0"}),
        (small_tiles, {**small_tags, 254: 1}),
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
            marks = [
                n + 2
                for n in range(scan, len(stream) - 1)
                if stream[n] == 0xFF and 0xD0 <= stream[n + 1] < 0xD8
            ]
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


def write_leica(path):
    """A scan of 256 x 128 pixels at (128, 64) on a canvas of 512 x 256."""

    def image(ifd, size, view):
        pixels = 'sizeX="{}" sizeY="{}"'.format(*size)
        return (
            '<image><creationDate>2020</creationDate><device model="SCN400" version="1"/>'
            f'<pixels {pixels}><dimension {pixels} r="0" ifd="{ifd}"/></pixels>'
            '<view sizeX="{}" sizeY="{}" offsetX="{}" offsetY="{}"/>'.format(*view)
            + "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>"
            "<illuminationSettings><numericalAperture>1</numericalAperture><illuminationSource>"
            "brightfield</illuminationSource></illuminationSettings></scanSettings></image>"
        )

    images = image(0, (64, 32), (256000, 128000, 0, 0)) + image(
        1, (256, 128), (128000, 64000, 64000, 32000)
    )
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="256000" sizeY="128000">{images}</collection></scn>'
    )
    (tiles, tags), _ = jpeg_page(tissue(32, 64), (64, 64))
    scan, expected = jpeg_page(tissue(128, 256), (64, 64))
    write_tiff(path, (tiles, {**tags, 270: xml}), scan)
    return expected


def dataset(**elements):
    made = Dataset()
    for keyword, value in elements.items():
        setattr(made, keyword, value)
    return made


def save_dicom(path, syntax=ExplicitVRLittleEndian, **elements):
    made = dataset(
        **{"SOPClassUID": pydicom.uid.CTImageStorage, "SOPInstanceUID": generate_uid(), **elements}
    )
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
