"""Which files a slide is, so that it can be opened again and is never overwritten."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from cucim._slides.kinds import Kind
from cucim._slides.stores.remote import FILE_OBJECT
from cucim._slides.stores.sampling import local_samples, remote_samples, samples_of_file
from cucim._slides.stores.urls import is_url

_SAMPLES = 64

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
    parts: tuple[str, ...] = field(default=(), repr=False)  # further files with pixels, to sample
    is_versioned: bool = True  # whether `files` and `remote_version` would show any change
    kind: Kind | None = None  # in place of the file's
    warp: Any = field(default=None, repr=False)  # the `Warp` through which the files are seen

    @cached_property
    def fingerprint(self) -> str:
        """The files' sizes and samples of their bytes, which copying and moving do not change.

        A remote file's version counts too. It is empty for a file object, and if a local file
        has changed since it was opened.
        """
        if self.location == FILE_OBJECT:
            return ""
        digest = hashlib.sha256(self.remote_version.encode())
        digest.update(self.warp.digest.encode() if self.warp else b"")
        for file in self.files:
            if not file.is_current():
                return ""
            digest.update(samples_of_file(file.path, max(2, _SAMPLES // len(self.files))))
        is_remote = is_url(self.location)
        for samples in (
            remote_samples(self.location, self.parts) if is_remote else local_samples(self.parts)
        ):
            digest.update(hashlib.sha256(samples).digest())
        return digest.hexdigest()

    def pinned(self) -> "Address":
        """Takes the fingerprint now, while the files are still those that were opened."""
        _ = self.fingerprint
        return self

    def check_same_slide(self, now: "Address") -> None:
        is_untouched = self.is_versioned and (now.files, now.remote_version) == (
            self.files,
            self.remote_version,
        )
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
