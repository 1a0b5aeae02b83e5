"""Files behind a URL or a file object."""

import io
import os
import uuid
from typing import IO, NamedTuple

from cucim import _native
from cucim._slides.stores.connections import Connection, FileObject, Outage, Replaced, connect
from cucim._slides.stores.fetcher import Fetcher, Part, RecentParts
from cucim._slides.stores.urls import without_secrets

FILE_OBJECT = "<file object>"  # stands for the path of a slide that has none

_BLOCK_BYTES = 256 << 10


class _InProcess(NamedTuple):
    process: int
    connection: Connection
    recent: RecentParts
    for_headers: Fetcher  # and for all else that is not a planned tile


class Server:
    """The way to one slide's remote files. `path` is that of the one that was named."""

    def __init__(self, where: str | IO[bytes]) -> None:
        self._where = where
        self._state, self.path = self._connect()
        self.last_failure = ""

    def _connect(self) -> tuple[_InProcess, str]:
        where, recent = self._where, RecentParts()
        connection, path = connect(where) if isinstance(where, str) else (FileObject(where), "")
        fetcher = Fetcher(recent, connection.most_requests)
        return _InProcess(os.getpid(), connection, recent, fetcher), path

    @property
    def state(self) -> _InProcess:
        if self._state.process != os.getpid():
            if not isinstance(self._where, str | io.BytesIO):
                raise RuntimeError("a file object cannot be shared with a forked process")
            self._state, _ = self._connect()
        return self._state

    def fetch_all(self, parts: list[Part]) -> list[bytes]:
        fetcher = self.state.for_headers
        fetcher.expect(parts)
        try:
            return [fetcher.take(part) for part in parts]
        except _native.FetchError as error:
            self.last_failure = str(error)
            raise

    def forget_failure(self) -> None:
        """For when the failure only showed that a guess was wrong."""
        self.last_failure = ""
        self.begin_read()

    def begin_read(self) -> None:
        """Each read asks the server anew, even if the one before gave up."""
        if self._state.process == os.getpid():
            self._state.for_headers.forget_outage()


class RemoteFile:
    """If there is no such file, it holds `if_missing`; without that, reading it fails.

    A bucket that may not be listed says "forbidden" of what it lacks. Only a file that
    `is_optional` is taken to be missing then, since one with pixels may really be forbidden.
    """

    def __init__(
        self,
        server: Server,
        path: str,
        name: str,
        if_missing: bytes | None = None,
        is_optional: bool = False,
    ) -> None:
        self._signs_of_absence = (FileNotFoundError, *[PermissionError] * is_optional)
        self.server, self.path, self.name, self._if_missing = server, path, name, if_missing
        self.size: int | None = None
        self.version = ""
        self.is_missing = False

    def make_fetcher(self) -> Fetcher:
        state = self.server.state
        return Fetcher(state.recent, state.connection.most_requests)

    def fetch(self, start: int, end: int | None) -> bytes:
        """The bytes that there are up to `end`. A short reply is continued."""
        try:
            content = self._fetch(start, end)
            if end is None and not content:  # which would pass for one that is missing
                raise OSError("the file is empty")
            return content
        except Exception as error:
            if (
                isinstance(error, self._signs_of_absence)
                and self.size is None
                and self._if_missing is not None
            ):
                self.is_missing = True
                return self._if_missing
            cause = str(error) if isinstance(error, OSError) else ""
            if not cause or cause == self.path:
                cause = f"{type(error).__name__}: {error}"
            if isinstance(error, PermissionError) and self._if_missing is not None:
                cause += "; it is forbidden, or left out of a bucket that may not be listed"
            message = f"cannot read {self.name} at byte {start}: {without_secrets(cause)}"
            raise (
                Outage(message, error.seconds) if isinstance(error, Outage) else OSError(message)
            ) from None

    def _fetch(self, start: int, end: int | None) -> bytes:
        pieces = []
        while True:
            content, size, version = self.server.state.connection.get(self.path, start, end)
            if self.size is None:
                self.size, self.version = size, version
            if size != self.size or (version and self.version and version != self.version):
                raise Replaced
            missing = min(end or size, size) - start
            if len(content) > missing or (missing and not content):
                raise OSError(f"{len(content)} bytes came, where {missing} were asked for")
            pieces.append(content)
            start += len(content)
            if len(content) == missing:
                return b"".join(pieces)

    def first_block(self) -> Part:
        """Fetching it tells the size of the file, and whether it is there."""
        return Part(self, 0, _BLOCK_BYTES)

    def source(self) -> _native.Source:
        """Unless the size is known by now, only a fetcher can read it, and only whole."""
        return _native.callback_source(
            self.name, self.size or 0, uuid.uuid4().hex, self._read, self
        )

    def _read(self, offset: int, count: int) -> bytes:
        """In whole blocks, so that small reads share a request."""
        first, skipped = divmod(offset, _BLOCK_BYTES)
        starts = range(first * _BLOCK_BYTES, offset + count, _BLOCK_BYTES)
        blocks = self.server.fetch_all([Part(self, start, _BLOCK_BYTES) for start in starts])
        return b"".join(blocks)[skipped : skipped + count]
