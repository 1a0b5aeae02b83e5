"""A file whose format is not yet known."""

import io
import os
from functools import cached_property
from typing import IO, Any

from cucim import _native
from cucim._slides.stores.remote import FILE_OBJECT, RemoteFile, is_url


class _SourceReader(io.RawIOBase):
    """It keeps its own position, so threads and forked processes do not disturb each other."""

    name = None  # pydicom asks, and would open the file again

    def __init__(self, source: _native.Source) -> None:
        self._source = source
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._source.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        read = self._source.read(self._position, len(buffer))
        buffer[: len(read)] = read
        self._position += len(read)
        return len(read)


class _BoundedReader(io.BufferedReader):
    """A damaged length field must not make a parser allocate more than the file holds."""

    def __init__(self, source: _native.Source) -> None:
        super().__init__(_SourceReader(source))
        self._size = source.size

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, self._size))


class OpenedFile:
    def __init__(self, where: str | IO[bytes]) -> None:
        self.path = path = where if isinstance(where, str) else FILE_OBJECT
        self.name = path.encode(errors="backslashreplace").decode()  # for messages
        is_local = isinstance(where, str) and not is_url(where)
        self.remote = None if is_local else RemoteFile(where, self.name)
        self.source = self.remote.source() if self.remote else _native.open_file(os.fsencode(path))

    @cached_property
    def tiff(self) -> _native.TiffFile:
        return _native.TiffFile(self.source)

    @cached_property
    def directories(self) -> list[_native.Directory]:
        return self.tiff.directories()

    def stream(self) -> io.BufferedReader:
        return _BoundedReader(self.source)

    def sibling(self, name: str) -> "OpenedFile":
        """Another file in the same folder, whatever folders `name` has in it."""
        # With "::", a name would be a chain of URLs, and could lead anywhere.
        if self.remote and (self.path == FILE_OBJECT or "::" in name):
            raise ValueError(
                f"{self.name}: part of the image is in {name!r}, which is out of reach"
            )
        return OpenedFile(os.path.join(os.path.dirname(self.path), os.path.basename(name)))
