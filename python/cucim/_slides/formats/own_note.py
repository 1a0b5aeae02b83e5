"""Our writers' note of what a format has no field for. Each format has a place for it."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cucim._slides.kinds import Kind
from cucim._slides.slide import Slide, colour_of, positive_number

VERSION = 2
_HEADING = f"anyCIM description {VERSION}\n"
_VERSION_1 = "anyCIM description 1\nmagnification="


def note_as_text(note: Mapping[str, Any]) -> str:
    return _HEADING + json.dumps(note, separators=(",", ":"))


def note_in(text: str) -> dict[str, Any]:
    """Empty unless `text` is a note."""
    if text.startswith(_VERSION_1):
        return {"magnification": text.removeprefix(_VERSION_1)}
    try:
        return dict(json.loads(text.removeprefix(_HEADING))) if text.startswith(_HEADING) else {}
    except (RecursionError, TypeError, ValueError):
        return {}


def with_note(slide: Slide, note: Mapping[str, Any]) -> Slide:
    """Other programs may carry a note over to a new image, so what does not fit is ignored."""
    count = slide.levels[0].stored_channel_count
    found: dict[str, Any] = {
        "magnification": slide.magnification or positive_number(note.get("magnification"))
    }
    if note.get("kind") in list(Kind) and (note["kind"] != Kind.RGB or count in (3, 4)):
        found |= {"kind": Kind(note["kind"]), "is_kind_certain": note.get("is_kind_certain", True)}
    for key, parse in (("channel_names", str), ("channel_colours", colour_of)):
        if isinstance(values := note.get(key), list) and len(values) == count:
            found[key] = [*map(parse, values)]
    if note.get("orientation") in range(2, 9):
        found["orientation"] = note["orientation"]
    if isinstance(note.get("label_notes"), dict):
        found["label_notes"] = note["label_notes"]
    return replace(slide, **found)
