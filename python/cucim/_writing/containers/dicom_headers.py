"""The headers of a whole-slide image's instances (DICOM PS3.3, A.32.8)."""

import datetime
import io
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import ImageCms
from pydicom import uid
from pydicom.valuerep import DSfloat

from cucim import _native
from cucim._slides.formats.own_note import note_as_text
from cucim._slides.kinds import Kind
from cucim._writing.containers.files import note_of
from cucim._writing.picture import Picture
from cucim._writing.pyramid import LevelPlan, Pyramid

_BYTES_BEFORE_FRAME = 8
_MILLIMETRES = {"micrometer": 1e-3, "millimeter": 1.0}
_USUAL_THICKNESS = 0.001  # millimetres; the standard needs one
_EMPTY_UNLESS_GIVEN = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "ReferringPhysicianName"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber"),
)
_OF_SPECIMEN = (
    *("SpecimenIdentifier", "SpecimenUID"),
    *("SpecimenShortDescription", "SpecimenDetailedDescription"),
)
_TEXT_TYPES = ("AS", "CS", "DA", "DS", "DT", "IS", "LO", "LT", "PN", "SH", "ST", "TM", "UI", "UT")


def _dataset(**elements: Any) -> Any:
    dataset = pydicom.Dataset()
    dataset.update(elements)
    return dataset


def _item(**elements: Any) -> list[Any]:
    return [_dataset(**elements)]


def _code(value: str, scheme: str, meaning: str) -> list[Any]:
    return _item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)


def _decimal(number: float) -> Any:
    return DSfloat(float(number), auto_format=True)


def _new_uid() -> Any:
    return uid.generate_uid(prefix=None)


def check_fields(fields: Mapping[str, Any]) -> None:
    """Only text can be given, so that no field can contradict the pixels."""
    for keyword, value in fields.items():
        tag = pydicom.datadict.tag_for_keyword(keyword)
        if tag is None or (kind := pydicom.datadict.dictionary_VR(tag)) not in _TEXT_TYPES:
            raise ValueError(f"{keyword!r} is not the keyword of a DICOM field that holds text")
        try:
            pydicom.DataElement(tag, kind, value, validation_mode=pydicom.config.RAISE)
        except (OverflowError, TypeError, ValueError) as error:
            raise ValueError(f"the DICOM field {keyword} cannot be {value!r}: {error}") from None


