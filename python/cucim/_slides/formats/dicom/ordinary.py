"""A DICOM image that is no slide, such as a CT slice. It gives its stored values."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.description import Placement, Spacing
from cucim._slides.formats.dicom.decoding import decode_frame
from cucim._slides.formats.dicom.instance import Instance, sides_of
from cucim._slides.formats.library_tiles import volume_stack
from cucim._slides.kinds import Kind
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
    from pydicom.pixels import apply_color_lut

    header, measures = instance.header, instance.measures()
    if "Rows" not in header or not instance.pixel_element:
        raise ValueError(f"{instance.file.name}: the DICOM file holds no image; is it cut short?")
    samples, dtype = instance.samples, instance.dtype
    has_palette = instance.photometric == "PALETTE COLOR"
    if has_palette:
        samples, dtype = 3, apply_color_lut(np.zeros(1, dtype), header).dtype

    @functools.lru_cache(2)
    def read_slice(z: int, t: int) -> NDArray[Any]:
        stored = decode_frame(instance, z).reshape(
            instance.frame_size[::-1] + (-1,) * (instance.samples > 1)
        )
        return apply_color_lut(stored, header) if has_palette else stored

    shape = (1, instance.frame_count, *instance.frame_size[::-1], samples)
    stack = volume_stack(instance.file, shape, dtype, read_slice)
    x, y = sides_of(measures.get("PixelSpacing") or header.get("ImagerPixelSpacing"))
    spacings = pixel_spacings(x, y, "millimeter")
    if z := positive_number(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness")):
        spacings["Z"] = Spacing(z, "millimeter")
    return Slide(
        format="dicom",
        levels=stack.levels_at(0, 0),
        stack=stack if instance.frame_count > 1 else None,
        kind=Kind.RGB if samples == 3 else Kind.NUMBERS,
        spacings=spacings,
        placement=_placement(header),
        icc_profile=lambda: header.get("ICCProfile"),
        sections={"dicom": instance.fields},
    )
