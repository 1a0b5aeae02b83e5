"""Stores of many named objects: a local folder, a zip file, or all that is under a URL."""

import abc
import bz2
import functools
import lzma
import os
import struct
import uuid
import zipfile
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from cucim import _native
from cucim._slides.stores.fetcher import Part
from cucim._slides.stores.opened_file import FileSet, OpenedFile, printable_name
from cucim._slides.stores.remote import RemoteFile, Server

_MOST_TEXT_BYTES = 64 << 20
_LOCAL_HEADER = struct.Struct("<4s22xHH")


class Extent(NamedTuple):
    source: _native.Source
    offset: int
    length: int | None  # None for the whole of a remote object


def in_memory(name: str, size: int, make: Callable[[], bytes]) -> Extent:
    def read(offset: int, count: int) -> bytes:
        return make()[offset : offset + count]

    return Extent(_native.callback_source(name, size, uuid.uuid4().hex, read), 0, size)


class Folder(Protocol):
    """Names are relative, with slashes, and have been checked not to lead out."""

    name: str
    root: _native.Source  # tells the core whether the objects are remote
    is_remote: bool

    def text(self, name: str) -> bytes | None:
        """A small object that describes the slide."""

    def find(self, names: Sequence[str]) -> list[Extent | None]:
        """With their lengths."""

    def note_parts(self, names: Sequence[str]) -> None:
        """These hold pixels by which the slide is told from another."""

    def holds_any(self, names: Sequence[str]) -> bool: ...

    def names_in(self, name: str) -> list[str]:
        """What a folder holds, in order. A server is not asked, so it gives nothing."""

    def read(self, extents: Sequence[Extent]) -> list[bytes]: ...

    def chunk(self, name: str, if_missing: Extent | None) -> Extent | None:
        """For a reader, which may learn only as it fetches whether the object is there."""


class _Local(abc.ABC):
    """What folders and zip files share."""

    is_remote = False

    @abc.abstractmethod
    def find(self, names: Sequence[str]) -> list[Extent | None]: ...

    def holds_any(self, names: Sequence[str]) -> bool:
        return any(self.find(names))

    def read(self, extents: Sequence[Extent]) -> list[bytes]:
        return [source.read(offset, length or 0) for source, offset, length in extents]

    def chunk(self, name: str, if_missing: Extent | None) -> Extent | None:
        (found,) = self.find([name])
        if found and not found.length:
            raise ValueError(f"the chunk {name} is empty; has the store been copied whole?")
        return found or if_missing

    def text(self, name: str) -> bytes | None:
        (found,) = self.find([name])
        if found and (found.length or 0) > _MOST_TEXT_BYTES:
            raise ValueError(f"{name} is larger than the limit of {_MOST_TEXT_BYTES} bytes")
        return found and self.read([found])[0]


class LocalFolder(_Local):
    def __init__(self, files: FileSet) -> None:
        self.name, self._files = printable_name(files.name), files
        self.root = in_memory(self.name, 0, bytes).source
        files.others.append(files.location)

    def find(self, names: Sequence[str]) -> list[Extent | None]:
        paths = (os.fsencode(os.path.join(self._files.location, name)) for name in names)
        return [Extent(it, 0, it.size) if it else None for it in map(_native.refer_to_file, paths)]

    def note_parts(self, names: Sequence[str]) -> None:
        self._files.note_parts(os.path.join(self._files.location, it) for it in names)

    def names_in(self, name: str) -> list[str]:
        path = os.path.join(self._files.location, name)
        return sorted(os.listdir(path)) if os.path.isdir(path) else []

    def text(self, name: str) -> bytes | None:
        content = super().text(name)
        if content is not None:
            self._files.note(os.path.join(self._files.location, name))
        return content


