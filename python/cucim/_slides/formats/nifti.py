"""NIfTI-1 and NIfTI-2 volumes, plain or gzipped, by nibabel."""

import gzip
import math
import os
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._slides.description import Placement, Spacing
from cucim._slides.formats.library_tiles import volume_stack
from cucim._slides.formats.signs import nifti_stream, nifti_version
from cucim._slides.kinds import Kind
from cucim._slides.slide import Slide, positive_number
from cucim._slides.stores.opened_file import OpenedFile

_MILLIMETRES_IN_UNIT = {"meter": 1000.0, "micron": 0.001}  # no unit means millimetres
_SECONDS_IN_UNIT = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
_PIECE_BYTES = 4 << 20


def _load_header(file: OpenedFile) -> Any:
    """Without its extensions, which may be of any length."""
    import nibabel

    kind = nibabel.Nifti1Header if nifti_version(file) == 1 else nibabel.Nifti2Header
    return kind(nifti_stream(file).read(kind.sizeof_hdr))


class _Samples:
    """The stored samples, loaded once by whichever thread first needs them."""

    def __init__(self, file: OpenedFile, header: Any) -> None:
        self._file, self._header = file, header
        self._locks: dict[int, threading.Lock] = {}  # by process, since a fork may leave one held
        self._loaded: NDArray[Any] | None = None

    def slice_at(self, z: int, t: int) -> NDArray[Any]:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._loaded is None:
                self._loaded = self._load()
        samples = self._loaded[:, t, z]
        if samples.dtype.names:
            return np.stack([samples[it] for it in samples.dtype.names], -1).transpose(1, 2, 0, 3)
        slope, intercept = _scaling(self._header)
        samples = samples.transpose(1, 2, 0)
        return samples if (slope, intercept) == (1, 0) else samples * np.float64(slope) + intercept

    def _load(self) -> NDArray[Any]:
        """In the order of the file: the parts of a vector, T, Z, Y, X."""
        shape, dtype = self._header.get_data_shape(), self._header.get_data_dtype()
        stream = nifti_stream(self._file)
        stream.seek(max(self._header.get_data_offset(), self._header.sizeof_hdr + 4))
        # Its pages cost nothing until they are filled, so a file that lies takes no memory.
        stored = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
        for start in range(0, len(stored), _PIECE_BYTES):
            piece = stored[start : start + _PIECE_BYTES]
            if stream.readinto(piece) < len(piece):
                raise ValueError("the file ends before its samples do; is it cut short?")
        while isinstance(stream, gzip.GzipFile) and stream.read(_PIECE_BYTES):
            pass  # gzip checks its sum only at the end
        (width, height, depth, duration), vector = (*shape, 1, 1, 1)[:4], shape[4:]
        samples = stored.view(dtype).reshape(*vector[::-1], duration, depth, height, width)
        parts = len(vector)
        in_order = samples.transpose(*reversed(range(parts)), *range(parts, parts + 4))
        return in_order.reshape(-1, duration, depth, height, width)


def _scaling(header: Any) -> tuple[float, float]:
    slope, intercept = header.get_slope_inter()
    return 1 if slope is None else slope, intercept or 0


def open_slide(file: OpenedFile) -> Slide:
    try:
        header = _load_header(file)
        length_unit, time_unit = header.get_xyzt_units()
        shape, dtype, affine = (
            header.get_data_shape(),
            header.get_data_dtype(),
            header.get_best_affine(),
        )
        is_scaled = _scaling(header) != (1, 0)
    except Exception as error:  # nibabel's errors have no common base
        raise ValueError(f"{file.name}: damaged NIfTI header: {error}") from None
    (width, height, depth, duration), samples = (*shape, 1, 1, 1, 1)[:4], math.prod(shape[4:])
    if dtype.names:  # RGB or RGBA
        samples *= len(dtype.names)
        dtype = np.dtype(np.uint8)
    elif is_scaled:
        dtype = np.result_type(dtype, np.float64)
    stack = volume_stack(
        file, (duration, depth, height, width, samples), dtype, _Samples(file, header).slice_at
    )

    millimetres = _MILLIMETRES_IN_UNIT.get(length_unit, 1.0)
    scales = [(millimetres, "millimeter")] * 3 + [(_SECONDS_IN_UNIT.get(time_unit, 0.0), "second")]
    steps = zip("XYZT", header.get_zooms(), scales, strict=False)
    axes = np.nan_to_num(affine[:3, :3])
    lengths = np.linalg.norm(axes, axis=0)
    return Slide(
        format="nifti",
        levels=stack.levels_at(0, 0),
        stack=stack,
        kind=Kind.RGB if header.get_data_dtype().names and samples in (3, 4) else Kind.NUMBERS,
        spacings={
            axis: Spacing(length * scale, unit)
            for axis, step, (scale, unit) in steps
            if scale and (length := positive_number(step))
        },
        placement=Placement(
            "RAS",
            (np.nan_to_num(affine[:3, 3]) * millimetres).tolist(),
            (axes / np.where(lengths > 0, lengths, 1)).tolist(),
        ),
        raw_metadata=header["descrip"].item().decode(errors="replace"),
        sections={"nifti": {"affine": np.nan_to_num(affine).tolist()}},
    )
