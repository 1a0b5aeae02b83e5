"""Handing pixels to NumPy, CuPy and PyTorch without a copy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cucim._native import Pixels

_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_ROCM = 1, 2, 10
# The default streams are 1 and 2 on CUDA, and 0 on ROCm. Each leaves the other's undefined.
_UNDEFINED_STREAMS = {_DLPACK_CUDA: (0,), _DLPACK_ROCM: (1, 2)}


def array_interface(pixels: Pixels, shape: tuple[int, ...]) -> dict[str, Any]:
    """Version 3 of both array interfaces. Pixels are always finished, so it names no stream."""
    return {
        "version": 3,
        "data": (pixels.address, False),
        "shape": shape,
        "strides": None,
        "typestr": pixels.typestr,
        "descr": [("", pixels.typestr)],
    }


class _HostPixels:
    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels if pixels.device is None else pixels.copy_to(None)
        self.__array_interface__ = array_interface(self._pixels, pixels.shape)


class _GpuPixels:
    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels
        self.__cuda_array_interface__ = {**array_interface(pixels, pixels.shape), "stream": None}


def to_array(pixels: Pixels) -> Any:
    """A NumPy or CuPy array of shape (count, height, width, channels), with no copy."""
    if pixels.device is None:
        return to_numpy(pixels)
    import cupy

    return cupy.asarray(_GpuPixels(pixels))


def to_numpy(pixels: Pixels) -> NDArray[Any]:
    """An array of shape (count, height, width, channels), copied only if it was on a GPU."""
    return np.asarray(_HostPixels(pixels))


def to_dlpack(
    pixels: Pixels,
    shape: tuple[int, ...],
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    kind, ordinal = pixels.dlpack_device()
    if stream is not None and (stream < -1 or stream in _UNDEFINED_STREAMS.get(kind, ())):
        raise ValueError(f"DLPack defines no stream {stream} for this kind of device")
    if dl_device is not None and tuple(dl_device) != (kind, ordinal):
        if dl_device[0] != _DLPACK_CPU or copy is False:
            raise BufferError(f"the pixels are on DLPack device {kind, ordinal}, not {dl_device}")
        pixels = pixels.copy_to(None)
    elif copy:
        pixels = pixels.copy_to(pixels.device)
    return pixels.dlpack(shape, is_versioned=max_version is not None and max_version[0] >= 1)
