"""The files of one slide, whose format is not yet known."""

import contextlib
import glob
import io
import os
from collections.abc import Iterable
from functools import cached_property
from typing import IO, Any

from cucim import _native
from cucim._slides.stores.address import Address, FileState
from cucim._slides.stores.remote import FILE_OBJECT, RemoteFile, Server
from cucim._slides.stores.urls import is_url, without_secrets

_MOST_HELD_FILES = 16  # any more are opened for each read, so that no slide runs out of descriptors
_MOST_READ_BYTES = 4 << 20  # a stream's read is copied several times on its way


class _SourceReader(io.RawIOBase):
    """It keeps its own position, so threads and forked processes do not disturb each other."""

    name = None  # pydicom asks, and would open the file again

    def __init__(self, source: _native.Source, size: int) -> None:
        self._source, self._size = source, size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), max(0, self._size - self._position), _MOST_READ_BYTES)
        read = self._source.read(self._position, count)
        buffer[: len(read)] = read
        self._position += len(read)
        return len(read)


class _BoundedReader(io.BufferedReader):
    """A damaged length field must not make a parser allocate more than the file holds."""

    def __init__(self, source: _native.Source, size: int) -> None:
        super().__init__(_SourceReader(source, size))
        self._size = size

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, self._size))


def stream_of(source: _native.Source, end: int | None = None) -> io.BufferedReader:
    return _BoundedReader(source, source.size if end is None else min(end, source.size))


class FileSet:
    """Opens a slide's files, and remembers which. `location` is the path or URL that was named."""

    def __init__(self, where: str | IO[bytes], takes_whole_series: bool = False) -> None:
        self.takes_whole_series = takes_whole_series  # one DICOM file then stands for its slide
        self.location = where if isinstance(where, str) else FILE_OBJECT
        self.name, self.server = without_secrets(self.location), None
        self.states: list[FileState] = []
        self.others: list[str] = []  # local files and folders that are opened only when needed
        self.remote_versions: list[str] = []
        self.parts: list[str] = []  # the files, other than those in `states`, that hold pixels
        self.is_versioned = True  # whether the states and the versions would show any change
        if not isinstance(where, str):
            self.server = Server(where)
            with contextlib.suppress(AttributeError, OSError):  # it need not be a real file
                self.states.append(FileState.of("", os.fstat(where.fileno())))
        elif is_url(where) and not where.startswith("file://"):
            self._connect(where)
        else:
            path = where.removeprefix("file://") if is_url(where) else where
            # Not normalised, since ".." after a link leads elsewhere than it seems to.
            self.location = (
                path if os.path.isabs(path) or not path else os.path.join(os.getcwd(), path)
            )

    def _connect(self, url: str) -> None:
        try:
            self.server = Server(url)
        except ImportError:
            raise
        except Exception as error:  # each file system has errors of its own
            raise ValueError(printable_name(f"cannot open {url}: {error}")) from None
        # A chain of URLs may end in a local file, such as an archive.
        last = url.rpartition("::")[2]
        if "::" in url and os.path.exists(local := os.path.abspath(last.removeprefix("file://"))):
            self.location = f"{url.removesuffix(last)}file://{local}"
            self.others.append(local)

    def open(self, path: str, name: str) -> "OpenedFile":
        """`path` is absolute, or the server's. `name` is for messages."""
        name = printable_name(name)
        source = self._open_remote(path, name) if self.server else self._open_local(path, name)
        return OpenedFile(self, path, name, source)

    def _open_local(self, path: str, name: str) -> _native.Source:
        is_held = len(self.states) < _MOST_HELD_FILES
        # Messages name a file as it was opened, so the one that the user named keeps that name.
        as_given = self.name if path == self.location and not is_url(self.name) else path
        source = None if is_held else _native.refer_to_file(os.fsencode(path))
        source = source or _native.open_file(os.fsencode(as_given))
        self.note(path)
        return source

    def note(self, path: str) -> None:
        self.states.append(FileState.of(path, os.stat(path)))

    def note_parts(self, paths: Iterable[str]) -> None:
        """Files with pixels that were not opened, and need not be there."""
        self.parts += paths
        self.is_versioned = False

    def may_read(self, other: Address | None) -> None:
        """The files of another slide are this one's too."""
        if other and not is_url(other.location):
            self.states += other.files
            self.others += other.others
            self.parts += other.parts
            self.is_versioned &= other.is_versioned

    def address(self, series: int | str | None, mpp: tuple[float, float] | None) -> Address:
        return Address(
            self.location,
            self.name,
            series,
            mpp,
            tuple(self.states),
            tuple(self.others),
            " ".join(self.remote_versions),
            tuple(dict.fromkeys(self.parts)),
            self.is_versioned,
        )

    def _open_remote(self, path: str, name: str) -> _native.Source:
        assert self.server
        remote = RemoteFile(self.server, path, name)
        try:
            self.server.fetch_all([remote.first_block()])
        except _native.FetchError as error:
            cause = str(error).removeprefix(f"cannot read {name} at byte 0: ")
            raise ValueError(f"cannot open {name}: {cause}") from error
        self.remote_versions.append(f"{remote.size} {remote.version}")
        self.parts.append(path)
        self.is_versioned &= bool(remote.version)
        return remote.source()


def printable_name(path: str) -> str:
    return without_secrets(path).encode(errors="backslashreplace").decode()


class OpenedFile:
    def __init__(self, files: FileSet, path: str, name: str, source: _native.Source) -> None:
        self.files, self.path, self.name, self.source = files, path, name, source

    @property
    def is_remote(self) -> bool:
        return self.files.server is not None

    @cached_property
    def tiff(self) -> _native.TiffFile:
        return _native.TiffFile(self.source)

    @cached_property
    def directories(self) -> list[_native.Directory]:
        return self.tiff.directories()

    def stream(self) -> io.BufferedReader:
        return stream_of(self.source)

    def sibling_path(self, name: str) -> str:
        """In the same folder, whatever folders `name` has in it."""
        name = name.replace("\\", "/").rpartition("/")[2]
        if not self.files.server:
            return os.path.join(os.path.dirname(self.path), name)
        path, mark, query = self.path.partition("?")
        try:
            return self.files.server.state.connection.join(
                path.rpartition("/")[0] + mark + query, name
            )
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None

    def sibling(self, name: str) -> "OpenedFile":
        path = self.sibling_path(name)
        return self.files.open(path, path)

    def may_read_sibling(self, name: str) -> None:
        """`name` is that of a file, or of a folder of files."""
        if self.files.location == FILE_OBJECT:
            return
        path = self.sibling_path(name)
        if self.is_remote:
            return self.files.note_parts([path])
        self.files.others.append(path)
        inside = sorted(glob.glob(os.path.join(glob.escape(path), "*")))
        self.files.note_parts(inside or [path])
