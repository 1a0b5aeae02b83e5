"""The memory behind a caller's array, on the host or on a GPU."""

import math
from typing import Any, NamedTuple

import numpy as np


class Memory(NamedTuple):
    owner: object  # keeps it alive
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_on_gpu: bool

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def memory_of(buf: Any, must_be_writable: bool = True) -> Memory:
    """Raises unless `buf` is a C-contiguous array."""
    interface = getattr(buf, "__cuda_array_interface__", None)
    is_on_gpu = interface is not None
    if interface is None:
        buf = _host_view(buf)
        interface = buf.__array_interface__
    address, is_read_only = interface["data"]
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    if is_read_only and must_be_writable:
        raise ValueError("buf must be writable")
    if (strides := interface.get("strides")) and any(
        side > 1 and stride != dtype.itemsize * math.prod(shape[axis + 1 :])
        for axis, (side, stride) in enumerate(zip(shape, strides, strict=True))
    ):
        raise ValueError("buf must be C-contiguous")
    return Memory(buf, address, shape, dtype, is_on_gpu)


def _host_view(buf: Any) -> np.ndarray[Any, Any]:
    if isinstance(buf, np.ndarray):
        return buf
    try:
        return np.from_dlpack(buf) if hasattr(buf, "__dlpack__") else np.asarray(memoryview(buf))
    except (TypeError, BufferError) as error:
        raise TypeError(f"buf must be an array: {error}") from None