class ZipFolder(_Local):
    """Members that are stored as they are become ranges of the one file, be it local or remote."""

    def __init__(self, file: OpenedFile, marks: Sequence[str]) -> None:
        """The store is the outermost folder in the file that has one of `marks`."""
        self.name, self.root = file.name, file.source
        try:
            self._zip = zipfile.ZipFile(file.stream())
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
            raise ValueError(f"{file.name}: the zip file cannot be read: {error}") from None
        marked = [it for it in self._zip.namelist() if it.rpartition("/")[2] in marks]
        top = min(marked, key=lambda it: it.count("/"), default="")
        self._prefix = top.removesuffix(top.rpartition("/")[2])
        self._inflated = functools.lru_cache(4)(self._inflate)

    def find(self, names: Sequence[str]) -> list[Extent | None]:
        members = (self._zip.NameToInfo.get(self._prefix + name) for name in names)
        return [self._extent(member) if member else None for member in members]

    def note_parts(self, names: Sequence[str]) -> None:
        """The zip file itself is sampled."""

    def names_in(self, name: str) -> list[str]:
        start = f"{self._prefix}{name}/"
        inside = (it.removeprefix(start) for it in self._zip.NameToInfo if it.startswith(start))
        return sorted({it.partition("/")[0] for it in inside} - {""})

    def _extent(self, member: zipfile.ZipInfo) -> Extent:
        if member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1:  # 1: encrypted
            if member.file_size > _native.tile_limit():
                raise ValueError(f"{member.filename} exceeds the limit (CUCIM_MAX_TILE_BYTES)")
            return in_memory(self.name, member.file_size, functools.partial(self._inflated, member))
        return Extent(self.root, self._start_of(member), member.file_size)

    def _start_of(self, member: zipfile.ZipInfo) -> int:
        header = self.root.read(max(0, member.header_offset), _LOCAL_HEADER.size)
        mark, *lengths = _LOCAL_HEADER.unpack(header.ljust(_LOCAL_HEADER.size))
        if mark != b"PK\3\4":
            raise ValueError(f"the zip file is damaged at {member.filename}")
        return int(member.header_offset + len(header) + sum(lengths))

    def _inflate(self, member: zipfile.ZipInfo) -> bytes:
        if member.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
            with self._zip.open(member) as stream:
                return stream.read(member.file_size)
        # zipfile would expand all that these hold, whatever size the member claims.
        stored = self.root.read(self._start_of(member), member.compress_size)
        if member.compress_type == zipfile.ZIP_BZIP2:
            content = bz2.BZ2Decompressor().decompress(stored, member.file_size)
        else:  # as a bare stream, whose header has the same properties, and an unknown size
            bare = stored[4:9] + b"\xff" * 8 + stored[9:]
            content = lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(bare, member.file_size)
        if zlib.crc32(content) != member.CRC:
            raise ValueError(f"the zip file is damaged at {member.filename}")
        return content


class RemoteFolder:
    is_remote = True

    def __init__(self, files: FileSet, server: Server) -> None:
        self.name, self._files, self._server = printable_name(files.name), files, server
        self.root = self._remote("").source()
        self._by_identity: dict[str, RemoteFile] = {}

    def _remote(self, name: str, if_missing: bytes = b"", is_optional: bool = False) -> RemoteFile:
        label = f"{name} of {self.name}"
        return RemoteFile(self._server, self._path_of(name), label, if_missing, is_optional)

    def _path_of(self, name: str) -> str:
        return self._server.state.connection.join(self._server.path, name)

    def note_parts(self, names: Sequence[str]) -> None:
        self._files.note_parts(map(self._path_of, names))

    def holds_any(self, names: Sequence[str]) -> bool:
        remotes = [self._remote(name, is_optional=True) for name in names]
        self._server.fetch_all([Part(remote, 0, 1) for remote in remotes])
        return not all(remote.is_missing for remote in remotes)

    def names_in(self, name: str) -> list[str]:
        return []

    def text(self, name: str) -> bytes | None:
        (content,) = self._server.fetch_all([Part(self._remote(name, is_optional=True), 0, None)])
        if len(content) > _MOST_TEXT_BYTES:
            raise ValueError(f"{name} is larger than the limit of {_MOST_TEXT_BYTES} bytes")
        if content:
            self._files.remote_versions.append(str(_native.crc32c(content)))
        return content or None

    def find(self, names: Sequence[str]) -> list[Extent | None]:
        remotes = [self._remote(name) for name in names]
        self._server.fetch_all([Part(remote, 0, 1) for remote in remotes])  # tells their sizes
        sources = [None if remote.is_missing else remote.source() for remote in remotes]
        self._by_identity |= {
            it.identity: remote for it, remote in zip(sources, remotes, strict=True) if it
        }
        return [Extent(it, 0, it.size) if it else None for it in sources]

    def read(self, extents: Sequence[Extent]) -> list[bytes]:
        parts = [Part(self._by_identity[it.identity], at, length) for it, at, length in extents]
        return self._server.fetch_all(parts)

    def chunk(self, name: str, if_missing: Extent | None) -> Extent | None:
        substitute = if_missing.source.read(0, if_missing.source.size) if if_missing else b""
        return Extent(self._remote(name, substitute).source(), 0, None)
