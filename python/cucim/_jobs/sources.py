"""What a slide's results were made from, to notice when that has changed or only moved."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cucim._slides.formats.ome_zarr import is_zarr_folder
from cucim._slides.reader import SlideReader
from cucim._slides.stores.urls import is_url, without_secrets
from cucim._warnings import collecting_warnings

from .inputs import Entry
from .recognition import is_dicom_file

_MOST_BYTES_DIGESTED, _MOST_FILES_DIGESTED = 32 << 20, 1000


@dataclass(frozen=True)
class Source:
    """A slide or a mask, as it was."""

    fingerprint: str = ""  # of samples of a slide's content
    digest: str = ""  # of all the content, where it is local and small
    states: str = ""  # of the files' sizes and times, which moving keeps and editing does not
    companions: list[str] = field(default_factory=list)  # further files, relative to its path

    @classmethod
    def of_slide(cls, path: str, slide: SlideReader) -> "Source":
        address = slide.address
        assert address
        if is_url(path):
            return cls(address.fingerprint)
        named = [it.path for it in address.files if it.path != address.location]
        companions = sorted({os.path.relpath(it, path) for it in [*named, *address.others]})
        return cls._of_files(path, companions, address.fingerprint)

    @classmethod
    def of_mask(cls, mask: str) -> "Source | None":
        """None for one that is no file, or is not there."""
        if is_url(mask):
            return cls.now_of(Entry(mask, ""))
        if os.path.isabs(mask) and (os.path.isfile(mask) or is_zarr_folder(mask)):
            return cls._of_files(mask, ["."] if os.path.isdir(mask) else [], "")
        return None

    @classmethod
    def now_of(cls, entry: Entry) -> "Source | None":
        """None if the slide cannot be opened."""
        try:
            with collecting_warnings():
                return cls.of_slide(entry.path, entry.open())
        except (OSError, RuntimeError, ValueError):
            return None

    @classmethod
    def _of_files(cls, path: str, companions: list[str], fingerprint: str) -> "Source":
        files = list(files_of(path, companions))
        return cls(fingerprint, _digest(path, files), states_of(path, files), companions)

    def is_untouched_at(self, path: str) -> bool:
        return self.states == states_of(path, files_of(path, self.companions))

    def has_content_of(self, other: "Source") -> bool:
        """As far as it is known: for a large slide, by samples."""
        if self.digest and other.digest:
            return self.digest == other.digest
        return bool(self.fingerprint) and self.fingerprint == other.fingerprint

    def is_current_at(self, entry: Entry) -> bool:
        """Results outlive a slide that was taken away."""
        if is_url(entry.path):
            now = Source.now_of(entry)
            return now is None or self.has_content_of(now)
        if not os.path.exists(entry.path) or self.is_untouched_at(entry.path):
            return True
        # Samples could miss an edit, so a large slide that was touched counts as changed.
        now = Source.now_of(entry) if self.digest else None
        return now is not None and now.digest == self.digest


@dataclass(frozen=True)
class Sources:
    slide: Source
    mask_name: str  # a file's path, or a word
    mask: Source | None
    mpp: float | None  # in place of the slide's

    @classmethod
    def of(cls, entry: Entry, slide: SlideReader) -> "Sources":
        mask = Source.of_mask(entry.mask)
        return cls(Source.of_slide(entry.path, slide), entry.mask, mask, entry.mpp)

    def are_those_of(self, entry: Entry) -> bool:
        return (
            self.mpp == entry.mpp and self._has_mask(entry.mask) and self.slide.is_current_at(entry)
        )

    def _has_mask(self, name: str) -> bool:
        now, is_same_name = Source.of_mask(name), without_secrets(name) == self.mask_name
        if not (now and self.mask):  # results outlive a mask that was taken away
            return is_same_name and not now
        if self.mask.digest or now.fingerprint:
            return self.mask.has_content_of(now)
        is_named_alike = os.path.basename(name) == os.path.basename(self.mask_name)
        has_moved = is_named_alike and not os.path.exists(self.mask_name)
        return (is_same_name or has_moved) and now.states == self.mask.states


def state_of(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]


def states_of(path: str, files: Iterable[str]) -> str:
    states = [(os.path.relpath(it, path), state_of(it)) for it in files]
    digest = hashlib.sha256(json.dumps(states).encode()).hexdigest()
    return digest if os.path.isdir(path) else f"{state_of(path)} {digest}"


def files_of(path: str, companions: list[str]) -> Iterator[str]:
    """Besides `path` itself. A DICOM slide's folder may hold other files, such as a job's."""
    if os.path.isdir(path):
        yield from sorted(filter(is_dicom_file, (it.path for it in os.scandir(path))))
    yield from companion_files(path, companions)


def companion_files(path: str, companions: list[str]) -> Iterator[str]:
    for companion in (os.path.normpath(os.path.join(path, it)) for it in companions):
        if not os.path.isdir(companion):
            yield companion
        for folder, _, names in sorted(os.walk(companion)):
            yield from (os.path.join(folder, name) for name in sorted(names))


def _digest(path: str, files: list[str]) -> str:
    if len(files) > _MOST_FILES_DIGESTED:
        return ""
    present = [it for it in dict.fromkeys([path, *files]) if os.path.isfile(it)]
    if sum(map(os.path.getsize, present)) > _MOST_BYTES_DIGESTED:
        return ""
    digest = hashlib.sha256()
    for file in present:
        with open(file, "rb") as stream:
            digest.update(os.fsencode(os.path.relpath(file, path)))
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
