"""Bringing a folder of version 1 up to date. Its results stay as they are."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from cucim._slides.stores.urls import is_url, without_secrets
from cucim._warnings import collecting_warnings, warn

from .inputs import Entry
from .names import Names
from .outputs import Stamp
from .records import RECORDS, Record, record_path
from .sources import Source, companion_files, state_of, states_of

_NO_COMPANIONS = hashlib.sha256(b"[]").hexdigest()
_NOT_OF_THE_SLIDE = "manifest.csv", "extraction.json", "embedding.json"
_BYTES_SEARCHED = 4 << 20  # at each end of a file, where formats have their metadata


def record_of_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It knew its files by size alone, so as it stands it lets none of them be replaced."""
    sources = None
    if stored["sources"]:
        slide, mask_name, mask, *more = stored["sources"]
        details = more[0] if more else {}
        states = f"{slide} {details.get('digest', _NO_COMPANIONS)}"
        source = Source(details.get("fingerprint", ""), "", states, details.get("companions", []))
        sources = {
            "slide": asdict(source),
            "mask_name": mask_name,
            "mask": mask and asdict(Source(states=f"{mask} {_NO_COMPANIONS}")),
            "mpp": details.get("mpp"),
        }
    files = {name: [size, -1, ""] for name, size in stored["files"].items()}
    return stored | {"sources": sources, "files": files}


def upgrade(
    folder: Path, names: Names, records: dict[str, Record], entries: Sequence[Entry]
) -> Names:
    """Write the records anew, with no secrets. Returns the names, likewise."""
    listed, cleaned = {it.identity: it for it in entries}, Names()
    for path, name in sorted(names.items(), key=lambda it: not _has_files(records.get(it[1]))):
        # Each newly signed URL had a name of its own.
        identity = without_secrets(path)
        cleaned[f"{identity}#name={name}.json" if identity in cleaned else identity] = name
        if (record := records.get(name)) and _is_of_version_1(record_path(folder, name)):
            entry = listed.get(identity, None if is_url(path) else Entry(path, ""))
            _upgraded(folder, name, record, path, entry).save(folder, name)
    for claim in (folder / RECORDS).glob("*.claimed"):
        if not claim.stat().st_size:
            claim.unlink()
    places = {name: place for place, name in enumerate(names.values())}
    return dict(sorted(cleaned.items(), key=lambda it: places[it[1]]))


def is_untouched(source: Source, path: str, recorded_at: int) -> bool:
    """Version 1 took all the files in a slide's folder for the slide's, and at first none."""
    if not os.path.isdir(path):
        return source.is_untouched_at(path)
    inside = (it for it in os.scandir(path) if it.is_file() and it.name not in _NOT_OF_THE_SLIDE)
    files = sorted(it.path for it in inside if not it.name.startswith("."))
    if not source.fingerprint:
        return all(os.stat(it).st_mtime_ns <= recorded_at for it in files)
    files += companion_files(path, source.companions)
    return source.states.endswith(states_of(path, files))


def _has_files(record: Record | None) -> bool:
    return bool(record and record.files)


def _is_of_version_1(record: Path) -> bool:
    """An upgrade may have been cut short."""
    return bool(json.loads(record.read_bytes())["format_version"] == 1)


def _upgraded(folder: Path, name: str, record: Record, path: str, entry: Entry | None) -> Record:
    time, files = record_path(folder, name).stat().st_mtime_ns, dict(record.files)
    for file, stamp in record.files.items():
        size, modified = state_of(str(folder / file)) or (-1, 0)
        if size == stamp.size and modified <= time:
            files[file] = Stamp.of(folder / file)
    record = replace(record, files=files, written_at=time)
    if not record.sources:
        return record
    if entry and (slide := _unchanged_slide(record.sources.slide, entry, time)):
        record = replace(record, sources=replace(record.sources, slide=slide))
    assert record.sources
    secrets = [it for it in (path, record.sources.mask_name) if without_secrets(it) != it]
    if leaks := [it for it in files if secrets and _holds(folder / it, secrets)]:
        note = (
            f"the password or signature of a URL is still in {', '.join(leaks)} of {folder}; "
            "before you share the folder, delete that and run the job again"
        )
        warn(note)
        record = replace(record, warnings=[*record.warnings, note])
    return record


def _unchanged_slide(was: Source, entry: Entry, recorded_at: int) -> Source | None:
    if not is_url(entry.path):
        is_same = os.path.exists(entry.path) and is_untouched(was, entry.path, recorded_at)
        return Source.now_of(entry) if is_same else None
    try:
        with collecting_warnings():
            slide = entry.open()
    except (OSError, RuntimeError, ValueError):
        return None
    assert slide.address
    # Only the size and the server's version were noted; and of a store, only its metadata.
    noted = replace(slide.address, parts=()).fingerprint
    is_same = was.fingerprint in ("", noted) and "zarr" not in slide.described.format.lower()
    return Source.of_slide(entry.path, slide) if is_same else None


def _holds(file: Path, urls: list[str]) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        ends = stream.read(_BYTES_SEARCHED)
        stream.seek(max(len(ends), file.stat().st_size - _BYTES_SEARCHED))
        ends += stream.read()
    escaped = (it.replace("&", "&amp;") for it in urls)
    return any(os.fsencode(it) in ends for it in [*urls, *escaped])
