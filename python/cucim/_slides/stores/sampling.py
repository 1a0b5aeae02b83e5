"""Samples of a slide's bytes, which tell it from another at a cost that does not grow with it."""

import os
from collections.abc import Iterator, Sequence
from typing import TypeVar

from cucim._slides.stores.fetcher import Part
from cucim._slides.stores.remote import RemoteFile, Server
from cucim._slides.stores.urls import without_secrets

Item = TypeVar("Item")

MOST_LOCAL_FILES = 512
_MOST_REMOTE_FILES = 48
_LOCAL_SAMPLES, _REMOTE_SAMPLES, _SAMPLE_BYTES = 1024, 32, 4096


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """Up to `most` of the items, in their order, with the first and the last among them."""
    if len(items) <= most:
        return list(items)
    # Even steps could fall on one column of a grid, so each is drawn aside by the golden ratio.
    inner = (int((n + n * 0.618 % 1) * len(items) / most) for n in range(1, most - 1))
    return [items[n] for n in sorted({0, *inner, len(items) - 1})]


def _offsets(size: int, count: int) -> list[int]:
    last = max(0, size - _SAMPLE_BYTES)
    return sorted({last * n // (count - 1) for n in range(count)})


def samples_of_file(path: str, count: int) -> bytes:
    """Its size, and `count` samples from its start to its end."""
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        samples = (os.pread(file.fileno(), _SAMPLE_BYTES, it) for it in _offsets(size, count))
        return size.to_bytes(8) + b"".join(samples)


def local_samples(paths: Sequence[str]) -> Iterator[bytes]:
    """Of each file; empty for one that is not there."""
    paths = spread(paths, MOST_LOCAL_FILES)
    for path in paths:
        yield samples_of_file(path, _LOCAL_SAMPLES // len(paths)) if os.path.isfile(path) else b""


def remote_samples(url: str, paths: Sequence[str]) -> Iterator[bytes]:
    """The same for files on the server of `url`, with their versions. It takes two round trips."""
    if not paths:
        return
    server, paths = Server(url), spread(paths, _MOST_REMOTE_FILES)
    files = [RemoteFile(server, it, without_secrets(it), b"", is_optional=True) for it in paths]
    yield from server.fetch_all([Part(it, 0, _SAMPLE_BYTES) for it in files])
    yield from (f"{it.size} {it.version}".encode() for it in files)
    count = max(2, _REMOTE_SAMPLES // len(files))
    rest = [Part(it, at, _SAMPLE_BYTES) for it in files for at in _offsets(it.size or 0, count)[1:]]
    yield from server.fetch_all(rest)
