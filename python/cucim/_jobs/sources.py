"""What a slide's results were made from, to notice when that has changed or only moved."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cucim._slides.stores.address import Address
from cucim._warnings import collecting_warnings
from cucim.clara._image import address_of

from .inputs import Entry
from .lists import BUILT_IN_MASKS
from .recognition import is_url

_RUNS_OWN = (
    "manifest.csv",
    "extraction.json",
    "embedding.json",
)  # the output may be the slide's own folder


def _state_of(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]


def _files_of(slide: str, companions: list[str]) -> Iterator[str]:
    if os.path.isdir(slide):
        inside = (it for it in os.scandir(slide) if it.is_file() and it.name not in _RUNS_OWN)
        yield from sorted(it.path for it in inside if not it.name.startswith("."))
    for companion in (os.path.normpath(os.path.join(slide, it)) for it in companions):
        if not os.path.isdir(companion):
            yield companion
        for folder, _, names in sorted(os.walk(companion)):
            yield from (os.path.join(folder, name) for name in sorted(names))


def _digest(slide: str, companions: list[str]) -> str:
    states = [(os.path.relpath(it, slide), _state_of(it)) for it in _files_of(slide, companions)]
    return hashlib.sha256(json.dumps(states).encode()).hexdigest()


def fingerprint_of(entry: Entry) -> str | None:
    """None if the slide cannot be opened."""
    try:
        with collecting_warnings():
            address = address_of(entry.open())
        return address.fingerprint if address else None
    except (OSError, RuntimeError, ValueError):
        return None


def note_sources(entry: Entry, address: Address) -> list[Any]:
    """The slide's size and time, its mask, the mask's size and time, and further details."""
    named = [it.path for it in address.files if it.path != address.location]
    paths = [] if is_url(entry.path) else [*named, *address.others]
    companions = sorted({os.path.relpath(it, entry.path) for it in paths})
    details = {
        "companions": companions,
        "digest": _digest(entry.path, companions),
        "fingerprint": address.fingerprint,
        "mpp": entry.mpp,
    }
    mask = None if entry.mask in BUILT_IN_MASKS else _state_of(entry.mask)
    return [_state_of(entry.path), entry.mask, mask, details]


def _with_details(sources: list[Any]) -> list[Any]:
    """Release 0.1 kept none."""
    return [*sources, {}][:4]


def are_unchanged(entry: Entry, sources: list[Any], record: Path) -> bool:
    """Results outlive a slide or a mask that was moved away."""
    slide, mask, mask_state, details = _with_details(sources)
    now = None if entry.mask in BUILT_IN_MASKS else _state_of(entry.mask)
    has_mask_moved = (
        now and os.path.basename(mask) == os.path.basename(entry.mask) and not os.path.exists(mask)
    )
    if (mask != entry.mask and not has_mask_moved) or now not in (None, mask_state):
        return False
    if details.get("mpp") != entry.mpp:
        return False
    if is_url(entry.path):
        return not details or fingerprint_of(entry) in (None, details["fingerprint"])
    if not os.path.exists(entry.path):
        return True
    if not details:
        made = record.stat().st_mtime_ns
        is_newer = (os.stat(it).st_mtime_ns > made for it in _files_of(entry.path, []))
        return _state_of(entry.path) == slide and not any(is_newer)
    is_same_file = os.path.isdir(entry.path) or _state_of(entry.path) == slide
    return is_same_file and _digest(entry.path, details["companions"]) == details["digest"]


def is_same_slide(entry: Entry, sources: list[Any]) -> bool:
    """Whether results that were made under another path are this slide's."""
    slide, _, _, details = _with_details(sources)
    if details:
        return fingerprint_of(entry) == details["fingerprint"]
    return slide is not None and _state_of(entry.path) == slide
