"""Bytes from an fsspec URL or a file object, fetched in blocks so that small reads are merged."""

import contextlib
import io
import itertools
import os
import re
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import Future
from typing import IO, Any

from cucim import _native

FILE_OBJECT = "<file object>"  # stands for the path of a slide that has none

_BLOCK_BYTES = 256 << 10
_MOST_BLOCKS = 128
_RETRY_SECONDS = (0.05, 0.25)


def is_url(path: str) -> bool:
    return bool(re.match(r"(\w+::)*[a-zA-Z][\w+.-]*://", path)) and not os.path.exists(path)


class _OneFile:
    """A file object has one position, so threads take turns."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        file.seek(0, os.SEEK_END)
        self.size = file.tell()

    def after_fork(self) -> "_OneFile":
        if not isinstance(self._file, io.BytesIO):
            raise RuntimeError("a file object cannot be shared with a forked process")
        return _OneFile(self._file)

    @contextlib.contextmanager
    def lend(self) -> Iterator[IO[bytes]]:
        with self._lock:
            yield self._file


class _Url:
    """Each thread gets a file object of its own, so that requests overlap."""

    def __init__(self, url: str) -> None:
        try:
            import fsspec
        except ImportError as error:
            raise ImportError(
                "URLs need the extra `remote`: pip install 'anycim[remote]'"
            ) from error
        self._url = url
        self._system, self._path = fsspec.url_to_fs(url)
        first = self._open()
        if not first.seekable() or getattr(first, "size", 0) is None:
            first.close()
            raise OSError("the server does not give the size, or does not serve byte ranges")
        # Other kinds of file may share their position between openings.
        is_independent = isinstance(first, fsspec.spec.AbstractBufferedFile)
        self._shared = None if is_independent else _OneFile(first)
        self._idle = [first]
        self.size: int = self._shared.size if self._shared else first.size

    def _open(self) -> Any:
        return self._system.open(self._path, "rb", cache_type="none")

    def after_fork(self) -> "_Url":
        return _Url(self._url)

    @contextlib.contextmanager
    def lend(self) -> Iterator[IO[bytes]]:
        if self._shared:
            with self._shared.lend() as file:
                yield file
            return
        try:
            file = self._idle.pop()
        except IndexError:
            file = self._open()
        try:
            yield file
        finally:
            self._idle.append(file)


class _Blocks:
    """The blocks that one process used last. Threads that want the same one share its request."""

    def __init__(self, files: _OneFile | _Url) -> None:
        self.files, self.process = files, os.getpid()
        self._lock = threading.Lock()
        self._blocks: OrderedDict[int, Future[bytes]] = OrderedDict()

    def read(self, offset: int, count: int) -> bytes:
        first, skipped = divmod(offset, _BLOCK_BYTES)
        numbers = range(first, (offset + count - 1) // _BLOCK_BYTES + 1)
        with self._lock:
            missing: dict[int, Future[bytes]] = {
                n: Future() for n in numbers if n not in self._blocks
            }
            self._blocks.update(missing)
            wanted = [self._blocks[n] for n in numbers]
            for number in numbers:
                self._blocks.move_to_end(number)
            while len(self._blocks) > _MOST_BLOCKS:
                self._blocks.popitem(last=False)
        self._fill(missing)
        return b"".join(block.result() for block in wanted)[skipped : skipped + count]

    def _fill(self, missing: dict[int, Future[bytes]]) -> None:
        try:
            for _, pairs in itertools.groupby(enumerate(missing), lambda it: it[1] - it[0]):
                run = [number for _, number in pairs]
                end = min((run[-1] + 1) * _BLOCK_BYTES, self.files.size)
                fetched = self._fetch(run[0] * _BLOCK_BYTES, end)
                for n, number in enumerate(run):
                    missing[number].set_result(fetched[n * _BLOCK_BYTES : (n + 1) * _BLOCK_BYTES])
        except BaseException as error:
            with self._lock:
                for number, block in missing.items():
                    if not block.done():
                        self._blocks.pop(number, None)
                        block.set_exception(error)
            raise

    def _fetch(self, start: int, end: int) -> bytes:
        for seconds in _RETRY_SECONDS:
            with contextlib.suppress(Exception):  # each file system has errors of its own
                return self._fetch_once(start, end)
            time.sleep(seconds)
        return self._fetch_once(start, end)

    def _fetch_once(self, start: int, end: int) -> bytes:
        parts = []
        with self.files.lend() as file:
            while start < end:
                file.seek(start)
                parts.append(part := file.read(end - start))
                if not 0 < len(part) <= end - start:
                    raise OSError(f"{len(part)} bytes came, where {end - start} were asked for")
                start += len(part)
        return b"".join(parts)


class RemoteFile:
    def __init__(self, where: str | IO[bytes], name: str) -> None:
        if isinstance(where, io.TextIOBase):
            raise ValueError("a file object must be opened in binary mode")
        try:
            self._blocks = _Blocks(_Url(where) if isinstance(where, str) else _OneFile(where))
        except OSError as error:
            raise ValueError(f"cannot open {name}: {_cause(error.__cause__ or error)}") from error
        self._name = name
        self.failure: str | None = None  # the latest

    def source(self) -> _native.Source:
        size = self._blocks.files.size
        return _native.callback_source(self._name, size, uuid.uuid4().hex, self._read)

    def _read(self, offset: int, count: int) -> bytes:
        try:
            if self._blocks.process != os.getpid():
                self._blocks = _Blocks(self._blocks.files.after_fork())
            return self._blocks.read(offset, count)
        except MemoryError:
            raise
        except Exception as error:
            self.failure = f"cannot read {self._name} at byte {offset}: {_cause(error)}"
            raise OSError(self.failure) from error


def _cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