class Series:
    """What the instances of one slide share."""

    def __init__(self, pyramid: Pyramid) -> None:
        picture, fields = pyramid.picture, pyramid.settings.dicom_fields
        check_fields(fields)
        # Tiles that were copied may have been through lossy compression, whatever their coding.
        self._is_copy = str(pyramid.settings.compression).lower() == "copy"
        self._extent = np.max(
            [np.multiply(it.size, it.downsample) for it in pyramid.levels], axis=0
        )
        self.size, self._slide, self._numbers = picture.size, picture, itertools.count(1)
        now = datetime.datetime.now().astimezone()
        # The standard forbids these identifiers to be empty, so they are random unless given.
        specimen = {
            "SpecimenIdentifier": _new_uid(),
            "SpecimenUID": _new_uid(),
            "IssuerOfTheSpecimenIdentifierSequence": [],
            "SpecimenPreparationSequence": [],
        } | {key: value for key, value in fields.items() if key in _OF_SPECIMEN}
        self._pyramid_uid = _new_uid()
        self._shared = {
            **dict.fromkeys(_EMPTY_UNLESS_GIVEN, ""),
            **{
                f"{it}UID": _new_uid()
                for it in ("StudyInstance", "SeriesInstance", "FrameOfReference")
            },
            "SeriesNumber": 1,
            "Manufacturer": "anyCIM",
            "ManufacturerModelName": "anyCIM",
            "DeviceSerialNumber": "none",
            "SoftwareVersions": _native.version,
            "ContentDate": f"{now:%Y%m%d}",
            "ContentTime": f"{now:%H%M%S}",
            "AcquisitionDateTime": f"{now:%Y%m%d%H%M%S}",
            "AcquisitionContextSequence": [],
            "ContainerIdentifier": _new_uid(),
            "IssuerOfTheContainerIdentifierSequence": [],
            "ContainerTypeCodeSequence": _code("433466003", "SCT", "Microscope slide"),
            "SpecimenDescriptionSequence": _item(**specimen),
            "DimensionOrganizationSequence": _item(DimensionOrganizationUID=_new_uid()),
        } | {key: value for key, value in fields.items() if key not in _OF_SPECIMEN}

    def header(
        self, picture: Picture, layout: LevelPlan, flavour: str
    ) -> Callable[[NDArray[Any]], bytes]:
        """Given the frames' lengths, it returns all that comes before the pixel data."""
        is_lossless = layout.coding.is_reversible and not self._is_copy
        own = self._image(picture, layout, flavour) | _pixels(picture, layout, is_lossless)
        if taken := own.keys() & self._shared.keys():
            raise ValueError(
                f"the DICOM field {min(taken)} follows from the image, and cannot be given"
            )
        dataset = _dataset(**self._shared, **own)
        if flavour == "VOLUME" and not (picture.is_photograph and picture.orientation == 1):
            note = note_of(replace(picture, label_notes={}), has_channel_fields=False)
            dataset.setdefault("ImageComments", note_as_text(note))
        syntax = uid.JPEGBaseline8Bit if layout.coding.codec == "jpeg" else uid.JPEG2000
        syntax = uid.JPEG2000Lossless if is_lossless else syntax
        dataset.file_meta = pydicom.FileMetaDataset(_dataset(TransferSyntaxUID=syntax))
        frame_bytes = math.prod(layout.tile) * len(picture.channel_names)

        def with_lengths(lengths: NDArray[Any]) -> bytes:
            items = lengths + _BYTES_BEFORE_FRAME
            dataset.ExtendedOffsetTable = (items.cumsum() - items).astype("<u8").tobytes()
            dataset.ExtendedOffsetTableLengths = lengths.astype("<u8").tobytes()
            if not is_lossless:
                dataset.LossyImageCompressionRatio = f"{frame_bytes / lengths.mean():.4e}"
            dataset.save_as(stream := io.BytesIO(), enforce_file_format=True)
            return stream.getvalue()

        return with_lengths

    def _image(self, picture: Picture, layout: LevelPlan, flavour: str) -> dict[str, Any]:
        assert self._slide.pixel_size
        is_resampled = flavour == "THUMBNAIL" or (flavour == "VOLUME" and layout.downsample > 1)
        kind = ["DERIVED", "PRIMARY", flavour, "RESAMPLED" if is_resampled else "NONE"]
        shows_label = "YES" if flavour in ("LABEL", "OVERVIEW") else "NO"
        width, height = (side / 1000 for side in self._slide.pixel_size)
        step, unit = self._slide.spacings.get("Z", (0, ""))
        thickness = step * _MILLIMETRES.get(unit, 0) or _USUAL_THICKNESS
        measures = _item(
            PixelSpacing=[_decimal(it * layout.downsample) for it in (height, width)],
            SliceThickness=_decimal(thickness),
            SpacingBetweenSlices=_decimal(thickness),
        )
        # Rows run against Y and columns against X, so the image starts at its far corner.
        extent = (
            self._extent if flavour == "VOLUME" else np.multiply(layout.size, layout.downsample)
        )
        return {
            "SpecificCharacterSet": "ISO_IR 192",
            "SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage,
            "SOPInstanceUID": _new_uid(),
            "Modality": "SM",
            "InstanceNumber": next(self._numbers),
            "ImageType": kind,
            "PositionReferenceIndicator": "SLIDE_CORNER",
            "VolumetricProperties": "VOLUME",
            "SpecimenLabelInImage": shows_label,
            "BurnedInAnnotation": shows_label,
            "FocusMethod": "AUTO",
            "ExtendedDepthOfField": "NO",
            "ImagedVolumeWidth": width * self.size[0],
            "ImagedVolumeHeight": height * self.size[1],
            "ImagedVolumeDepth": 1000 * thickness * picture.depth,
            "ImageOrientationSlide": [0, -1, 0, -1, 0, 0],
            "TotalPixelMatrixOriginSequence": _item(
                XOffsetInSlideCoordinateSystem=_decimal(extent[1] * height),
                YOffsetInSlideCoordinateSystem=_decimal(extent[0] * width),
            ),
            "NumberOfOpticalPaths": 1,
            "OpticalPathSequence": _optical_path(picture),
            "SharedFunctionalGroupsSequence": _item(
                PixelMeasuresSequence=measures,
                WholeSlideMicroscopyImageFrameTypeSequence=_item(FrameType=kind),
            ),
            **({"PyramidUID": self._pyramid_uid} if flavour == "VOLUME" else {}),
            **({"BarcodeValue": "", "LabelText": ""} if flavour == "LABEL" else {}),
        }


def _optical_path(picture: Picture) -> list[Any]:
    path = _dataset(
        OpticalPathIdentifier="1",
        IlluminationTypeCodeSequence=_code("111744", "DCM", "Brightfield illumination"),
        IlluminationColorCodeSequence=_code("414298005", "SCT", "Full Spectrum"),
    )
    if picture.kind is Kind.CHANNELS:
        path.IlluminationTypeCodeSequence = _code("111743", "DCM", "Epifluorescence illumination")
        path.OpticalPathDescription = picture.channel_names[0]
    if picture.is_rgb:  # the standard needs a profile
        path.ICCProfile = (
            picture.icc_profile
            or ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        )
    if picture.magnification:
        path.ObjectiveLensPower = _decimal(picture.magnification)
    return [path]


def _pixels(picture: Picture, layout: LevelPlan, is_lossless: bool) -> dict[str, Any]:
    coding, bits = layout.coding, 8 * picture.dtype.itemsize
    method = {
        "LossyImageCompressionMethod": "ISO_10918_1" if coding.codec == "jpeg" else "ISO_15444_1"
    }
    transformed = "YBR_RCT" if coding.is_reversible else "YBR_ICT"
    colours = {"as_stored": "RGB", "ycbcr": "YBR_FULL_422", "transformed": transformed}
    grey = {"PresentationLUTShape": "IDENTITY", "RescaleIntercept": 0, "RescaleSlope": 1}
    return {
        "DimensionOrganizationType": "TILED_FULL",
        "TotalPixelMatrixColumns": layout.size[0],
        "TotalPixelMatrixRows": layout.size[1],
        "TotalPixelMatrixFocalPlanes": picture.depth,
        "Columns": layout.tile[0],
        "Rows": layout.tile[1],
        "NumberOfFrames": math.prod(layout.grid) * picture.depth,
        "SamplesPerPixel": len(picture.channel_names),
        "PhotometricInterpretation": colours[coding.colour] if picture.is_rgb else "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": 0,
        "LossyImageCompression": "00" if is_lossless else "01",
        **({} if is_lossless else method),
        **({"PlanarConfiguration": 0} if picture.is_rgb else grey),
    }
