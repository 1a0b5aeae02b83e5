"""NIfTI-1 and NIfTI-2 volumes, plain or gzipped, by nibabel."""

import gzip
import zlib
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from cucim._slides.description import Placement, Spacing
from cucim._slides.formats.library_tiles import volume_stack
from cucim._slides.slide import Slide, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_MILLIMETRES_IN_UNIT = {"meter": 1000.0, "micron": 0.001}  # no unit means millimetres
_SECONDS_IN_UNIT = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}


def _stream(file: OpenedFile) -> Any:
    is_gzipped = file.source.read(0, 2) == b"\x1f\x8b"
    return gzip.GzipFile(fileobj=file.stream()) if is_gzipped else file.stream()


def _version(file: OpenedFile) -> int | None:
    try:
        header = _stream(file).read(348)
    except (EOFError, OSError, zlib.error):
        return None
    return {(True, False): 1, (False, True): 2}.get(
        (header[344:] == b"n+1\0", header[4:8] == b"n+2\0")
    )


def recognises(file: OpenedFile) -> bool:
    return _version(file) is not None


def _load_header(file: OpenedFile) -> Any:
    import nibabel

    kind = nibabel.Nifti1Image if _version(file) == 1 else nibabel.Nifti2Image
    return kind.from_stream(_stream(file))


def _load_samples(file: OpenedFile) -> NDArray[Any]:
    """In the order T, Z, Y, X, C. NIfTI has X, Y, Z, T, and then the parts of a vector."""
    image = _load_header(file)
    samples = np.asarray(image.dataobj)
    image.file_map["image"].fileobj.read(1)  # gzip checks its sum only at the end
    samples = samples.reshape((*samples.shape, 1, 1, 1)[:4] + samples.shape[4:])
    if samples.dtype.names:
        samples = structured_to_unstructured(samples)
    return samples.reshape((*samples.shape[:4], -1)).transpose(3, 2, 1, 0, 4)


def open_slide(file: OpenedFile) -> Slide:
    try:
        image = _load_header(file)
        length_unit, time_unit = image.header.get_xyzt_units()
    except Exception as error:  # nibabel's errors have no common base
        raise ValueError(f"{file.name}: damaged NIfTI header: {error}") from None
    width, height, depth, duration = (*image.shape, 1, 1, 1)[:4]
    dtype, samples = image.get_data_dtype(), int(np.prod(image.shape[4:]))
    if dtype.names:  # RGB or RGBA
        samples *= len(dtype.names)
        dtype = np.dtype(np.uint8)
    elif (image.dataobj.slope, image.dataobj.inter) != (1, 0):
        dtype = np.result_type(dtype, np.float64)
    stack = volume_stack(
        file, (duration, depth, height, width, samples), dtype, lambda: _load_samples(file)
    )

    millimetres = _MILLIMETRES_IN_UNIT.get(length_unit, 1.0)
    scales = [(millimetres, "millimeter")] * 3 + [(_SECONDS_IN_UNIT.get(time_unit, 0.0), "second")]
    steps = zip("XYZT", image.header.get_zooms(), scales, strict=False)
    axes = np.nan_to_num(image.affine[:3, :3])
    lengths = np.linalg.norm(axes, axis=0)
    return Slide(
        format="nifti",
        levels=stack.levels_at(0, 0),
        stack=stack,
        spacings={
            axis: Spacing(length * scale, unit)
            for axis, step, (scale, unit) in steps
            if scale and (length := positive_number(step))
        },
        placement=Placement(
            "RAS",
            (np.nan_to_num(image.affine[:3, 3]) * millimetres).tolist(),
            (axes / np.where(lengths > 0, lengths, 1)).tolist(),
        ),
        raw_metadata=image.header["descrip"].item().decode(errors="replace"),
        sections={"nifti": {"affine": np.nan_to_num(image.affine).tolist()}},
    )
