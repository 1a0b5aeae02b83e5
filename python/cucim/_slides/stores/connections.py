"""One request at a time to a web server, another of fsspec's file systems, or a file object."""

import asyncio
import contextlib
import io
import os
import re
import string
import threading
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, Protocol
from urllib.parse import quote

from cucim import _native

_MOST_REQUESTS = 64
_SILENT_SECONDS = 60
_VERSION_KEYS = ("ETag", "etag", "generation", "LastModified", "mtime")


class Reply(NamedTuple):
    """`content` may be the first part of what was asked for."""

    content: bytes
    size: int  # of the whole object
    version: str  # changes when the object does; empty if the server gives none


class Connection(Protocol):
    most_requests: int  # at once

    def get(self, path: str, start: int, end: int | None) -> Reply:
        """With no `end`, the whole object. Raises FileNotFoundError if there is none."""

    def join(self, folder: str, name: str) -> str: ...


def connect(url: str) -> tuple[Connection, str]:
    """A connection for this process, and the path in it that `url` names."""
    try:
        import fsspec
    except ImportError as error:
        raise ImportError("URLs need the extra `remote`: pip install '.[remote]'") from error
    if re.match(r"https?://", url) and "::" not in url.partition("?")[0].rpartition("]")[2]:
        return _Web(url.partition(":")[0]), url
    system, path = fsspec.url_to_fs(url)
    return _FileSystem(system), path


def _check_size(size: int) -> None:
    if size > _native.tile_limit():
        raise OSError(f"its {size} bytes exceed the limit (CUCIM_MAX_TILE_BYTES)")


class _Web:
    """It uses fsspec's session and settings, but checks each reply, which fsspec does not."""

    most_requests = _MOST_REQUESTS

    def __init__(self, scheme: str) -> None:
        import aiohttp
        import fsspec

        configured = fsspec.config.conf.get(scheme) or fsspec.config.conf.get("http") or {}
        client = {
            "timeout": aiohttp.ClientTimeout(
                sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS
            ),
            "requote_redirect_url": False,
            **configured.get("client_kwargs", {}),
        }
        self._system = fsspec.filesystem(scheme, client_kwargs=client)

    def join(self, folder: str, name: str) -> str:
        """A query may be a token for the whole folder, so it stays."""
        base, mark, query = folder.partition("?")
        return f"{base.rstrip('/')}/{quote(name)}{mark}{query}"

    def get(self, path: str, start: int, end: int | None) -> Reply:
        request = self._request(path, start, end)
        return asyncio.run_coroutine_threadsafe(request, self._system.loop).result()

    async def _request(self, url: str, start: int, end: int | None) -> Reply:
        from yarl import URL

        options = dict(self._system.kwargs)
        headers = {**options.pop("headers", {}), "Accept-Encoding": "identity"}
        if end is not None:
            headers["Range"] = f"bytes={start}-{end - 1}"
        # A signature covers the query as it was written, so only what no URL may hold is escaped.
        as_given = URL(quote(url, string.punctuation), encoded=True)
        session = await self._system.set_session()
        async with session.get(as_given, headers=headers, **options) as reply:
            if reply.status == 404:
                raise FileNotFoundError(f"the server says 404 {reply.reason}")
            if reply.status == 416 and start == 0:
                return Reply(b"", 0, "")
            if reply.status >= 400:
                raise OSError(f"the server says {reply.status} {reply.reason}")
            count, size = _extent_of(reply, start, end)
            content = await _body_of(reply, count)
        version = reply.headers.get("ETag", "").removeprefix("W/")
        version = version or reply.headers.get("Last-Modified", "")
        if size is None:
            is_whole = reply.status == 200
            size = len(content) if is_whole else (await self._system._info(url))["size"]
        if size is None:
            raise OSError("the server does not give the size of the file")
        return Reply(content, size, version)


