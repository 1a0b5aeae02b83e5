"""Reading and writing files from host or GPU memory."""

import contextlib
import ctypes
import enum
import fcntl
import operator
import os
import weakref
from typing import Any, Self

from cucim import _native
from cucim._slides.memory import memory_of
from cucim.clara import _direct_storage

__all__ = [
    "CuFileDriver",
    "FileHandleType",
    "close",
    "discard_page_cache",
    "is_gds_available",
    "open",
    "pread",
    "pwrite",
]

_Path = str | bytes | os.PathLike[str]

_PIECE_BYTES = 16 << 20
_ACCESS = {
    "r": os.O_RDONLY,
    "r+": os.O_RDWR,
    "w": os.O_RDWR | os.O_CREAT | os.O_TRUNC,
    "a": os.O_RDWR | os.O_CREAT,
}


class FileHandleType(enum.IntEnum):
    """The ways in which cuCIM opens a file."""

    Unknown = 0
    Posix = 1
    PosixODirect = 2
    MemoryMapped = 4
    GPUDirect = 8


class CuFileDriver:
    """An open file, for `pread` and `pwrite`. Made from a descriptor, it does not close it.

    GPU memory goes by GPUDirect Storage where that works and `no_gds` is not set, and through
    pinned memory otherwise. `use_mmap` makes it read-only; the file is not really mapped, so that
    one that shrinks cannot crash the process.
    """

    def __init__(
        self, fd: int, no_gds: bool = False, use_mmap: bool = False, file_path: _Path = ""
    ) -> None:
        try:
            flags = fcntl.fcntl(fd, fcntl.F_GETFL)
        except OSError as error:
            raise ValueError(f"{fd} is no open file: {error.strerror}") from None
        self._path = os.fsdecode(file_path)
        self._access = os.O_RDONLY if use_mmap else flags & os.O_ACCMODE
        self._resources = contextlib.ExitStack()
        self._closer = weakref.finalize(self, self._resources.close)
        # O_DIRECT would take only aligned memory, and O_APPEND would ignore the offset.
        is_plain = not flags & (os.O_DIRECT | os.O_APPEND)
        self._fd = os.dup(fd) if is_plain else os.open(f"/proc/self/fd/{fd}", self._access)
        self._resources.callback(os.close, self._fd)
        self._direct = None
        if not (no_gds or use_mmap):
            with contextlib.suppress(OSError):
                self._direct = _direct_storage.DirectFile(self._fd, self._access)
                self._resources.callback(self._direct.close)

    def pread(self, buf: Any, count: int, file_offset: int, buf_offset: int = 0) -> int:
        """Read `count` bytes into `buf`: a host or GPU array, or an address.

        Returns the bytes read, which are fewer only at the end of the file; -1 if it is closed.
        """
        return self._transfer(buf, count, file_offset, buf_offset, is_write=False)

    def pwrite(self, buf: Any, count: int, file_offset: int, buf_offset: int = 0) -> int:
        """Write `count` bytes of `buf`. Returns them, or -1 if the file is closed or read-only."""
        return self._transfer(buf, count, file_offset, buf_offset, is_write=True)

    def close(self) -> bool:
        """Let go of the file."""
        self._closer()
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cucim.clara.filesystem.CuFileDriver path:{self._path}>"

    def _transfer(self, buf: Any, count: int, offset: int, buf_offset: int, is_write: bool) -> int:
        address, is_on_gpu = _locate(
            buf, operator.index(count), operator.index(buf_offset), is_write
        )
        if offset < 0:
            raise ValueError(f"file_offset cannot be negative, and is {offset}")
        if not self._closer.alive or self._access == (os.O_RDONLY if is_write else os.O_WRONLY):
            return -1
        if not is_on_gpu:
            return self._transfer_on_host(address, count, offset, is_write)
        if self._direct and count:
            _native.download(address, address, 0)  # waits for the work that is queued on it
            if (moved := self._direct.transfer(address, count, offset, is_write)) >= 0:
                return moved
        piece = ctypes.create_string_buffer(min(count, _PIECE_BYTES))
        for done in range(0, count, _PIECE_BYTES):
            wanted = min(count - done, _PIECE_BYTES)
            if is_write:
                _native.download(ctypes.addressof(piece), address + done, wanted)
            moved = self._transfer_on_host(ctypes.addressof(piece), wanted, offset + done, is_write)
            if not is_write:
                _native.upload(address + done, ctypes.addressof(piece), moved)
            if moved < wanted:
                return done + moved
        return count

    def _transfer_on_host(self, address: int, count: int, offset: int, is_write: bool) -> int:
        memory = memoryview((ctypes.c_char * count).from_address(address))
        move, done = os.pwritev if is_write else os.preadv, 0
        while done < count and (moved := move(self._fd, [memory[done:]], offset + done)):
            done += moved
        return done


def _locate(buf: Any, count: int, buf_offset: int, is_only_read: bool) -> tuple[int, bool]:
    """The address at which a transfer starts, and whether it is on a GPU."""
    if min(count, buf_offset) < 0:
        raise ValueError("count and buf_offset cannot be negative")
    if isinstance(buf, int):
        if buf <= 0:
            raise ValueError(f"{buf} is no address")
        return buf + buf_offset, _native.is_on_gpu(buf)
    memory = memory_of(buf, must_be_writable=not is_only_read)
    if buf_offset + count > memory.bytes:
        raise RuntimeError(f"{count} bytes from {buf_offset} on exceed the buffer's {memory.bytes}")
    return memory.address + buf_offset, memory.is_on_gpu


def open(file_path: _Path, flags: str, mode: int = 0o644) -> CuFileDriver:
    """Open a file to read (``r``), to read and write (``r+``), emptied (``w``) or created (``a``).

    Add ``p`` or ``n`` to do without GPUDirect Storage, and ``m`` for reading alone.
    """
    access = _ACCESS.get(flags.translate(str.maketrans("", "", "pnm")))
    if access is None or ("m" in flags and access != os.O_RDONLY):
        raise ValueError(f"flags must be r, r+, w or a, with p or n, or r with m; not {flags!r}")
    try:
        fd = os.open(file_path, access, mode)
    except OSError as error:
        raise ValueError(f"cannot open {os.fsdecode(file_path)}: {error.strerror}") from None
    try:
        return CuFileDriver(fd, "p" in flags or "n" in flags, "m" in flags, file_path)
    finally:
        os.close(fd)


def close(fd: CuFileDriver, /) -> bool:
    """Close a file."""
    return fd.close()


def pread(fd: CuFileDriver, buf: Any, count: int, file_offset: int, buf_offset: int = 0) -> int:
    """The same as `CuFileDriver.pread`."""
    return fd.pread(buf, count, file_offset, buf_offset)


def pwrite(fd: CuFileDriver, buf: Any, count: int, file_offset: int, buf_offset: int = 0) -> int:
    """The same as `CuFileDriver.pwrite`."""
    return fd.pwrite(buf, count, file_offset, buf_offset)


def is_gds_available() -> bool:
    """Whether NVIDIA's GPUDirect Storage can be used."""
    return _direct_storage.library() is not None


def discard_page_cache(file_path: _Path) -> bool:
    """Drop a file from the system's page cache. Returns False if it cannot be opened."""
    try:
        fd = os.open(file_path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        os.fdatasync(fd)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    except OSError:
        return False
    finally:
        os.close(fd)
    return True
