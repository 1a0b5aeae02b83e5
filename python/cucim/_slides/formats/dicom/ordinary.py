"""A DICOM image that is no slide, such as a CT slice. pydicom decodes it, to its stored values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.description import Placement, Spacing
from cucim._slides.formats.dicom.instance import Instance
from cucim._slides.formats.library_tiles import volume_stack
from cucim._slides.slide import Slide, pixel_spacings, positive_number


def _placement(header: Any) -> Placement:
    usual = Placement()
    origin = list(map(float, header.get("ImagePositionPatient") or usual.origin))
    along_x, along_y = np.reshape(
        header.get("ImageOrientationPatient") or np.eye(2, 3), (2, 3)
    ).astype(float)
    return Placement(
        "LPS", origin, np.column_stack([along_x, along_y, np.cross(along_x, along_y)]).tolist()
    )


def open_ordinary(instance: Instance) -> Slide:
    from pydicom.pixels import apply_color_lut, pixel_array

    header, measures = instance.header, instance.measures()
    if "Rows" not in header:
        raise ValueError(f"{instance.file.name}: the DICOM file holds no image")
    samples, dtype = header.SamplesPerPixel, instance.dtype
    has_palette = header.PhotometricInterpretation == "PALETTE COLOR"
    if has_palette:
        samples, dtype = 3, apply_color_lut(np.zeros(1, dtype), header).dtype

    def load() -> NDArray[Any]:
        stored = pixel_array(instance.file.stream())
        return apply_color_lut(stored, header) if has_palette else stored

    shape = (1, instance.frame_count, *instance.frame_size[::-1], samples)
    stack = volume_stack(instance.file, shape, dtype, load)
    y, x = measures.get("PixelSpacing") or header.get("ImagerPixelSpacing") or (None, None)
    spacings = pixel_spacings(x, y, "millimeter")
    if z := positive_number(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness")):
        spacings["Z"] = Spacing(z, "millimeter")
    return Slide(
        format="dicom",
        levels=stack.levels_at(0, 0),
        stack=stack if instance.frame_count > 1 else None,
        spacings=spacings,
        placement=_placement(header),
        icc_profile=lambda: header.get("ICCProfile"),
        sections={"dicom": instance.section()},
    )
