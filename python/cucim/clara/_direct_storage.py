"""NVIDIA's GPUDirect Storage, through libcufile."""

import contextlib
import ctypes
import functools
import os
import sys
from pathlib import Path
from typing import ClassVar

_KERNEL_DRIVER = Path("/proc/driver/nvidia-fs")
_OPAQUE_DESCRIPTOR = 1


class _Status(ctypes.Structure):
    _fields_: ClassVar = [("error", ctypes.c_int), ("driver_error", ctypes.c_int)]


class _Descriptor(ctypes.Structure):
    _fields_: ClassVar = [
        ("type", ctypes.c_int),
        ("file", ctypes.c_ssize_t),
        ("operations", ctypes.c_void_p),
    ]


@functools.cache
def library() -> ctypes.CDLL | None:
    """None unless direct storage works. Without its kernel driver, cuFile only copies as we do."""
    if not _KERNEL_DRIVER.exists():
        return None
    packaged = [
        str(it) for folder in sys.path for it in Path(folder).glob("nvidia/*/lib/libcufile.so.0")
    ]
    for name in ["libcufile.so.0", *packaged]:
        with contextlib.suppress(OSError):
            cufile = ctypes.CDLL(name)
            cufile.cuFileDriverOpen.restype = cufile.cuFileHandleRegister.restype = _Status
            for function in (cufile.cuFileRead, cufile.cuFileWrite):
                function.restype = ctypes.c_ssize_t
                function.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t] + [ctypes.c_int64] * 2
            return cufile if cufile.cuFileDriverOpen().error == 0 else None
    return None


class DirectFile:
    """A second descriptor of an open file, for direct I/O. Raises OSError if there can be none."""

    def __init__(self, descriptor: int, access: int) -> None:
        if (cufile := library()) is None:
            raise OSError("GPUDirect Storage is not available")
        self._cufile, self._handle = cufile, ctypes.c_void_p()
        self._descriptor = os.open(f"/proc/self/fd/{descriptor}", access | os.O_DIRECT)
        described = _Descriptor(_OPAQUE_DESCRIPTOR, self._descriptor)
        if cufile.cuFileHandleRegister(ctypes.byref(self._handle), ctypes.byref(described)).error:
            os.close(self._descriptor)
            raise OSError("the file system does not take GPUDirect Storage")

    def transfer(self, address: int, count: int, offset: int, is_write: bool) -> int:
        """The bytes moved, or a negative number if it could not be done."""
        function = self._cufile.cuFileWrite if is_write else self._cufile.cuFileRead
        return int(function(self._handle, address, count, offset, 0))

    def close(self) -> None:
        self._cufile.cuFileHandleDeregister(self._handle)
        os.close(self._descriptor)
