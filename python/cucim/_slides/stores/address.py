"""Which files a slide is, so that it can be opened again and is never overwritten."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

_SAMPLES, _SAMPLE_BYTES = 64, 4096

_watchers: list[set["Address"]] = []


class FileState(NamedTuple):
    path: str  # absolute; empty for a file object
    device: int
    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, path: str, status: os.stat_result) -> "FileState":
        return cls(path, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)

    def is_current(self) -> bool:
        try:
            return FileState.of(self.path, os.stat(self.path)) == self
        except OSError:
            return False


@dataclass(frozen=True, eq=False)
class Address:
    location: str = field(repr=False)  # an absolute path, or a URL with its secrets
    name: str  # as the user gave it, but without secrets
    series: int | str | None = None
    mpp: tuple[float, float] | None = None  # in place of the file's
    files: tuple[FileState, ...] = ()  # those that were opened
    others: tuple[str, ...] = ()  # files and folders that reads may open later
    remote_version: str = ""

    @cached_property
    def fingerprint(self) -> str:
        """The files' sizes and samples of their bytes, which copying and moving do not change.

        It is empty if a file has changed since it was opened.
        """
        digest = hashlib.sha256(self.remote_version.encode())
        for file in self.files:
            if not file.is_current():
                return ""
            digest.update(file.size.to_bytes(8))
            count, last = max(2, _SAMPLES // len(self.files)), max(0, file.size - _SAMPLE_BYTES)
            with open(file.path, "rb", buffering=0) as stream:
                for offset in sorted({last * n // (count - 1) for n in range(count)}):
                    digest.update(os.pread(stream.fileno(), _SAMPLE_BYTES, offset))
        return digest.hexdigest()

    def pinned(self) -> "Address":
        """Takes the fingerprint now, while the files are still those that were opened."""
        _ = self.fingerprint
        return self

    def check_same_slide(self, now: "Address") -> None:
        is_untouched = (now.files, now.remote_version) == (self.files, self.remote_version)
        if not (is_untouched or (self.fingerprint and self.fingerprint == now.fingerprint)):
            raise ValueError(f"{self.name} has changed since it was first opened; start again")

    def holds(self, path: str | bytes | os.PathLike[str]) -> bool:
        """Whether writing to `path` would alter the slide."""
        real = os.path.realpath(os.fsdecode(path))
        if any((real + os.sep).startswith(os.path.realpath(it) + os.sep) for it in self.others):
            return True
        try:
            status = os.stat(real)
        except OSError:
            return False
        return any(
            (file.device, file.inode) == (status.st_dev, status.st_ino)
            and status.st_size == file.size
            for file in self.files
        ) or any(file.path and os.path.realpath(file.path) == real for file in self.files)

    def refuse_as_output(self, path: str | bytes | os.PathLike[str]) -> None:
        if self.holds(path):
            raise ValueError(
                f"{os.fsdecode(path)} is the slide itself, or a part of it; choose another output"
            )

    def note_read(self) -> None:
        for watcher in _watchers:
            watcher.add(self)

    def __getstate__(self) -> dict[str, Any]:
        self.note_read()  # by whichever process it goes to
        return vars(self.pinned())


@contextlib.contextmanager
def watching_reads() -> Iterator[set[Address]]:
    """Gathers the slides that any thread reads. A lazy array does not say what is behind it."""
    seen: set[Address] = set()
    _watchers.append(seen)
    try:
        yield seen
    finally:
        _watchers[:] = [it for it in _watchers if it is not seen]
