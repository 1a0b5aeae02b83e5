"""Where the coordinates of GeoJSON start. This one rule serves each file that is read or written.

QuPath shows only the scanned area of slides such as MRXS and SCN, and counts from its corner. So do
we in the files that we write, which also say so. Coordinates in memory are always level 0's.
"""

import json
from collections.abc import Mapping
from typing import Any

from .frames import Frame

_NOTE, _FORMAT_VERSION = "anycim", 2
_MARKS_OF_QUPATH = "objectType", "object_type", "isLocked"


def origin_for(frame: Frame, choice: str) -> tuple[int, int]:
    if choice not in ("bounds", "slide"):
        raise ValueError(f"origin must be 'bounds' or 'slide', not {choice!r}")
    return frame.origin if choice == "bounds" else (0, 0)


def collection_start(origin: tuple[int, int]) -> str:
    """The text of a file up to its first feature."""
    note = json.dumps({"version": _FORMAT_VERSION, "origin": origin}, separators=(",", ":"))
    return f'{{"type":"FeatureCollection","{_NOTE}":{note},"features":['


def stated_origin(document: Any) -> Any:
    """The level-0 (x, y) that one of our files gives, or else None."""
    note = document.get(_NOTE) if isinstance(document, Mapping) else None
    return note.get("origin") if isinstance(note, Mapping) else None


def is_from_qupath(properties: Mapping[str, Any]) -> bool:
    return any(mark in properties for mark in _MARKS_OF_QUPATH)
