"""One request at a time to a web server, another of fsspec's file systems, or a file object."""

import contextlib
import io
import os
import re
import string
import threading
import time
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, Protocol
from urllib.parse import quote

from cucim import _native

_MOST_REQUESTS = 64
_SILENT_SECONDS = 60
_BUSY_STATUSES = (408, 429, 500, 502, 503, 504)
_VERSION_KEYS = ("generation", "ETag", "etag", "LastModified", "last_modified", "mtime")


class Outage(OSError):
    """A failure that waiting may cure. `seconds` is the pause that the server asks for."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


class Replaced(OSError):
    def __init__(self) -> None:
        super().__init__("the file has changed on the server; open it again")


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
        self._has_answered = False

    def join(self, folder: str, name: str) -> str:
        """A query may be a token for the whole folder, so it stays."""
        base, mark, query = folder.partition("?")
        return f"{base.rstrip('/')}/{quote(name)}{mark}{query}"

    def get(self, path: str, start: int, end: int | None) -> Reply:
        import asyncio

        import aiohttp

        request = self._request(path, start, end)
        try:
            content, size, version = asyncio.run_coroutine_threadsafe(
                request, self._system.loop
            ).result()
        except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError) as error:
            # A server that has never answered is more likely misspelt than away.
            kind = Outage if self._has_answered else OSError
            raise kind(f"{type(error).__name__}: {error}") from None
        size = self._system.size(path) if size is None else size
        if size is None:
            raise OSError("the server does not give the size of the file")
        return Reply(content, size, version)

    async def _request(
        self, url: str, start: int, end: int | None
    ) -> tuple[bytes, int | None, str]:
        from yarl import URL

        options = dict(self._system.kwargs)
        headers = {**options.pop("headers", {}), "Accept-Encoding": "identity"}
        if end is not None:
            headers["Range"] = f"bytes={start}-{end - 1}"
        # A signature covers the query as it was written, so only what no URL may hold is escaped.
        as_given = URL(quote(url, string.punctuation), encoded=True)
        session = await self._system.set_session()
        async with session.get(as_given, headers=headers, **options) as reply:
            self._has_answered = True
            if reply.status == 416 and start == 0:
                return b"", 0, ""
            _check_status(reply)
            count, size = _extent_of(reply, start, end)
            content = await _body_of(reply, count)
        version = reply.headers.get("ETag", "").removeprefix("W/")
        size = len(content) if size is None and reply.status == 200 else size
        return content, size, version or reply.headers.get("Last-Modified", "")


def _check_status(reply: Any) -> None:
    said = f"the server says {reply.status} {reply.reason}"
    if reply.status in _BUSY_STATUSES:
        raise Outage(said, _seconds_until(reply.headers.get("Retry-After", "")))
    if reply.status >= 400:
        raise {403: PermissionError, 404: FileNotFoundError}.get(reply.status, OSError)(said)


def _seconds_until(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    import email.utils

    if date := email.utils.parsedate_tz(retry_after):
        return email.utils.mktime_tz(date) - time.time()
    return float(retry_after) if retry_after.isdecimal() else 0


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


class _Version:
    """That of one object. Threads that want it at the same time share one request."""

    def __init__(self, system: Any, path: str) -> None:
        self._system, self._path, self._lock = system, path, threading.Lock()
        self._asked, self._found = 0.0, ""

    def now(self) -> str:
        wanted = time.monotonic()
        with self._lock:
            if self._asked < wanted:
                asked = time.monotonic()
                self._system.invalidate_cache(self._path)
                self._found, self._asked = _version_in(self._system.info(self._path)), asked
            return self._found


def _version_in(details: dict[str, Any]) -> str:
    return str(next((details[key] for key in _VERSION_KEYS if details.get(key)), ""))


class _FileSystem:
    def __init__(self, system: Any) -> None:
        self._system, self._lock = system, threading.Lock()
        # Only those built on asyncio, such as the object stores, are safe in many threads.
        is_concurrent = getattr(type(system), "async_impl", False)
        self.most_requests = _MOST_REQUESTS if is_concurrent else 1
        self._files: dict[str, Any] = {}
        self._versions: dict[str, _Version] = {}
        self._has_answered = False

    def join(self, folder: str, name: str) -> str:
        return f"{folder.rstrip('/')}/{name}" if folder else name

    def get(self, path: str, start: int, end: int | None) -> Reply:
        if self.most_requests == 1:
            with self._lock:
                return self._get(path, start, end)
        try:
            reply = self._get(path, start, end)
        except Exception as error:  # each store has errors of its own
            if type(error).__name__ == "FileExpired":  # s3fs's
                raise Replaced from None
            lasting = (FileNotFoundError, PermissionError, Replaced, ValueError)
            if self._has_answered and not isinstance(error, lasting):
                raise Outage(f"{type(error).__name__}: {error}") from None
            raise
        self._has_answered = True
        return reply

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
        end = min(end, file.size)
        content = file.cache.fetcher(start, end) if start < end else b""  # it keeps no position
        version = _version_in(file.details)
        # S3 checks the version as it serves the bytes. Other stores must be asked afterwards.
        latest = self._versions.setdefault(path, _Version(self._system, path))
        if version and "s3" not in self._system.protocol and latest.now() != version:
            raise Replaced
        return Reply(content, file.size, version)

    def _open(self, path: str) -> Any:
        self._system.invalidate_cache(path)
        with _as_missing_file(path):
            file = self._system.open(path, "rb")
        if not file.seekable():
            raise OSError("the server does not serve byte ranges")
        return file