def _extent_of(reply: Any, start: int, end: int | None) -> tuple[int | None, int | None]:
    """The bytes that the reply holds and those of the whole object, where its headers say."""
    if reply.status == 206 and end is not None:
        said = reply.headers.get("Content-Range", "")
        found = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+|\*)", said.strip())
        if not (found and int(found[1]) == start <= int(found[2]) < end):
            raise OSError(f"the server sent {said!r}, where bytes {start}-{end - 1} were asked for")
        return int(found[2]) + 1 - start, None if found[3] == "*" else int(found[3])
    length = None if "Content-Encoding" in reply.headers else reply.content_length
    if reply.content_type == "text/html":
        raise OSError("the server sent a web page instead of the file; is it a sign-in page?")
    covers_all = end is None or (start == 0 and length is not None and length <= end)
    if reply.status != 200 or not covers_all:
        raise OSError(
            f"the server does not serve byte ranges: it says {reply.status} {reply.reason}"
        )
    return length, length


async def _body_of(reply: Any, count: int | None) -> bytes:
    _check_size(count or 0)
    content = bytearray()
    async for piece in reply.content.iter_any():
        content += piece
        _check_size(len(content))
        if count is not None and len(content) > count:
            break
    if count not in (None, len(content)):
        raise OSError(f"the server sent {len(content)} bytes, where it announced {count}")
    return bytes(content)


class FileObject:
    """It has one position, so requests take turns."""

    most_requests = 1

    def __init__(self, file: IO[bytes]) -> None:
        if isinstance(file, io.TextIOBase):
            raise ValueError("a file object must be opened in binary mode")
        self._file, self._lock = file, threading.Lock()
        file.seek(0, os.SEEK_END)
        self._size = file.tell()

    def join(self, folder: str, name: str) -> str:
        raise ValueError(f"part of the image is in {name!r}, which a file object cannot reach")

    def get(self, path: str, start: int, end: int | None) -> Reply:
        with self._lock:
            self._file.seek(start)
            return Reply(
                self._file.read(min(end or self._size, self._size) - start), self._size, ""
            )


@contextlib.contextmanager
def _as_missing_file(path: str) -> Iterator[None]:
    """Some releases of fsspec let an archive's KeyError through for a member that is not there."""
    try:
        yield
    except KeyError:
        raise FileNotFoundError(path) from None


class _FileSystem:
    def __init__(self, system: Any) -> None:
        self._system, self._lock = system, threading.Lock()
        # Only those built on asyncio, such as the object stores, are safe in many threads.
        is_concurrent = getattr(type(system), "async_impl", False)
        self.most_requests = _MOST_REQUESTS if is_concurrent else 1
        self._files: dict[str, Any] = {}

    def join(self, folder: str, name: str) -> str:
        return f"{folder.rstrip('/')}/{name}" if folder else name

    def get(self, path: str, start: int, end: int | None) -> Reply:
        if self.most_requests > 1:
            return self._get(path, start, end)
        with self._lock:
            return self._get(path, start, end)

    def _get(self, path: str, start: int, end: int | None) -> Reply:
        from fsspec.spec import AbstractBufferedFile

        if end is None:
            with _as_missing_file(path):
                content = self._system.cat_file(path)
            return Reply(content, len(content), "")
        file = self._files.get(path) or self._files.setdefault(path, self._open(path))
        if not isinstance(file, AbstractBufferedFile):
            return FileObject(file).get(path, start, end)
        if file.size is None:
            raise OSError("the server does not give the size of the file")
        # Unlike `read`, this keeps no position. An object store checks the version as it serves it.
        end = min(end, file.size)
        content = file._fetch_range(start, end) if start < end else b""
        version = next((file.details[key] for key in _VERSION_KEYS if key in file.details), "")
        return Reply(content, file.size, str(version))

    def _open(self, path: str) -> Any:
        self._system.invalidate_cache(path)
        with _as_missing_file(path):
            file = self._system.open(path, "rb")
        if not file.seekable():
            raise OSError("the server does not serve byte ranges")
        return file
