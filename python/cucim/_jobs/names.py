"""The name of each slide's results. A slide keeps it for good, also when it moves."""

import functools
import hashlib
import itertools
import os
from collections import Counter
from collections.abc import Callable, Sequence

from cucim._slides.stores.urls import is_url

from .inputs import Entry
from .records import Record
from .sources import Source

Names = dict[str, str]  # by the slide's identity

_MOST_BYTES_IN_NAME = 200


def add_names(names: Names, entries: Sequence[Entry]) -> None:
    """It is the file's, with a code added if that is shared."""
    new = {it.identity: file_name(it.stem) for it in entries if it.identity not in names}
    uses = Counter(name.casefold() for name in [*names.values(), *new.values()])
    for identity, name in new.items():
        code = hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]
        names[identity] = name if uses[name.casefold()] == 1 else f"{_shortened(name, 13)}-{code}"


def file_name(stem: str) -> str:
    """Not hidden, not a path, and not a formula to a spreadsheet."""
    safe = "".join(char if char.isprintable() and char not in "/\\" else "_" for char in stem)
    return _shortened(safe.lstrip(" .=+-@")) or "slide"


def follow_moves(
    names: Names, entries: Sequence[Entry], record_of: Callable[[str], Record | None]
) -> None:
    """A slide that is gone from its place hands its name to the same slide at another."""
    listed = {entry.identity for entry in entries}
    new = [it for it in entries if it.identity not in names]
    wanted = {_last_part(it.identity) for it in new}
    # By file name, and then by fingerprint. One with no results to lose is under None.
    gone: dict[str, dict[str | None, dict[str, Source]]] = {}
    for path, name in names.items():
        if path not in listed and _last_part(path) in wanted and not os.path.exists(path):
            record = record_of(name) or Record()
            source = record.sources.slide if record.sources else Source()
            key = source.fingerprint if record.files else None
            gone.setdefault(_last_part(path), {}).setdefault(key, {})[path] = source
    for entry in new:
        if (alike := gone.get(_last_part(entry.identity))) and (old := _take(alike, entry)):
            names[entry.identity] = names.pop(old)


def _take(gone: dict[str | None, dict[str, Source]], entry: Entry) -> str | None:
    now = Source.now_of(entry) or Source()
    candidates = gone.get(now.fingerprint, {})
    same = [path for path, was in candidates.items() if was.has_content_of(now)]
    # The one whose folders are most alike is the likeliest.
    same.sort(key=functools.partial(_shared_ending, entry.identity), reverse=True)
    if old := next(filter(_is_gone, same), None):
        del candidates[old]
        return old
    return gone[None].popitem()[0] if gone.get(None) else None


def _is_gone(path: str) -> bool:
    return not is_url(path) or Source.now_of(Entry(path, "")) is None


def _shared_ending(one: str, other: str) -> int:
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _last_part(path: str) -> str:
    return os.path.basename(path.partition("?")[0].rstrip("/") if is_url(path) else path)


def _shortened(name: str, room: int = 0) -> str:
    return name.encode()[: _MOST_BYTES_IN_NAME - room].decode(errors="ignore")
